"""Indexes that grow turn by turn, for a search by keywords or by meaning."""

import math
from array import array
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import faiss
import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from memtrial.strategies.text.embedders import Vectors

EXACT_UP_TO = 20_000
# Rows enter the graph in small steps that outpace the history, so no `add` waits for a whole build.
# FAISS links up to 100 rows on one thread, which makes the graph the same every time.
_STEP = 96
_STEP_EVERY = 32
_LINKS = 24
_BUILD_BREADTH = 64
_SEARCH_BREADTH = 192
_ONE = np.ones((1, 1), np.float32)


class Column:
    def __init__(self, dtype: DTypeLike = np.float32) -> None:
        self._rows: NDArray[Any] = np.empty(0, dtype)
        self.values = self._rows

    def append(self, row: ArrayLike) -> None:
        size = len(self.values)
        if size == len(self._rows):
            self._rows = np.empty((2 * size + 8, *np.shape(row)), self._rows.dtype)
            if size:
                self._rows[:size] = self.values
        self._rows[size] = row
        self.values = self._rows[: size + 1]

    def keep(self, rows: list[int]) -> None:
        self.values = self._rows = self.values[rows]


class Matches(NamedTuple):
    own: Vectors
    """Each text's BM25 score."""
    rarity: float
    """The summed rarity of all the terms, known or not: about what a text that has them all scores."""


class KeywordIndex:
    """BM25, whose `k1` is `saturation` and whose `b` is `length_penalty`."""

    def __init__(self, saturation: float = 1.2, length_penalty: float = 0.4) -> None:
        self._saturation, self._length_penalty = saturation, length_penalty
        self._postings: dict[str, tuple[array[int], array[float]]] = {}
        self._lengths = Column()
        self._total_length = 0

    def add(self, terms: Sequence[str]) -> None:
        row = len(self._lengths.values)
        for term, count in Counter(terms).items():
            rows, counts = self._postings.setdefault(term, (array("q"), array("f")))
            rows.append(row)
            counts.append(count)
        self._lengths.append(len(terms))
        self._total_length += len(terms)

    def match(self, terms: Iterable[str]) -> Matches:
        size = len(self._lengths.values)
        own, total = np.zeros(size, np.float32), 0.0
        per_term = self._saturation * self._length_penalty * size / max(self._total_length, 1)
        # Sorted, because a sum of floats depends on its order.
        for term in sorted(terms):
            posting = self._postings.get(term)
            holders = len(posting[0]) if posting else 0
            total += (rarity := math.log(1 + (size - holders + 0.5) / (holders + 0.5)))
            if posting:
                rows, counts = np.array(posting[0]), np.array(posting[1])
                damping = self._lengths.values[rows] * per_term + self._saturation * (1 - self._length_penalty)
                own[rows] += counts * (rarity * (1 + self._saturation)) / (counts + damping)
        return Matches(own, total)


@dataclass(slots=True)
class VectorQuery:
    """A query's vector and what one index has scored for it. It may be used again after any write to that index."""

    vector: Vectors
    scored: tuple[NDArray[np.int64], Vectors] = field(
        default_factory=lambda: (np.empty(0, np.int64), np.empty(0, np.float32))
    )
    """The rows' serial numbers, and their similarities."""


class NearestIndex:
    def __init__(self, exact_up_to: int = EXACT_UP_TO) -> None:
        self._exact_up_to = exact_up_to
        self._keys: list[str] = []
        self._vectors = Column()
        self._serials = Column(np.int64)
        self._added = 0
        self._graph: Any = None

    def __len__(self) -> int:
        return len(self._keys)

    def add(self, key: str, vector: Vectors) -> None:
        self._vectors.append(vector)
        self._serials.append(self._added)
        self._added += 1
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
            self._serials.keep(kept)
            self._keys, self._graph = [self._keys[row] for row in kept], None

    def nearest(self, search: VectorQuery, expected: int) -> Iterator[tuple[str, float]]:
        """Every key with its similarity, nearest first. Reading past `expected` costs another search."""
        given: set[int] = set()
        while len(given) < len(self._keys):
            for similarity, row in self._search(search, expected):
                if row not in given:
                    given.add(row)
                    yield self._keys[row], similarity
            expected *= 4

    def _search(self, search: VectorQuery, count: int) -> Iterable[tuple[float, int]]:
        if self._graph is None or count > _SEARCH_BREADTH:
            # As vectors of one dimension, the similarities rank as the rows do, ties included.
            return _exact(_ONE, self._similarities(search)[:, None], count)
        query = search.vector[None]
        found = [(similarity, row) for similarity, row in _pairs(*self._graph.search(query, count)) if row >= 0]
        if (linked := self._graph.ntotal) < len(self):
            found += [(near, row + linked) for near, row in _exact(query, self._vectors.values[linked:], count)]
        return sorted(found, reverse=True)[:count]

    def _similarities(self, search: VectorQuery) -> Vectors:
        """One for each row. Only the rows that were added since the search's last use are scored."""
        (scored, known), serials = search.scored, self._serials.values
        if len(scored) and np.searchsorted(serials, scored[-1], "right") < len(scored):
            known = known[np.isin(scored, serials)]
        similarities = np.concatenate([known, _inner_products(search.vector, self._vectors.values[len(known) :])])
        search.scored = serials, similarities
        return similarities


def _inner_products(vector: Vectors, vectors: Vectors) -> Vectors:
    """Row by row: a matrix product rounds a row by its place among the others, which would reorder ties."""
    count, width = vectors.shape
    query = np.ascontiguousarray(vector, np.float32).reshape(width)
    products, rows = np.empty(count, np.float32), np.arange(count, dtype=np.int64)
    arrays: list[NDArray[Any]] = [products, query, vectors, rows]
    faiss.fvec_inner_products_by_idx(*map(faiss.swig_ptr, arrays), width, 1, count)  # type: ignore[attr-defined]
    return products


def _exact(query: Vectors, vectors: Vectors, count: int) -> Iterable[tuple[float, int]]:
    return _pairs(*faiss.knn(query, vectors, min(count, len(vectors)), faiss.METRIC_INNER_PRODUCT))


def _pairs(similarities: Vectors, rows: Any) -> Iterable[tuple[float, int]]:
    return zip(similarities[0].tolist(), rows[0].tolist(), strict=True)
