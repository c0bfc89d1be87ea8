"""Two sides timed in turns, so that their ratio holds on a machine whose speed drifts."""

import math
import time
from collections.abc import Callable
from statistics import median

from memtrial.scoring import statistics

Side = Callable[[int], float]
"""Does one round's work, and returns its seconds."""


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def _after_a_rest(side: Side, number: int) -> float:
    time.sleep(0.3)  # A maths library's threads spin on after their work, which would slow the other side.
    return side(number)


def compare(what: str, against: str, ours: Side, theirs: Side, rounds: int, target: float) -> dict:
    """`ratio` is the geometric mean of our time over theirs, with a 95% t-interval over the rounds."""
    times = []
    for number in range(rounds):
        order = (ours, theirs) if number % 2 else (theirs, ours)
        taken = {side: _after_a_rest(side, number) for side in order}
        times.append((taken[ours], taken[theirs]))
    logs = statistics.Clustered.of([math.log(mine / other) for mine, other in times], range(rounds))
    ratio = statistics.mean(logs).exponentiated()
    ours_ms, theirs_ms = (1000 * median(side) for side in zip(*times, strict=True))
    row = {"what": what, "against": against, "ours_ms": ours_ms, "theirs_ms": theirs_ms}
    return row | {"ratio": ratio.value, "interval": ratio.interval, "target": target}
