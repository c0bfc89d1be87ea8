"""A corpus's unit: a dialogue, which the replay sees, and its labels, which only scoring and the oracle see."""

from bisect import bisect_left
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Literal

from memtrial.schema.audit import PromptChange
from memtrial.strategies import Query, Turn
from memtrial.strategies.engine.services import date_prefix

Notes = Counter[str]
"""What a reader repaired or left out, and how often."""
Mark = Literal[
    "synthetic",
    "model-written",
    "derived facts",
    "model-labelled facts",
    "model-labelled topics",
    "actions in text",
    "partly logged",
]
QUESTION = "question"
"""The id of a probe's question that is no turn of the dialogue."""


@dataclass(frozen=True, slots=True)
class Usage:
    input_tokens: int
    """The whole prompt, cached or not."""
    output_tokens: int | None = None
    """Reasoning included."""
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    model: str | None = None
    hour_write_tokens: int | None = None
    """Those of the writes that are kept for an hour."""
    reasoning_tokens: int | None = None
    """Of the output."""
    prompt_tokens: int | None = None
    """The prompt's size, where `input_tokens` adds up several passes over it."""
    service_tier: str | None = None
    """As the log spells it, such as "fast", "priority", "flex" or "batch". None is the standard one."""
    half_day_write_tokens: int | None = None
    """Those of the writes that are kept for 12 hours."""
    audio_input_tokens: int | None = None
    """Of the input that was not read from the cache."""
    audio_output_tokens: int | None = None
    web_searches: int | None = None
    purpose: str | None = None
    """What a side call was for, such as "advisor"."""
    side_calls: tuple["Usage", ...] = ()
    """What was paid for around this call and is no call of the dialogue. None of the counts above includes them."""

    def with_side_call(self, purpose: str, usage: "Usage") -> "Usage":
        own = replace(usage, purpose=purpose, side_calls=())
        return replace(self, side_calls=(*self.side_calls, own, *usage.side_calls))

    def __bool__(self) -> bool:
        """Whether anything was counted. One without a count only names the model."""
        return self.input_tokens > 0


@dataclass(frozen=True, slots=True)
class Probe:
    id: str
    at: int
    """How many turns precede `current`. They are the memory."""
    current: tuple[Turn, ...]
    """The end of the prompt: the question and any tool traffic since or, at a later call of a loop, the newest step."""
    usage: Usage | None = None
    """What the provider counted for this call, where the log records it."""

    @property
    def model(self) -> str:
        return "" if self.usage is None else self.usage.model or ""

    def as_sent(self, *, dates: bool) -> tuple[Turn, ...]:
        """`current`. With dates, a question from outside the dialogue says on which day it is asked."""
        asked = self.current[0]
        if dates and asked.id == QUESTION:
            return (replace(asked, text=date_prefix(asked) + asked.text),)
        return self.current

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
    recorded_input_tokens: int | None = None
    """The provider's count for all its calls together, where the log has that and not each call's."""
    transcript: str = ""
    """What it shares with the other stretches and branches of one transcript, which follow each other in a corpus."""
    project: str = ""
    """The name of the folder that the agent worked in."""
    agent: str = ""
    """The format of the program that wrote the log, such as `claude-code`."""
    after_compaction: bool = False
    """Whether its first call is the first since the agent replaced its history with a summary."""
    prompt_changes: dict[str, PromptChange] = field(default_factory=dict, hash=False)
    """Where a log of whole requests shows that one did not just extend the one before. By the id of its last turn."""
    later_systems: tuple[tuple[int, str], ...] = ()
    """Each system prompt after the first, with the position of the turn that ends the first request to have it."""

    def system_at(self, probe: Probe) -> str:
        changes = bisect_left(self.later_systems, (probe.at + len(probe.current),))
        return self.later_systems[changes - 1][1] if changes else self.system


@dataclass(frozen=True, slots=True)
class Fact:
    turns: tuple[int, ...]
    """The positions of the turns that state it. Any one is enough."""
    words: tuple[str, ...] = ()
    """The ways in which they put it, where known. Any one is enough."""
    kind: Literal["value", "name", "line"] = "value"
    replaces: tuple["Fact", ...] = ()
    """The earlier values that it changed or withdrew."""

    def shifted(self, offset: int) -> "Fact":
        turns = tuple(position + offset for position in self.turns)
        return replace(self, turns=turns, replaces=tuple(old.shifted(offset) for old in self.replaces))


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
    per_call: bool = False
    """Whether its probes are model calls, and not users' turns or a corpus's own questions."""


def renamed(case: Case, name: str) -> Case:
    new_ids = {probe.id: f"{name}/{probe.id.rpartition('/')[2]}" for probe in case.dialogue.probes}
    probes = tuple(replace(probe, id=new_ids[probe.id]) for probe in case.dialogue.probes)
    labels = {new_ids[old]: own for old, own in case.labels.items()}
    return replace(case, dialogue=replace(case.dialogue, id=name, probes=probes), labels=labels)


def current_positions(dialogue: Dialogue, probe: Probe) -> range:
    """Where `probe.current` is among the turns. Empty for a question that a corpus asks from outside the dialogue."""
    if dialogue.turns[probe.at : probe.at + 1] != probe.current[:1]:
        return range(0)
    return range(probe.at, min(probe.at + len(probe.current), len(dialogue.turns)))


def reply_position(dialogue: Dialogue, probe: Probe) -> int | None:
    current = current_positions(dialogue, probe)
    if current and current.stop < len(dialogue.turns) and dialogue.turns[current.stop].role == "assistant":
        return current.stop
    return None


def question(dialogue: Dialogue, probe: Probe) -> str:
    """What the user last said. At a later call of a loop, that is not the probe's query."""
    if probe.current[0].role != "user":
        for position in reversed(range(probe.at)):
            if dialogue.turns[position].role == "user":
                return dialogue.turns[position].text
    return probe.query.text
