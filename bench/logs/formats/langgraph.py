"""A LangGraph thread or state, exported from a server or read from a checkpointer."""

from collections.abc import Iterator

from memtrial.logs.calls.call import fields_of, session_of
from memtrial.logs.dialogues import DialogueReader, Record
from memtrial.schema.dialogue import Case


def recognises(record: Record) -> bool:
    if "values" not in record or "messages" in record:
        return False
    return "messages" in fields_of(record["values"]) or "thread_id" in record


def read(record: Record, reader: DialogueReader) -> Iterator[Case]:
    if not (messages := fields_of(record["values"]).get("messages")):
        reader.notes["threads without messages left out"] += 1
        return
    name = session_of(record, fields_of(record.get("checkpoint")), fields_of(record.get("metadata")))
    yield reader.listed({"id": name}, messages)
