"""Recognises each record by its content and turns it into a case."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from memtrial.corpora.unnamed import with_file
from memtrial.logs import events, nesting
from memtrial.logs.calls.stitcher import Stitcher
from memtrial.logs.dialogues import DialogueReader, Record
from memtrial.logs.formats.registry import format_of
from memtrial.logs.limits import BadRecord, NotALog, Unrecognised, check_nesting
from memtrial.logs.rows import Rows
from memtrial.logs.sources import Source, sources
from memtrial.schema.dialogue import Case, Notes, is_blank, renamed
from memtrial.schema.settings import Settings
from memtrial.strategies.errors import MemtrialError
from memtrial.strategies.messages.message import valid_text

_NOTES_IN_AN_ERROR = 3


def read_logs(settings: Settings, notes: Notes) -> Iterator[Case]:
    return read_all_logs([settings], notes)


def read_all_logs(paths: Sequence[Settings], notes: Notes) -> Iterator[Case]:
    """Several paths as one corpus, in which no two dialogues have the same id."""
    taken: Counter[str] = Counter()
    refusals: list[NotALog] = []
    something_said = False
    with closing(Stitcher(paths[0], notes)) as calls:
        for file, case in calls.in_order(_whole_dialogues(paths, notes, calls, refusals)):
            something_said |= not is_blank(case)
            name = case.dialogue.id or f"dialogue-{len(taken) + 1}"
            while name in taken:
                taken[name] += 1
                name = f"{name}~{taken[name]}"
                notes["dialogues with a repeated id were renamed"] += 1
            taken[name] = 1
            if not case.dialogue.id:
                name = with_file(_stem(file, paths), name)
            yield case if name == case.dialogue.id else renamed(case, name)
    if not something_said:
        counted = "".join(f"; {n} {what}" for what, n in notes.most_common(_NOTES_IN_AN_ERROR) if n)
        raise MemtrialError("\n".join([f"{paths[0].corpus} holds no dialogue{counted}", *map(str, refusals)]))


def _stem(file: str, paths: Sequence[Settings]) -> str:
    """A member's path below its folder or archive, or a single file's name, without its suffixes."""
    above = next((path.corpus for path in paths if Path(path.corpus) in Path(file).parents), None)
    inside = Path(file).relative_to(above).as_posix() if above else Path(file).name
    return valid_text(re.sub(r"(\.[A-Za-z][A-Za-z0-9]{1,6}){1,2}$", "", inside))


def _whole_dialogues(
    paths: Sequence[Settings], notes: Notes, calls: Stitcher, refusals: list[NotALog]
) -> Iterator[tuple[str, Case]]:
    """Each with its file. Records of single model calls go to `calls` instead."""
    for settings, source in ((path, source) for path in paths for source in sources(path)):
        try:
            for case in _FileReader(source, settings, notes, calls).cases():
                yield source.name, case
        except NotALog as refusal:
            if Path(source.name) == Path(settings.corpus):
                raise
            # One is kept, to explain an empty corpus: if possible, one that names an option.
            refusals[:] = sorted([*refusals, refusal], key=lambda error: "--" not in str(error))[:1]
            notes[f"file that is no chat log passed over ({Path(source.name).name})"] += 1


class _FileReader:
    def __init__(self, source: Source, settings: Settings, notes: Notes, calls: Stitcher) -> None:
        self._source = source
        self._settings = settings
        self._notes = notes
        self._dialogues = DialogueReader(source.name, settings, notes, calls)
        self._rows = Rows(self._dialogues)
        self._is_transcript = False
        self._other_events = 0
        self._first_other_event: tuple[str, Record, bool] | None = None
        self._records = 0

    def cases(self) -> Iterator[Case]:
        with closing(self._rows):
            for number, (place, record) in enumerate(self._source.records):
                self._records = number + 1
                with self._dialogues.at(place, first=not number):
                    if isinstance(record, BadRecord):
                        raise record
                    check_nesting(record)
                    yield from self._read(record, place)
            self._account_for_the_rest()
            yield from self._rows.cases()

    def _read(self, record: Any, place: str) -> Iterator[Case]:
        chosen = self._settings.format
        if isinstance(record, list):
            record = {"messages": record}
        if not isinstance(record, dict):
            raise Unrecognised(f"expected a dialogue or a message, found {record!r:.60}")
        if self._settings.messages:
            for around, chosen_list in nesting.at_path(record, self._settings.messages):
                yield self._dialogues.listed(around, chosen_list)
        elif log_format := format_of(record, chosen):
            yield from log_format.read(record, self._dialogues)
        elif (listed := nesting.usual_list(record)) is not None and not self._is_other_event(record):
            yield self._dialogues.listed(record, listed)
        else:
            yield from self._read_unlisted(record, place)

    def _read_unlisted(self, record: Record, place: str) -> Iterator[Case]:
        messages = self._dialogues.messages
        is_bookkeeping = events.is_bookkeeping(record, messages) and not self._rows.is_pair(record)
        if (message := events.event_message(record, messages)) is not None:
            self._is_transcript = True
            self._rows.add(message, place)
        elif self._is_other_event(record):
            self._other_events += 1
        elif not is_bookkeeping and (flat := messages.flat(record)) is not None and messages.has_content(flat):
            self._rows.add(flat, place)
        elif inner := nesting.wrapped(record, messages):
            for item in inner:
                yield from self._read(item, place)
        elif found := nesting.only_list(record, messages):
            yield self._dialogues.listed(*found)
        elif self._rows.is_pair(record):
            self._rows.add(record, place)
        elif is_bookkeeping:
            # Only a later line can show that the file is a transcript.
            self._other_events += 1
            self._first_other_event = self._first_other_event or (place, record, self._records == 1)
        else:
            raise self._unrecognised(record)

    def _is_other_event(self, record: Record) -> bool:
        return self._is_transcript and events.is_bookkeeping(record, self._dialogues.messages)

    def _account_for_the_rest(self) -> None:
        if self._is_transcript:
            self._notes["events that hold no message left out"] += self._other_events
        elif self._first_other_event:
            place, record, first = self._first_other_event
            with self._dialogues.at(place, first=first and self._other_events == self._records):
                raise self._unrecognised(record)
            self._notes["broken records skipped"] += self._other_events - 1
        elif not self._records and Path(self._source.name) != Path(self._settings.corpus):
            raise NotALog(f"{self._source.name} holds no record")

    def _unrecognised(self, record: Record) -> Unrecognised:
        keys = f"{', '.join(record):.200}"
        if self._dialogues.messages.flat(record) is not None and "type" not in record:
            return Unrecognised(f"the message has no text field, only {keys}: name it with --column text=NAME")
        return Unrecognised(
            f"no {self._settings.format or 'known'} format has a record with the keys {keys}. "
            "--messages PATH points at a list of messages, and --column role=NAME at a message's role"
        )
