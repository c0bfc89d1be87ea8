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


def describe(prompt: Sequence[Turn], turns: int, thinking_from: int) -> LastCall:
    return LastCall(turns=turns, length=len(prompt), digest=_digest(prompt), thinking_from=thinking_from)


def precedes(last: LastCall, turns: Sequence[Turn]) -> bool:
    """Whether no other call was answered between that one and now."""
    return last["turns"] <= len(turns) and all(turn.role != "assistant" for turn in turns[last["turns"] + 1 :])


def continues(last: LastCall, prompt: Sequence[Turn], turns: Sequence[Turn]) -> bool:
    """Whether the prompt is the last one, and after it all that has happened since."""
    added = list(prompt[last["length"] :])
    return added == list(turns[last["turns"] :]) and _digest(prompt[: last["length"]]) == last["digest"]


def _digest(prompt: Sequence[Turn]) -> str:
    described = "\0".join(f"{turn.id}:{turn.attachments}:{len(turn.opaque)}:{turn.content}" for turn in prompt)
    return hashlib.sha256(described.encode()).hexdigest()[:24]
