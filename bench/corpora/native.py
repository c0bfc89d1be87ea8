"""memtrial's own JSONL: one dialogue a line, with its facts and topics. docs/logs.md describes it."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

import msgspec

from memtrial.corpora.probes import recorded_usage
from memtrial.logs.dialogues import DialogueReader, Logged
from memtrial.logs.json_records import Record
from memtrial.logs.limits import DIALOGUE_TURNS, MESSAGE_CHARACTERS, BadRecord
from memtrial.schema.dialogue import QUESTION, Case, Dialogue, Fact, Mark, Probe, ProbeLabels, Usage, current_positions
from memtrial.strategies import ToolCall, Turn
from memtrial.strategies.engine.history import History
from memtrial.strategies.messages.arguments import plain_text
from memtrial.strategies.messages.turn import NO_RULES, Role, Rules
from memtrial.strategies.text.words import fold, holds

VERSION = 4

Text = Annotated[str, msgspec.Meta(max_length=MESSAGE_CHARACTERS)]
Count = Annotated[int, msgspec.Meta(ge=0)]


class _Strict(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    pass


class _Usage(_Strict):
    input_tokens: Count
    output_tokens: Count | None = None
    cached_tokens: Count | None = None
    cache_write_tokens: Count | None = None
    model: str | None = None
    hour_write_tokens: Count | None = None
    reasoning_tokens: Count | None = None
    prompt_tokens: Count | None = None
    service_tier: str | None = None
    half_day_write_tokens: Count | None = None
    audio_input_tokens: Count | None = None
    audio_output_tokens: Count | None = None
    web_searches: Count | None = None
    purpose: str | None = None
    side_calls: tuple["_Usage", ...] = ()


class _Turn(_Strict):
    id: str
    role: Role
    text: Text = ""
    speaker: str | None = None
    time: datetime | None = None
    visit: str | None = None
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str | None = None
    tags: dict[str, str] = {}
    attachments: Count = 0
    opaque: str = ""
    encrypted_tokens: Count = 0
    thinking: str = ""
    failed: bool = False
    rules: Rules | None = None
    topics: tuple[str, ...] = ()
    usage: _Usage | None = None
    system: Text | None = None


class _Stated(_Strict):
    turns: Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]
    words: tuple[str, ...] = ()


class _Fact(_Stated):
    kind: Literal["value", "name", "line"] = "value"
    replaces: tuple[_Stated, ...] = ()


class _Probe(_Strict):
    id: str = ""
    turn: str | None = None
    through: str | None = None
    question: Text | None = None
    after: str | None = None
    time: datetime | None = None
    facts: tuple[_Fact, ...] = ()
    topics: tuple[str, ...] = ()
    kind: str = "turn"
    answer: str | None = None
    status: Literal["scored", "unanswerable", "unresolved"] = "scored"


class _Dialogue(_Strict):
    memtrial: int
    turns: Annotated[tuple[_Turn, ...], msgspec.Meta(max_length=DIALOGUE_TURNS)]
    id: str = ""
    system: Text = ""
    tools: Text = ""
    probes: tuple[_Probe, ...] | None = None
    marks: tuple[Mark, ...] = ()
    calls: tuple[_Probe, ...] | None = None
    recorded_input_tokens: Count | None = None
    transcript: str = ""
    project: str = ""
    agent: str = ""
    after_compaction: bool = False


_DIALOGUE_FIELDS = (
    "id",
    "system",
    "tools",
    "recorded_input_tokens",
    "transcript",
    "project",
    "agent",
    "after_compaction",
)
_TURN_FIELDS = [name for name in _Turn.__struct_fields__ if name not in ("topics", "usage", "rules", "system")]


def read(record: Record, reader: DialogueReader) -> Iterator[Logged | Case]:
    written = _decoded(record)
    history = _history(written)
    topics = [turn.topics for turn in written.turns]
    usage = {
        n: msgspec.convert(turn.usage, Usage, from_attributes=True)
        for n, turn in enumerate(written.turns)
        if turn.usage
    }
    turns = tuple(history.turns)
    systems = tuple((n, turn.system) for n, turn in enumerate(written.turns) if turn.system is not None)
    fields = {name: getattr(written, name) for name in _DIALOGUE_FIELDS}
    dialogue = Dialogue(turns=turns, probes=(), later_systems=systems, **fields)
    per_call = written.calls is not None and reader.settings.per != "turn"
    listed = written.calls if per_call else written.probes
    if listed is None:
        # The turns before its first call are measured in another stretch.
        borrowed = min((history.positions.get(call.turn or "", 0) + 1 for call in written.calls or ()), default=0)
        yield Logged(dialogue, topics, usage, written.marks, borrowed if written.transcript else 0)
        return
    prefix = f"{written.id}/{'c' if per_call else 'p'}"
    pairs = [_probe(probe, probe.id or f"{prefix}{n}", history, topics, per_call) for n, probe in enumerate(listed)]
    labels = {probe.id: own for probe, own in pairs}
    if len(labels) < len(pairs):
        raise BadRecord("two probes have the same id")
    for fact in (fact for own in labels.values() for fact in own.facts):
        reader.notes.update(filter(None, (_doubt(fact, old, turns) for old in fact.replaces)))
    probes = sorted((probe for probe, _ in pairs), key=lambda probe: probe.at)
    if per_call:
        # A question from outside the dialogue has no reply, and so no usage.
        probes = [
            replace(call, usage=usage.get(own.stop)) if (own := current_positions(dialogue, call)) else call
            for call in probes
        ]
    # The requests of `--per turn` are not the calls that a recorded total counts.
    total = None if reader.settings.per == "turn" else written.recorded_input_tokens
    dialogue = replace(dialogue, probes=tuple(probes), recorded_input_tokens=total)
    yield Case(dialogue, labels, tuple(topics) if any(topics) else (), written.marks, per_call=per_call)


def _doubt(fact: Fact, old: Fact, turns: tuple[Turn, ...]) -> str | None:
    """Public corpora have a few such labels, so they are counted and not refused."""
    if old.turns[0] >= fact.turns[-1]:
        return "replaced values are not stated before the fact that replaces them: check their turns"
    text = " ".join(fold(" ".join(f"{turns[p].content} {plain_text(turns[p])}" for p in old.turns)).split())
    if old.words and not any(holds(text, " ".join(words.split())) for words in old.words):
        return "replaced values have words that none of their turns holds"
    return None


def _decoded(record: Record) -> _Dialogue:
    if record.get("memtrial") not in range(1, VERSION + 1):
        raise BadRecord(f'it has "memtrial": {record.get("memtrial")!r}; this release reads versions 1 to {VERSION}')
    try:
        return msgspec.json.decode(msgspec.json.encode(record), type=_Dialogue)
    except (msgspec.MsgspecError, UnicodeError) as error:
        raise BadRecord(str(error)) from None


def _history(written: _Dialogue) -> History:
    history = History(len)
    for turn in written.turns:
        if turn.id in history.positions:
            raise BadRecord(f"two turns have the id {turn.id!r}")
        fields: dict[str, Any] = {name: getattr(turn, name) for name in _TURN_FIELDS} | {"time": _aware(turn.time)}
        history.append(Turn(**fields, rules=turn.rules or _usual_rules(turn.role)))
    if history.unpaired:
        raise BadRecord(
            f"turn {history.turns[min(history.unpaired)].id!r} is a tool call or result without its partner"
        )
    return history


def _usual_rules(role: Role) -> Rules:
    return Rules(standing=True) if role == "system" else NO_RULES


def _aware(time: datetime | None) -> datetime | None:
    return time.replace(tzinfo=UTC) if time and not time.tzinfo else time


def _probe(
    written: _Probe, name: str, history: History, topics: list[tuple[str, ...]], is_call: bool
) -> tuple[Probe, ProbeLabels]:
    def position(turn_id: str) -> int:
        if turn_id not in history.positions:
            raise BadRecord(f"probe {name} names the turn {turn_id!r}, which doesn't exist")
        return history.positions[turn_id]

    def stated(own: _Stated) -> Fact:
        return Fact(tuple(sorted(map(position, own.turns))), own.words)

    own_topics = written.topics
    if written.turn is not None:
        at = position(written.turn)
        current = tuple(history.turns[at : position(written.through or written.turn) + 1])
        if is_call:
            if not current or current[0].role == "tool" or (current[-1].tool_calls and not current[-1].rules.ids):
                raise BadRecord(f'call {name}: from "turn" to "through" must be a user turn or a whole step')
        elif not current or current[0].role != "user":
            raise BadRecord(f'probe {name}: "turn" must be a user turn, and "through" no earlier')
        own_topics = own_topics or topics[at]
    elif written.question is not None:
        at = len(history.turns) if written.after is None else position(written.after) + 1
        time = _aware(written.time) or (history.turns[at - 1].time if at else None)
        current = (Turn(QUESTION, "user", written.question, time=time),)
    else:
        raise BadRecord(f'probe {name} needs a "turn" or a "question"')
    facts = tuple(replace(stated(f), kind=f.kind, replaces=tuple(map(stated, f.replaces))) for f in written.facts)
    if any(own.turns[-1] >= at for fact in facts for own in (fact, *fact.replaces)):
        raise BadRecord(f"probe {name} has a fact in a turn that doesn't precede it")
    answer = None if written.status == "unanswerable" else written.answer
    labels = ProbeLabels(facts, own_topics if any(topics) else (), written.kind, answer, written.status)
    return Probe(name, at, current), labels


def native_line(case: Case) -> bytes:
    dialogue = case.dialogue
    usage = {n: msgspec.convert(own, _Usage, from_attributes=True) for n, own in recorded_usage(dialogue).items()}
    topics, systems = case.turn_topics or [()] * len(dialogue.turns), dict(dialogue.later_systems)
    turns = tuple(
        _Turn(
            **{name: getattr(turn, name) for name in _TURN_FIELDS},
            rules=None if turn.rules == _usual_rules(turn.role) else turn.rules,
            topics=topics[n],
            usage=usage.get(n),
            system=systems.get(n),
        )
        for n, turn in enumerate(dialogue.turns)
    )
    probes = tuple(_written_probe(probe, case.labels[probe.id], dialogue.turns) for probe in dialogue.probes)
    record = _Dialogue(
        VERSION,
        turns,
        probes=None if case.per_call else probes,
        marks=case.marks,
        calls=probes if case.per_call else None,
        **{name: getattr(dialogue, name) for name in _DIALOGUE_FIELDS},
    )
    return msgspec.json.encode(record) + b"\n"


def _written_probe(probe: Probe, labels: ProbeLabels, turns: tuple[Turn, ...]) -> _Probe:
    question, last = probe.current[0], probe.current[-1]
    where: dict[str, Any]
    if turns[probe.at : probe.at + 1] == (question,):
        where = {"turn": question.id, "through": last.id if last is not question else None}
    else:
        where = {
            "question": question.text,
            "after": turns[probe.at - 1].id if probe.at else None,
            "time": question.time,
        }

    def ids(fact: Fact) -> tuple[str, ...]:
        return tuple(turns[position].id for position in fact.turns)

    facts = tuple(
        _Fact(ids(fact), fact.words, fact.kind, tuple(_Stated(ids(old), old.words) for old in fact.replaces))
        for fact in labels.facts
    )
    return _Probe(
        probe.id,
        **where,
        facts=facts,
        topics=labels.topics,
        kind=labels.kind,
        answer=labels.answer,
        status=labels.status,
    )
