"""Reading a run's records back, one dialogue at a time, so that a large run is never in memory."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

from memtrial.replay.folder.database import Database
from memtrial.schema.dialogue import Case, per_turn_case
from memtrial.schema.manifest import Arm, Manifest
from memtrial.schema.records import Record, Sizes, Timing
from memtrial.scoring.recall import Score, score_dialogue
from memtrial.strategies.errors import MemtrialError


@dataclass(frozen=True)
class Replayed:
    """One arm's records for one dialogue: a record, and an entry of `sizes.fixed`, for each of its probes."""

    arm: Arm
    case: Case
    sizes: Sizes
    records: list[Record]
    per_turn: "Replayed | None" = None
    """Where the probes are model calls: the same replay at the probes of `--per turn`."""

    def scores(self) -> list[Score]:
        return list(score_dialogue(self.case, self.sizes, self.records))


def read_replayed(manifest: Manifest, database: Database, arm: Arm, key: str, case: Case) -> Replayed:
    sizes, records = database.get(manifest.sizes_series, key, Sizes), database.records(arm.series, key)
    if sizes is None or records is None:
        raise MemtrialError(f"the run has no records of {arm.name} on {case.dialogue.id}: run it again to finish it")
    return views(arm, case, sizes, records)


def views(arm: Arm, case: Case, sizes: Sizes, records: list[Record]) -> Replayed:
    """From the sizes and records of `case.played`."""
    if case.per_turn is None:
        return Replayed(arm, case, sizes, records)
    played = [probe.id for probe in case.played]

    def view(seen_as: Case) -> Replayed:
        wanted = {probe.id for probe in seen_as.dialogue.probes}
        found: dict[str, tuple[int, Record]] = {}
        # What the strategy spent on observing is owed even if the probe that recorded it is left out.
        carried = Counter[str]()
        for probe_id, fixed, record in zip(played, sizes.fixed, records, strict=True):
            if probe_id not in wanted:
                carried.update(record.observe_usage)
            elif carried:
                carried.update(record.observe_usage)
                found[probe_id] = fixed, replace(record, observe_usage=dict(carried))
                carried.clear()
            else:
                found[probe_id] = fixed, record
        chosen = [found[probe.id] for probe in seen_as.dialogue.probes]
        own_sizes = replace(sizes, fixed=[fixed for fixed, _ in chosen])
        return Replayed(arm, seen_as, own_sizes, [record for _, record in chosen])

    return replace(view(case), per_turn=view(per_turn_case(case)))


def all_replayed(manifest: Manifest, database: Database) -> Iterator[Replayed]:
    for key, case in database.cases():
        for arm in manifest.arms:
            if arm.error is None:
                yield read_replayed(manifest, database, arm, key, case)


def all_timings(manifest: Manifest, database: Database) -> list[Timing]:
    healthy = {arm.name for arm in manifest.arms if arm.error is None}
    return [timing for timing in database.all(manifest.timings_series, Timing) if timing.strategy in healthy]
