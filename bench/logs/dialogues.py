"""What every format's reader uses: a list of messages made into a case, and errors that name their place."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from memtrial.corpora.probes import derived_case
from memtrial.logs import text_actions
from memtrial.logs.calls.stitcher import Stitcher
from memtrial.logs.limits import BadRecord, NotALog, Unrecognised
from memtrial.logs.messages import Message, MessageReader, tool_schemas
from memtrial.logs.repair import check_length, repaired
from memtrial.logs.shapes import gemini
from memtrial.schema.dialogue import Case, Mark, Notes
from memtrial.schema.settings import Settings
from memtrial.strategies.errors import MemtrialError, first_line
from memtrial.strategies.messages.blocks import read_content
from memtrial.strategies.messages.times import Clock

Record = dict[str, Any]

_SYSTEM_KEYS = ("system", "systemInstruction", "system_instruction")
_ID_KEYS = ("conversation_id", "dialogue_id", "thread_id", "session_id", "id", "uuid")


def system_prompt(record: Record, listed: list[Any]) -> str:
    """The system prompt that stands beside a list of messages."""
    holders = [record, record["config"]] if isinstance(record.get("config"), dict) else [record]
    written = next((holder[key] for holder in holders for key in _SYSTEM_KEYS if holder.get(key)), None)
    if written is None and listed is record.get("input"):
        written = record.get("instructions")
    if isinstance(written, dict) and isinstance(written.get("parts"), list):
        written = gemini.rewrite(written)[0]["content"]
    return read_content(written).text


class DialogueReader:
    """One for each file."""

    def __init__(self, file: str, settings: Settings, notes: Notes, calls: Stitcher) -> None:
        self.file = file
        self.place = ""
        self.calls = calls
        self.settings = settings
        self.notes = notes
        self.messages = MessageReader(settings, notes)
        self.clock = Clock(settings.date_order, settings.zones)

    @contextmanager
    def at(self, place: str, *, first: bool = False) -> Iterator[None]:
        """Reports a bad record with its file and place, or skips it."""
        self.place = place
        try:
            yield
        except (BadRecord, KeyError, TypeError, AttributeError, ValueError, IndexError) as error:
            cause = str(error) if isinstance(error, BadRecord) else f"a field is missing or wrong ({first_line(error)})"
            message = f"{self.file}, {place}: {cause}"
            if first and isinstance(error, Unrecognised) and Path(self.file) != Path(self.settings.corpus):
                raise NotALog(message) from None
            if not self.settings.skip_bad:
                raise MemtrialError(f"{message}. --skip-bad goes on without such records.") from None
            self.notes["broken records skipped"] += 1

    def listed(self, record: Record, listed: list[Any], *, unattended: bool = False) -> Case:
        """`record` has the id, system prompt and tools. `unattended` says that no person speaks after the task."""
        check_length(len(listed))
        messages = [Message("system", system)] if (system := system_prompt(record, listed)) else []
        for number, raw in enumerate(listed, 1):
            try:
                messages += self.messages.read(raw)
            except BadRecord as error:
                raise BadRecord(f"message {number}: {error}") from None
        if topic := self.messages.labels(record)[1]:
            messages = [replace(message, topic=message.topic or topic) for message in messages]
        name = next((read_content(str(record[key])).text for key in _ID_KEYS if record.get(key) is not None), "")
        tools = tool_schemas(record.get("tools") or record.get("functions"))
        return self.case(name, messages, tools, unattended=unattended)

    def case(self, name: str, messages: list[Message], tools: str = "", *, unattended: bool = False) -> Case:
        dialogue, topics, usage = repaired(name, messages, tools, self.clock, self.notes)
        marks: tuple[Mark, ...] = ()
        may_act_in_text = self.settings.per != "turn" and not any(turn.tool_calls for turn in dialogue.turns)
        if may_act_in_text and (unattended or text_actions.is_evident(dialogue.turns)):
            dialogue = replace(dialogue, turns=tuple(text_actions.with_steps(dialogue.turns, unattended=unattended)))
            marks = ("actions in text",)
        return derived_case(dialogue, self.settings.per, topics, usage, marks)
