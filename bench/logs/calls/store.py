"""Calls in a temporary database, where a message that many of them repeat is read and kept once."""

import hashlib
import json
import pickle
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import lru_cache
from itertools import count
from typing import Any

import msgspec

from memtrial.logs.calls.bodies import Call, tool_schemas
from memtrial.logs.json_records import Record, fields_of
from memtrial.logs.messages import Entry, MessageReader, read_list
from memtrial.logs.usage import read_usage
from memtrial.schema.dialogue import Notes
from memtrial.schema.settings import Settings
from memtrial.strategies import Turn
from memtrial.strategies.messages.message import valid_text

_CACHED_MESSAGES = 200_000
_TABLES = """
    PRAGMA journal_mode = OFF;
    PRAGMA cache_size = -64000;
    CREATE TABLE written (digest INTEGER PRIMARY KEY, refs BLOB);
    CREATE TABLE blobs (id INTEGER PRIMARY KEY, value BLOB);
    CREATE TABLE calls (id INTEGER PRIMARY KEY, session, trace, time, request, response, node, blob);
    CREATE TABLE held (position INTEGER PRIMARY KEY, blob);
    CREATE TABLE traces (trace PRIMARY KEY, session);
"""

Ref = tuple[int, int, str]
"""A message's blob, its key and its role. The key is the same however a log spells the message."""


@dataclass
class Stored:
    file: int
    place: str
    position: int
    """Among all that the corpus holds."""
    system: list[Ref]
    sent: list[Ref]
    reply: list[Ref]
    tools: int
    usage: Record | None
    """The fields of a `Usage`, which unpickle much faster than it does."""
    time: str | None
    trace: str
    follows: str
    whole: int | None

    @property
    def keys(self) -> list[int]:
        return [key for _, key, _ in self.sent]

    @property
    def system_keys(self) -> tuple[int, ...]:
        return tuple(key for _, key, _ in self.system)

    @property
    def reply_key(self) -> int | None:
        return self.reply[0][1] if self.reply else None


def digest(data: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(data, digest_size=8).digest(), signed=True)


class CallStore:
    def __init__(self, settings: Settings, notes: Notes) -> None:
        self.sql = sqlite3.connect("", check_same_thread=False)
        self.sql.executescript(_TABLES)
        self.notes = notes
        self.has_transcripts = False
        self.paid: set[int] = set()
        """The transcripts' calls so far, as a fork repeats them."""
        self.origins: dict[str, str] = {}
        """For each transcript that names it, the first of those that it was forked from."""
        self.token_counts: dict[str, set[int]] = {}
        """By transcript: the hashes of its token counts, which its sub-agents repeat."""
        self.histories: dict[str, int] = {}
        """By file's id: the blob of the events that a fork may point at."""
        self.postponed: list[tuple[str, Any, Callable[[], Iterator[Any]]]] = []
        """What is read after every file, as it may repeat or need any: its time, its reader and its dialogues."""
        self.readers: list[Any] = []
        """Those of the files that have calls, for the errors and times of their dialogues."""
        self.positions = count()
        self._repairs: Notes = Counter()
        self._reader = MessageReader(settings, self._repairs)
        self._cache: dict[int, list[Ref]] = {}
        self._tools = lru_cache(64)(lambda text: self.put(text))

    def close(self) -> None:
        self.sql.close()

    def hold(self, position: int, dialogue: object) -> None:
        self.sql.execute("INSERT INTO held VALUES (?, ?)", (position, self.put(dialogue)))

    def held(self) -> Iterator[Any]:
        return (self.get(blob) for (blob,) in self.sql.execute("SELECT blob FROM held ORDER BY position"))

    def put(self, value: object) -> int:
        return self.sql.execute("INSERT INTO blobs (value) VALUES (?)", (pickle.dumps(value),)).lastrowid or 0

    def get(self, blob: int) -> Any:
        return pickle.loads(self.sql.execute("SELECT value FROM blobs WHERE id = ?", (blob,)).fetchone()[0])

    def entry(self, ref: Ref) -> Entry:
        """Counts the repairs that it needed, so it is for messages that enter a dialogue."""
        kept: tuple[Entry, dict[str, int]] = self.get(ref[0])
        entry, repairs = kept
        self.notes.update(repairs)
        return entry

    def name_trace(self, trace: str, session: str) -> None:
        if trace and session:
            self.sql.execute("INSERT OR IGNORE INTO traces VALUES (?, ?)", (trace, valid_text(session)))

    def add(self, call: Call, reader: object, place: str, at: datetime | None) -> None:
        if not call.sent:
            self.notes["model calls recorded without their messages left out"] += 1
            return
        if reader not in self.readers[-1:]:
            self.readers.append(reader)
        time = at.astimezone(UTC).isoformat(timespec="microseconds") if at else None
        refs = read_list(call.sent, self._refs)
        start = next((number for number, ref in enumerate(refs) if ref[2] != "system"), len(refs))
        usage = msgspec.to_builtins(read_usage({"usage": call.usage, "model": call.model}, self.notes))
        stored = Stored(
            len(self.readers) - 1, place, next(self.positions), refs[:start], refs[start:],
            read_list(call.reply, self._refs), self._tools(tool_schemas(call.tools)), usage, time, call.trace,
            call.follows, None if call.whole is None else self.put(call.whole),
        )  # fmt: skip
        request = hash((stored.system_keys, *stored.keys, digest(ascii(call.follows).encode())))
        self.sql.execute(
            "INSERT INTO calls (session, trace, time, request, response, blob) VALUES (?, ?, ?, ?, ?, ?)",
            (valid_text(call.session), call.trace, time, request, call.response_id, self.put(stored)),
        )

    def _refs(self, raw: object) -> list[Ref]:
        written = hash(pickle.dumps(raw))
        if (refs := self._cache.get(written)) is not None:
            return refs
        if row := self.sql.execute("SELECT refs FROM written WHERE digest = ?", (written,)).fetchone():
            refs = pickle.loads(row[0])
        else:
            refs = self._read(raw)
            self.sql.execute("INSERT INTO written VALUES (?, ?)", (written, pickle.dumps(refs)))
        if len(self._cache) >= _CACHED_MESSAGES:
            self._cache.clear()
        self._cache[written] = refs
        return refs

    def _read(self, raw: object) -> list[Ref]:
        refs: list[Ref] = []
        for entry in self._reader.read(raw):
            if not entry.is_empty:
                # Without its id, a message that two calls spell alike is no copy to be left out.
                refs.append(
                    (self.put((replace(entry, id=None), dict(self._repairs))), _key(entry.turn), entry.turn.role)
                )
                self._repairs.clear()
        return refs


def _key(turn: Turn) -> int:
    calls = [(call.name, fields_of(call.arguments) or call.arguments) for call in turn.tool_calls]
    return digest(json.dumps([turn.role, turn.text, calls], sort_keys=True, default=str).encode())
