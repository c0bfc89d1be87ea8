"""A user's turn and all that follows it, up to the next one."""

from dataclasses import dataclass, field

from memtrial.strategies.core.services import Vectors
from memtrial.strategies.core.turn import Turn
from memtrial.strategies.text.cues import cues, subject_terms


@dataclass(frozen=True, slots=True)
class Utterance:
    text: str
    vector: Vectors

    @property
    def terms(self) -> frozenset[str]:
        return subject_terms(self.text)

    @property
    def cues(self) -> frozenset[str]:
        return cues(self.text)


@dataclass(slots=True)
class Exchange:
    turns: list[Turn] = field(default_factory=list)
    said: dict[str, Utterance] = field(default_factory=dict)
    """By turn id: what the user and the assistant said, without the tool traffic."""
    shift: float = 0.0
    """The chance that it opened a topic, as judged once it was answered."""

    @property
    def utterances(self) -> list[Utterance]:
        return list(self.said.values())

    @property
    def tools(self) -> set[str]:
        return {call.name for turn in self.turns for call in turn.tool_calls}
