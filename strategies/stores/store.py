"""The store that `open_store` gives."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from functools import partial
from itertools import groupby, takewhile
from typing import Any, NamedTuple

from langgraph.store.base import GetOp, Item, ListNamespacesOp, MatchCondition, Op, PutOp, Result, SearchItem, SearchOp
from msgspec.structs import replace

from memtrial.strategies.errors import MemtrialError
from memtrial.strategies.stores import search as filters
from memtrial.strategies.stores.interface import Interface
from memtrial.strategies.stores.records import CachedThread, Records
from memtrial.strategies.stores.rows import ITEMS, SET_ASIDE, RowCache, scan
from memtrial.strategies.stores.sealing import Namespace, Record, Value, as_json
from memtrial.strategies.stores.search import Meaning
from memtrial.strategies.stores.upkeep import Doomed, Health, Judge, clean_up, examine


class Version(NamedTuple):
    time: datetime
    value: Value


class CacheStats(NamedTuple):
    hits: int
    misses: int
    hit_rate: float | None


class Store(Interface):
    """A LangGraph `BaseStore` that also has versions, atomic updates, clean-up and key rotation."""

    def __init__(self, records: Records, meaning: Meaning, versions: int, rewrap_secret: Callable[[], None]) -> None:
        self._records = records
        self._meaning = meaning
        self._versions = versions
        self._rewrap_secret = rewrap_secret

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """The operations take effect in order. Neighbours of one kind share their round trips."""
        handlers: dict[str, Callable[[list[Any]], Sequence[Result]]] = {
            "GetOp": self._get,
            "PutOp": self._put,
            "delete": self._delete,
            "SearchOp": lambda run: list(map(self._search, run)),
            "ListNamespacesOp": lambda run: list(map(self._list, run)),
        }
        runs = groupby(ops, lambda op: "delete" if isinstance(op, PutOp) and op.value is None else type(op).__name__)
        return [result for kind, run in runs for result in handlers[kind](list(run))]

    def update(self, namespace: Namespace, key: str, change: Callable[[Value | None], Mapping[str, Any]]) -> None:
        """Replace a value with `change(value)`, atomically. Under contention `change` is called again."""
        self._revise(namespace, key, lambda old: change(as_json(old.value) if old else None))

    def versions(self, namespace: Namespace, key: str) -> list[Version]:
        """The item's last values with their times, the current one first."""
        (held,) = self._records.get([self._records.sealer.id(namespace, str(key))])
        return [Version(_moment(at), value) for at, value in held[1].versions] if held else []

    def rollback(self, namespace: Namespace, key: str, steps: int = 1) -> None:
        """Write the value of `steps` versions ago as a new version, so that a rollback can be undone."""

        def earlier(old: Record | None) -> Value:
            if not old or not 0 < steps < len(old.versions):
                raise MemtrialError(f"{key!r} has {len(old.versions) - 1 if old else 0} earlier versions, not {steps}")
            return old.versions[steps][1]

        self._revise(namespace, key, earlier)

    def clear(self, namespace: Namespace) -> int:
        """Delete all under a namespace, such as `(user,)` or `(user, thread)`, and return how many records went."""
        if not namespace:
            raise MemtrialError("clear needs a namespace: it never empties a whole store")
        backend, prefix = self._records.backend, partial(self._records.sealer.prefix, namespace)
        doomed = [(row.id, None) for area in (ITEMS, SET_ASIDE) for row in scan(backend, prefix(area))]
        backend.remove(doomed)
        return len(doomed)

    def cleanup(
        self,
        namespace: Namespace = (),
        *,
        idle_days: float | None = 30,
        max_bytes: int | None = None,
        judge: Judge | None = None,
        dry_run: bool = False,
        all_items: bool = False,
    ) -> list[Doomed]:
        """Delete the expired, the idle and what `judge` rejects; then the idlest, down to `max_bytes`.

        The application's own items go only when they expire, unless `all_items` is set. Idle time is measured to
        the hour.
        """
        return clean_up(self._records, namespace, idle_days, max_bytes, judge, dry_run, all_items)

    def health(self, *, set_aside: bool = False) -> Health:
        """Latency, items and bytes by namespace, and the records that fail their checksum."""
        return examine(self._records, set_aside=set_aside)

    def rotate_key(self) -> None:
        """Encrypt every record with the first key. After that the others can be dropped."""
        self._records.reseal()
        self._rewrap_secret()

    @property
    def cache_stats(self) -> CacheStats:
        cache = self._records.backend
        hits, misses = (cache.hits, cache.misses) if isinstance(cache, RowCache) else (0, 0)
        return CacheStats(hits, misses, hits / (hits + misses) if hits + misses else None)

    def _get(self, ops: list[GetOp]) -> list[Item | None]:
        found = self._records.get([self._records.sealer.id(op.namespace, op.key) for op in ops])
        for refresh in {op.refresh_ttl for op in ops}:
            read = (held for held, op in zip(found, ops, strict=True) if held and op.refresh_ttl == refresh)
            self._records.touch(read, refresh)
        return [Item(**_fields(held[1])) if held else None for held in found]

    def _put(self, ops: list[PutOp]) -> list[None]:
        fresh, by_id = list(map(_record, ops)), defaultdict(list)
        for record in fresh:
            by_id[self._records.sealer.id(record.namespace, record.key)].append(record)
        self._meaning.attach_vectors(fresh)
        self._records.change({row_id: partial(self._succeed, records) for row_id, records in by_id.items()})
        return [None] * len(ops)

    def _revise(self, namespace: Namespace, key: str, value: Callable[[Record | None], Mapping[str, Any]]) -> None:
        def change(old: Record | None) -> Record:
            record = _record(
                PutOp(namespace, str(key), value(old), old.index if old else None, old.ttl if old else None)
            )
            self._meaning.attach_vectors([record])
            return self._succeed([record], old)

        self._records.change({self._records.sealer.id(namespace, str(key)): change})

    def _succeed(self, fresh: list[Record], old: Record | None) -> Record:
        now = time.time()
        versions = [*((now, record.value) for record in reversed(fresh)), *(old.versions if old else ())]
        return replace(fresh[-1], created=old.created if old else now, versions=versions[: self._versions])

    def _delete(self, ops: list[PutOp]) -> list[None]:
        self._records.backend.remove([(self._records.sealer.id(op.namespace, op.key), None) for op in ops])
        return [None] * len(ops)

    def _search(self, op: SearchOp) -> list[SearchItem]:
        wanted = filters.parse({} if op.filter is None else op.filter, self._records.fields)
        found = [
            held for held in self._records.under(op.namespace_prefix, wanted.needs) if wanted.matches(held[1].value)
        ]
        found.sort(key=lambda held: (held[1].namespace, held[1].key))
        scored: list[tuple[CachedThread, float | None]] = [(held, None) for held in found]
        if op.query and found:
            scored = list(zip(found, self._meaning.scores(op.query, [record for _, record in found]), strict=True))
            scored.sort(key=lambda pair: math.inf if pair[1] is None else -pair[1])
        scored = scored[_window(op)]
        self._records.touch((held for held, _ in scored), op.refresh_ttl)
        return [SearchItem(**_fields(record), score=score) for (_, record), score in scored]

    def _list(self, op: ListNamespacesOp) -> list[Namespace]:
        conditions = op.match_conditions or ()
        start = next((condition.path for condition in conditions if condition.match_type == "prefix"), ())
        names = {record.namespace for _, record in self._records.under(tuple(takewhile("*".__ne__, start)))}
        return sorted({name[: op.max_depth] for name in names if all(_fits(name, c) for c in conditions)})[_window(op)]


def _record(op: PutOp) -> Record:
    if op.ttl is not None and not (isinstance(op.ttl, int | float) and 0 < op.ttl < math.inf):
        raise MemtrialError(f"ttl is a positive number of minutes, not {op.ttl!r}")
    index = [] if op.index is False else op.index
    return Record(op.namespace, op.key, 0.0, [(0.0, as_json(op.value))], op.ttl, index)


def _window(op: SearchOp | ListNamespacesOp) -> slice:
    if op.limit < 0 or op.offset < 0:
        raise MemtrialError("limit and offset cannot be negative")
    return slice(op.offset, op.offset + op.limit)


def _fits(namespace: Namespace, condition: MatchCondition) -> bool:
    step = 1 if condition.match_type == "prefix" else -1
    pairs = zip(namespace[::step], condition.path[::step], strict=False)
    return len(namespace) >= len(condition.path) and all(wanted in (label, "*") for label, wanted in pairs)


def _moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def _fields(record: Record) -> dict[str, Any]:
    updated, value = record.versions[0]
    times = {"created_at": _moment(record.created), "updated_at": _moment(updated)}
    return {"namespace": record.namespace, "key": record.key, "value": value, **times}
