"""A chat of LoCoMo, with its labels."""

from collections.abc import Iterator

from memtrial.corpora.locomo import locomo_case
from memtrial.logs.dialogues import DialogueReader, Record
from memtrial.schema.dialogue import Case


def recognises(record: Record) -> bool:
    return record.keys() >= {"qa", "conversation"}


def read(record: Record, reader: DialogueReader) -> Iterator[Case]:
    yield locomo_case(record, reader.notes)
