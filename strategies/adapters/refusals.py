"""Set-ups in which an adapter could not do what it promises."""

from collections.abc import Mapping
from typing import Any

from memtrial.strategies.engine.config import Config
from memtrial.strategies.engine.conversation import Conversation
from memtrial.strategies.errors import MemtrialError

_SETTINGS = (
    "use_previous_response_id",
    "previous_response_id",
    "openai_previous_response_id",
    "previous_interaction_id",
    "conversation",
    "openai_conversation_id",
)


def refuse_server_history(config: Config, setting: str | None) -> None:
    """Shadow mode and `buffer` promise no saving, so they may run."""
    if setting and not config.shadow and config.blueprint.spec != "buffer":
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


def require_messages_only(conversation: object, adapter: str) -> None:
    if not isinstance(conversation, Conversation):
        raise MemtrialError(f'{adapter} takes a Conversation, as in {adapter}(memtrial.Conversation("compact"))')
    if conversation.tools:
        raise MemtrialError(f"{adapter} doesn't offer the fetch tool: leave fetch=true out of the strategy")
    if conversation._config.cache:
        raise MemtrialError(f"cache= is for Anthropic's dicts: with {adapter}, use the framework's own cache settings")
