"""SQLite, in a file or in memory. It loads no extension."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from threading import Lock
from typing import Any

from filelock import FileLock

from memtrial.strategies.errors import MemtrialError
from memtrial.strategies.stores.rows import PAGE, Removal, Row, Swap

_COLUMNS = "r.id, revision, CAST(data AS BLOB), terms, accessed, expires"


def file_of(url: str) -> Path:
    if not (place := url.partition("://")[2]).startswith("/") or place == "/":
        raise MemtrialError("write a SQLite store as sqlite:///relative.db or sqlite:////absolute.db")
    return Path(place[1:]).expanduser()


class SQLite:
    errors: tuple[type[Exception], ...] = (sqlite3.Error, OSError)

    def __init__(self, url: str, name: str) -> None:
        self._name, self._lock = name, Lock()
        if url.startswith("memory:"):
            self._connect(":memory:")
            return
        path = file_of(url)
        path.parent.mkdir(parents=True, exist_ok=True)
        # Two processes that switch a new file to WAL at once get "locked", whatever the timeout.
        with FileLock(f"{path}.lock", timeout=30):
            self._connect(path)

    def _connect(self, path: Path | str) -> None:
        self._sql = sqlite3.connect(path, timeout=30, isolation_level=None, check_same_thread=False)
        self._sql.executescript(
            f"""PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA secure_delete=ON; PRAGMA foreign_keys=ON;
            CREATE TABLE IF NOT EXISTS {self._name} (
                id TEXT PRIMARY KEY, revision TEXT, data BLOB, terms TEXT, accessed REAL, expires REAL);
            CREATE TABLE IF NOT EXISTS {self._name}_terms (
                term TEXT, id TEXT REFERENCES {self._name} ON DELETE CASCADE, PRIMARY KEY (term, id)) WITHOUT ROWID;
            CREATE INDEX IF NOT EXISTS {self._name}_terms_id ON {self._name}_terms (id);"""
        )

    def get(self, ids: Sequence[str]) -> list[Row | None]:
        found = {row.id: row for row in self._rows(f"WHERE id IN ({','.join('?' * len(ids))})", *ids)}
        return [found.get(row_id) for row_id in ids]

    def page(self, after: str, before: str, term: str | None) -> list[Row]:
        if term is None:
            return self._rows(f"WHERE id > ? AND id < ? ORDER BY id LIMIT {PAGE}", after, before)
        indexed = f"JOIN {self._name}_terms t ON t.id = r.id WHERE term = ? AND t.id > ? AND t.id < ?"
        return self._rows(f"{indexed} ORDER BY t.id LIMIT {PAGE}", term, after, before)

    def swap(self, swaps: Sequence[Swap]) -> list[bool]:
        with self._transaction():
            return [self._swap(expected, row) for expected, row in swaps]

    def remove(self, removals: Sequence[Removal]) -> None:
        with self._transaction():
            self._sql.executemany(f"DELETE FROM {self._name} WHERE id=? AND revision=coalesce(?, revision)", removals)
        with self._lock:
            # The write-ahead log holds the deleted text until it is emptied.
            self._sql.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()

    def drop(self) -> None:
        self._sql.executescript(f"DROP TABLE {self._name}_terms; DROP TABLE {self._name};")

    def close(self) -> None:
        with self._lock:
            self._sql.close()

    def _swap(self, expected: str | None, row: Row) -> bool:
        run, name = self._sql.execute, self._name
        if expected and not run(f"DELETE FROM {name} WHERE id=? AND revision=?", (row.id, expected)).rowcount:
            return False
        values = (row.id, row.revision, row.data, " ".join(row.terms), row.accessed, row.expires)
        if not run(f"INSERT OR IGNORE INTO {name} VALUES (?, ?, ?, ?, ?, ?)", values).rowcount:
            return False
        self._sql.executemany(f"INSERT INTO {name}_terms VALUES (?, ?)", [(term, row.id) for term in row.terms])
        return True

    def _rows(self, clause: str, *parameters: Any) -> list[Row]:
        with self._lock:
            found = self._sql.execute(f"SELECT {_COLUMNS} FROM {self._name} r {clause}", parameters).fetchall()
        return [Row(row[0], row[1], row[2] or b"", tuple(row[3].split()), row[4], row[5]) for row in found]

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._lock, self._sql:
            self._sql.execute("BEGIN IMMEDIATE")
            yield
