"""The synthetic corpus: seeded histories of returning customers, labelled exactly by how they were built.

The lengths of topics, their number in a visit and the sizes of tool results follow `sgd-train`.
"""

import json
import random
import re
import string
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import cache
from importlib.resources import files
from typing import Any

from memtrial.schema.dialogue import Case, Dialogue, Fact, Probe, ProbeLabels
from memtrial.strategies import ToolCall, Turn
from memtrial.strategies.messages.turn import Role

CUSTOMERS = 22
VISITS = 5

Step = dict[str, Any]
Slot = tuple[str, str]  # Its owner (an issue, or the customer) and its name.


@dataclass
class _Value:
    text: str
    stated_in: list[int]
    replaces: tuple["_Value", ...] = ()

    def as_fact(self, at: int) -> Fact:
        stated_in = tuple(position for position in self.stated_in if position < at)
        return Fact(stated_in, (self.text,), replaces=tuple(old.as_fact(at) for old in self.replaces))


@cache
def _material() -> dict[str, Any]:
    return tomllib.loads(files("memtrial").joinpath("datasets/support.toml").read_text(encoding="utf-8"))


def generate_support(language: str, seed: int) -> Iterator[Case]:
    for number in range(CUSTOMERS):
        yield _Customer(f"customer-{number + 1:02}", language, random.Random(f"{seed}:{number}")).history()


