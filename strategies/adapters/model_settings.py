"""What a request's model is set to do: in the request, on the model, or bound to it."""

from collections.abc import Mapping
from typing import Any

_SERVER_SIDE = (
    "use_previous_response_id",
    "previous_response_id",
    "openai_previous_response_id",
    "previous_interaction_id",
    "conversation",
    "openai_conversation_id",
)
_THINKING = ("thinking", "anthropic_thinking")
_NESTED = ("kwargs", "model_kwargs", "extra_body", "additional_model_request_fields")


def server_side_setting(model: object, model_settings: Mapping[str, Any]) -> str | None:
    """The name of one that has the provider keep the history."""
    return next((name for place in _places(model, model_settings) for name in _SERVER_SIDE if place.get(name)), None)


def has_unbound_thinking(model: object, model_settings: Mapping[str, Any]) -> bool:
    """Whether Claude takes its thinking back after a cut.

    The models that have the manual mode check no prefix, and stop thinking in a loop that lacks its blocks.
    """
    settings = (place.get(name) for place in _places(model, model_settings) for name in _THINKING)
    thinking = next((setting for setting in settings if isinstance(setting, Mapping)), {})
    on_mismatch = (thinking.get("block_binding") or {}).get("prefix_mismatch_behavior")
    return thinking.get("type") == "enabled" or on_mismatch == "drop_block"


def _places(model: object, model_settings: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    places = [model_settings]
    while model is not None:
        places.append(fields := getattr(model, "__dict__", {}))
        # `bind` wraps a model as `bound`, and `with_fallbacks` as `runnable`.
        model = fields.get("bound", fields.get("runnable"))
    for place in places:
        places += [nested for name in _NESTED if isinstance(nested := place.get(name), Mapping)]
    return places
