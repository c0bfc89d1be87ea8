"""Recognises each record by its content and finds its dialogues."""

# ruff: noqa: PTH113, PTH114 (unlike pathlib, os.path answers in a locked folder)

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from operator import itemgetter
from pathlib import Path
from typing import Any

from memtrial.logs import nesting
from memtrial.logs.calls.store import CallStore
from memtrial.logs.dialogues import DialogueReader, Format, Logged
from memtrial.logs.formats import FORMATS
from memtrial.logs.formats.claude_code import lies_beside
from memtrial.logs.json_records import Record
from memtrial.logs.limits import BadRecord, NotALog, Unrecognised, check_nesting
from memtrial.logs.messages import MessageReader, has_own_shape
from memtrial.logs.rows import Rows
from memtrial.logs.sources import Source, archived_rollouts, sources
from memtrial.logs.stitcher import Found, with_stitched
from memtrial.schema.dialogue import Case, Notes
from memtrial.schema.settings import Settings
from memtrial.strategies.errors import MemtrialError

Advance = Callable[[float], None]
"""Is told what share of a folder has been read since it was last told."""
_HOLDERS = ("message", "payload")
"""Where a transcript's event keeps its message."""


def read_dialogues(
    paths: Sequence[Settings],
    labelled: Mapping[str, Format],
    notes: Notes,
    refusals: list[NotALog],
    advance: Advance | None,
) -> Iterator[Found]:
    """`labelled` has the formats that are tried first. `refusals` gets why a file of a folder was passed over."""

    def parts() -> Iterator[tuple[DialogueReader, Iterator[Logged | Case]]]:
        for settings in paths:
            if archived := archived_rollouts(Path(settings.corpus)):
                notes[f"folder beside this one was read too ({archived.name})"] += 1
            for source in _advancing(settings, advance):
                reader = DialogueReader(source.name, source.records, settings, notes, calls)
                if reader.is_member and lies_beside(os.path.relpath(source.name, settings.corpus)):
                    notes["files that an agent keeps beside its transcripts passed over"] += 1
                else:
                    yield reader, _FileReader(reader, {**labelled, **FORMATS}).dialogues()
        for _, reader, read in sorted(calls.postponed, key=itemgetter(0)):
            yield reader, _postponed(reader, read)

    def whole_dialogues() -> Iterator[Found]:
        broken: list[tuple[DialogueReader, MemtrialError]] = []
        for reader, dialogues in parts():
            try:
                yield from ((reader.file, found) for found in dialogues)
            except NotALog as refusal:
                if not reader.is_member:
                    raise
                # One is kept, to explain an empty corpus: if possible, one that names an option.
                refusals[:] = sorted([*refusals, refusal], key=lambda error: "--" not in str(error))[:1]
                is_lost = os.path.islink(reader.file) and not os.path.isfile(reader.file)
                what = "link to nothing, or to a folder above it," if is_lost else "file that is no chat log"
                notes[f"{what} passed over ({reader.short_name})"] += 1
            except MemtrialError as error:
                if not reader.is_member:
                    raise
                broken.append((reader, error))
        # Among transcripts, which a program writes and may have left half done, one file doesn't stop the rest.
        for reader, cause in broken:
            if not calls.has_transcripts:
                raise cause
            notes[f"broken file passed over ({str(cause).replace(reader.file, reader.short_name)})"] += 1

    with closing(CallStore(paths[0], notes)) as calls:
        yield from with_stitched(whole_dialogues(), calls)


def _postponed(reader: DialogueReader, read: Callable[[], Iterator[Logged]]) -> Iterator[Logged]:
    with reader.at(reader.place):
        yield from read()


def _advancing(settings: Settings, advance: Advance | None) -> Iterator[Source]:
    files = Path(settings.corpus).rglob("*") if advance and Path(settings.corpus).is_dir() else ()
    sizes = {str(file): file.stat().st_size for file in files if os.path.isfile(file)}
    total = sum(sizes.values())
    for source in sources(settings):
        yield source
        if advance and total:
            advance(sizes.pop(source.name, 0) / total)