class _Customer:
    def __init__(self, name: str, language: str, draw: random.Random) -> None:
        self._name = name
        self._language = language
        self._draw = draw
        self._values: dict[Slot, _Value] = {}
        self._drawn: set[str] = set()
        self._turns: list[Turn] = []
        self._results: dict[int, tuple[str, dict[str, str]]] = {}  # By position: the tool, and what it states.
        self._topics: list[tuple[str, ...]] = []
        self._probes: list[Probe] = []
        self._labels: dict[str, ProbeLabels] = {}
        self._time = datetime(2025, 1, 6, 9, tzinfo=UTC)
        self._visit = ""

    def history(self) -> Case:
        material, draw = _material(), self._draw
        for visit, agenda in enumerate(self._agendas()):
            self._visit = f"v{visit + 1}"
            self._time += timedelta(days=draw.randint(2, 20), minutes=draw.randrange(120))
            for number, (topic, steps) in enumerate(agenda, 1):
                hello = draw.choice(material["hello"][self._language]) if visit and number == 1 else ""
                farewell = material["farewell"] if number == len(agenda) else []
                self._play(topic, self._cut(steps + farewell), hello)
        # Written last, when every value that the rest of a result must avoid is known.
        for at, (tool, stated) in self._results.items():
            self._turns[at] = replace(self._turns[at], text=self._result(tool, stated))
        dialogue = Dialogue(self._name, tuple(self._turns), tuple(self._probes), material["system"][self._language])
        return Case(dialogue, self._labels, tuple(self._topics), ("synthetic",))

    def _agendas(self) -> Iterator[list[tuple[str, list[Step]]]]:
        """Each visit's topics with their steps. An issue is opened in one visit and may be taken up in a later one."""
        material, draw = _material(), self._draw
        issues = material["issues"]
        unopened = draw.sample(sorted(issues), len(issues))
        opened: list[str] = []
        # The changes never come in the last visit, so that a later one can need the new values.
        account = {0: material["profile"], draw.randrange(1, VISITS - 1): material["changes"]}
        for visit in range(VISITS):
            agenda = [("account", account[visit])] if visit in account else []
            room = self._size("topics_per_visit") - len(agenda)
            due = room if visit == VISITS - 1 else sum(draw.random() < 0.5 for _ in range(room))
            draw.shuffle(opened)
            topics = (opened[:due] + unopened + opened[due:])[:room]
            for topic in draw.sample(topics, len(topics)):
                if topic in opened:
                    opened.remove(topic)
                    agenda.append((topic, issues[topic]["later"]))
                else:
                    unopened.remove(topic)
                    opened.append(topic)
                    agenda.append((topic, issues[topic]["opening"]))
            yield agenda

    def _cut(self, steps: list[Step]) -> list[Step]:
        """The steps, less as many optional ones as brings them nearest to a drawn length."""
        optional = [number for number, step in enumerate(steps) if step.get("optional")]
        excess = max(0, len(steps) - self._size("exchanges_per_topic"))
        dropped = self._draw.sample(optional, min(excess, len(optional)))
        return [step for number, step in enumerate(steps) if number not in dropped]

    def _size(self, name: str) -> int:
        shares = _material()["shape"][name]
        return int(self._draw.choices(list(shares), list(shares.values()))[0])

    def _play(self, topic: str, steps: list[Step], hello: str) -> None:
        for step in steps:
            for name in step.get("renew", ()):
                old = self._values.get(self._slot(topic, name))
                self._values[self._slot(topic, name)] = _Value(self._new_text(name), [], (old,) if old else ())
            at = len(self._turns)
            self._say("user", topic, step["user"], hello if step is steps[0] else "")
            used = self._call(topic, step["call"]) if "call" in step else []
            used += self._say("assistant", topic, step["reply"])
            if at:
                self._add_probe(at, topic, used)

    def _say(self, role: Role, topic: str, wordings: dict[str, list[str]], hello: str = "") -> list[_Value]:
        wording = hello + self._draw.choice(wordings[self._language])
        names = re.findall(r"{(\w+)}", wording)
        self._add(role, topic, wording.format(**self._state(topic, names)))
        return [self._values[self._slot(topic, name)] for name in names]

    def _call(self, topic: str, call: str) -> list[_Value]:
        tool, arguments, results = re.split(r": | -> ", call)
        written = json.dumps(self._state(topic, arguments.split()), ensure_ascii=False)
        request = ToolCall(f"call_{len(self._turns)}", tool, written)
        self._add("assistant", topic, "", tool_calls=(request,))
        self._results[len(self._turns)] = (tool, self._state(topic, results.split()))
        self._add("tool", topic, "", tool_call_id=request.id)
        return [self._values[self._slot(topic, name)] for name in arguments.split()]

    def _result(self, tool: str, stated: dict[str, str]) -> str:
        """The record that holds the stated values; for a tool that lists, somewhere among others like it."""
        lists, single = _material()["tools"]["lists"], _material()["tools"]["single"]
        details = (lists | single)[tool].split()
        count = self._size("records_per_list") if tool in lists else 1
        records = [{name: self._unused_text(name) for name in [*stated, *details]} for _ in range(count)]
        self._draw.choice(records).update(stated)
        return json.dumps(records, ensure_ascii=False)

    def _add(self, role: Role, topic: str, text: str, **fields: Any) -> None:
        self._time += timedelta(seconds=self._draw.randint(5, 60))
        self._turns.append(Turn(f"t{len(self._turns)}", role, text, None, self._time, self._visit, **fields))
        self._topics.append((topic,))

    def _add_probe(self, at: int, topic: str, used: list[_Value]) -> None:
        needed = [value for value in used if value.stated_in[0] < at and at not in value.stated_in]
        facts = {value.as_fact(at): None for value in needed}
        if any(value.replaces for value in needed):
            kind = "corrected fact"
        elif any(self._turns[fact.turns[-1]].visit != self._visit for fact in facts):
            kind = "earlier visit"
        else:
            kind = "same visit"
        probe = Probe(f"{self._name}/t{at}", at, (self._turns[at],))
        self._probes.append(probe)
        self._labels[probe.id] = ProbeLabels(tuple(facts), (topic,), kind)

    def _slot(self, topic: str, name: str) -> Slot:
        return ("customer" if name in _material()["customer"] else topic, name)

    def _state(self, topic: str, names: list[str]) -> dict[str, str]:
        """The slots' values, noted as stated by the turn that is about to be added."""
        stated = {}
        for name in names:
            slot = self._slot(topic, name)
            if slot not in self._values:
                self._values[slot] = _Value(self._new_text(name), [])
            self._values[slot].stated_in.append(len(self._turns))
            stated[name] = self._values[slot].text
        return stated

    def _new_text(self, name: str) -> str:
        # No value is part of another, so the turns that hold a fact's words are exactly those that state it.
        while True:
            text = self._unused_text(name)
            if not any(text in drawn for drawn in self._drawn):
                self._drawn.add(text)
                return text

    def _unused_text(self, name: str) -> str:
        """A text for the field that holds no slot's value."""
        choices = _material()["choices"].get(name)
        while True:
            text = self._draw.choice(choices[self._language]) if choices else self._fill(_material()["patterns"][name])
            if not any(drawn in text for drawn in self._drawn):
                return text

    def _fill(self, pattern: str) -> str:
        def pick(match: re.Match[str]) -> str:
            options = {"#": "123456789", "?": string.ascii_uppercase}.get(match[0]) or match[1].split(",")
            return self._draw.choice(options)

        return re.sub(r"[#?]|{([^}]*)}", pick, pattern)
