"""Settings with which a provider keeps the conversation itself, whatever messages it is sent."""

from collections.abc import Mapping
from typing import Any

from memtrial.strategies.conversation.setup import MemorySetup
from memtrial.strategies.core.errors import MemtrialError

_SETTINGS = (
    "use_previous_response_id",
    "previous_response_id",
    "openai_previous_response_id",
    "previous_interaction_id",
    "conversation",
    "openai_conversation_id",
)


def refuse_server_history(setup: MemorySetup, setting: str | None) -> None:
    """Shadow mode and `buffer` promise no saving, so they may run."""
    if setting and not setup.shadow and setup.blueprint.spec != "buffer":
        raise MemtrialError(
            f"with {setting}, the provider keeps the whole conversation and bills for it, whatever the memory "
            "selects: turn it off, and send the history with each call"
        )


def server_side_setting(model: object, model_settings: Mapping[str, Any]) -> str | None:
    """The name of one that is on: in the request, on the model, or bound to it."""
    places: list[object] = [model_settings]
    while model is not None:
        fields = getattr(model, "__dict__", {})
        places += [fields, fields.get("kwargs"), fields.get("model_kwargs")]
        # `bind` wraps a model as `bound`, and `with_fallbacks` as `runnable`.
        model = fields.get("bound", fields.get("runnable"))
    places += [place.get("extra_body") for place in places if isinstance(place, Mapping)]
    return next((name for place in places if isinstance(place, Mapping) for name in _SETTINGS if place.get(name)), None)
