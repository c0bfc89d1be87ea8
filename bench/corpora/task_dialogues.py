"""SGD and CrossWOZ: service dialogues whose turns are annotated with slots and values, which become their facts."""

import json
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import msgspec

from memtrial.schema.dialogue import Case, Dialogue, Fact, Probe, ProbeLabels
from memtrial.strategies import ToolCall, Turn
from memtrial.strategies.messages.turn import Role

_SGD_SYSTEM = "You are a helpful customer-service assistant."
_USING_ACTS = frozenset({"CONFIRM", "INFORM", "OFFER"})
_GIVING_ACTS = frozenset({"INFORM"})
_SGD_GENERIC_VALUE = re.compile(r"[\d.]+|True|False")
Frame = dict[str, Any]
_CROSSWOZ_SYSTEM = "你是一名旅行服务助手。"
_CROSSWOZ_GENERIC_VALUE = re.compile(r"[\d.]+|是|否|无")
_LISTS = ("推荐菜", "酒店设施")  # The query joins these slots' values with spaces.


class SlotValue(NamedTuple):
    slot: str
    canonical: str
    spoken: str


class SlotDialogue:
    """Builds a case turn by turn. A `generic` value, such as "2", only states a fact under the fact's own slot."""

    def __init__(self, dialogue_id: str, system: str, generic: re.Pattern[str]) -> None:
        self.turns: list[Turn] = []
        self._id = dialogue_id
        self._system = system
        self._generic = generic
        self._topics: list[tuple[str, ...]] = []
        self._stated: dict[str, list[tuple[int, SlotValue]]] = {}
        self._given: dict[tuple[str, str], list[tuple[int, str]]] = {}
        """By topic and slot: each value that the user gave it, with its position."""
        self._probes: list[Probe] = []
        self._labels: dict[str, ProbeLabels] = {}

    def add(self, role: Role, text: str, topics: Iterable[str], stated: Iterable[SlotValue], **fields: Any) -> None:
        for value in stated:
            self._stated.setdefault(value.canonical, []).append((len(self.turns), value))
        self.turns.append(Turn(f"t{len(self.turns)}", role, text, **fields))
        self._topics.append(tuple(sorted(set(topics))))

    def ask(
        self,
        text: str,
        topics: Iterable[str],
        stated: Sequence[SlotValue],
        used: Iterable[SlotValue],
        given: Iterable[tuple[str, SlotValue]] = (),
    ) -> None:
        """Add a user turn and, after the first, a probe for the values that the reply goes on to use.

        `given` are the values that the user sets, each with its topic.
        """
        at = len(self.turns)
        self.add("user", text, topics, stated)
        for topic, value in given:
            self._given.setdefault((topic, value.slot), []).append((at, value.canonical))
        if at == 0:
            return
        facts = []
        for slot, canonical in dict.fromkeys((value.slot, value.canonical) for value in used):
            sources = [
                (position, value)
                for position, value in self._stated.get(canonical, ())
                if value.slot == slot or not self._generic.fullmatch(canonical)
            ]
            positions = sorted({position for position, _ in sources})
            if positions and at not in positions:
                facts.append(replace(_fact(canonical, sources), replaces=self._replaced(slot, canonical, at)))
        probe = Probe(f"{self._id}/t{at}", at, (self.turns[at],))
        self._probes.append(probe)
        kind = "same topic" if set(self._topics[at]) <= set(self._topics[at - 1]) else "new topic"
        self._labels[probe.id] = ProbeLabels(tuple(facts), self._topics[at], kind)

    def _replaced(self, slot: str, canonical: str, at: int) -> tuple[Fact, ...]:
        """The other values that the user gave this slot of the same service, if this is their latest."""
        found = []
        for topic in self._topics[at]:
            given = self._given.get((topic, slot), [])
            if given and given[-1][1] == canonical:
                for old in dict.fromkeys(value for _, value in given if value != canonical):
                    stated = ((n, value) for n, value in self._stated[old] if value.slot == slot)
                    found.append(_fact(old, [(n, v) for n, v in stated if topic in self._topics[n] and n < at]))
        return tuple(found)

    def case(self) -> Case:
        dialogue = Dialogue(self._id, tuple(self.turns), tuple(self._probes), self._system)
        return Case(dialogue, self._labels, tuple(self._topics))


def _fact(canonical: str, sources: Sequence[tuple[int, SlotValue]]) -> Fact:
    words = {canonical, *(value.spoken for _, value in sources)}
    return Fact(tuple(sorted({position for position, _ in sources})), tuple(sorted(words)))


def read_sgd(paths: Iterable[Path]) -> Iterator[Case]:
    for path in paths:
        yield from map(sgd_case, json.loads(path.read_bytes()))


