"""Nearest neighbours by cosine similarity: exact for a short history, through an HNSW graph for a long one."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any

import faiss

from memtrial.strategies.core.services import Vectors
from memtrial.strategies.search.column import Column

EXACT_UP_TO = 20_000

# Rows enter the graph in small steps that outpace the history, so no `add` waits for a whole build.
# FAISS links up to 100 rows on one thread, which makes the graph the same every time.
_STEP = 96
_STEP_EVERY = 32
_LINKS = 24
_BUILD_BREADTH = 64
_SEARCH_BREADTH = 192


class NearestIndex:
    def __init__(self, exact_up_to: int = EXACT_UP_TO) -> None:
        self._exact_up_to = exact_up_to
        self._keys: list[str] = []
        self._vectors = Column()
        self._graph: Any = None

    def __len__(self) -> int:
        return len(self._keys)

    def add(self, key: str, vector: Vectors) -> None:
        self._vectors.append(vector)
        self._keys.append(key)
        if len(self) > self._exact_up_to and len(self) % _STEP_EVERY == 0:
            if self._graph is None:
                self._graph = faiss.IndexHNSWFlat(len(vector), _LINKS, faiss.METRIC_INNER_PRODUCT)
                self._graph.hnsw.efConstruction, self._graph.hnsw.efSearch = _BUILD_BREADTH, _SEARCH_BREADTH
            self._graph.add(self._vectors.values[self._graph.ntotal :][:_STEP])

    def remove(self, keys: Collection[str]) -> None:
        """A graph cannot drop rows, so search is exact again until a new one has caught up."""
        kept = [row for row, key in enumerate(self._keys) if key not in keys]
        if len(kept) < len(self):
            self._vectors.keep(kept)
            self._keys, self._graph = [self._keys[row] for row in kept], None

    def nearest(self, vector: Vectors, expected: int) -> Iterator[tuple[str, float]]:
        """Every key with its similarity, nearest first. Reading past `expected` costs another search."""
        given: set[int] = set()
        while len(given) < len(self._keys):
            for similarity, row in self._search(vector[None], expected):
                if row not in given:
                    given.add(row)
                    yield self._keys[row], similarity
            expected *= 4

    def _search(self, query: Vectors, count: int) -> Iterable[tuple[float, int]]:
        if self._graph is None or count > _SEARCH_BREADTH:
            return _exact(query, self._vectors.values, count)
        found = [(similarity, row) for similarity, row in _pairs(*self._graph.search(query, count)) if row >= 0]
        if (linked := self._graph.ntotal) < len(self):
            found += [(near, row + linked) for near, row in _exact(query, self._vectors.values[linked:], count)]
        return sorted(found, reverse=True)[:count]


def _exact(query: Vectors, vectors: Vectors, count: int) -> Iterable[tuple[float, int]]:
    return _pairs(*faiss.knn(query, vectors, min(count, len(vectors)), faiss.METRIC_INNER_PRODUCT))


def _pairs(similarities: Vectors, rows: Any) -> Iterable[tuple[float, int]]:
    return zip(similarities[0].tolist(), rows[0].tolist(), strict=True)
