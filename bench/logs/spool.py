"""Messages that come one to a row, gathered into dialogues on disk: rows of different dialogues may interleave."""

import pickle
import sqlite3
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import pairwise
from typing import Any, NamedTuple

from memtrial.logs.messages import Message
from memtrial.schema.dialogue import Notes


class Row(NamedTuple):
    place: str
    order: float | None
    messages: list[Message]


class Spool:
    def __init__(self) -> None:
        # An empty name is a private file that SQLite deletes, so what is unpickled is what was pickled here.
        self._sql = sqlite3.connect("")
        self._sql.execute("CREATE TABLE rows (dialogue INTEGER, data BLOB)")
        self._numbers: dict[str, int] = {}
        self._sizes: list[int] = []

    def add(self, dialogue: str, row: Row) -> int:
        """Returns how many rows the dialogue now has."""
        number = self._numbers.setdefault(dialogue, len(self._numbers))
        self._sizes += [0] * (number == len(self._sizes))
        self._sizes[number] += 1
        self._sql.execute("INSERT INTO rows VALUES (?, ?)", (number, pickle.dumps(row)))
        return self._sizes[number]

    def dialogues(self) -> Iterator[tuple[str, list[Row]]]:
        self._sql.execute("CREATE INDEX by_dialogue ON rows (dialogue)")
        for name, number in self._numbers.items():
            rows = self._sql.execute("SELECT data FROM rows WHERE dialogue = ? ORDER BY rowid", (number,))
            yield name, [pickle.loads(data) for (data,) in rows]

    def close(self) -> None:
        self._sql.close()


def in_order(rows: list[Row], times: list[datetime | None], notes: Notes) -> list[Row]:
    """A table's rows have no order of their own: an order column decides, else their times."""
    keys: list[Any] = [row.order for row in rows]
    if None in keys:
        keys = []
        for time in times:
            keys.append(time or (keys[-1] if keys else datetime.min.replace(tzinfo=UTC)))
    if all(a <= b for a, b in pairwise(keys)):
        return rows
    notes["dialogues whose rows were put in order"] += 1
    if all(a >= b for a, b in pairwise(keys)):
        return rows[::-1]  # Newest first: rows of the same minute are backwards too.
    return [rows[number] for number in sorted(range(len(rows)), key=keys.__getitem__)]
