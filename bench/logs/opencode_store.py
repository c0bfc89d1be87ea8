"""OpenCode's sessions as its export has them, from its database or from the folder `storage` that preceded that."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from memtrial.logs.archives import read_only
from memtrial.logs.json_records import Located, Record, parse
from memtrial.logs.limits import BadRecord
from memtrial.strategies.errors import MemtrialError, first_line

_VERSION_1 = {"session", "message", "part"}
_VERSION_2 = {"session_v2", "session_message"}
_TABLES = "SELECT name FROM sqlite_master"
_MESSAGES = "SELECT id, data FROM message WHERE session_id = ? ORDER BY time_created, id"
_PARTS = "SELECT data FROM part WHERE message_id = ? ORDER BY id"
_MESSAGES_2 = "SELECT type, data FROM session_message WHERE session_id = ? ORDER BY seq"


def is_database(path: Path) -> bool:
    try:
        with closing(read_only(path)) as database:
            tables = {name for (name,) in database.execute(_TABLES)}
            if tables >= _VERSION_2:
                return True
            database.execute("SELECT directory, message.data, part.data FROM session, message, part LIMIT 0")
    except sqlite3.Error:
        return False
    return True


def is_storage(folder: Path) -> bool:
    return all((folder / name).is_dir() for name in _VERSION_1) and any(folder.glob("session/*/ses_*.json"))


def database_sessions(path: Path) -> Iterator[Located]:
    """A session that both versions hold comes twice, and its calls are counted once."""
    try:
        with closing(read_only(path)) as database:
            tables = {name for (name,) in database.execute(_TABLES)}
            for table in sorted(tables & {"session", "session_v2"}):
                query = f"SELECT id, directory, time_created FROM {table} ORDER BY time_created, id"
                for name, directory, created in database.execute(query).fetchall():
                    info = {"id": name, "directory": directory, "time": {"created": created}}
                    try:
                        yield f"session {name}", {"info": info, "messages": _messages(database, name, table, tables)}
                    except BadRecord as error:
                        yield f"session {name}", error
    except sqlite3.Error as error:
        raise MemtrialError(f"cannot read OpenCode's sessions in {path}: {first_line(error)}") from None


def _messages(database: sqlite3.Connection, session: str, table: str, tables: set[str]) -> list[Record]:
    rows = database.execute(_MESSAGES, (session,)).fetchall() if table == "session" and tables >= _VERSION_1 else []
    if not rows and "session_message" in tables:
        return [{**_object(data), "type": kind} for kind, data in database.execute(_MESSAGES_2, (session,))]
    return [
        {
            "info": {**_object(data), "id": name},
            "parts": [_object(part) for (part,) in database.execute(_PARTS, (name,))],
        }
        for name, data in rows
    ]


def stored_sessions(folder: Path) -> Iterator[Located]:
    def objects(*inside: str) -> dict[str, Record]:
        return {path.stem: _file(path) for path in sorted(folder.joinpath(*inside).glob("*.json"))}

    # Sessions' ids descend in time, and those of messages and parts ascend.
    for path in sorted(folder.glob("session/*/ses_*.json"), reverse=True):
        try:
            messages = objects("message", path.stem).items()
            whole = [{"info": info, "parts": list(objects("part", name).values())} for name, info in messages]
            yield f"session {path.stem}", {"info": _file(path), "messages": whole}
        except (BadRecord, OSError) as error:
            yield f"session {path.stem}", BadRecord(str(error))


def _file(path: Path) -> Record:
    return _object(path.read_text("utf-8-sig", "replace"), path.name)


def _object(text: str, name: str = "a row") -> Record:
    if not isinstance(value := parse(text), dict):
        raise BadRecord(f"{name} is {value if isinstance(value, BadRecord) else 'no JSON object'}")
    return value
