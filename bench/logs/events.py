"""Agents' transcripts, which have one event a line. Some events hold a message, or a piece of a reply."""

from typing import Any

from memtrial.logs.messages import MessageReader, Raw
from memtrial.logs.shapes.blocks import REPLY

_HOLDERS = ("message", "payload")


def event_message(event: Raw, reader: MessageReader) -> Raw | None:
    """The event's message, with the event's dialogue and time."""
    if not isinstance(event.get("type"), str) or "role" in reader.columns.keys(event):
        return None
    message: Any = next((event[key] for key in _HOLDERS if isinstance(event.get(key), dict)), None)
    if message is None:
        return None
    if "role" not in message and "content" in message and reader.role_of(event["type"]):
        message = {**message, "role": event["type"]}
    if (flat := reader.flat(message)) is None or is_bookkeeping(message, reader):
        return None
    keys = reader.columns.keys(event)
    around = {keys[field]: event[keys[field]] for field in ("dialogue", "time") if field in keys}
    if event.get("isSidechain"):
        # A sub-agent has a context of its own.
        key = keys.get("dialogue", "conversation_id")
        around[key] = f"{event.get(key) or 'agent'}.{event.get('agentId') or 'sidechain'}"
    # The pieces of a reply share its id, so only the event's own id can tell a copy.
    return {**flat, **around, REPLY: flat.get("id"), "id": event.get("uuid")}


def is_bookkeeping(record: Raw, reader: MessageReader) -> bool:
    """Whether a record that holds no message could be an event that the model never saw, such as a title."""
    if not isinstance(kind := record.get("type"), str) or "role" in reader.columns.keys(record):
        return False
    if (flat := reader.flat(record)) is None or (kind == "system" and "subtype" in record):
        return True
    return not (reader.role_of(flat.get("role")) or reader.is_shaped(flat))
