"""`records.sqlite`: the dialogues of a run and its raw records, as compressed JSON. Each write is atomic."""

import hashlib
import os
import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, suppress
from pathlib import Path
from threading import RLock
from typing import Any, TypeVar

import msgspec

from memtrial.replay.folder.migration import OldCase
from memtrial.schema.dialogue import Case
from memtrial.schema.manifest import Arm, Manifest
from memtrial.schema.record_packing import decode_records
from memtrial.schema.records import Record, Sizes
from memtrial.strategies.errors import MemtrialError

RECORDS = "records.sqlite"
REPLIES = "replies.sqlite"
"""What models answered, kept apart because it may have cost money and outlives any one run's records."""
VERSION = 4
"""Version 2 stores records as differences, `migration` has what version 3 changed, and version 4 only adds fields."""
_FIRST_UNMIGRATED = 3
_REPLIES_VERSION = 1

T = TypeVar("T")


def _packed(value: object) -> bytes:
    return zlib.compress(msgspec.json.encode(value), 1)


def _unpacked(data: bytes, kind: type[T]) -> T:
    return msgspec.json.decode(zlib.decompress(data), type=kind)


def _make_private(path: Path) -> None:
    """It holds the log's text. SQLite gives its journals the same mode."""
    if not path.exists():
        path.touch(0o600)
    # In a team's folder, the file may be someone else's.
    with suppress(PermissionError):
        path.chmod(0o600)


def _reading_mode(path: Path) -> str:
    if os.access(path, os.W_OK) and os.access(path.parent, os.W_OK):
        # Even a reader needs "rw" where it can have it, to roll back the journal of a killed run.
        return "mode=rw"
    log = path.with_name(f"{path.name}-wal")
    if log.exists() and log.stat().st_size:
        return "mode=ro"
    # Otherwise SQLite would make the write-ahead log's files, even to read.
    return "mode=ro&immutable=1"


class Database:
    """A record is found by a `series`, which names all that it depends on, and a `key` within the series."""

    def __init__(self, folder: Path, name: str = RECORDS, *, writable: bool = False) -> None:
        path = folder / name
        self._lock = RLock()
        try:
            if writable:
                _make_private(path)
            address = f"{path.resolve().as_uri()}?{'mode=rwc' if writable else _reading_mode(path)}"
            self._sql = sqlite3.connect(address, uri=True, timeout=60, check_same_thread=False)
            version = self._sql.execute("PRAGMA user_version").fetchone()[0]
        except (sqlite3.Error, PermissionError) as error:
            raise MemtrialError(f"cannot open {path}: {error}") from None
        if version > VERSION:
            raise MemtrialError(f"{path} has format {version}, from a newer memtrial; this one reads up to {VERSION}")
        # A run replaces the cases before it reads any.
        self._is_old = version < _FIRST_UNMIGRATED and not writable
        self._old_cases: dict[str, OldCase] = {}
        if writable:
            self._sql.executescript(
                f"""PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL; PRAGMA secure_delete=ON;
                CREATE TABLE IF NOT EXISTS cases (id TEXT UNIQUE, digest TEXT, probes INTEGER, data BLOB);
                CREATE TABLE IF NOT EXISTS records (series TEXT, key TEXT, data BLOB, PRIMARY KEY (series, key));
                PRAGMA user_version={_REPLIES_VERSION if name == REPLIES else VERSION};"""
            )

    def close(self) -> None:
        self._sql.close()

    def copy_to(self, folder: Path) -> None:
        _make_private(folder / RECORDS)
        with closing(sqlite3.connect(folder / RECORDS)) as copy:
            self._sql.backup(copy)

    def stage_cases(self, cases: Iterable[Case]) -> None:
        """Replace the dialogues. Nothing is lost until `commit`."""
        self._sql.execute("DELETE FROM cases")
        for case in cases:
            data = msgspec.json.encode(case, order="deterministic")
            own = hashlib.sha256(data).hexdigest()[:32]
            row = (case.dialogue.id, own, len(case.dialogue.probes), zlib.compress(data, 1))
            self._sql.execute("INSERT INTO cases VALUES (?, ?, ?, ?)", row)

    def commit(self) -> None:
        self._sql.commit()

    def keep_only(self, series: Iterable[str]) -> None:
        kept = msgspec.json.encode(list(series)).decode()
        with self._lock, self._sql:
            self._sql.execute("DELETE FROM records WHERE series NOT IN (SELECT value FROM json_each(?))", (kept,))

    def probe_counts(self) -> Iterator[tuple[str, int]]:
        return self._sql.execute("SELECT id, probes FROM cases ORDER BY rowid")

    def cases(self) -> Iterator[tuple[str, Case]]:
        """Each case with its digest, which is the key of its records."""
        position = 0
        # One query a case: an open cursor would keep the write-ahead log from being folded in.
        while rows := self._rows("SELECT rowid, digest, data FROM cases WHERE rowid > ? LIMIT 1", position):
            position, own, data = rows[0]
            yield own, self._case(own, data)

    def case(self, dialogue_id: str) -> tuple[str, Case] | None:
        rows = self._rows("SELECT digest, data FROM cases WHERE id = ?", dialogue_id)
        return (rows[0][0], self._case(*rows[0])) if rows else None

    def has(self, series: str, key: str) -> bool:
        return bool(self._rows("SELECT 1 FROM records WHERE series = ? AND key = ?", series, key))

    def get(self, series: str, key: str, kind: type[T]) -> T | None:
        rows = self._rows("SELECT data FROM records WHERE series = ? AND key = ?", series, key)
        return _unpacked(rows[0][0], kind) if rows else None

    def sizes(self, series: str, key: str) -> Sizes | None:
        sizes = self.get(series, key, Sizes)
        return self._old_cases[key].upgraded_sizes(sizes) if sizes and self._is_old else sizes

    def replayed(self, manifest: Manifest, arm: Arm, key: str) -> tuple[Sizes, list[Record]]:
        """Of a case that was read from here: a record, and an entry of `sizes.fixed`, for each of its probes."""
        sizes = self.sizes(manifest.sizes_series, key)
        rows = self._rows("SELECT data FROM records WHERE series = ? AND key = ?", arm.series, key)
        if sizes is None or not rows:
            raise MemtrialError(f"the run lacks some records of {arm.name}: run it again to finish it")
        records = decode_records(zlib.decompress(rows[0][0]))
        return sizes, self._old_cases[key].upgraded_records(records) if self._is_old else records

    def all(self, series: str, kind: type[T]) -> list[T]:
        rows = self._rows("SELECT data FROM records WHERE series = ? ORDER BY rowid", series)
        return [_unpacked(data, kind) for (data,) in rows]

    def put(self, series: str, records: Mapping[str, object]) -> None:
        rows = [(series, key, _packed(record)) for key, record in records.items()]
        with self._lock, self._sql:
            self._sql.executemany("INSERT OR REPLACE INTO records VALUES (?, ?, ?)", rows)

    def _case(self, key: str, data: bytes) -> Case:
        if not self._is_old:
            return _unpacked(data, Case)
        self._old_cases[key] = _unpacked(data, OldCase)
        return self._old_cases[key].upgraded_case(_unpacked(data, Case))

    def _rows(self, query: str, *parameters: object) -> list[Any]:
        with self._lock:
            return self._sql.execute(query, parameters).fetchall()
