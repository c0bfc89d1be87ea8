"""A corpus's unit: a dialogue, which the replay sees, and its labels, which only scoring and the oracle see."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Literal

from memtrial.strategies import Query, Turn

Notes = Counter[str]
"""What a reader repaired or left out, and how often."""

Mark = Literal["synthetic", "derived facts", "model-labelled topics"]


@dataclass(frozen=True, slots=True)
class Probe:
    id: str
    at: int
    """How many turns precede the question."""
    current: tuple[Turn, ...]
    """The question, then any tool traffic that the agent has added since."""

    @property
    def query(self) -> Query:
        return Query(self.current[0].text, self.current[0].time)


@dataclass(frozen=True, slots=True)
class Dialogue:
    id: str
    turns: tuple[Turn, ...]
    probes: tuple[Probe, ...]
    """In order of `at`."""
    system: str = ""
    tools: str = ""
    """The tool schemas, as JSON."""


@dataclass(frozen=True, slots=True)
class Fact:
    turns: tuple[int, ...]
    """The positions of the turns that state it. Any one is enough."""
    words: tuple[str, ...] = ()
    """The ways in which they put it, where known. Any one is enough."""


@dataclass(frozen=True, slots=True)
class ProbeLabels:
    facts: tuple[Fact, ...] = ()
    topics: tuple[str, ...] = ()
    kind: str = "turn"
    answer: str | None = None
    status: Literal["scored", "unanswerable", "unresolved"] = "scored"


@dataclass(frozen=True, slots=True)
class Case:
    dialogue: Dialogue
    labels: dict[str, ProbeLabels]
    """By probe id."""
    turn_topics: tuple[tuple[str, ...], ...] = field(default=())
    """By position. Empty when the corpus has no topics."""
    marks: tuple[Mark, ...] = ()
    """What every output must say about it."""


def renamed(case: Case, name: str) -> Case:
    new_ids = {probe.id: f"{name}/{probe.id.rpartition('/')[2]}" for probe in case.dialogue.probes}
    probes = tuple(replace(probe, id=new_ids[probe.id]) for probe in case.dialogue.probes)
    labels = {new_ids[old]: own for old, own in case.labels.items()}
    return replace(case, dialogue=replace(case.dialogue, id=name, probes=probes), labels=labels)
