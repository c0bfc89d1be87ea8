"""Records that hold one message, or one question with its answer, gathered into dialogues."""

import re
from collections.abc import Iterator

from memtrial.logs.columns import TableRow, plain_name
from memtrial.logs.dialogues import DialogueReader, Record
from memtrial.logs.limits import RECORD_CHARACTERS, TOO_LONG, BadRecord
from memtrial.logs.messages import Message
from memtrial.logs.repair import check_length
from memtrial.logs.shapes.blocks import REPLY
from memtrial.logs.spool import Row, Spool, in_order
from memtrial.logs.usage import USAGE_FIELDS
from memtrial.schema.dialogue import Case
from memtrial.strategies.messages.blocks import read_content
from memtrial.strategies.messages.turn import APPLICATION_TAGS

_NAMES_A_DIALOGUE = re.compile(
    r"(.*\.)?(conversation|convo?|dialog(ue)?|thread|chat|session|ticket|case|room|会话|对话|工单)+"
    r"(id|uuid|guid|sid|key|no\.?|nr|num|number|ref|#|编号|号)"
)
_NAMES_NO_DIALOGUE = frozenset({"type", "name", "model", "status", "kind", *APPLICATION_TAGS})
_VALUES_KEPT = 1000
_CANDIDATES_SHOWN = 4


class Rows:
    """One for each file."""

    def __init__(self, reader: DialogueReader) -> None:
        self._reader = reader
        self._spool = Spool()
        self._dialogue = ""
        self._is_table = False
        self._is_guessed = False
        self._count = 0
        self._other_values: dict[str, set[str]] = {}
        self._characters: dict[str, int] = {}

    def close(self) -> None:
        self._spool.close()

    def is_pair(self, record: Record) -> bool:
        keys = self._reader.messages.columns.keys(record)
        if not keys.keys() >= {"question", "answer"}:
            return False
        return not any(isinstance(record[keys[field]], list | dict) for field in ("question", "answer"))

    def add(self, row: Record, place: str) -> None:
        keys = self._reader.messages.columns.keys(row)
        column = keys.get("dialogue")
        if column is None and (chosen := self._reader.settings.columns.get("dialogue")):
            raise BadRecord(f"no column {chosen!r}; it has {', '.join(row):.200}")
        if column is None and (column := _likely_column(row)):
            self._is_guessed = True
        # A spreadsheet with merged cells names a dialogue on its first row only.
        if (name := row.get(column or "")) not in (None, ""):
            self._dialogue = read_content(str(name)).text
        elif REPLY in row:
            self._dialogue = ""
        messages = self._pair(row, keys) if self.is_pair(row) else self._reader.messages.read(row)
        self._reader.clock.learn(messages[0].time)
        order = str(row.get(keys.get("order", ""), "")).strip()
        if REPLY in row or (not order and column is None and not isinstance(row, TableRow)):
            order = "0"  # A transcript, or a plain list of messages, stays as it is written.
        if not self._dialogue and REPLY not in row:
            self._remember_other_columns(row, keys)
        size = self._spool.add(self._dialogue, Row(place, float(order) if order.isdecimal() else None, messages))
        self._characters[self._dialogue] = self._characters.get(self._dialogue, 0) + sum(map(_size, messages))
        if not self._reader.settings.skip_bad:
            self._check(self._dialogue, size)

    def cases(self) -> Iterator[Case]:
        reader, is_alone = self._reader, len(self._characters) == 1
        if is_alone and not self._dialogue:
            self._warn_of_one_dialogue()
        for name, rows in self._spool.dialogues():
            timed = []
            for row in rows:
                with reader.at(row.place):
                    timed.append((row, reader.clock.position(row.messages[0].time)))
            ordered = in_order([row for row, _ in timed], [time for _, time in timed], reader.notes)
            with reader.at(rows[0].place):
                self._check(name, len(rows))
                messages = [message for row in ordered for message in row.messages]
                check_length(len(messages))
                # A column that tells no rows apart is no evidence of an id.
                yield reader.case("" if self._is_guessed and is_alone else name, messages)

    def _check(self, dialogue: str, rows: int) -> None:
        check_length(rows)
        if self._characters[dialogue] > RECORD_CHARACTERS:
            raise BadRecord(TOO_LONG)

    def _pair(self, row: Record, keys: dict[str, str]) -> list[Message]:
        spoken = [keys.get(field) for field in ("question", "answer", "role", "text", "id")]
        rest = {key: value for key, value in row.items() if key not in spoken}
        chosen = self._reader.settings.columns
        role, text = chosen.get("role", "role"), chosen.get("text", "content")
        question = {key: value for key, value in rest.items() if key not in USAGE_FIELDS}
        return [
            *self._reader.messages.read({**question, role: "user", text: row[keys["question"]]}),
            *self._reader.messages.read({**rest, role: "assistant", text: row[keys["answer"]]}),
        ]

    def _remember_other_columns(self, row: Record, keys: dict[str, str]) -> None:
        self._count += 1
        self._is_table = self._is_table or isinstance(row, TableRow)
        for name, value in row.items():
            is_other = name not in keys.values() and plain_name(name) not in _NAMES_NO_DIALOGUE
            if is_other and isinstance(value, str | int) and value != "" and self._count <= _VALUES_KEPT:
                self._other_values.setdefault(name, set()).add(str(value)[:100])

    def _warn_of_one_dialogue(self) -> None:
        rows = min(self._count, _VALUES_KEPT)
        likely = [name for name, values in self._other_values.items() if 1 < len(values) < rows]
        if likely or (self._is_table and rows > 1):
            hint = f", such as {', '.join(likely[:_CANDIDATES_SHOWN]):.120}" if likely else ""
            what = "tables with no conversation column were read as one dialogue each; name it with --column dialogue="
            self._reader.notes[f"{what}NAME{hint}"] += 1


def _likely_column(row: Record) -> str | None:
    named = [name for name in row if _NAMES_A_DIALOGUE.fullmatch(plain_name(name))]
    return named[0] if len(named) == 1 else None


def _size(message: Message) -> int:
    return len(message.text) + len(message.opaque) + sum(len(call.arguments) for call in message.calls)
