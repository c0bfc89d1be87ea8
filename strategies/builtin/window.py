import sys
from bisect import bisect_left
from collections.abc import Iterator
from itertools import chain, islice
from typing import Annotated

from pydantic import Field

from memtrial.strategies import Query, Services, Strategy, Stub, Tuned, Turn, Whole
from memtrial.strategies.engine.history import stub_fragment
from memtrial.strategies.engine.selection import Recent


class Window(Strategy):
    """The last messages or tokens, from a user's message on. An exchange that is too long loses its middle.

    A call or a result that is too large for it is a stub.
    """

    def __init__(
        self,
        services: Services,
        messages: Annotated[int | None, Field(gt=0, description="At most this many messages (10)")] = None,
        tokens: Annotated[int | None, Field(gt=0, description="At most this many tokens, in place of the 10")] = None,
        evict: Annotated[
            float,
            Tuned(0.5),
            Field(ge=0, lt=1, description="For prompt caches: when full, drop this share of the limit at once"),
        ] = 0.0,
    ) -> None:
        self._services = services
        self._messages = services.count_limit(messages, 10 if tokens is None else sys.maxsize)
        self._tokens = min(tokens or sys.maxsize, services.budget or sys.maxsize)
        self._kept_share = 1 - evict
        self._turns: list[Whole] = []
        self._stubs: dict[str, Stub] = {}
        self._tokens_before = [0]
        self._users = _Starts()
        self._steps = _Starts()

    def observe(self, turn: Turn) -> None:
        if turn.role == "user":
            self._users.positions.append(len(self._turns))
        if turn.role != "tool":
            self._steps.positions.append(len(self._turns))
        self._turns.append(Whole(turn.id))
        self._tokens_before.append(self._tokens_before[-1] + self._size(turn))
        needed, wanted = (self._first_within(self._messages * s, self._tokens * s) for s in (1, self._kept_share))
        for starts in (self._users, self._steps):
            starts.advance(needed, wanted)

    def recall(self, query: Query) -> Iterator[Whole | Stub]:
        start = self._steps.chosen if self._users.chosen is None else self._users.chosen
        if self._users.chosen is None and self._users.positions and not query.step:
            # The last exchange is too long for the window. Its request and its end count for more than its middle.
            asked = self._users.positions[-1]
            room = self._tokens - (self._tokens_before[asked + 1] - self._tokens_before[asked])
            first = max(asked + 1, self._first_within(self._messages - 1, room))
            ending = self._steps.positions[bisect_left(self._steps.positions, first) :]
            if room >= 0 and (ending or start is None):
                newest = Recent(self._turns, ending[0] if ending else len(self._turns), self._stubs)
                return chain(islice(newest, 1), [self._turns[asked]], newest)
        return Recent(self._turns, len(self._turns) if start is None else start, self._stubs)

    def _size(self, turn: Turn) -> int:
        tokens = self._services.turn_tokens(turn)
        if not self._steps.positions or not (turn.role == "tool" or turn.tool_calls):
            return tokens
        step_so_far = self._tokens_before[-1] - self._tokens_before[self._steps.positions[-1]]
        if step_so_far + tokens <= self._tokens:
            return tokens
        self._stubs[turn.id] = Stub(turn.id)
        stub = stub_fragment(turn, tokens, self._stubs[turn.id], self._services.count_tokens)
        return stub.tokens if stub else tokens

    def _first_within(self, messages: float, tokens: float) -> float:
        return max(len(self._turns) - messages, bisect_left(self._tokens_before, self._tokens_before[-1] - tokens))


class _Starts:
    """The positions at which the window may begin, and the one at which it does."""

    def __init__(self) -> None:
        self.positions: list[int] = []
        self._index = 0

    @property
    def chosen(self) -> int | None:
        return self.positions[self._index] if self._index < len(self.positions) else None

    def advance(self, needed: float, wanted: float) -> None:
        least = bisect_left(self.positions, needed)
        if self._index < least:
            self._index = max(least, min(bisect_left(self.positions, wanted), len(self.positions) - 1))
