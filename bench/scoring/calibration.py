"""From our token counts to the provider's, fitted to the usage that a log records.

recorded prompt = ratio × the whole logged prompt + its thinking + hidden

The ratio is between the tokenizers, and is one for the corpus. The hidden part is what the log lacks, such as tool
schemas. Each dialogue has its own, and it is never negative.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from statistics import median

import numpy as np

from memtrial.schema.summary import Fit
from memtrial.scoring.statistics import Floats

_WELL_SHORT = 0.6
"""Recorded over logged tokens. Tokenizers alone seldom differ by so much."""
_STALLED = 0.25
"""The record's growth over the log's."""
_TELLING_GROWTH = 1000  # tokens
_FALLEN = 0.7
"""One call's input over that of the call before. A provider that drops old reasoning causes smaller falls."""


@dataclass(frozen=True)
class Counts:
    """One dialogue's input tokens, call by call, without the thinking."""

    logged: Floats
    recorded: Floats


@dataclass(frozen=True)
class Calibration:
    """By default, our own counts."""

    ratio: float = 1.0
    hidden_by_dialogue: Mapping[str, float] = field(default_factory=dict)
    usual_hidden: float = 0.0
    """For a dialogue that was not fitted."""

    def hidden(self, dialogue_id: str) -> float:
        return self.hidden_by_dialogue.get(dialogue_id, self.usual_hidden)


def calibrate(counts: Mapping[str, Counts]) -> Calibration:
    """Least squares."""
    if not counts:
        return Calibration()
    calls = np.array([len(own.logged) for own in counts.values()])
    logged = np.array([own.logged.mean() for own in counts.values()])
    recorded = np.array([own.recorded.mean() for own in counts.values()])
    variation = sum(float(np.sum((own.logged - own.logged.mean()) ** 2)) for own in counts.values())
    covariation = sum(float((own.logged - own.logged.mean()) @ own.recorded) for own in counts.values())
    # The ratio shows in how the input grows within dialogues. Without growth, it can't be told from the hidden part.
    if covariation > 0:
        ratio = covariation / variation
    else:
        ratio, variation, covariation = 1.0, 0.0, 0.0
    # A dialogue whose hidden part would be negative has none, and then its level bears on the ratio too.
    # Each round lowers the ratio and so releases dialogues, until none changes side.
    for _ in range(len(counts)):
        none_hidden = recorded < ratio * logged
        if not none_hidden.any():
            break
        weights = (calls * logged)[none_hidden]
        lower = float((covariation + weights @ recorded[none_hidden]) / (variation + weights @ logged[none_hidden]))
        if lower >= ratio:
            break
        ratio = lower
    hidden = np.maximum(recorded - ratio * logged, 0).tolist()
    return Calibration(ratio, dict(zip(counts, hidden, strict=True)), median(hidden))


def goodness(calibration: Calibration, counts: Mapping[str, Counts]) -> Fit:
    """The hidden parts absorb most of the error in the total, so the error of single calls is the real test."""
    logged = np.concatenate([own.logged for own in counts.values()])
    recorded = np.concatenate([own.recorded for own in counts.values()])
    hidden = np.concatenate([np.full(len(own.logged), calibration.hidden(name)) for name, own in counts.items()])
    errors = calibration.ratio * logged + hidden - recorded
    return Fit(
        calls=len(logged),
        tokenizer_ratio=calibration.ratio,
        hidden_tokens=float(hidden.mean()),
        error=float(errors.sum() / recorded.sum()),
        error_per_call=float(np.abs(errors).sum() / recorded.sum()),
    )


def falls_short(logged: float, recorded: float) -> bool:
    return recorded < _WELL_SHORT * logged


def was_trimmed(counts: Counts) -> bool:
    return falls_short(counts.logged.sum(), counts.recorded.sum()) or _stops_growing(counts) or _falls(counts)


def never_sent(counts: Counts, ratio: float) -> Floats:
    """For each call, the provider's tokens of logged history that the agent had already left out.

    Tokenizers differ more on some text than on other, so short of a trimmed dialogue only a plain drop counts.
    """
    expected = ratio * counts.logged
    lacking = np.maximum(expected + first_hidden(counts, ratio) - counts.recorded, 0)
    if was_trimmed(counts):
        return np.asarray(lacking)
    logged_growth, recorded_growth = np.diff(expected, prepend=0), np.diff(counts.recorded, prepend=0)
    drops = logged_growth - recorded_growth
    is_plain = (drops >= _TELLING_GROWTH) & (recorded_growth < _WELL_SHORT * logged_growth)
    return np.asarray(np.minimum(lacking, np.cumsum(drops * is_plain)))


def first_hidden(counts: Counts, ratio: float) -> float:
    """The first call shows the hidden part best, as it has the least history to be wrong about."""
    return max(0.0, float(counts.recorded[0] - ratio * counts.logged[0]))


def _stops_growing(counts: Counts) -> bool:
    middle = (len(counts.logged) - 1) // 2
    logged_growth = counts.logged[-1] - counts.logged[middle]
    recorded_growth = counts.recorded[-1] - counts.recorded[middle]
    return bool(logged_growth >= _TELLING_GROWTH and recorded_growth < _STALLED * logged_growth)


def _falls(counts: Counts) -> bool:
    before, after = counts.recorded[:-1], counts.recorded[1:]
    return bool(np.any((after < _FALLEN * before) & (before - after >= _TELLING_GROWTH)))
