"""The synthetic corpus: seeded histories of returning customers, labelled exactly by how they were built."""

import json
import random
import re
import string
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache
from importlib.resources import files
from typing import Any

from memtrial.schema.dialogue import Case, Dialogue, Fact, Probe, ProbeLabels
from memtrial.strategies import ToolCall, Turn
from memtrial.strategies.messages.turn import Role

CUSTOMERS = 30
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
        self._topics: list[tuple[str, ...]] = []
        self._probes: list[Probe] = []
        self._labels: dict[str, ProbeLabels] = {}
        self._time = datetime(2025, 1, 6, 9, tzinfo=UTC)
        self._visit = ""

    def history(self) -> Case:
        material, draw = _material(), self._draw
        issues = draw.sample(sorted(material["issues"]), len(material["issues"]))
        changes = [(draw.randrange(1, VISITS), step) for step in material["changes"]]
        open_issues: dict[str, list[Step]] = {}
        for visit in range(VISITS):
            self._visit = f"v{visit + 1}"
            self._time += timedelta(days=draw.randint(2, 20), minutes=draw.randrange(120))
            self._play("small talk", material["return"]) if visit else self._play("account", material["greeting"])
            self._play("account", [step for due, step in changes if due == visit] if visit else material["profile"])
            last = visit == VISITS - 1
            revisited = [topic for topic, steps in open_issues.items() if steps and (last or draw.random() < 0.3)]
            agenda = [(topic, [open_issues[topic].pop(0)]) for topic in revisited]
            for topic in [] if last else issues[visit :: VISITS - 1]:
                agenda.append((topic, material["issues"][topic]["opening"]))
                open_issues[topic] = list(material["issues"][topic]["later"])
            for topic, steps in draw.sample(agenda, len(agenda)):
                self._play(topic, steps)
            self._play("small talk", material["farewell"])
        dialogue = Dialogue(self._name, tuple(self._turns), tuple(self._probes), material["system"][self._language])
        return Case(dialogue, self._labels, tuple(self._topics), ("synthetic",))

    def _play(self, topic: str, steps: list[Step]) -> None:
        for step in steps:
            for name in step.get("renew", ()):
                old = self._values.get(self._slot(topic, name))
                self._values[self._slot(topic, name)] = _Value(self._new_text(name), [], (old,) if old else ())
            at = len(self._turns)
            self._say("user", topic, step["user"])
            used = self._call(topic, step["call"]) if "call" in step else []
            used += self._say("assistant", topic, step["reply"])
            if at:
                self._add_probe(at, topic, used)

    def _say(self, role: Role, topic: str, wordings: dict[str, list[str]]) -> list[_Value]:
        wording = self._draw.choice(wordings[self._language])
        names = re.findall(r"{(\w+)}", wording)
        self._add(role, topic, wording.format(**self._state(topic, names)))
        return [self._values[self._slot(topic, name)] for name in names]

    def _call(self, topic: str, call: str) -> list[_Value]:
        tool, arguments, results = re.split(r": | -> ", call)
        written = json.dumps(self._state(topic, arguments.split()), ensure_ascii=False)
        request = ToolCall(f"call_{len(self._turns)}", tool, written)
        self._add("assistant", topic, "", tool_calls=(request,))
        record = {"status": "ok", **self._state(topic, results.split()), "request_id": self._fill("req-########")}
        self._add("tool", topic, json.dumps([record], ensure_ascii=False), tool_call_id=request.id)
        return [self._values[self._slot(topic, name)] for name in arguments.split()]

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
        # No value is drawn twice, so the turns that hold a fact's words are exactly those that state it.
        choices = _material()["choices"].get(name)
        while True:
            text = self._draw.choice(choices[self._language]) if choices else self._fill(_material()["patterns"][name])
            if text not in self._drawn:
                self._drawn.add(text)
                return text

    def _fill(self, pattern: str) -> str:
        def pick(match: re.Match[str]) -> str:
            options = {"#": "123456789", "?": string.ascii_uppercase}.get(match[0]) or match[1].split(",")
            return self._draw.choice(options)

        return re.sub(r"[#?]|{([^}]*)}", pick, pattern)
