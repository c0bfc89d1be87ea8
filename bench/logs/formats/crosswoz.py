"""A dialogue of CrossWOZ, with its labels."""

from collections.abc import Iterator

from memtrial.corpora.crosswoz import crosswoz_case
from memtrial.logs.dialogues import DialogueReader, Record
from memtrial.schema.dialogue import Case


def recognises(record: Record) -> bool:
    return record.keys() >= {"sys-usr", "messages"}


def read(record: Record, reader: DialogueReader) -> Iterator[Case]:
    yield crosswoz_case(record)
