"""Records that hold one message, or one question with its answer, gathered into dialogues."""

import pickle
import re
import sqlite3
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import pairwise
from typing import Any, NamedTuple

from memtrial.logs.columns import TableRow, plain_name
from memtrial.logs.dialogues import DialogueReader, Logged
from memtrial.logs.json_records import Record
from memtrial.logs.limits import RECORD_CHARACTERS, TOO_LONG, BadRecord, check_length
from memtrial.logs.messages import Entry, text_of
from memtrial.logs.usage import USAGE_FIELDS
from memtrial.schema.dialogue import Notes
from memtrial.strategies.messages.turn import APPLICATION_TAGS

_NAMES_A_DIALOGUE = re.compile(
    r"(.*\.)?(conversation|convo?|dialog(ue)?|thread|chat|session|ticket|case|room|会话|对话|工单)+"
    r"(id|uuid|guid|sid|key|no\.?|nr|num|number|ref|#|编号|号)"
)
_NAMES_NO_DIALOGUE = frozenset({"type", "name", "model", "status", "kind", *APPLICATION_TAGS})
_VALUES_KEPT = 1000
_CANDIDATES_SHOWN = 4


class _MessageRow(NamedTuple):
    place: str
    order: float | None
    entries: list[Entry]


class Rows:
    """One for each file. Rows wait on disk, as those of different dialogues may interleave."""

    def __init__(self, reader: DialogueReader) -> None:
        self._reader = reader
        # An empty name is a private file that SQLite deletes, so what is unpickled is what was pickled here.
        self._sql = sqlite3.connect("")
        self._sql.execute("CREATE TABLE rows (dialogue TEXT, data BLOB)")
        self._rows: Counter[str] = Counter()
        self._dialogue = ""
        self._is_table = False
        self._is_guessed = False
        self._count = 0
        self._other_values: dict[str, set[str]] = {}
        self._characters: Counter[str] = Counter()

    def close(self) -> None:
        self._sql.close()

    def is_pair(self, record: Record) -> bool:
        keys = self._reader.messages.columns.keys(record)
        if not keys.keys() >= {"question", "answer"}:
            return False
        return not any(isinstance(record[keys[field]], list | dict) for field in ("question", "answer"))

    def add(self, row: Record, place: str) -> None:
        flat = self._reader.messages.flat(row) or row
        keys = self._reader.messages.columns.keys(flat)
        column = self._dialogue_column(flat)
        # A spreadsheet with merged cells names a dialogue on its first row only.
        self._dialogue = text_of(flat.get(column or "")) or self._dialogue
        if not self._dialogue:
            self._remember_other_columns(flat, keys)
        order = str(flat.get(keys.get("order", ""), "")).strip()
        if not order and column is None and not isinstance(row, TableRow):
            order = "0"  # A plain list of messages stays as it is written.
        entries = self._pair(row, keys) if self.is_pair(flat) else self._reader.messages.read(row)
        self._keep(_MessageRow(place, float(order) if order.isdecimal() else None, entries))

    def add_event(self, event: Record, message: Record, place: str) -> None:
        """A line of a transcript, which stays in its written order."""
        keys, flat = self._reader.messages.columns.keys(event), self._reader.messages.flat(message) or message
        holder = event if "dialogue" in keys else flat
        self._dialogue = text_of(holder.get(self._dialogue_column(holder) or "")) or ""
        entries = self._reader.messages.read(message)
        for number, entry in enumerate(entries):
            # The pieces of a reply share its id, so only the event's own id can tell a copy.
            entry.reply, entry.id = text_of(flat.get("id")), event.get("uuid") and f"{event['uuid']}/{number}"
            entry.time = event.get(keys.get("time", "")) or entry.time
        self._keep(_MessageRow(place, 0, entries))

    def _dialogue_column(self, row: Record) -> str | None:
        if column := self._reader.messages.columns.keys(row).get("dialogue"):
            return column
        if chosen := self._reader.settings.columns.get("dialogue"):
            raise BadRecord(f"no column {chosen!r}; it has {', '.join(row):.200}")
        named = [name for name in row if _NAMES_A_DIALOGUE.fullmatch(plain_name(name))]
        self._is_guessed |= len(named) == 1
        return named[0] if len(named) == 1 else None

    def _keep(self, row: _MessageRow) -> None:
        self._reader.clock.learn(row.entries[-1].time)
        self._sql.execute("INSERT INTO rows VALUES (?, ?)", (self._dialogue, pickle.dumps(row)))
        self._rows[self._dialogue] += 1
        self._characters[self._dialogue] += sum(len(e.turn.content) + len(e.turn.opaque) for e in row.entries)
        if not self._reader.settings.skip_bad:
            self._check(self._dialogue)

    def dialogues(self) -> Iterator[Logged]:
        reader, is_alone = self._reader, len(self._characters) == 1
        if is_alone and not self._dialogue:
            self._warn_of_one_dialogue()
        self._sql.execute("CREATE INDEX by_dialogue ON rows (dialogue)")
        for name in self._rows:
            kept = self._sql.execute("SELECT data FROM rows WHERE dialogue = ? ORDER BY rowid", (name,))
            rows: list[_MessageRow] = [pickle.loads(data) for (data,) in kept]
            timed = []
            for row in rows:
                with reader.at(row.place):
                    timed.append((row, reader.clock.position(row.entries[-1].time)))
            ordered = _in_order([row for row, _ in timed], [time for _, time in timed], reader.notes)
            with reader.at(rows[0].place):
                self._check(name)
                entries = [entry for row in ordered for entry in row.entries]
                check_length(len(entries))
                # A column that tells no rows apart is no evidence of an id.
                yield reader.logged("" if self._is_guessed and is_alone else name, entries)

    def _check(self, dialogue: str) -> None:
        check_length(self._rows[dialogue])
        if self._characters[dialogue] > RECORD_CHARACTERS:
            raise BadRecord(TOO_LONG)

    def _pair(self, row: Record, keys: dict[str, str]) -> list[Entry]:
        spoken = [keys.get(field) for field in ("question", "answer", "role", "text", "id")]
        rest = {key: value for key, value in row.items() if key not in spoken}
        chosen = self._reader.settings.columns
        role, text = chosen.get("role", "role"), chosen.get("text", "content")
        question = {key: value for key, value in rest.items() if key not in USAGE_FIELDS}
        return [
            *self._reader.messages.read({**question, role: "user", text: row[keys["question"]]}),
            *self._reader.messages.read({**rest, role: "assistant", text: row[keys["answer"]]}),
        ]

    def _remember_other_columns(self, row: Record, keys: dict[str, str]) -> None:
        self._count += 1
        self._is_table = self._is_table or isinstance(row, TableRow)
        for name, value in row.items():
            is_other = name not in keys.values() and plain_name(name) not in _NAMES_NO_DIALOGUE
            if is_other and isinstance(value, str | int) and value != "" and self._count <= _VALUES_KEPT:
                self._other_values.setdefault(name, set()).add(str(value)[:100])

    def _warn_of_one_dialogue(self) -> None:
        rows = min(self._count, _VALUES_KEPT)
        likely = [name for name, values in self._other_values.items() if 1 < len(values) < rows]
        if likely or (self._is_table and rows > 1):
            hint = f", such as {', '.join(likely[:_CANDIDATES_SHOWN]):.120}" if likely else ""
            what = "tables with no conversation column were read as one dialogue each; name it with --column dialogue="
            self._reader.notes[f"{what}NAME{hint}"] += 1


def _in_order(rows: list[_MessageRow], times: list[datetime | None], notes: Notes) -> list[_MessageRow]:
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
