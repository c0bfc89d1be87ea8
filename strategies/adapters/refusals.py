"""Set-ups in which an adapter could not do what it promises."""

from collections.abc import Mapping, Sequence
from typing import Any

from memtrial.strategies.engine.config import Config
from memtrial.strategies.engine.conversation import Conversation
from memtrial.strategies.errors import MemtrialError


def refuse_server_history(config: Config, setting: str | None) -> None:
    """Shadow mode and `buffer` promise no saving, so they may run."""
    if setting and not config.shadow and config.blueprint.spec != "buffer":
        raise MemtrialError(
            f"with {setting}, the provider keeps the whole conversation and bills for it, whatever the memory "
            "selects: turn it off, and send the history with each call"
        )


def refuse_shifted_ids(config: Config, messages: Sequence[Any], state: Mapping[str, Any]) -> None:
    """A stub's id is its place in the request, and the fetch tool looks that up in the state."""
    if config.offers_fetch and any(sent.id != kept.id for sent, kept in zip(messages, state["messages"], strict=False)):
        raise MemtrialError(
            "with fetch=true, list MemoryMiddleware before any middleware that adds or drops messages for one call"
        )


def require_messages_only(conversation: object, adapter: str) -> None:
    if not isinstance(conversation, Conversation):
        raise MemtrialError(f'{adapter} takes a Conversation, as in {adapter}(memtrial.Conversation("compact"))')
    if conversation.tools:
        raise MemtrialError(f"{adapter} doesn't offer the fetch tool: leave fetch=true out of the strategy")
    if conversation._config.cache:
        raise MemtrialError(f"cache= is for Anthropic's dicts: with {adapter}, use the framework's own cache settings")
