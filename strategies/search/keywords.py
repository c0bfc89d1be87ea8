"""BM25 over an index that takes in one text at a time. bm25s would have to rebuild its own for each."""

import math
from array import array
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from memtrial.strategies.core.services import Vectors
from memtrial.strategies.search.column import Column

_SATURATION = 1.2
_LENGTH_PENALTY = 0.4
_REACH = 2
_AROUND = np.arange(2 * _REACH + 1)[:, None]


class Matches(NamedTuple):
    own: Vectors
    """Each text's BM25 score."""
    nearby: Vectors
    """The summed rarity of the terms that occur within two texts of it."""
    rarity: float
    """The summed rarity of all the terms, known or not: about what a text that has them all scores."""


class KeywordIndex:
    def __init__(self) -> None:
        self._postings: dict[str, tuple[array[int], array[float]]] = {}
        self._lengths = Column()
        self._total_length = 0

    def __contains__(self, term: str) -> bool:
        return term in self._postings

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
        own, nearby, total = np.zeros(size, np.float32), np.zeros(size + 2 * _REACH, np.float32), 0.0
        per_term = _SATURATION * _LENGTH_PENALTY * size / max(self._total_length, 1)
        # Sorted, because a sum of floats depends on its order.
        for term in sorted(terms):
            posting = self._postings.get(term)
            holders = len(posting[0]) if posting else 0
            total += (rarity := math.log(1 + (size - holders + 0.5) / (holders + 0.5)))
            if posting:
                rows, counts = np.array(posting[0]), np.array(posting[1])
                damping = self._lengths.values[rows] * per_term + _SATURATION * (1 - _LENGTH_PENALTY)
                own[rows] += counts * (rarity * (1 + _SATURATION)) / (counts + damping)
                nearby[rows + _AROUND] += rarity  # An index that repeats is added to once.
        return Matches(own, nearby[_REACH:-_REACH], total)
