"""Calls in a temporary database, where a message that many of them repeat is read and kept once."""

import hashlib
import json
import pickle
import sqlite3
from collections import Counter
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import msgspec

from memtrial.logs.calls.call import Call, Fields
from memtrial.logs.json_records import parse
from memtrial.logs.limits import BadRecord
from memtrial.logs.messages import Message, MessageReader, tool_schemas
from memtrial.logs.repair import check_length
from memtrial.logs.usage import read_usage
from memtrial.schema.dialogue import Notes
from memtrial.schema.settings import Settings

_CACHED_MESSAGES = 200_000
_TABLES = """
    PRAGMA journal_mode = OFF;
    PRAGMA cache_size = -64000;
    CREATE TABLE written (digest INTEGER PRIMARY KEY, refs BLOB);
    CREATE TABLE blobs (id INTEGER PRIMARY KEY, value BLOB);
    CREATE TABLE calls (id INTEGER PRIMARY KEY, session, trace, time, request, response, node, blob);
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
    usage: Fields | None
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
        self._notes = notes
        self._repairs: Notes = Counter()
        self._reader = MessageReader(settings, self._repairs)
        self._cache: dict[int, list[Ref]] = {}
        self._tools = lru_cache(64)(lambda text: self.put(text))

    def put(self, value: object) -> int:
        return self.sql.execute("INSERT INTO blobs (value) VALUES (?)", (pickle.dumps(value),)).lastrowid or 0

    def get(self, blob: int) -> Any:
        return pickle.loads(self.sql.execute("SELECT value FROM blobs WHERE id = ?", (blob,)).fetchone()[0])

    def message(self, ref: Ref) -> Message:
        """Counts the repairs that it needed, so it is for messages that enter a dialogue."""
        kept: tuple[Message, dict[str, int]] = self.get(ref[0])
        message, repairs = kept
        self._notes.update(repairs)
        return message

    def name_trace(self, trace: str, session: str) -> None:
        if trace and session:
            self.sql.execute("INSERT OR IGNORE INTO traces VALUES (?, ?)", (trace, session))

    def add(self, call: Call, file: int, place: str, position: int, time: str | None) -> None:
        check_length(len(call.sent))
        refs = self._all_refs(call.sent)
        start = next((number for number, ref in enumerate(refs) if ref[2] != "system"), len(refs))
        usage = msgspec.to_builtins(read_usage({"usage": call.usage, "model": call.model}, self._notes))
        stored = Stored(
            file, place, position, refs[:start], refs[start:], self._all_refs(call.reply),
            self._tools(tool_schemas(call.tools)), usage, time, call.trace, call.follows,
            None if call.whole is None else self.put(call.whole),
        )  # fmt: skip
        request = hash((stored.system_keys, *stored.keys, digest(ascii(call.follows).encode())))
        self.sql.execute(
            "INSERT INTO calls (session, trace, time, request, response, blob) VALUES (?, ?, ?, ?, ?, ?)",
            (call.session, call.trace, time, request, call.response_id, self.put(stored)),
        )

    def _all_refs(self, messages: list[Any]) -> list[Ref]:
        refs: list[Ref] = []
        for number, raw in enumerate(messages, 1):
            try:
                refs += self._refs(raw)
            except BadRecord as error:
                raise BadRecord(f"message {number}: {error}") from None
        return refs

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
        for message in self._reader.read(raw):
            if message.text or message.calls or message.attachments or message.opaque or message.role == "tool":
                # Without its id, a message that two calls spell alike is no copy to be left out.
                refs.append((self.put((replace(message, id=None), dict(self._repairs))), _key(message), message.role))
                self._repairs.clear()
        return refs


def _key(message: Message) -> int:
    calls = [(call.name, parse(call.arguments)) for call in message.calls]
    return digest(json.dumps([message.role, message.text, calls], sort_keys=True, default=str).encode())
