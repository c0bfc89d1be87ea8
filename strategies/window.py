import sys
from bisect import bisect_left
from collections.abc import Iterator
from typing import Annotated

from pydantic import Field

from memtrial.strategies import Query, Services, Strategy, Turn, Whole


class Window(Strategy):
    """The last messages or tokens, starting on a user turn."""

    def __init__(
        self,
        services: Services,
        messages: Annotated[int | None, Field(gt=0, description="At most this many messages (10)")] = None,
        tokens: Annotated[int | None, Field(gt=0, description="At most this many tokens, in place of the 10")] = None,
        evict: Annotated[
            float, Field(ge=0, lt=1, description="For prompt caches: when full, drop this share of the limit at once")
        ] = 0.0,
    ) -> None:
        self._services = services
        self._messages = services.count_limit(messages, 10 if tokens is None else sys.maxsize)
        self._tokens = min(tokens or sys.maxsize, services.budget or sys.maxsize)
        self._turns: list[Whole] = []
        self._total = 0
        self._kept_share = 1 - evict
        self._first = 0  # Among the user turns.
        self._user_positions: list[int] = []
        self._tokens_before_user: list[int] = []

    def observe(self, turn: Turn) -> None:
        if turn.role == "user":
            self._user_positions.append(len(self._turns))
            self._tokens_before_user.append(self._total)
        self._turns.append(Whole(turn.id))
        self._total += self._services.turn_tokens(turn)

        if self._first < self._first_within(1):
            self._first = max(
                self._first_within(1), min(self._first_within(self._kept_share), len(self._user_positions) - 1)
            )

    def recall(self, query: Query) -> Iterator[Whole]:
        start = self._user_positions[self._first] if self._first < len(self._user_positions) else len(self._turns)
        return reversed(self._turns[start:])

    def _first_within(self, share: float) -> int:
        return max(
            bisect_left(self._user_positions, len(self._turns) - self._messages * share),
            bisect_left(self._tokens_before_user, self._total - self._tokens * share),
        )