class _FileReader:
    def __init__(self, reader: DialogueReader, formats: Mapping[str, Format]) -> None:
        self._dialogues = reader
        self._settings = reader.settings
        self._notes = reader.notes
        self._formats = formats
        self._rows = Rows(self._dialogues)
        self._is_transcript = False
        self._other_events = 0
        self._first_other_event: tuple[str, Record, bool] | None = None
        self._records = 0

    def dialogues(self) -> Iterator[Logged | Case]:
        broken_start: tuple[str, BadRecord] | None = None
        with closing(self._rows):
            for number, (place, record) in enumerate(self._dialogues.records):
                self._records = number + 1
                if not number and isinstance(record, BadRecord) and self._dialogues.is_member:
                    # Only a later line can show that the file is a transcript, which loses just this one.
                    broken_start = place, record
                    continue
                with self._dialogues.at(place, first=not number):
                    if isinstance(record, BadRecord):
                        raise record
                    check_nesting(record)
                    yield from self._read(record, place)
            if broken_start:
                with self._dialogues.at(broken_start[0], first=True):
                    raise broken_start[1]
            self._account_for_the_rest()
            yield from self._rows.dialogues()

    def _read(self, record: Any, place: str) -> Iterator[Logged | Case]:
        if isinstance(record, list):
            record = {"messages": record}
        if not isinstance(record, dict):
            raise Unrecognised(f"expected a dialogue or a message, found {record!r:.60}")
        if self._settings.messages:
            for around, chosen_list in nesting.at_path(record, self._settings.messages):
                yield self._dialogues.listed(around, chosen_list)
        elif log_format := self._format_of(record):
            yield from log_format.read(record, self._dialogues) or ()
        elif (listed := nesting.usual_list(record)) is not None and not self._is_other_event(record):
            yield self._dialogues.listed(record, listed)
        else:
            yield from self._read_unlisted(record, place)

    def _format_of(self, record: Record) -> Format | None:
        if (chosen := self._settings.format) and chosen in self._formats:
            return self._formats[chosen]
        # A ChatGPT tree has no other reading, whatever container `--format` names.
        tried = [self._formats["chatgpt"]] if chosen else self._formats.values()
        return next((entry for entry in tried if entry.recognises(record)), None)

    def _read_unlisted(self, record: Record, place: str) -> Iterator[Logged | Case]:
        messages = self._dialogues.messages
        is_bookkeeping = _is_bookkeeping(record, messages) and not self._rows.is_pair(record)
        if (message := _event_message(record, messages)) is not None:
            self._is_transcript = True
            self._rows.add_event(record, message, place)
        elif self._is_other_event(record):
            self._other_events += 1
        elif not is_bookkeeping and messages.has_content(record):
            self._rows.add(record, place)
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
        return self._is_transcript and _is_bookkeeping(record, self._dialogues.messages)

    def _account_for_the_rest(self) -> None:
        if self._is_transcript or self._dialogues.is_transcript:
            self._notes["events that hold no message left out"] += self._other_events
        elif self._first_other_event:
            place, record, first = self._first_other_event
            with self._dialogues.at(place, first=first and self._other_events == self._records):
                raise self._unrecognised(record)
            self._notes["broken records skipped"] += self._other_events - 1
        elif not self._records and self._dialogues.is_member:
            raise NotALog(f"{self._dialogues.file} holds no record")

    def _unrecognised(self, record: Record) -> Unrecognised:
        keys = f"{', '.join(record):.200}"
        if self._dialogues.messages.flat(record) is not None and "type" not in record:
            return Unrecognised(f"the message has no text field, only {keys}: name it with --column text=NAME")
        return Unrecognised(
            f"no {self._settings.format or 'known'} format has a record with the keys {keys}. "
            "--messages PATH points at a list of messages, and --column role=NAME at a message's role"
        )


def _event_message(event: Record, reader: MessageReader) -> Record | None:
    """Agents' transcripts have one event a line. Some events hold a message, or a piece of a reply."""
    if not isinstance(event.get("type"), str) or "role" in reader.columns.keys(event):
        return None
    if (message := next((event[key] for key in _HOLDERS if isinstance(event.get(key), dict)), None)) is None:
        return None
    if "role" not in message and "content" in message and reader.role_of(event["type"]):
        message = {**message, "role": event["type"]}
    return None if reader.flat(message) is None or _is_bookkeeping(message, reader) else dict(message)


def _is_bookkeeping(record: Record, reader: MessageReader) -> bool:
    """Whether a record that holds no message could be an event that the model never saw, such as a title."""
    if not isinstance(kind := record.get("type"), str) or "role" in reader.columns.keys(record):
        return False
    if (flat := reader.flat(record)) is None or (kind == "system" and "subtype" in record):
        return True
    return not (reader.role_of(flat.get("role")) or has_own_shape(flat))
