"""Controls: what any strategy should beat. The oracle needs labels, so it belongs to the harness."""

import random
from collections.abc import Iterable, Iterator
from typing import Annotated

import numpy as np
from pydantic import Field

from memtrial.strategies import Query, Services, Strategy, Stub, Tuned, Turn, Whole
from memtrial.strategies.engine.selection import Recent
from memtrial.strategies.text.search import KeywordIndex
from memtrial.strategies.text.words import terms


class Nothing(Strategy):
    """No memory at all."""

    def observe(self, turn: Turn) -> None:
        pass

    def recall(self, query: Query) -> Iterable[Whole]:
        return ()


class Random(Strategy):
    """Turns drawn at random, by the run's seed and the query."""

    def __init__(
        self, services: Services, turns: Annotated[int | None, Field(gt=0, description="How many turns (10)")] = None
    ) -> None:
        self._seed = services.seed
        self._limit = services.count_limit(turns, 10)
        self._turns: list[Whole] = []

    def observe(self, turn: Turn) -> None:
        self._turns.append(Whole(turn.id))

    def recall(self, query: Query) -> list[Whole]:
        draw = random.Random(f"{self._seed}:{len(self._turns)}:{query.text}")
        return draw.sample(self._turns, min(self._limit, len(self._turns)))


class Mask(Strategy):
    """Plain masking: the whole history, with a bare stub in place of each old tool result."""

    def __init__(
        self,
        keep: Annotated[
            int, Tuned(3), Field(gt=0, description="The newest results to keep; the newest step counts as one")
        ] = 10,
        every: Annotated[int, Tuned(20), Field(gt=0, description="Clear this many results at a time")] = 1,
    ) -> None:
        self._keep = keep
        self._every = every
        self._turns: list[Whole] = []
        self._results: list[Stub] = []

    def observe(self, turn: Turn) -> None:
        self._turns.append(Whole(turn.id))
        if turn.role == "tool":
            self._results.append(Stub(turn.id, names=()))

    def recall(self, query: Query) -> Recent:
        # In a loop, the newest step is sent before it is observed.
        kept = self._keep - 1 if query.step else self._keep
        old = max(0, len(self._results) - kept)
        cleared = self._results[: old - old % self._every]
        return Recent(self._turns, 0, {stub.turn_id: stub for stub in cleared})


class BM25(Strategy):
    """Keyword search over stemmed words and pairs of Chinese characters."""

    def __init__(
        self, services: Services, turns: Annotated[int | None, Field(gt=0, description="How many turns (10)")] = None
    ) -> None:
        self._limit = services.count_limit(turns, 10)
        self._turns: list[Whole] = []
        # The textbook's parameters, as a control should have.
        self._index = KeywordIndex(saturation=1.5, length_penalty=0.75)

    def observe(self, turn: Turn) -> None:
        if found := terms(turn.content):
            self._turns.append(Whole(turn.id))
            self._index.add(found)

    def recall(self, query: Query) -> Iterator[Whole]:
        scores = self._index.match(terms(query.search_text)).own
        ranked = np.argsort(scores, kind="stable")[::-1][: self._limit]
        return (self._turns[row] for row in ranked[scores[ranked] > 0])
