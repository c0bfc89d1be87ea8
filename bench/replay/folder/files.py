"""Reading and writing a run's JSON files, in its folder or as a committed copy."""

import errno
import json
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from memtrial.schema import manifest as manifest_file
from memtrial.schema.manifest import Manifest
from memtrial.schema.masking import masked
from memtrial.schema.summary import Summary
from memtrial.strategies.errors import MemtrialError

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
def write_whole(path: Path, content: bytes, *, private: bool = False) -> None:
    """A kill or a full disk leaves the old file or the new one, never half of one."""
    draft = path.with_name(path.name + ".part")
    try:
        draft.touch(0o600 if private else 0o666)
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


def read_manifest(folder: Path) -> Manifest:
    path = folder / manifest_file.FILE_NAME
    if not path.exists():
        raise MemtrialError(f"{folder} is not a run folder: it has no {path.name}")
    try:
        manifest = msgspec.convert(read_versioned(path), Manifest)
    except msgspec.ValidationError as error:
        raise MemtrialError(f"{path} is damaged: {error}") from None
    if manifest.status == "unfinished":
        raise MemtrialError(f"the run in {folder} is unfinished: repeat its command to resume it")
    return manifest


def read_summary(path: Path) -> Summary:
    if path.is_dir():
        if not (path / SUMMARY).exists() or (path / manifest_file.FILE_NAME).exists():
            read_manifest(path)
        path = path / SUMMARY
    try:
        return msgspec.convert(read_versioned(path), Summary)
    except msgspec.ValidationError as error:
        raise MemtrialError(f"{path} is not a whole summary: {error}") from None


def write_summary(folder: Path, summary: Summary, name: str = SUMMARY) -> None:
    write_json(folder / name, _to_commit(msgspec.to_builtins(summary)))


def _to_commit(value: Any) -> Any:
    """With no key, and no digit that is only noise."""
    if isinstance(value, dict):
        return {_to_commit(key): _to_commit(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_commit(item) for item in value]
    if isinstance(value, str):
        return masked(value)
    return round(value, 6) if isinstance(value, float) else value
