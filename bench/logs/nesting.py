"""Where a record keeps its messages: under a usual key, at `--messages PATH`, or in its only list of them."""

import re
from collections.abc import Iterator
from typing import Any

from memtrial.logs.json_records import Record, decoded, parse
from memtrial.logs.limits import BadRecord, Unrecognised, check_nesting
from memtrial.logs.messages import MessageReader

Found = tuple[Record, list[Any]]
"""A list of messages, and the fields around it, which may hold an id, a system prompt and tools."""

_USUAL_KEYS = ("messages", "conversations", "conversation", "chat_messages", "history", "turns", "dialogue")
_WRAPPERS = frozenset({"data", "conversations", "dialogues", "chats", "threads", "items"})
_PATHS_SHOWN = 4


def usual_list(record: Record) -> list[Any] | None:
    for key in _USUAL_KEYS:
        listed = record.get(key)
        if key == "messages" and isinstance(listed, str):
            if isinstance(listed := parse(listed), BadRecord):
                raise BadRecord(f"its messages are {listed}")
            check_nesting(listed)
        if isinstance(listed, list) and not any(isinstance(m, dict) and usual_list(m) for m in listed[:1]):
            return listed
    return None


def wrapped(record: Record, reader: MessageReader) -> list[Any]:
    """The dialogues of `{"data": [...]}`, or of an object that holds them by id."""
    lists = {key: value for key, value in record.items() if isinstance(value, list) and value}
    if len(lists) == 1 and lists.keys() <= _WRAPPERS:
        return next(iter(lists.values()))
    if record.keys() & {"contents", "input", "output"}:
        return []
    by_id = [{"messages": value} if _are_messages(value, reader) or value == [] else value for value in record.values()]
    if all(isinstance(value, dict) and "messages" in value for value in by_id):
        return [{"id": key, **value} for key, value in zip(record, by_id, strict=True)]
    return []


def at_path(record: Record, path: str) -> list[Found]:
    """`path` is keys and list positions between dots. `*` stands for each one, and gives a dialogue for each."""
    reached: list[tuple[Record, Any]] = [({}, record)]
    for step in re.findall(r"[^.\[\]]+", path.removeprefix("$")):
        reached = [child for around, value in reached for child in _step(around, decoded(value), step, path)]
    found = [(around, decoded(value)) for around, value in reached]
    if wrong := [value for _, value in found if not isinstance(value, list)]:
        raise Unrecognised(f"--messages {path} points at no list, but at {wrong[0]!r:.60}")
    return found


def _step(around: Record, value: Any, step: str, path: str) -> list[tuple[Record, Any]]:
    if isinstance(value, dict):
        if step == "*":
            return [({"id": key}, child) for key, child in value.items()]
        if step in value:
            return [({**around, **value}, value[step])]
    elif isinstance(value, list):
        if step == "*":
            return [({}, child) for child in value]
        if re.fullmatch(r"-?\d+", step) and -len(value) <= int(step) < len(value):
            return [(around, value[int(step)])]
    there = f"the keys {', '.join(value):.200}" if isinstance(value, dict) else f"{value!r:.60}"
    raise Unrecognised(f"--messages {path}: no {step!r} where the record has {there}")


def only_list(record: Record, reader: MessageReader) -> Found | None:
    found = dict(_lists({}, record, "", reader))
    if len(found) > 1:
        paths = ", ".join(list(found)[:_PATHS_SHOWN])
        raise BadRecord(f"it holds {len(found)} lists of messages ({paths:.200}): choose with --messages PATH")
    return next(iter(found.values()), None)


def _lists(around: Record, value: object, path: str, reader: MessageReader) -> Iterator[tuple[str, Found]]:
    value = decoded(value)
    if isinstance(value, dict):
        around = {**around, **value}
        for key, child in value.items():
            yield from _lists(around, child, f"{path}.{key}", reader)
    elif isinstance(value, list):
        if _are_messages(value, reader):
            yield path.removeprefix("."), (around, value)
        else:
            for position, child in enumerate(value):
                yield from _lists(around, child, f"{path}.{position}", reader)


def _are_messages(value: object, reader: MessageReader) -> bool:
    """A list of people has roles too, but no text."""
    return isinstance(value, list) and any(map(reader.has_content, value[:3]))
