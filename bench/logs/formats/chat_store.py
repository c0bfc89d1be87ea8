"""LlamaIndex's `SimpleChatStore`, as `persist` writes it: lists of messages by key."""

from collections.abc import Iterator

from memtrial.logs.dialogues import DialogueReader, Record
from memtrial.schema.dialogue import Case


def recognises(record: Record) -> bool:
    return isinstance(record.get("store"), dict) and str(record.get("class_name")).endswith("ChatStore")


def read(record: Record, reader: DialogueReader) -> Iterator[Case]:
    for key, messages in record["store"].items():
        with reader.at(f"key {key!r:.60}"):
            yield reader.listed({"id": key}, messages)
