"""Nearest neighbours by cosine similarity."""

from collections.abc import Collection, Iterator
from typing import Any

import faiss
import numpy as np

from memtrial.strategies.core.services import Vectors


class NearestIndex:
    def __init__(self) -> None:
        self._keys: list[str] = []
        self._flat: Any = None

    def __len__(self) -> int:
        return len(self._keys)

    def add(self, key: str, row: Vectors) -> None:
        if self._flat is None:
            self._flat = faiss.IndexFlatIP(row.shape[1])
        self._flat.add(row)
        self._keys.append(key)

    def remove(self, keys: Collection[str]) -> None:
        if rows := [row for row, key in enumerate(self._keys) if key in keys]:
            self._flat.remove_ids(np.array(rows, dtype=np.int64))
            self._keys = [key for key in self._keys if key not in keys]

    def nearest(self, vector: Vectors, expected: int) -> Iterator[tuple[str, float]]:
        """Every key with its similarity, nearest first. Reading past `expected` costs another search."""
        given: set[int] = set()
        while len(given) < len(self._keys):
            similarities, rows = self._flat.search(vector[None], min(expected, len(self._keys)))
            for row, similarity in zip(rows[0].tolist(), similarities[0].tolist(), strict=True):
                if row not in given:
                    given.add(row)
                    yield self._keys[row], similarity
            expected *= 4
