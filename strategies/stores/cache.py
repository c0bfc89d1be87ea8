"""A bounded read-through cache of rows. It doesn't see other processes' writes."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from threading import Lock

from cachetools import LRUCache

from memtrial.strategies.stores.rows import Backend, Removal, Row, Swap


class RowCache:
    def __init__(self, backend: Backend, size: int) -> None:
        self.hits = self.misses = 0
        self._backend = backend
        self._rows: LRUCache[str, Row | None] = LRUCache(size)
        self._writes = 0
        self._lock = Lock()

    def get(self, ids: Sequence[str]) -> list[Row | None]:
        with self._lock:
            found = {row_id: self._rows[row_id] for row_id in ids if row_id in self._rows}
            missing, writes = [row_id for row_id in ids if row_id not in found], self._writes
            self.hits += len(ids) - len(missing)
            self.misses += len(missing)
        read = dict(zip(missing, self._backend.get(missing), strict=True))
        with self._lock:
            # A write that ended during the read may have outdated it.
            if writes == self._writes:
                self._rows.update(read)
        return [found[row_id] if row_id in found else read[row_id] for row_id in ids]

    def page(self, after: str, before: str, term: str | None) -> list[Row]:
        return self._backend.page(after, before, term)

    def swap(self, swaps: Sequence[Swap]) -> list[bool]:
        with self._outdating(row.id for _, row in swaps):
            return self._backend.swap(swaps)

    def remove(self, removals: Sequence[Removal]) -> None:
        with self._outdating(row_id for row_id, _ in removals):
            self._backend.remove(removals)

    @contextmanager
    def _outdating(self, ids: Iterable[str]) -> Iterator[None]:
        try:
            yield
        finally:
            with self._lock:
                self._writes += 1
                for row_id in ids:
                    self._rows.pop(row_id, None)
