"""All that one model call sends. Adapters encode a plan and the harness prices it; neither decides any of it again."""

from bisect import bisect_left
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from memtrial.strategies.engine.breakpoints import Breakpoints
from memtrial.strategies.engine.layout import Layout
from memtrial.strategies.engine.packing import Context
from memtrial.strategies.engine.prompt import with_dates
from memtrial.strategies.engine.thinking import ThinkingRule
from memtrial.strategies.messages.turn import Turn


@dataclass(frozen=True, slots=True)
class Plan:
    context: Context
    """The earlier turns, and their forms."""
    thinking_from: int
    """Signed thinking is left out before this position."""
    breakpoints: tuple[int, ...]
    """The lengths, in messages, of the prefixes to cache."""


@dataclass(frozen=True, slots=True)
class Signed:
    """The turns with signed thinking, and what may become of it."""

    positions: Collection[int]
    tokens_at: Callable[[int], int]
    budget: int | None
    valid_after_restart: Callable[[], int]
    """The position from which it is valid, where the call before is not known."""


class Prompts:
    """Follows one thread's calls, and completes each choice of turns into a plan."""

    def __init__(self) -> None:
        self.layout = Layout()
        self.thinking = ThinkingRule()
        self.last: list[Turn] = []
        """The last plan's messages, until the next is made."""
        self._breakpoints = Breakpoints()
        self._last_start = 0

    def plan(
        self,
        turns: Sequence[Turn],
        context: Context,
        current: range,
        unchanged: int,
        signed: Signed | None,
        *,
        dates: bool = False,
        notes_apart: bool = False,
    ) -> Plan:
        layout, was_dated = self.layout, self.last is not self.layout.turns
        layout.follow(turns, context, current, unchanged, notes_apart=notes_apart)
        self.last = layout.turns
        if dates:
            self.last = with_dates(self.last, {turns[position].id for position in (*context.pinned, *current)})
        self.thinking.rewind(0 if dates or was_dated else layout.shared)
        start = self._thinking_from(turns[: current.stop], context, current.start, signed) if signed else 0
        shared, last_start, self._last_start = layout.shared, self._last_start, start
        if signed and (dropped := [position for position in signed.positions if last_start <= position < start]):
            # Thinking that goes changes its message, so no cache entry reaches past that.
            shared = min(shared, bisect_left(layout.positions, min(dropped)))
        return Plan(context, start, tuple(self._breakpoints.place(layout.turns, shared, layout.shortened)))

    def _thinking_from(self, turns: Sequence[Turn], context: Context, end: int, signed: Signed) -> int:
        """The position from which it is valid, and has room in the budget."""
        if (start := self.thinking.valid_from(self.last, turns)) is None:
            start = signed.valid_after_restart()
        if signed.budget is not None:
            kept = (p for p in signed.positions if p >= start and p not in context.excerpts and p in context.turns)
            if context.tokens + sum(map(signed.tokens_at, kept)) > signed.budget:
                start = max(start, end)
        self.thinking.note(self.last, len(turns), start)
        return start


def is_whole(context: Context, turns: int) -> bool:
    return len(context.turns) + len(context.pinned) == turns and not context.excerpts and not context.notes
