"""What each turn takes as it is sent, with running totals, so that no call has to add up the whole thread."""

from collections.abc import Iterable
from itertools import accumulate
from typing import NamedTuple

from memtrial.strategies import Stub

_PLACEHOLDER_TOKENS = 16


class Form(NamedTuple):
    """How a turn is sent: as a stub, or whole, or not at all if it has no tokens."""

    tokens: int
    stub: Stub | None = None


LEFT_OUT = Form(0)
Forms = dict[int, Form]
"""By a turn's position."""


class Step(NamedTuple):
    positions: range
    role: str
    acts: bool
    failed: bool = False


_OPENING = Step(range(0), "system", acts=False)


class Sizes:
    def __init__(self) -> None:
        self.each: list[int] = []
        self.before = [0]
        """For each position, and for the end."""
        self.steps: list[Step] = []
        """Those that are sent and that a budget counts."""
        self.asked: Step | None = None
        """The last of them that is the user's."""
        self._counted: set[int] = set()
        self._total = 0

    def extend(self, sizes: Iterable[int]) -> None:
        for size in sizes:
            self.each.append(size)
            self.before.append(self.before[-1] + size)

    def count(self, step: Step) -> None:
        self._total += self._of(step)
        self._total += _PLACEHOLDER_TOKENS * _needs_placeholders(self.steps[-1] if self.steps else _OPENING, step)
        self._counted.update(step.positions)
        self.steps.append(step)
        if step.role == "user":
            self.asked = step

    def change(self, changes: Forms) -> None:
        self._total += self._growth(changes)
        for position, form in changes.items():
            self.each[position] = form.tokens
        first = min(changes)
        self.before[first:] = accumulate(self.each[first:], initial=self.before[first])
        if LEFT_OUT in changes.values():
            steps, self.steps, self.asked, self._counted, self._total = self.steps, [], None, set(), 0
            for step in steps:
                if self.each[step.positions[0]]:
                    self.count(step)

    def total(self, changes: Forms, *, without: Step | None) -> int:
        """Of the steps and their placeholders, once these changes are made."""
        free = without.positions if without else ()
        freed = sum(changes[at].tokens if at in changes else self.each[at] for at in free)
        return self._total + self._growth(changes) - freed

    def _growth(self, changes: Forms) -> int:
        return sum(form.tokens - self.each[at] for at, form in changes.items() if at in self._counted)

    def _of(self, step: Step) -> int:
        return self.before[step.positions.stop] - self.before[step.positions.start]


def _needs_placeholders(before: Step, after: Step) -> bool:
    """A call may follow the user's message that it answers, whatever was left out between them."""
    return before.positions.stop != after.positions.start and not (after.acts and before.role == "user")
