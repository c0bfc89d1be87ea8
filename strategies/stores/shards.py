"""Several backends as one. All of a user's rows are on one of them."""

import hashlib
import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import Any

from memtrial.strategies.stores.rows import PAGE, Backend, Removal, Row, Swap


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
