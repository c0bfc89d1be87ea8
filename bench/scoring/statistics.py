"""95% t-intervals on cluster-robust errors. Probes of one dialogue are not independent; dialogues are."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, stdtrit

Floats = NDArray[np.float64]

_RESAMPLES = 2000
_FEWEST_TO_RESAMPLE = 6
"""Even the whole range of five values misses their median one time in 16."""


@dataclass(frozen=True, slots=True)
class Estimate:
    value: float
    interval: tuple[float, float] | None = None
    """None with too few dialogues."""

    def clipped(self, low: float, high: float) -> "Estimate":
        return Estimate(self.value, self.interval and (max(low, self.interval[0]), min(high, self.interval[1])))

    def exponentiated(self, shift: float = 0.0) -> "Estimate":
        low, high = (math.exp(min(end, 50)) + shift for end in self.interval or (0, 0))
        return Estimate(math.exp(self.value) + shift, self.interval and (low, high))


@dataclass(frozen=True)
class Clustered:
    """One figure's sum and number of probes in each dialogue."""

    sums: Floats
    counts: Floats

    @classmethod
    def of(cls, values: Sequence[float], dialogues: Sequence[Hashable]) -> "Clustered":
        numbers: dict[Hashable, int] = {}
        clusters = np.array([numbers.setdefault(dialogue, len(numbers)) for dialogue in dialogues], dtype=np.int64)
        return cls(np.bincount(clusters, np.asarray(values, float)).astype(float), np.bincount(clusters).astype(float))

    def __bool__(self) -> bool:
        return bool(self.counts.any())

    @property
    def mean(self) -> float:
        return float(self.sums.sum() / self.counts.sum())

    @property
    def influence(self) -> Floats:
        """How far each dialogue pulls the mean."""
        return np.asarray((self.sums - self.mean * self.counts) / self.counts.sum())


def mean(figure: Clustered) -> Estimate | None:
    return _estimate(figure.mean, figure.influence, figure.counts) if figure else None


def difference(before: Clustered, after: Clustered) -> Estimate | None:
    if not before or not after:
        return None
    return _estimate(after.mean - before.mean, after.influence - before.influence, before.counts + after.counts)


def relative_change(before: Clustered, after: Clustered) -> Estimate | None:
    """after / before − 1, by the delta method."""
    if not before or not after or not before.mean:
        return None
    ratio = after.mean / before.mean
    influence = (after.influence - ratio * before.influence) / before.mean
    return _estimate(ratio - 1, influence, before.counts + after.counts).clipped(-1, math.inf)


def median(times: Sequence[float], dialogues: Sequence[str]) -> Estimate:
    return _log_median_ratio(np.ones(len(times)), np.array(times), dialogues).exponentiated()


def median_change(before: Sequence[float], after: Sequence[float], dialogues: Sequence[str]) -> Estimate:
    """The change of the median over paired probes."""
    return _log_median_ratio(np.array(before), np.array(after), dialogues).exponentiated(-1)


def _log_median_ratio(before: Floats, after: Floats, dialogues: Sequence[str]) -> Estimate:
    # A median has no influence formula, so its error comes from resampling whole dialogues.
    clusters = [np.flatnonzero(np.array(dialogues) == name) for name in dict.fromkeys(dialogues)]
    value, size = math.log(np.median(after) / np.median(before)), len(clusters)
    if size < _FEWEST_TO_RESAMPLE:
        return Estimate(value)
    draws = np.random.default_rng(0).integers(size, size=(_RESAMPLES, size))
    probes = np.concatenate(clusters)
    weights = np.array([np.bincount(draw, minlength=size) for draw in draws]).repeat(list(map(len, clusters)), axis=1)
    ratios = np.log(_weighted_medians(after[probes], weights) / _weighted_medians(before[probes], weights))
    # Resampled medians are skewed, so the ends are percentiles. They lie as far out as a t-interval's do, since the
    # plain 2.5% and 97.5% cover too little with few dialogues.
    tail = float(ndtr(-_errors_to_an_end(size)))
    low, high = np.quantile(ratios, [tail, 1 - tail])
    return Estimate(value, (float(low), float(high)))


def _weighted_medians(values: Floats, weights: NDArray[np.int64]) -> Floats:
    order = np.argsort(values)
    reached = weights[:, order].cumsum(axis=1)
    half = reached[:, -1:] / 2
    return np.asarray(
        (values[order][(reached >= half).argmax(axis=1)] + values[order][(reached > half).argmax(axis=1)]) / 2
    )


def _estimate(value: float, influence: Floats, counts: Floats) -> Estimate:
    size = int(np.count_nonzero(counts))
    if size < 2:
        return Estimate(value)
    half_width = _errors_to_an_end(size) * math.sqrt(np.sum(influence**2))
    return Estimate(value, (value - half_width, value + half_width))


def _errors_to_an_end(clusters: int) -> float:
    """Half of an interval's width, in standard errors."""
    return float(stdtrit(clusters - 1, 0.975)) * math.sqrt(clusters / (clusters - 1))


def geometric_mean(values: Sequence[float]) -> float:
    return float(np.exp(np.log(values).mean()))
