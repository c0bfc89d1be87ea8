"""Signed thinking. Claude binds each block to the prompt before it, and refuses a request in which that has changed.

Leaving out the oldest blocks, or all, is always valid. So blocks are sent from one position on, and that position
moves to the end whenever a prompt is not known to continue the one before.
"""

import hashlib
from collections.abc import Sequence
from typing import TypedDict

from memtrial.strategies.messages.turn import Turn


class LastCall(TypedDict):
    turns: int
    """How many the history had, and so where the reply to it stands."""
    length: int
    digest: str
    thinking_from: int


class ThinkingRule:
    """Follows one thread's calls."""

    def __init__(self) -> None:
        self.last_call: LastCall | None = None
        self._hash, self._hashed = hashlib.sha256(), 0

    def rewind(self, shared: int) -> None:
        """At each call: only so many leading messages of its prompt are those of the prompt before."""
        if shared < self._hashed:
            self._hash, self._hashed = hashlib.sha256(), 0

    def valid_from(self, prompt: Sequence[Turn], turns: Sequence[Turn]) -> int | None:
        """The position from which thinking was made on this very prompt. None if the call before is unknown."""
        last = self.last_call
        if not last or last["turns"] > len(turns) or any(t.role == "assistant" for t in turns[last["turns"] + 1 :]):
            return None
        only_adds = list(prompt[last["length"] :]) == list(turns[last["turns"] :])
        continues = only_adds and self._digest(prompt, last["length"]) == last["digest"]
        return last["thinking_from"] if continues else len(turns)

    def note(self, prompt: Sequence[Turn], turns: int, thinking_from: int) -> None:
        digest = self._digest(prompt, len(prompt))
        self.last_call = LastCall(turns=turns, length=len(prompt), digest=digest, thinking_from=thinking_from)

    def _digest(self, prompt: Sequence[Turn], length: int) -> str:
        self.rewind(length)
        for turn in prompt[self._hashed : length]:
            described = f"{turn.id}:{turn.attachments}:{len(turn.opaque)}:{turn.content}"
            self._hash.update(("\0" * bool(self._hashed) + described).encode())
            self._hashed += 1
        return self._hash.hexdigest()[:24]
