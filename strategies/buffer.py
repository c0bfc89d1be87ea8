from collections import deque
from collections.abc import Iterator
from typing import Annotated

from pydantic import Field

from memtrial.strategies import Query, Services, Strategy, Turn, Whole


class Buffer(Strategy):
    """The whole history: the "before"."""

    def __init__(
        self,
        services: Services,
        tokens: Annotated[int | None, Field(gt=0, description="Drop the oldest turns past this many tokens")] = None,
    ) -> None:
        self._services = services
        self._cap = tokens
        self._kept: deque[Whole] = deque()
        self._sizes: deque[tuple[int, bool]] = deque()
        self._tokens = 0

    def observe(self, turn: Turn) -> None:
        self._kept.append(Whole(turn.id))
        if self._cap is None:
            return
        self._sizes.append((self._services.turn_tokens(turn), turn.role == "tool"))
        self._tokens += self._sizes[-1][0]
        # A result whose call is gone goes too, or packing would bring the call back past the cap.
        while self._sizes and (self._tokens > self._cap or self._sizes[0][1]):
            self._tokens -= self._sizes.popleft()[0]
            self._kept.popleft()

    def recall(self, query: Query) -> Iterator[Whole]:
        return reversed(self._kept)
