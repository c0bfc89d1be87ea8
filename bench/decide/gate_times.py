"""How much slower a strategy is than in the baseline, probe by probe, with the machine's own speed divided out."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from statistics import fmean, median

from msgspec.structs import replace

from memtrial.schema.records import Work
from memtrial.schema.row import LatencySample
from memtrial.scoring import statistics

Samples = Sequence[LatencySample]
_LEAST_MS = 1e-3
"""A coarse clock reads 0, which has no logarithm."""
_BUSY = 0.1
"""The contention from which a machine counts as busy."""
_BUSY_COMPUTING = 2.0
"""How many times as long computing may take on a busy machine, whose caches are cold and whose cores are shared."""
_BUSY_WAITING_MS = 20.0
"""How long a call may wait there for its own threads to get a core, for each process that is ahead of them."""


@dataclass(frozen=True)
class Slowdown:
    before: float
    now: float
    change: statistics.Estimate


def has_work(samples: Samples) -> bool:
    """Not if an earlier version timed them."""
    return all(sample.work for sample in samples)


def has_observe(samples: Samples) -> bool:
    return all(sample.work_with_observe for sample in samples)


def with_observe(samples: Samples) -> Samples:
    return [replace(sample, work=sample.work_with_observe) for sample in samples]


def at_best(samples: Samples) -> Samples:
    """The least that the work could have taken, had other processes left the machine alone."""
    contention = fmean(sample.work.contention if sample.work else 0 for sample in samples) if samples else 0
    if contention < _BUSY:
        return samples
    processes_ahead = contention / max(0.01, 1 - contention)
    queued_ms = _BUSY_WAITING_MS * max(1, processes_ahead)

    def discounted(work: Work) -> Work:
        return Work(work.cpu_ms / _BUSY_COMPUTING, max(0.0, work.wait_ms - queued_ms), work.reference_ms)

    return [replace(sample, work=sample.work and discounted(sample.work)) for sample in samples]


def of_work(baseline: Samples, run: Samples) -> Slowdown | None:
    """In milliseconds at the baseline's speed. `run` may hold a probe several times."""
    before = {sample.probe: sample.work for sample in baseline if sample.work}
    rounds = defaultdict(list)
    for sample in run:
        if sample.work and sample.probe in before:
            rounds[sample.probe].append(math.log(_ms_at(before[sample.probe].reference_ms, sample.work)))
    then = {probe: _ms_at(work.reference_ms, work) for probe, work in before.items()}
    pairs = [(then[probe], math.exp(median(logs))) for probe, logs in rounds.items()]
    # Both sides replay the same calls, so what varies is the moment of timing, not the dialogue.
    return _slowdown(pairs, list(rounds))


def of_ratios(baseline: Samples, run: Samples, ratio: Callable[[LatencySample], float | None]) -> Slowdown | None:
    """In multiples of a reference."""
    before = {sample.probe: then for sample in baseline if (then := ratio(sample))}
    common = [sample for sample in run if sample.probe in before and ratio(sample)]
    pairs = [(before[sample.probe], ratio(sample) or 0.0) for sample in common]
    return _slowdown(pairs, [sample.dialogue for sample in common])


def of_elapsed(baseline: Samples, run: Samples) -> Slowdown | None:
    """Where a side has no work. The run's is used if it has any, so that a busy machine raises no alarm."""

    def ratio(sample: LatencySample) -> float:
        return _ms_at(work.reference_ms, work) / work.reference_ms if (work := sample.work) else sample.memory

    return of_ratios([replace(sample, work=None) for sample in baseline], run, ratio)


def _ms_at(reference_ms: float, work: Work) -> float:
    """A faster processor shortens the computing, and not the waiting."""
    return max(_LEAST_MS, work.cpu_ms * reference_ms / work.reference_ms + work.wait_ms)


def _slowdown(pairs: Sequence[tuple[float, float]], clusters: Sequence[Hashable]) -> Slowdown | None:
    logs = [math.log(now / then) for then, now in pairs]
    if (estimate := statistics.mean(statistics.Clustered.of(logs, clusters))) is None:
        return None
    before, now = (statistics.geometric_mean([pair[side] for pair in pairs]) for side in (0, 1))
    return Slowdown(before, now, estimate.exponentiated(-1))
