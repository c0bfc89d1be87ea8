"""Reading a run's records back, one dialogue at a time, so that a large run is never in memory."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from memtrial.corpora.probes import CallLabeller
from memtrial.replay.folder.database import Database
from memtrial.schema.dialogue import Case, Fact, current_positions, reply_position
from memtrial.schema.manifest import Arm, Manifest
from memtrial.schema.records import Record, Sizes, Timing
from memtrial.schema.row import METRICS
from memtrial.scoring.facts import FactFinder
from memtrial.scoring.recall import Score, score_dialogue
from memtrial.strategies.errors import MemtrialError

MEASURED = tuple(dict.fromkeys([*Score._fields, *METRICS]))
"""The figures that each probe has."""


@dataclass(frozen=True)
class Replayed:
    """One arm's records for one dialogue: a record, and an entry of `sizes.fixed`, for each of its probes."""

    arm: Arm
    case: Case
    sizes: Sizes
    records: list[Record]

    def scores(self) -> list[Score]:
        return list(score_dialogue(self.case, self.sizes, self.records, self._finder))

    def measured(self, scores: list[Score]) -> Iterator[list[float]]:
        """For each probe, its value of each of `MEASURED`."""
        for probe, record, score in zip(self.case.dialogue.probes, self.records, scores, strict=True):
            labels = self.case.labels[probe.id]
            yield [METRICS[name].of(record, labels) if name in METRICS else getattr(score, name) for name in MEASURED]

    def cut_from_newest_step(self, number: int) -> set[int]:
        """The current turns of a model call that a peer shortened or dropped."""
        dialogue, probe = self.case.dialogue, self.case.dialogue.probes[number]
        if not self.case.per_call or reply_position(dialogue, probe) is None:
            return set()
        return self.records[number].context.excerpts.keys() & current_positions(dialogue, probe)

    def lacking(self, number: int) -> list[Fact]:
        """The facts of this probe that recall doesn't count, and those that a peer cut from the newest step."""
        probe = self.case.dialogue.probes[number]
        cut = self.cut_from_newest_step(number)
        facts = (self._labeller.labels(probe, (), cut) if cut else self.case.labels[probe.id]).facts
        states = self._finder.states(facts, probe, self.records[number].context, self.case.labels[probe.id].answer)
        return [fact for fact, state in zip(facts, states, strict=True) if state != "kept"]

    @cached_property
    def _labeller(self) -> CallLabeller:
        return CallLabeller(self.case.dialogue, in_text="actions in text" in self.case.marks)

    @cached_property
    def _finder(self) -> FactFinder:
        return FactFinder(self.case.dialogue)


def read_replayed(manifest: Manifest, database: Database, arm: Arm, key: str, case: Case) -> Replayed:
    return Replayed(arm, case, *database.replayed(manifest, arm, key))


def sized_cases(manifest: Manifest, database: Database) -> Iterator[tuple[str, Case, Sizes]]:
    for key, case in database.cases():
        if (sizes := database.sizes(manifest.sizes_series, key)) is None:
            raise MemtrialError("the run lacks some records: run it again to finish it")
        yield key, case, sizes


def all_replayed(manifest: Manifest, database: Database) -> Iterator[Replayed]:
    for key, case in database.cases():
        for arm in manifest.arms:
            if arm.error is None:
                yield read_replayed(manifest, database, arm, key, case)


def all_timings(manifest: Manifest, database: Database) -> list[Timing]:
    healthy = {arm.name for arm in manifest.arms if arm.error is None}
    return [timing for timing in database.all(manifest.timings_series, Timing) if timing.strategy in healthy]
