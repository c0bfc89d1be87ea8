"""A dialogue of Schema-Guided Dialogue, with its labels."""

from collections.abc import Iterator

from memtrial.corpora.sgd import sgd_case
from memtrial.logs.dialogues import DialogueReader, Record
from memtrial.schema.dialogue import Case


def recognises(record: Record) -> bool:
    return record.keys() >= {"dialogue_id", "services", "turns"}


def read(record: Record, reader: DialogueReader) -> Iterator[Case]:
    yield sgd_case(record)
