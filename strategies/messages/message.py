"""A message in any format, decoded once into parts. Each part says what it weighs and what it depends on."""

import logging
import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import Enum
from itertools import groupby
from typing import Any, Literal, NamedTuple, Protocol

from memtrial.strategies.messages.times import BadTime, read_timestamp
from memtrial.strategies.messages.turn import NO_RULES, Role, Rules, ToolCall, Turn, application_tags, name_tag

_INLINE_FILE = re.compile(r"data:[\w.+-]+/[\w.+-]+;base64,[A-Za-z0-9+/=]{64,}")
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")
_log = logging.getLogger(__name__)


class Part(NamedTuple):
    kind: Literal["text", "call", "result", "thinking", "attachment", "opaque"]
    text: str = ""
    """What strategies read."""
    unread: str = ""
    """What is only counted."""
    attachments: int = 0
    encrypted_tokens: int = 0
    call: ToolCall | None = None
    answers: str | None = None
    """For a result, its call's id."""
    failed: bool = False
    rules: Rules = NO_RULES
    signed: bool = False
    """Thinking that Claude binds to the prompt before it."""
    sources: tuple[str, ...] = ()
    """The names under which later parts may cite it."""
    cites: tuple[str, ...] = ()
    role: Role | None = None
    """Where it is not the message's."""
    place: Hashable = None
    """Where its codec finds it again."""


class Edit(Enum):
    DROP = "drop"
    UNCITE = "uncite"


Edits = Mapping[Hashable, str | Edit]
"""By a part's place: its new text, or what else happens to it. No call is ever edited."""


class Codec(Protocol):
    """A module that knows one format."""

    def recognises(self, message: Any) -> bool: ...

    def decode(self, message: Any) -> "Message": ...

    def rewrite(self, message: Any, edits: Edits) -> Any:
        """An edited copy, which keeps the fields that the codec doesn't know."""

    def make(self, role: Role, text: str, like: Any) -> Any:
        """A new message, to stand among ones `like` this."""


@dataclass(frozen=True, slots=True)
class Message:
    original: Any
    role: Role
    parts: Sequence[Part]
    fields: Mapping[str, Any]
    """Where the application may have put a `timestamp`, a `visit`, a `name` or tags."""

    def by_turn(self) -> list[list[Part]]:
        """Each result is a turn. What the message says besides is one for each role that speaks."""
        if len(self.parts) == 1:
            return [list(self.parts)]
        results = [[part] for part in self.parts if part.kind == "result"]
        others = groupby((part for part in self.parts if part.kind != "result"), lambda part: part.role)
        return [*results, *(list(run) for _, run in others)] or [[]]

    def turns(self, first_number: int = 0) -> list[Turn]:
        time, visit, turns = self.time(), self.fields.get("visit"), []
        for number, parts in enumerate(self.by_turn(), first_number):
            is_result = bool(parts) and parts[0].kind == "result"
            role: Role = "tool" if is_result else (parts and parts[0].role) or self.role
            whole = combined("text", parts)
            turns.append(
                Turn(
                    f"t{number}",
                    role,
                    whole.text,
                    time=time,
                    visit=None if visit is None else str(visit),
                    tool_calls=tuple(part.call for part in parts if part.call),
                    tool_call_id=parts[0].answers if is_result else None,
                    tags=application_tags(self.fields) | name_tag(role, self.fields.get("name")),
                    attachments=whole.attachments,
                    opaque=whole.unread,
                    encrypted_tokens=whole.encrypted_tokens,
                    rules=whole.rules,
                    thinking=valid_text("\n".join(part.unread for part in parts if part.signed)),
                    failed=any(part.failed for part in parts),
                )
            )
        return turns

    def time(self) -> datetime | None:
        try:
            return read_timestamp(self.fields.get("timestamp"))
        except BadTime as error:
            _log.warning("A message's timestamp is passed over: %s", error)
            return None


def combined(kind: Literal["text", "result"], parts: Sequence[Part]) -> Part:
    """The parts as one. Signed thinking weighs nothing here, as it is sent only while the prompt before it stands."""
    texts, unread, attachments, encrypted, sources = list[str](), "", 0, 0, list[str]()
    for part in parts:
        texts.append(part.text)
        unread += "" if part.signed else part.unread
        attachments += part.attachments
        encrypted += part.encrypted_tokens
        sources += part.sources
    written = "\n".join(filter(None, texts))
    # Inside a string, a data URI reaches the model as text.
    if ";base64," in written:
        unread += "".join(_INLINE_FILE.findall(written))
        written = _INLINE_FILE.sub("[file]", written)
    text = valid_text(written).replace("\r\n", "\n").strip()
    if len(written) - len(text) > 100 + written.count("\r\n"):
        unread += written[: len(written) - len(written.lstrip())] + written[len(written.rstrip()) :]
    rules = joined_rules([part.rules for part in parts])
    return Part(kind, text, valid_text(unread), attachments, encrypted, rules=rules, sources=tuple(sources))


def joined_rules(given: Iterable[Rules]) -> Rules:
    if not (each := [rules for rules in given if rules is not NO_RULES]):
        return NO_RULES
    return Rules(
        any(rules.standing for rules in each),
        any(rules.whole for rules in each),
        tuple(dict.fromkeys(name for rules in each for name in rules.ids)),
        tuple(dict.fromkeys(name for rules in each for name in rules.needs)),
    )


def valid_text(text: str) -> str:
    """Half of an emoji, left by a cut, is not text that a tokenizer accepts."""
    return text if text.isascii() else _LONE_SURROGATE.sub("\ufffd", text)
