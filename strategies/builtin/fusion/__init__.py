"""`fusion`, which joins a short-term memory (`focus`) and a long-term one (`hybrid`)."""

import asyncio
import heapq
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import count, islice
from typing import Annotated, cast

from pydantic import Field

from memtrial.strategies import Query, Selection, Services, Strategy, Tuned, Turn
from memtrial.strategies.builtin.fusion.focus import Focus
from memtrial.strategies.builtin.fusion.hybrid import Hybrid
from memtrial.strategies.builtin.fusion.steps import Steps
from memtrial.strategies.engine.registry import ChildMemory, Part
from memtrial.strategies.errors import MemtrialError


class Fusion(Strategy):
    """The conversation at hand without its finished work, and a search of the rest: the "after"."""

    def __init__(
        self,
        services: Services,
        short: Annotated[Part, Tuned("focus:caution=0.5"), Field(description="The short-term memory")] = "focus",
        long: Annotated[Part, Field(description="The long-term memory")] = "hybrid",
        short_weight: Annotated[float, Field(ge=0, description="0 turns it off. With other parts, its share")] = 0.6,
        long_weight: Annotated[float, Field(ge=0, description="0 turns it off. With other parts, its share")] = 0.4,
        turns: Annotated[int | None, Field(gt=0, description="At most this many selections (all)")] = None,
        evict: Annotated[
            float,
            Tuned(0.5),
            Field(
                ge=0,
                lt=1,
                description="For prompt caches: only append; when the budget (or 1,000) is full, free this share",
            ),
        ] = 0.0,
    ) -> None:
        chosen = [(part, weight) for part, weight in ((short, short_weight), (long, long_weight)) if weight]
        if not chosen:
            raise MemtrialError("fusion needs short_weight or long_weight above 0")
        self._parts = [ChildMemory(part, services) for part, _ in chosen]
        self.offers_fetch = any(part.offers_fetch for part in self._parts)
        self._weights = [weight for _, weight in chosen]
        self._limit = turns
        short_term, long_term = self._parts[0].memory, self._parts[-1].memory
        is_layered = isinstance(short_term, Focus) and isinstance(long_term, Hybrid)
        self._layers = cast(tuple[Focus, Hybrid], (short_term, long_term)) if is_layered else None
        self._steps = Steps(services, evict, self._recall_afresh) if evict else None

    def observe(self, turn: Turn) -> None:
        for part in self._parts:
            part.observe(turn)
        if self._steps:
            self._steps.observe(turn)

    def forget(self, turn_ids: Collection[str]) -> None:
        for part in self._parts:
            part.forget(turn_ids)
        if self._steps:
            self._steps.forget(turn_ids)

    def recall(self, query: Query) -> Iterator[Selection]:
        return reversed(self._steps.selections) if self._steps else self._recall_afresh(query)

    def _recall_afresh(self, query: Query) -> Iterator[Selection]:
        if self._layers:
            focus, hybrid = self._layers
            found = focus.recall(query, hybrid)
            return found if self._limit is None else islice(found, self._limit)
        return self._merge([part.recall(query) for part in self._parts])

    async def arecall(self, query: Query) -> Iterator[Selection]:
        if self._steps or self._layers:
            return iter(await super().arecall(query))
        return self._merge(await asyncio.gather(*(part.arecall(query) for part in self._parts)))

    def _merge(self, recalls: Sequence[Iterable[Selection]]) -> Iterator[Selection]:
        given: set[Selection] = set()

        def queued(recall: Iterable[Selection], weight: float) -> Iterator[tuple[float, Selection]]:
            return zip((rank / weight for rank in count(1)), recall, strict=False)

        def unseen(selections: Iterable[tuple[float, Selection]]) -> Iterator[Selection]:
            for _, selection in selections:
                if selection not in given:
                    given.add(selection)
                    yield selection

        merged = heapq.merge(*map(queued, recalls, self._weights), key=lambda entry: entry[0])
        return islice(unseen(merged), self._limit)
