"""A run of mini-swe-agent: messages, with the provider's response beside each reply."""

from collections.abc import Iterator
from typing import Any

from memtrial.logs.dialogues import DialogueReader, Record
from memtrial.schema.dialogue import Case


def recognises(record: Record) -> bool:
    return str(record.get("trajectory_format")).startswith("mini-swe-agent")


def read(record: Record, reader: DialogueReader) -> Iterator[Case]:
    messages = [message for message in record["messages"] if message.get("role") != "exit"]
    if reader.settings.per == "turn":
        yield reader.listed(record, messages)
    else:
        yield reader.listed({"id": record.get("instance_id"), **record}, _timed(messages), unattended=True)


def _timed(messages: list[Record]) -> list[Record]:
    """Often only calls have times. Another message then takes that of the call that first sent it."""
    times = list(map(_time, messages))
    later = next(filter(None, reversed(times)), None)
    timed = []
    for message, time in zip(reversed(messages), reversed(times), strict=True):
        later = time or later
        timed.append({**message, "timestamp": later})
    return timed[::-1]


def _time(message: Record) -> Any:
    extra = message.get("extra") or {}
    response = extra.get("response")
    created = response.get("created") if isinstance(response, dict) else None
    return message.get("timestamp") or extra.get("timestamp") or created
