"""Facts for task dialogues whose turns are annotated with slots and values."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from memtrial.schema.dialogue import Case, Dialogue, Fact, Probe, ProbeLabels
from memtrial.strategies import Turn
from memtrial.strategies.messages.turn import Role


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
        self._probes: list[Probe] = []
        self._labels: dict[str, ProbeLabels] = {}

    def add(self, role: Role, text: str, topics: Iterable[str], stated: Iterable[SlotValue], **fields: Any) -> None:
        for value in stated:
            self._stated.setdefault(value.canonical, []).append((len(self.turns), value))
        self.turns.append(Turn(f"t{len(self.turns)}", role, text, **fields))
        self._topics.append(tuple(sorted(set(topics))))

    def ask(self, text: str, topics: Iterable[str], stated: Sequence[SlotValue], used: Iterable[SlotValue]) -> None:
        """Add a user turn and, after the first, a probe for the values that the reply goes on to use."""
        at = len(self.turns)
        self.add("user", text, topics, stated)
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
                facts.append(Fact(tuple(positions), tuple(sorted({canonical, *(v.spoken for _, v in sources)}))))
        probe = Probe(f"{self._id}/t{at}", at, (self.turns[at],))
        self._probes.append(probe)
        kind = "same topic" if set(self._topics[at]) <= set(self._topics[at - 1]) else "new topic"
        self._labels[probe.id] = ProbeLabels(tuple(facts), self._topics[at], kind)

    def case(self) -> Case:
        dialogue = Dialogue(self._id, tuple(self.turns), tuple(self._probes), self._system)
        return Case(dialogue, self._labels, tuple(self._topics))
