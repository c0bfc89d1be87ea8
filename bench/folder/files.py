"""Reading and writing the folder's JSON files."""

import json
from pathlib import Path
from typing import Any

import msgspec

from memtrial.strategies.core.errors import MemtrialError

SUMMARY = "summary.json"
SCHEMA = 1


def write_json(path: Path, value: object) -> None:
    """A kill leaves the old file or the new one, never half of one."""
    draft = path.with_name(path.name + ".part")
    draft.write_bytes(msgspec.json.format(msgspec.json.encode(value), indent=1) + b"\n")
    draft.replace(path)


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
