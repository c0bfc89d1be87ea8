from collections.abc import Callable, Collection, Iterable, Iterator
from copy import copy
from itertools import tee
from typing import Annotated

from cachetools import LRUCache
from pydantic import Field

from memtrial.strategies import Query, Selection, Services, Strategy, Turn
from memtrial.strategies.engine.registry import ChildMemory, Part


class RecallCache:
    """An LRU cache of recalls that counts its hits and misses. Its owner clears it on every write."""

    def __init__(self, services: Services, size: int) -> None:
        self._services = services
        self._recalls: LRUCache[Query, Iterator[Selection]] = LRUCache(size)

    def get(self, query: Query, recall: Callable[[Query], Iterable[Selection]]) -> Iterable[Selection]:
        if not self._recalls.maxsize:
            return recall(query)
        if query in self._recalls:
            self._services.charge(cache_hits=1)
        else:
            self._services.charge(cache_misses=1)
            # A tee keeps the recall lazy, and each copy replays it from the start.
            self._recalls[query] = tee(recall(query), 1)[0]
        return copy(self._recalls[query])

    def clear(self) -> None:
        self._recalls.clear()


class Cached(Strategy):
    """Any memory behind an LRU cache that is never stale after a write."""

    def __init__(
        self,
        services: Services,
        memory: Annotated[Part, Field(description="The strategy to cache")] = "bm25",
        size: Annotated[int, Field(gt=0, description="Queries to remember")] = 100,
    ) -> None:
        self._memory = ChildMemory(memory, services)
        self.offers_fetch = self._memory.offers_fetch
        self._cache = RecallCache(services, size)

    def observe(self, turn: Turn) -> None:
        self._cache.clear()
        self._memory.observe(turn)

    def forget(self, turn_ids: Collection[str]) -> None:
        self._cache.clear()
        self._memory.forget(turn_ids)

    def recall(self, query: Query) -> Iterable[Selection]:
        return self._cache.get(query, self._memory.recall)
