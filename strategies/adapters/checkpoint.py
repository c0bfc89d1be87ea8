"""What the middleware keeps in a thread's checkpoint."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Annotated, Any, Literal, NotRequired, get_type_hints

from langchain.agents.middleware import AgentState
from langchain.agents.middleware.types import PrivateStateAttr
from langchain_core.messages import AnyMessage
from pydantic import BaseModel, ValidationError, field_validator

from memtrial.strategies.builtin.long_term.places import digest_of
from memtrial.strategies.engine.thinking import LastCall
from memtrial.strategies.errors import MemtrialError
from memtrial.strategies.messages.actions import as_step
from memtrial.strategies.messages.codecs import turns_of
from memtrial.strategies.messages.turn import Turn

UNKNOWN = ""
STATE_VERSION = 2
"""Adds `last_call`. A state without one is written as version 1."""
_CALL_FIELDS = get_type_hints(LastCall)


class MemoryState(AgentState[Any]):
    memtrial: NotRequired[Annotated[dict[str, Any], PrivateStateAttr]]
    memtrial_seen: NotRequired[Annotated[dict[str, Any], PrivateStateAttr]]
    memtrial_authors: NotRequired[Annotated[dict[str, Any], PrivateStateAttr]]


class Saved(BaseModel):
    """The state's `memtrial`."""

    replies: dict[str, str | None] = {}
    last_call: dict[str, Any] | None = None

    @field_validator("last_call")
    @classmethod
    def _is_a_last_call(cls, call: dict[str, Any] | None) -> dict[str, Any] | None:
        if call is not None and not all(isinstance(call.get(name), kind) for name, kind in _CALL_FIELDS.items()):
            raise ValueError("a field is missing or has the wrong type")
        return call

    def as_update(self) -> dict[str, Any]:
        if self.last_call is None:
            return {"memtrial": {"version": 1, "replies": self.replies}}
        return {"memtrial": {"version": STATE_VERSION, "replies": self.replies, "last_call": self.last_call}}


def is_newer(state: Mapping[str, Any]) -> bool:
    stored = state.get("memtrial")
    version = stored.get("version") if isinstance(stored, Mapping) else None
    return isinstance(version, int) and version > STATE_VERSION


def saved_in(state: Mapping[str, Any]) -> Saved:
    if is_newer(state):
        version = state["memtrial"]["version"]
        raise MemtrialError(f"this thread's checkpoint has memtrial state {version}, from a newer release")
    try:
        return Saved.model_validate(state.get("memtrial") or {})
    except ValidationError:
        raise MemtrialError("this thread's checkpoint has a memtrial state that can't be read") from None


class Authors(BaseModel):
    """The state's `memtrial_authors`."""

    version: Literal[1] = 1
    by_message: dict[str, str] = {}
    """By the id of a user's message, whose it is. Empty where that is not known."""
    speakers: list[str] = []
    """All who have spoken, though their messages may have been summarised since."""

    @classmethod
    def of(cls, state: Mapping[str, Any]) -> "Authors":
        return cls.model_validate(state.get("memtrial_authors") or {})

    def with_messages(self, by_message: dict[str, str]) -> "Authors":
        return Authors(by_message=by_message, speakers=sorted({*self.speakers, *by_message.values()} - {UNKNOWN}))


class SeenMessages(BaseModel):
    """The state's `memtrial_seen`. A history that comes without its checkpoint lacks it, and so deletes nothing."""

    version: Literal[1] = 1
    digests: dict[str, list[str]] = {}
    """By message id, in order: its own digest, then those that it has as part of a step in text."""
    running: bool = False
    """Noted at the start of a run, and not at its end."""
    to_delete: list[str] = []
    """Kept until the store has taken the deletion."""


def readable_turns(message: AnyMessage) -> list[Turn]:
    with suppress(MemtrialError):
        return turns_of(message)
    return []


def digests_of(messages: Sequence[AnyMessage], *, actions_in_text: bool) -> dict[str, list[str]]:
    """As `SeenMessages` holds them."""
    read = [readable_turns(message) for message in messages]
    digests = [[digest_of(turn) for turn in turns] for turns in read]
    if actions_in_text:
        for index in range(1, len(read)):
            if read[index - 1] and read[index] and (step := as_step(read[index - 1][-1], read[index][0])):
                digests[index - 1].append(digest_of(step[0]))
                digests[index].append(digest_of(step[1]))
    return {message.id: own for message, own in zip(messages, digests, strict=True) if message.id}
