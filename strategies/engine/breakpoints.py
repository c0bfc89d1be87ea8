"""Where a prompt's cache breakpoints go, for a provider that caches only at them.

Anthropic writes the prefix that ends at each breakpoint. It reads only a prefix that an earlier request wrote, and
only if that ends within `LOOK_BACK` blocks of a breakpoint.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import groupby

from memtrial.strategies.messages.turn import Turn

LOOK_BACK = 20
_SURE_REACH = LOOK_BACK // 2
"""A turn doesn't show its thinking blocks, which take positions too."""


class Breakpoints:
    """Follows one thread's prompts. A breakpoint is named by the length, in turns, of the prefix that it ends."""

    def __init__(self) -> None:
        self._written: list[int] = []

    def place(self, prompt: Sequence[Turn], shared: int, shortened: int) -> list[int]:
        """Up to three, the most needed first.

        The first `shared` turns are those of the prompt before, and none after the first `shortened` is a stub or an
        excerpt. The end is for the next call. The end of the shortened part is for the next rewrite, which begins
        there. The third reaches what was written earlier, when the others are too far from it.
        """
        if not prompt:
            return []
        del self._written[bisect_right(self._written, shared) :]
        marks = [len(prompt), _before_a_reply(prompt, max(1, shortened))]
        if self._written and not any(reaches(prompt, mark, self._written[-1], _SURE_REACH) for mark in marks):
            marks.insert(1, self._written[-1])
        for mark in marks:
            self._written[bisect_left(self._written, mark) : bisect_right(self._written, mark)] = [mark]
        return list(dict.fromkeys(marks))


def exchanges_at(prompt: Sequence[Turn], marks: Sequence[int]) -> list[int]:
    """Providers merge messages, so a breakpoint is a number, from 0, among the runs that are not the assistant's."""
    replies = [turn.role == "assistant" for turn in prompt]
    return [sum(not is_reply for is_reply, _ in groupby(replies[:mark])) - 1 for mark in marks]


def reaches(prompt: Sequence[Turn], mark: int, written: int, positions: int = LOOK_BACK) -> bool:
    """Whether a breakpoint finds the prefix of length `written`."""
    if not 0 <= mark - written < positions:
        return False
    return sum(map(_blocks, prompt[written:mark])) < positions


def _blocks(turn: Turn) -> int:
    return max(1, bool(turn.text) + len(turn.tool_calls))


def _before_a_reply(prompt: Sequence[Turn], length: int) -> int:
    """The next length at which the assistant is about to speak. Its own blocks may be thinking, and take no mark."""
    while length < len(prompt) and not (prompt[length].role == "assistant" and prompt[length - 1].role != "assistant"):
        length += 1
    return length
