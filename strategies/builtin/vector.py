from collections.abc import Collection, Iterable
from itertools import islice, takewhile
from typing import Annotated

from cachetools import LRUCache
from pydantic import Field

from memtrial.strategies import Query, Selection, Services, Strategy, Turn, Whole
from memtrial.strategies.text.search import NearestIndex, VectorQuery

_SHORT_TURN_TOKENS = 24


class Vector(Strategy):
    """FAISS search over sentence embeddings, behind an LRU cache.

    The cache stays valid as turns are added, and never changes the result. A repeated query isn't embedded again.
    """

    def __init__(
        self,
        services: Services,
        turns: Annotated[int | None, Field(gt=0, description="How many turns (5)")] = None,
        floor: Annotated[float, Field(ge=-1, le=1, description="The least cosine similarity to accept")] = -1.0,
        cache: Annotated[int, Field(ge=0, description="Queries to remember; 0 for no cache")] = 100,
    ) -> None:
        self._services = services
        self._limit = services.count_limit(turns, 5)
        self._expected = min(self._limit, 32 + (services.budget or 1000) // _SHORT_TURN_TOKENS)
        self._floor = floor
        self._searches: LRUCache[str, VectorQuery] = LRUCache(cache)
        self._index = NearestIndex()

    def observe(self, turn: Turn) -> None:
        if turn.content.strip():
            self._index.add(turn.id, self._services.embed([turn.content])[0])

    def forget(self, turn_ids: Collection[str]) -> None:
        self._index.remove(turn_ids)

    def recall(self, query: Query) -> Iterable[Selection]:
        if not self._index:
            return ()
        nearest = self._index.nearest(self._search_for(query.search_text), self._expected)
        close = takewhile(lambda found: found[1] >= self._floor, islice(nearest, self._limit))
        return (Whole(turn_id) for turn_id, _ in close)

    def _search_for(self, text: str) -> VectorQuery:
        if not self._searches.maxsize:
            return VectorQuery(self._services.embed_query(text))
        if text in self._searches:
            self._services.charge(cache_hits=1)
        else:
            self._services.charge(cache_misses=1)
            self._searches[text] = VectorQuery(self._services.embed_query(text))
        return self._searches[text]
