"""The order of roles that every provider takes, and the placeholders that restore it where turns are left out.

A prompt opens on a user's message, a call follows a user's message or a result, a user's message never follows a
result, and users and the assistant take turns. Placeholders stand only at gaps, so a history keeps its own order.
"""

from dataclasses import dataclass
from functools import cache

from memtrial.strategies.engine.history import History
from memtrial.strategies.engine.services import MESSAGE_OVERHEAD
from memtrial.strategies.messages.turn import PLACEHOLDER, Role, Turn

START = -2
NOTES = -3
END = -1
"""Stands for the end of the prompt, which follows the history."""


@dataclass(frozen=True, slots=True)
class Bridge:
    """The placeholder messages at one gap."""

    roles: tuple[Role, ...]
    tokens: int


class Order:
    def __init__(self, history: History, follows: Turn | None) -> None:
        self._history = history
        self._follows = follows
        self._placeholder_tokens = history.count_tokens(PLACEHOLDER) + MESSAGE_OVERHEAD

    def bridge(self, before: int, after: int) -> Bridge | None:
        """What must stand between two neighbours in a prompt, each a position, `START`, `NOTES` or `END`."""
        turns, kinds = self._history.turns, self._history.kinds
        position = len(turns) if after == END else after
        following = self._follows if after == END else turns[after]
        if following is None or (before != NOTES and position == max(before, -1) + 1):
            return None
        # A transcript of people goes as one quoted message, whatever their roles.
        if following.speaker or (before >= 0 and turns[before].speaker):
            return None
        last: Role = kinds[before] if before >= 0 else "user" if before == NOTES else "system"
        roles = _between(last, following.role, kinds[position] if following.role == "system" else None)
        return Bridge(roles, len(roles) * self._placeholder_tokens) if roles else None

    def tokens(self, before: int, after: int) -> int:
        bridge = self.bridge(before, after)
        return bridge.tokens if bridge else 0


@cache
def _between(last: Role, following: Role, once_after: Role | None) -> tuple[Role, ...]:
    """A system message gets back the role that it once followed: providers differ on where one may stand."""
    allowed: dict[Role | None, tuple[Role, ...]] = {"user": ("system", "assistant"), "assistant": ("user", "tool")}
    if following == "system":
        fits: tuple[Role, ...] = (
            (last,) if once_after == "system" else ("assistant",) if once_after == "assistant" else ("user",)
        )
    else:
        fits = allowed.get(following, (last,))
    roles: list[Role] = []
    while last not in fits:
        last = "assistant" if last in ("user", "tool") else "user"
        roles.append(last)
    return tuple(roles)
