import heapq
import math
from collections.abc import Iterator
from itertools import islice
from typing import Annotated

from pydantic import Field

from memtrial.strategies import Query, Services, Strategy, Tuned, Turn, Whole


class Decay(Strategy):
    """The top turns by role weight × rate^age. Age counts back from the newest turn; system turns never decay."""

    def __init__(
        self,
        services: Services,
        turns: Annotated[int | None, Field(gt=0, description="How many turns (10)")] = None,
        rate: Annotated[
            float, Tuned(0.97), Field(gt=0, le=1, description="What one turn of age leaves of a score")
        ] = 0.9,
        system: Annotated[float, Field(ge=0, description="Weight of system turns")] = 1.0,
        tool: Annotated[float, Field(ge=0, description="Weight of tool results")] = 0.8,
        user: Annotated[float, Field(ge=0, description="Weight of user turns")] = 0.5,
        assistant: Annotated[float, Field(ge=0, description="Weight of assistant turns")] = 0.3,
    ) -> None:
        self._limit = services.count_limit(turns, 10)
        self._rate = rate
        self._weights = {"system": system, "tool": tool, "user": user, "assistant": assistant}
        self._by_role: dict[str, list[tuple[int, str]]] = {role: [] for role in self._weights}
        self._newest = -1

    def observe(self, turn: Turn) -> None:
        self._newest += 1
        self._by_role[turn.role].append((self._newest, turn.id))

    def recall(self, query: Query) -> Iterator[Whole]:
        ranked = heapq.merge(*(self._scored(role) for role, weight in self._weights.items() if weight), reverse=True)
        return (Whole(turn_id) for _, _, turn_id in islice(ranked, self._limit))

    def _scored(self, role: str) -> Iterator[tuple[float, int, str]]:
        # Logarithms, because rate^age underflows to a tie after a few thousand turns.
        start, step = math.log(self._weights[role]), 0.0 if role == "system" else math.log(self._rate)
        for position, turn_id in reversed(self._by_role[role]):
            yield start + step * (self._newest - position), position, turn_id
