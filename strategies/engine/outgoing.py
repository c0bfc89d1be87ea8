"""The messages that the last prompt went out as, kept so that the next need only add to them."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from memtrial.strategies.engine.changes import identical_start, is_unedited, snapshot, unedited_start
from memtrial.strategies.messages.turn import Turn


class Sent(NamedTuple):
    """One of the caller's messages."""

    inputs: object
    """All that its form depends on."""
    copy: Any
    """None if it was the caller's own."""
    state: object

    @classmethod
    def of(cls, inputs: object, copy: Any) -> "Sent":
        return cls(inputs, copy, snapshot(copy))

    def holds_for(self, inputs: object) -> bool:
        """The caller may have changed the copy that it got."""
        return self.inputs == inputs and is_unedited(self.state, self.copy)


class Outgoing:
    """In columns, as a pass over thousands of records would cost more than the rest of a call."""

    def __init__(self) -> None:
        self._prompt: list[Turn] = []
        self._ends: list[int] = []
        """Of each message's turns in the prompt."""
        self._sources: list[int] = []
        self._records: list[Sent | None] = []
        self._made_at: list[int] = []
        self._copied_at: list[int] = []
        self._copies: list[Any] = []
        self._states: list[object] = []

    @property
    def turns(self) -> int:
        """How many of the prompt's have their message."""
        return self._ends[-1] if self._ends else 0

    def begin(self, prompt: list[Turn], *, afresh: bool) -> dict[int, Sent]:
        """Keeps the first messages, which go out as they did, and gives the others by their index.

        An edited message has new turns, so the same turns stand for the same messages.
        """
        # The message that ends where the two prompts part may have more turns now.
        kept = 0 if afresh else bisect_left(self._ends, identical_start(self._prompt, prompt))
        if (unedited := unedited_start(self._states, self._copies)) < len(self._copies):
            kept = min(kept, self._copied_at[unedited])
        others = {index: sent for index, sent in zip(self._sources[kept:], self._records[kept:], strict=True) if sent}
        copies, made = bisect_left(self._copied_at, kept), bisect_left(self._made_at, kept)
        del self._ends[kept:], self._sources[kept:], self._records[kept:], self._made_at[made:]
        del self._copied_at[copies:], self._copies[copies:], self._states[copies:]
        self._prompt = prompt
        return others

    def add(self, end: int, index: int, sent: Sent | None) -> None:
        """Without `sent`, it is a note or a placeholder."""
        if sent is None:
            self._made_at.append(len(self._ends))
        elif sent.copy is not None:
            self._copied_at.append(len(self._ends))
            self._copies.append(sent.copy)
            self._states.append(sent.state)
        self._ends.append(end)
        self._sources.append(index)
        self._records.append(sent)

    def messages(self, given: Sequence[Any], make: Callable[[Turn], Any]) -> list[Any]:
        messages = list(map(given.__getitem__, self._sources))
        for place, copy in zip(self._copied_at, self._copies, strict=True):
            messages[place] = copy
        for place in self._made_at:
            messages[place] = make(self._prompt[self._ends[place] - 1])
        return messages