def read_shuffled_sgd(paths: Iterable[Path], seed: int) -> Iterator[Case]:
    """Neighbours in a file share their services, as one customer's visits don't. A dialogue is parsed when reached."""
    records = [record for path in paths for record in msgspec.json.decode(path.read_bytes(), type=list[msgspec.Raw])]
    Random(seed).shuffle(records)
    return (sgd_case(msgspec.json.decode(record)) for record in records)


def sgd_case(record: dict[str, Any]) -> Case:
    """Schema-Guided Dialogue: service calls become tool turns, and the acts become labels."""
    dialogue = SlotDialogue(record["dialogue_id"], _SGD_SYSTEM, _SGD_GENERIC_VALUE)
    turns = record["turns"]
    for number, turn in enumerate(turns):
        frames: list[Frame] = turn["frames"]
        services = [frame["service"] for frame in frames]
        stated = [value for frame in frames for value in _act_values(frame)]
        if turn["speaker"] == "USER":
            reply = turns[number + 1]["frames"] if number + 1 < len(turns) else []
            used = [value for frame in reply for value in _sgd_used(frame)]
            given = [(frame["service"], value) for frame in frames for value in _act_values(frame, _GIVING_ACTS)]
            dialogue.ask(turn["utterance"], services, stated, used, given)
            continue
        for frame in frames:
            if "service_call" in frame:
                _add_service_call(dialogue, frame)
        dialogue.add("assistant", turn["utterance"], services, stated)
    return dialogue.case()


def _add_service_call(dialogue: SlotDialogue, frame: Frame) -> None:
    parameters, results = frame["service_call"]["parameters"], frame.get("service_results", [])
    call = ToolCall(f"call_{len(dialogue.turns)}", frame["service_call"]["method"], _json(parameters))
    fields = [value for result in results for value in _field_values(result)]
    dialogue.add("assistant", "", [frame["service"]], _field_values(parameters), tool_calls=(call,))
    dialogue.add("tool", _json(results), [frame["service"]], fields, tool_call_id=call.id)


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _field_values(fields: dict[str, str]) -> list[SlotValue]:
    return [SlotValue(slot, value, value) for slot, value in fields.items()]


def _act_values(frame: Frame, acts: frozenset[str] | None = None) -> list[SlotValue]:
    return [
        SlotValue(action["slot"], canonical, spoken)
        for action in frame["actions"]
        if acts is None or action["act"] in acts
        for canonical, spoken in zip(action["canonical_values"], action["values"], strict=True)
    ]


def _sgd_used(frame: Frame) -> list[SlotValue]:
    if "service_call" in frame:
        return _field_values(frame["service_call"]["parameters"])
    return _act_values(frame, _USING_ACTS)


def read_crosswoz(path: Path, dialogues: slice = slice(None)) -> Iterator[Case]:
    with zipfile.ZipFile(path) as archive:
        records = json.loads(archive.read(path.stem))
    return (crosswoz_case({"id": key, **record}) for key, record in list(records.items())[dialogues])


def crosswoz_case(record: dict[str, Any]) -> Case:
    """CrossWOZ: Chinese travel-service dialogues. Facts and topics follow SGD's rules; no tool traffic was recorded."""
    dialogue = SlotDialogue(record["id"], _CROSSWOZ_SYSTEM, _CROSSWOZ_GENERIC_VALUE)
    messages, topics = record["messages"], list[str]()
    for number, message in enumerate(messages):
        topics = _domains(message) or topics
        if message["role"] == "usr":
            used = _crosswoz_used(messages[number + 1]) if number + 1 < len(messages) else []
            dialogue.ask(message["content"], topics, _stated(message), used)
        else:
            dialogue.add("assistant", message["content"], topics, _stated(message))
    return dialogue.case()


def _domains(message: dict[str, Any]) -> list[str]:
    return sorted({domain for intent, domain, _, _ in message["dialog_act"] if intent != "General"})


def _stated(message: dict[str, Any], domain: str | None = None) -> list[SlotValue]:
    return [
        SlotValue(slot, value, value)
        for intent, its_domain, slot, value in message["dialog_act"]
        if intent in ("Inform", "Recommend") and value and domain in (None, its_domain)
    ]


def _crosswoz_used(reply: dict[str, Any]) -> list[SlotValue]:
    """For each domain of the reply: the query that the assistant made or, without one, its acts."""
    used = []
    for domain in _domains(reply):
        query = {slot: value for slot, value in reply["sys_state_init"][domain].items() if slot != "selectedResults"}
        values = [
            (slot, v) for slot, value in query.items() for v in (value.split() if slot in _LISTS else [value]) if v
        ]
        used += [SlotValue(slot, value, value) for slot, value in values] or _stated(reply, domain)
    return used
