"""What a backend stores and offers, and the shards and the cache that stand in front of backends."""

import hashlib
import heapq
import secrets
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from threading import Lock
from typing import Any, NamedTuple, Protocol

from cachetools import LRUCache

PAGE = 500
TIMEOUT_SECONDS = 3
"""With a client's own delays, a server that is down is reported within five seconds."""
ITEMS, SET_ASIDE = "item/", "aside/"
_AFTER_EVERY_ID = "\x7f"
Removal = tuple[str, str | None]
"""An id, and the revision that it must still have (None for any)."""


class Row(NamedTuple):
    id: str
    """Printable ASCII, so that every database sorts it alike."""
    revision: str
    data: bytes
    terms: tuple[str, ...] = ()
    """Digests of the indexed fields' values."""
    accessed: float = 0.0
    expires: float | None = None

    def expired(self, now: float) -> bool:
        return self.expires is not None and self.expires <= now


Swap = tuple[str | None, Row]
"""The revision that the row replaces (None if there must be none), and the row."""


class Backend(Protocol):
    def get(self, ids: Sequence[str]) -> list[Row | None]: ...

    def page(self, after: str, before: str, term: str | None) -> list[Row]:
        """The first `PAGE` rows between two ids, in order; with a term, only those that have it."""

    def swap(self, swaps: Sequence[Swap]) -> list[bool]:
        """Compare and set, atomically for each row."""

    def remove(self, removals: Sequence[Removal]) -> None: ...


class Database(Backend, Protocol):
    errors: tuple[type[Exception], ...]

    def drop(self) -> None: ...

    def close(self) -> None: ...


def new_revision() -> str:
    return secrets.token_hex(8)


def scan(backend: Backend, prefix: str, terms: Collection[str] | None = None) -> Iterator[Row]:
    """Each row under the prefix; with terms, each that has any of them."""
    seen: set[str] = set()
    for term in [None] if terms is None else terms:
        after = prefix
        while True:
            rows = backend.page(after, prefix + _AFTER_EVERY_ID, term)
            yield from (row for row in rows if row.id not in seen)
            if terms is not None:
                seen.update(row.id for row in rows)
            if len(rows) < PAGE:
                break
            after = rows[-1].id


class Shards:
    def __init__(self, backends: Sequence[Backend], user_depth: int) -> None:
        self._backends = backends
        self._depth = user_depth

    def get(self, ids: Sequence[str]) -> list[Row | None]:
        return self._spread(ids, ids, lambda backend, own: backend.get(own))

    def page(self, after: str, before: str, term: str | None) -> list[Row]:
        within_one_user = len(self._user(before)) == self._depth
        backends = [self._backends[self._number(before)]] if within_one_user else self._backends
        return list(islice(heapq.merge(*(backend.page(after, before, term) for backend in backends)), PAGE))

    def swap(self, swaps: Sequence[Swap]) -> list[bool]:
        return self._spread(swaps, (row.id for _, row in swaps), lambda backend, own: backend.swap(own))

    def remove(self, removals: Sequence[Removal]) -> None:
        self._spread(removals, (row_id for row_id, _ in removals), lambda backend, own: backend.remove(own))

    def _user(self, row_id: str) -> list[str]:
        return row_id.split("/")[1:-1][: self._depth]

    def _number(self, row_id: str) -> int:
        return int.from_bytes(hashlib.sha256("/".join(self._user(row_id)).encode()).digest()[:8]) % len(self._backends)

    def _spread(self, items: Sequence[Any], ids: Iterable[str], call: Callable[[Backend, list[Any]], Any]) -> list[Any]:
        positions, results = defaultdict(list), dict[int, Any]()
        for position, row_id in enumerate(ids):
            positions[self._number(row_id)].append(position)
        for number, own in positions.items():
            results.update(zip(own, call(self._backends[number], [items[p] for p in own]) or (), strict=False))
        return [results.get(position) for position in range(len(items))]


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
