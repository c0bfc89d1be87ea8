"""A question of LongMemEval, with its labels."""

from collections.abc import Iterator

from memtrial.corpora.longmemeval import longmemeval_case
from memtrial.logs.dialogues import DialogueReader, Record
from memtrial.schema.dialogue import Case


def recognises(record: Record) -> bool:
    return record.keys() >= {"haystack_sessions"}


def read(record: Record, reader: DialogueReader) -> Iterator[Case]:
    yield longmemeval_case(record, reader.notes)
