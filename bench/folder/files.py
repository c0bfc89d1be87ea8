"""Reading and writing the folder's JSON files."""

import errno
import json
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from memtrial.strategies.core.errors import MemtrialError

SUMMARY = "summary.json"
SCHEMA = 1


@contextmanager
def disk_errors() -> Iterator[None]:
    """A disk that takes no more is the user's to mend, so it gets a message."""
    remedy = "Free some space, and repeat the command."
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise MemtrialError(f"cannot write {error.filename or 'a file'}: {error.strerror}. {remedy}") from None
    except sqlite3.OperationalError as error:
        if not getattr(error, "sqlite_errorname", "").startswith(("SQLITE_FULL", "SQLITE_IOERR")):
            raise
        raise MemtrialError(f"cannot write a database ({error}): the disk may be full. {remedy}") from None


@disk_errors()
def write_whole(path: Path, content: bytes) -> None:
    """A kill or a full disk leaves the old file or the new one, never half of one."""
    draft = path.with_name(path.name + ".part")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_json(path: Path, value: object) -> None:
    write_whole(path, msgspec.json.format(msgspec.json.encode(value), indent=1) + b"\n")


def read_versioned(path: Path) -> dict[str, Any]:
    try:
        value = json.loads(path.read_bytes())
    except OSError as error:
        raise MemtrialError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise MemtrialError(f"{path} is not JSON: {error}") from None
    if not isinstance(value, dict) or not isinstance(value.get("schema"), int):
        raise MemtrialError(f"{path} was not written by memtrial: it has no schema number")
    if value["schema"] > SCHEMA:
        raise MemtrialError(
            f"{path} has schema {value['schema']}, from a newer memtrial; this one reads up to {SCHEMA}"
        )
    return value
