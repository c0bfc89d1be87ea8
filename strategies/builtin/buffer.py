from collections.abc import Iterator
from typing import Annotated

from pydantic import Field

from memtrial.strategies import Query, Selection, Services, Strategy, Turn, Whole
from memtrial.strategies.engine.selection import Recent


class Buffer(Strategy):
    """The whole history: the "before"."""

    def __init__(
        self,
        services: Services,
        tokens: Annotated[int | None, Field(gt=0, description="Drop the oldest turns past this many tokens")] = None,
    ) -> None:
        self._services = services
        self._cap = tokens
        self._turns: list[Whole] = []
        self._sizes: list[tuple[int, bool]] = []
        self._start = 0
        self._tokens = 0

    def observe(self, turn: Turn) -> None:
        self._turns.append(Whole(turn.id))
        if self._cap is None:
            return
        self._sizes.append((self._services.turn_tokens(turn), turn.role == "tool"))
        self._tokens += self._sizes[-1][0]
        # A result whose call is gone goes too, or packing would bring the call back past the cap.
        while self._start < len(self._sizes) and (self._tokens > self._cap or self._sizes[self._start][1]):
            self._tokens -= self._sizes[self._start][0]
            self._start += 1

    def recall(self, query: Query) -> Iterator[Selection]:
        return Recent(self._turns, self._start)
