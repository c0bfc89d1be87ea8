"""Records over rows: expiry, last access, damage, and writes that lose no concurrent one."""

import logging
import random
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import count

from memtrial.strategies.stores.rows import ITEMS, SET_ASIDE, Backend, Row, new_revision, scan
from memtrial.strategies.stores.sealing import Damaged, Namespace, Record, Sealer
from memtrial.strategies.stores.search import Indexed, index_entries

_log = logging.getLogger(__name__)
_ACCESS_RESOLUTION = 3600  # seconds; finer would make every read a write
_LONGEST_BACK_OFF = 0.05

CachedThread = tuple[Row, Record]
Change = Callable[[Record | None], Record]


class Records:
    def __init__(self, backend: Backend, sealer: Sealer, fields: Collection[str]) -> None:
        self.backend = backend
        self.sealer = sealer
        self.fields = fields

    def get(self, ids: Sequence[str]) -> list[CachedThread | None]:
        return [row and self._alive(row) for row in self.backend.get(ids)]

    def under(self, namespace: Namespace, having: Indexed | None = None) -> Iterator[CachedThread]:
        terms = None if having is None else [self.sealer.term(*entry) for entry in having]
        return filter(None, map(self._alive, scan(self.backend, self.sealer.prefix(namespace), terms)))

    def change(self, changes: Mapping[str, Change]) -> None:
        """Read, change and write each record. Where another writer came between, start again from its record."""
        pending = list(changes)
        for attempt in count():
            swaps = []
            for row_id, row in zip(pending, self.backend.get(pending), strict=True):
                held = row and self._alive(row)
                record, now = changes[row_id](held[1] if held else None), time.time()
                swaps.append((row and row.revision, self._row(row_id, record, now, _expiry(record, now))))
            pending = [row_id for row_id, done in zip(pending, self.backend.swap(swaps), strict=True) if not done]
            if not pending:
                return
            time.sleep(random.uniform(0, min(attempt / 500, _LONGEST_BACK_OFF)))

    def touch(self, read: Iterable[CachedThread], refresh_ttl: bool) -> None:
        now, swaps = time.time(), {}
        for row, record in read:
            expires = _expiry(record, now) if refresh_ttl else row.expires
            if expires != row.expires or now - row.accessed > _ACCESS_RESOLUTION:
                swaps[row.id] = row.revision, row._replace(revision=new_revision(), accessed=now, expires=expires)
        if swaps:
            self.backend.swap(list(swaps.values()))

    def reseal(self) -> None:
        """Write every row again, under today's key, codec and indexed fields."""
        for found in scan(self.backend, ITEMS):
            row: Row | None = found
            with suppress(Damaged):
                while row:
                    fresh = self._row(row.id, self.sealer.unseal(row), row.accessed, row.expires)
                    row = None if self.backend.swap([(row.revision, fresh)])[0] else self.backend.get([row.id])[0]

    def set_aside(self, row: Row) -> None:
        kept = Row(f"{SET_ASIDE}{row.id.removeprefix(ITEMS)}@{row.revision}", row.revision, row.data)
        self.backend.swap([(None, kept)])
        self.backend.remove([(row.id, row.revision)])
        _log.warning("The record %s fails its checksum, and was set aside as %s", row.id, kept.id)

    def _alive(self, row: Row) -> CachedThread | None:
        if row.expired(time.time()):
            return None
        try:
            return row, self.sealer.unseal(row)
        except Damaged:
            self.set_aside(row)
            return None

    def _row(self, row_id: str, record: Record, accessed: float, expires: float | None) -> Row:
        terms = tuple(sorted(self.sealer.term(*entry) for entry in index_entries(record.value, self.fields)))
        return Row(row_id, new_revision(), self.sealer.seal(row_id, record), terms, accessed, expires)


def _expiry(record: Record, now: float) -> float | None:
    return None if record.ttl is None else now + record.ttl * 60
