"""The placeholders that stand where turns are left out.

They show the gap, so that no message seems to answer one that it did not. They also restore the order of roles that
every provider takes: a prompt opens on a user's message, a call follows a user's message or a result, a user's message
never follows a result, and users and the assistant take turns. A history with no gap keeps its own order.
"""

from dataclasses import dataclass
from functools import cache

from memtrial.strategies.engine.history import History
from memtrial.strategies.engine.services import LINE_OVERHEAD, MESSAGE_OVERHEAD
from memtrial.strategies.messages.turn import PLACEHOLDER, Role, Turn
from memtrial.strategies.text.pieces import GAP

START = -2
NOTES = -3
END = -1
"""Stands for the end of the prompt, which follows the history."""


@dataclass(frozen=True, slots=True)
class Gap:
    """What marks one gap: placeholder messages of these roles or, with none, a line in a quoted transcript."""

    roles: tuple[Role, ...]
    tokens: int


class Order:
    def __init__(self, history: History, follows: Turn | None) -> None:
        self._history = history
        self._follows = follows
        self._placeholder_tokens = history.count_tokens(PLACEHOLDER) + MESSAGE_OVERHEAD
        self._line = Gap((), history.count_tokens(GAP) + LINE_OVERHEAD)

    def gap(self, before: int, after: int) -> Gap | None:
        """What must stand between two neighbours in a prompt, each a position, `START`, `NOTES` or `END`."""
        turns, kinds = self._history.turns, self._history.kinds
        last: Role = kinds[before] if before >= 0 else "user" if before == NOTES else "system"
        if after == NOTES:
            return self._placeholders(_between(last, "user", None, marked=False))
        position = len(turns) if after == END else after
        following = self._follows if after == END else turns[after]
        if following is None or (before != NOTES and position == max(before, -1) + 1):
            return None
        # A transcript of people goes as one quoted message, whatever their roles.
        quoted = [bool(following.speaker), before >= 0 and bool(turns[before].speaker)]
        if any(quoted):
            return self._line if all(quoted) and after != END else None
        once_after = kinds[position] if following.role == "system" else None
        marked = self._would_mislead(before, position, following.role)
        return self._placeholders(_between(last, following.role, once_after, marked=marked))

    def tokens(self, before: int, after: int) -> int:
        gap = self.gap(before, after)
        return gap.tokens if gap else 0

    def sized(self, roles: tuple[Role, ...]) -> Gap:
        return Gap(roles, len(roles) * self._placeholder_tokens) if roles else self._line

    def _would_mislead(self, before: int, position: int, role: Role) -> bool:
        """A result names its call, and a reply may follow the user's message that it answers."""
        history = self._history
        if before == START or role == "tool":
            return False
        if before == NOTES:
            return True
        if role == "assistant" and history.kinds[before] == "user":
            return history.last_asked[position] > before
        return history.last_spoken[position] > before

    def _placeholders(self, roles: tuple[Role, ...]) -> Gap | None:
        return self.sized(roles) if roles else None


@cache
def _between(last: Role, following: Role, once_after: Role | None, *, marked: bool) -> tuple[Role, ...]:
    """A system message gets back the role that it once followed: providers differ on where one may stand."""
    allowed: dict[Role | None, tuple[Role, ...]] = {"user": ("system", "assistant"), "assistant": ("user", "tool")}
    if following == "system":
        if once_after == "system":
            return ()
        fits: tuple[Role, ...] = ("assistant",) if once_after == "assistant" else ("user",)
    else:
        fits = allowed.get(following, (last,))
    roles: list[Role] = []
    while last not in fits or (marked and not roles):
        last = "assistant" if last in ("user", "tool") else "user"
        roles.append(last)
    return tuple(roles)
