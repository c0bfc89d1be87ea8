from collections.abc import Collection, Iterable, Iterator
from copy import copy
from itertools import tee
from typing import Annotated

from cachetools import LRUCache
from pydantic import Field

from memtrial.strategies import Query, Selection, Services, Strategy, Turn
from memtrial.strategies.engine.registry import ChildMemory, Part


class Cached(Strategy):
    """Any memory behind an LRU cache that is never stale after a write."""

    def __init__(
        self,
        services: Services,
        memory: Annotated[Part, Field(description="The strategy to cache")] = "bm25",
        size: Annotated[int, Field(gt=0, description="Queries to remember")] = 100,
    ) -> None:
        self._services = services
        self._memory = ChildMemory(memory, services)
        self.offers_fetch = self._memory.offers_fetch
        self._recalls: LRUCache[Query, tuple[tuple[Turn, ...], Iterator[Selection]]] = LRUCache(size)

    def observe(self, turn: Turn) -> None:
        # One turn may change any recall of an unknown memory.
        self._recalls.clear()
        self._memory.observe(turn)

    def forget(self, turn_ids: Collection[str]) -> None:
        self._recalls.clear()
        self._memory.forget(turn_ids)

    def recall(self, query: Query) -> Iterable[Selection]:
        newest, selections = self._recalls.get(query, (None, iter(())))
        # Queries compare equal whatever their newest turns, and others write to a long-term store unseen.
        if newest == query.newest and not self._services.uses_long_term:
            self._services.charge(cache_hits=1)
        else:
            self._services.charge(cache_misses=1)
            # A tee keeps the recall lazy, and each copy replays it from the start.
            selections = tee(self._dropped_if_it_fails(query, self._memory.recall(query)), 1)[0]
            self._recalls[query] = query.newest, selections
        return copy(selections)

    def _dropped_if_it_fails(self, query: Query, selections: Iterable[Selection]) -> Iterator[Selection]:
        """Its replay would end where it failed, without the error."""
        try:
            yield from selections
        except Exception:
            self._recalls.pop(query, None)
            raise
