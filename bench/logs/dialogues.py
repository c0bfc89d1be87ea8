"""What every format's reader uses: a list of messages made into a dialogue, and errors that name their place."""

from collections.abc import Callable, Iterable, Iterator, Set
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from memtrial.logs import text_actions
from memtrial.logs.calls.bodies import Call, system_text, tool_schemas
from memtrial.logs.calls.store import CallStore
from memtrial.logs.json_records import Located, Record, fields_of, first
from memtrial.logs.limits import BadRecord, NotALog, Unfinished, Unrecognised
from memtrial.logs.messages import Entry, MessageReader, read_list, system_entry, text_of
from memtrial.logs.repair import repaired
from memtrial.logs.usage import only_model
from memtrial.schema.dialogue import Case, Dialogue, Mark, Notes, Usage
from memtrial.schema.settings import Settings
from memtrial.strategies.errors import MemtrialError, first_line
from memtrial.strategies.messages.times import BadTime, Clock

RECORD_ERRORS = (BadRecord, BadTime, KeyError, TypeError, AttributeError, ValueError, IndexError)
_SYSTEM_KEYS = ("system", "systemInstruction", "system_instruction")
_ID_KEYS = ("conversation_id", "dialogue_id", "thread_id", "session_id", "id", "uuid")


@dataclass(frozen=True)
class Logged:
    """A dialogue as a log has it, without probes or facts."""

    dialogue: Dialogue
    topics: list[tuple[str, ...]]
    """By position."""
    usage: dict[int, Usage]
    """By the position of the reply."""
    marks: tuple[Mark, ...] = ()
    borrowed: int = 0
    """How many of its first turns belong to calls of another conversation, and are measured there."""
    calls: frozenset[int] | None = None
    """The positions of the replies that are its own calls, where others are not."""


class Format(NamedTuple):
    """A kind of record. Only a format that has labels of its own gives cases."""

    recognises: Callable[[Record], bool]
    read: Callable[[Record, "DialogueReader"], Iterable[Logged | Case] | None]
    """It gives nothing if it adds calls to be stitched. A transcript's reader goes on through `reader.records`."""


class DialogueReader:
    """One for each file."""

    def __init__(
        self, file: str, records: Iterator[Located], settings: Settings, notes: Notes, calls: CallStore
    ) -> None:
        self.file = file
        self.records = records
        """Those that are still to be read."""
        self.place = ""
        self.is_transcript = False
        self.calls = calls
        self.settings = settings
        self.notes = notes
        self.messages = MessageReader(settings, notes)
        self.clock = Clock(settings.date_order, settings.zones)
        self._first_broken = ""

    @property
    def is_member(self) -> bool:
        """Whether the file is one of a folder or an archive."""
        return Path(self.file) != Path(self.settings.corpus)

    @property
    def short_name(self) -> str:
        return Path(self.file).name

    @contextmanager
    def at(self, place: str, *, first: bool = False) -> Iterator[None]:
        """Reports a bad record with its file and place, or skips it."""
        self.place = place
        try:
            yield
        except Unfinished as error:
            self.notes[f"unfinished last line left out ({self.short_name}, {place}: {error})"] += 1
        except RECORD_ERRORS as error:
            is_known = isinstance(error, BadRecord | BadTime)
            cause = str(error) if is_known else f"a field is missing or wrong ({first_line(error)})"
            message = f"{self.file}, {place}: {cause}"
            if first and isinstance(error, Unrecognised) and self.is_member:
                raise NotALog(message) from None
            if self.settings.skip_bad:
                self.notes["broken records skipped"] += 1
            elif self.is_transcript and self.is_member:
                self._first_broken = self._first_broken or f"{self.short_name}, {place}: {cause}"
                self.notes[f"broken lines of a transcript left out (first {self._first_broken})"] += 1
            else:
                raise MemtrialError(f"{message}. --skip-bad goes on without such records.") from None

    def add_call(self, call: Call) -> None:
        self.calls.add(call, self, self.place, self.clock.read(call.time) if call.sent else None)

    def listed(self, record: Record, listed: list[Any], *, unattended: bool = False) -> Logged:
        """`record` has the id, system prompt and tools. `unattended` says that no person speaks after the task."""
        system = first(record, *_SYSTEM_KEYS) or first(fields_of(record.get("config")), *_SYSTEM_KEYS)
        system = system_text(system or (record.get("instructions") if listed is record.get("input") else None))
        entries = [*([system_entry(system)] if system else []), *read_list(listed, self.messages.read)]
        if topic := self.messages.labels(record)[1]:
            entries = [replace(entry, topic=entry.topic or topic) for entry in entries]
        if (named := only_model(record)) is not None:
            entries = [replace(entry, usage=named) if entry.usage is None else entry for entry in entries]
        name = text_of(first(record, *_ID_KEYS)) or ""
        return self.logged(name, entries, tool_schemas(first(record, "tools", "functions")), unattended=unattended)

    def logged(
        self,
        name: str,
        entries: list[Entry],
        tools: str = "",
        *,
        unattended: bool = False,
        calls: Set[str] | None = None,
    ) -> Logged:
        """`calls` names, as `Entry.reply` does, the only replies that are measured."""
        system, entries = repaired(entries, self.clock, self.notes)
        turns = [entry.turn for entry in entries]
        topics: list[tuple[str, ...]] = []
        for entry in entries:
            topics.append((entry.topic.casefold(),) if entry.topic else topics[-1] if topics else ())
        usage = {position: entry.usage for position, entry in enumerate(entries) if entry.usage is not None}
        marks: tuple[Mark, ...] = ()
        may_act_in_text = self.settings.per != "turn" and calls is None and not any(turn.tool_calls for turn in turns)
        if may_act_in_text and (unattended or text_actions.is_evident(turns)):
            turns, marks = text_actions.with_steps(turns, unattended=unattended), ("actions in text",)
        logged = Logged(Dialogue(name, tuple(turns), (), system, tools), topics, usage, marks)
        if calls is None:
            return logged
        own = frozenset(n for n, entry in enumerate(entries) if entry.reply in calls and entry.turn.role == "assistant")
        return replace(logged, calls=own, borrowed=min(own, default=0))
