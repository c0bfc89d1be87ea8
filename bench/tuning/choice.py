"""Which measured candidates go on, and which is chosen."""

import math
from collections.abc import Mapping

from memtrial.analysis.shipping import LEAST_SAVING, Limits, misses
from memtrial.schema.summary import Row
from memtrial.tuning.space import Candidate

Measured = Mapping[Candidate, Row]

_KEPT_SHARE = 1 / 3
_LEAST_KEPT = 5


def _allowed(row: Row, limits: Limits) -> bool:
    """All but recall and the bill. Only the last round is timed."""
    return not any(misses(row, Limits(0, limits.max_p95_ms if row.timed else None)))


def recall_error(row: Row) -> float:
    """About one standard error."""
    interval = row.intervals.get("evidence_recall")
    return ((row.evidence_recall or 0) - interval[0]) / 2 if interval else 0


def survivors(measured: Measured, limits: Limits) -> list[Candidate]:
    """The cheapest of those that may yet meet the limits, and the safest that save."""

    def may_do(row: Row) -> bool:
        best_recall = 1 if row.evidence_recall is None else row.evidence_recall + 2 * recall_error(row)
        return _allowed(row, limits) and best_recall >= limits.min_recall

    hopeful = sorted((c for c, row in measured.items() if may_do(row)), key=lambda c: _change(measured[c]))
    savers = [c for c in hopeful if _change(measured[c]) < 0]
    safest = sorted(savers, key=lambda c: -(measured[c].evidence_recall or 0))[:2]
    meeting = [c for c in savers if (measured[c].evidence_recall or 0) >= limits.min_recall][:3]
    return list(dict.fromkeys([*hopeful[: max(_LEAST_KEPT, math.ceil(len(hopeful) * _KEPT_SHARE))], *meeting, *safest]))


def finalists(measured: Measured, limits: Limits) -> list[Candidate]:
    """The cheapest that meets the recall limit by a standard error, and a safer one in case it then falls short."""

    def sure_recall(candidate: Candidate) -> float:
        return (measured[candidate].evidence_recall or 0) - recall_error(measured[candidate])

    meeting = [
        c for c, row in measured.items() if _allowed(row, limits) and (row.evidence_recall or 0) >= limits.min_recall
    ]
    savers = sorted((c for c in meeting if _change(measured[c]) <= -LEAST_SAVING), key=lambda c: _change(measured[c]))
    if not savers:
        return []
    # A candidate that barely saves is safe only because it does next to nothing.
    worthwhile = [c for c in savers if _change(measured[c]) <= _change(measured[savers[0]]) / 2]
    first = next((c for c in savers if sure_recall(c) >= limits.min_recall and c in worthwhile), None)
    return list(
        dict.fromkeys(
            [first or max(worthwhile, key=sure_recall), max(worthwhile, key=sure_recall), max(savers, key=sure_recall)]
        )
    )


def _change(row: Row) -> float:
    return row.usd_cached_change or 0
