"""The configurations that `tune` tries, and which of them go on."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice, product
from typing import NamedTuple

from memtrial.decide.shipping import LEAST_PROBES_WITH_FACTS, LEAST_SAVING, Limits, misses
from memtrial.replay.models.prices import Price
from memtrial.replay.player import blueprint_of
from memtrial.running.grids import expand_grid
from memtrial.schema.row import Row
from memtrial.strategies import Tuned
from memtrial.strategies.builtin.compact import Compact
from memtrial.strategies.builtin.compact.economy import USUAL_MINUTES, USUAL_WRITE
from memtrial.strategies.engine.registry import format_spec, parameter_model, parse_spec, registered

_BUILT_IN = ("compact", "window", "summary", "decay", "metadata", "fusion", "vector")
_BUDGET_SHARES = (0.3, 1.0)
"""Of the tokens that the whole history has at the average call."""
_LEAST_BUDGET = 100
_MOST_OF_A_STRATEGY = 24
_KEPT_SHARE = 1 / 3
_LEAST_KEPT = 5
_HOPELESS_RISE = 0.25
"""Of the bill."""
_RISE_WITHOUT_THE_CACHE = 1.0
"""Of the bill before repairs. A strategy that doubles it loses the cache at most calls, which no budget mends."""
_HOPELESS_LOSS = 3
"""Times the share of facts that the limit lets a strategy forget."""


class Candidate(NamedTuple):
    spec: str
    budget: int | None


def default_strategies() -> list[str]:
    plugins = (name for name, target in sorted(registered().items()) if not target.startswith("memtrial."))
    return [*_BUILT_IN, *plugins]


def candidates(strategies: Sequence[str], history_tokens: float, price: Price) -> list[Candidate]:
    """The larger budget comes first, as its result may rule out the smaller."""
    sizes = {max(_LEAST_BUDGET, int(float(f"{share * history_tokens:.1g}"))) for share in _BUDGET_SHARES}
    budgets = [None, *sorted(sizes, reverse=True)]
    specs = (spec for pattern in strategies for typed in expand_grid(pattern) for spec in _variants(typed, price))
    return [Candidate(spec, budget) for spec in dict.fromkeys(specs) if spec != "buffer" for budget in budgets]


def _variants(spec: str, price: Price) -> Iterator[str]:
    """A parameter that the SPEC sets stays as it is."""
    name, given = parse_spec(spec)
    factory = blueprint_of(spec).factory
    if factory is Compact:
        given = _cache_prices(price) | given
    choices = [
        [{}, *({parameter: str(value)} for value in mark.values)]
        for parameter, field in parameter_model(factory).model_fields.items()
        for mark in field.metadata
        if isinstance(mark, Tuned) and parameter not in given
    ]
    for chosen in islice(product(*choices), _MOST_OF_A_STRATEGY):
        yield format_spec(name, given | {parameter: value for one in chosen for parameter, value in one.items()})


def _cache_prices(price: Price) -> dict[str, str]:
    if price.cache_read is None or not price.input:
        return {"read": "1"}
    read, write = min(price.cache_read / price.input, 1), max((price.cache_write or price.input) / price.input, 1)
    wanted = {"read": f"{read:.2g}", "write": f"{write:.3g}", "minutes": f"{price.cache_minutes or 1e6:.0f}"}
    usual = {
        "read": parameter_model(Compact).model_fields["read"].default,
        "write": USUAL_WRITE,
        "minutes": USUAL_MINUTES,
    }
    return {name: value for name, value in wanted.items() if float(value) != usual[name]}


Measured = Mapping[Candidate, Row]


def _allowed(row: Row, limits: Limits) -> bool:
    """All but what it forgets and the bill. Only the last round is timed."""
    return not any(misses(row, Limits(0, limits.max_p95_ms if row.timed else None)))


def recall_error(row: Row) -> float:
    """About one standard error."""
    interval = row.intervals.get("evidence_recall")
    return ((row.evidence_recall or 0) - interval[0]) / 2 if interval else 0


def not_hopeless(measured: Measured, limits: Limits) -> list[Candidate]:
    """After one long dialogue, on which a near miss says little unless another candidate did better in every way."""
    savers = [row for row in measured.values() if _allowed(row, limits) and _change(row) < 0]
    cheapest = min((_change(row) for row in savers if not _forgets_too_much(row, limits)), default=math.inf)
    # The dialogue may be hard for all, so forgetting is counted from the least that any saving took.
    most_lost = 2 * min(map(_lost, savers), default=1) + _HOPELESS_LOSS * (1 - limits.min_recall)

    def is_hopeless(row: Row) -> bool:
        if row.error or _change(row) > _HOPELESS_RISE:
            return True
        return _forgets_too_much(row, limits) and (_change(row) > cheapest or _lost(row) > most_lost)

    return [candidate for candidate, row in measured.items() if not is_hopeless(row)]


def is_ruled_out(candidate: Candidate, measured: Measured, limits: Limits) -> bool:
    """Whether the same SPEC's other results leave this budget no chance."""
    if candidate.budget is None:
        return False
    unbounded = measured.get(Candidate(candidate.spec, None))
    if unbounded and (unbounded.usd_cached_change or 0) > _RISE_WITHOUT_THE_CACHE:
        return True
    larger = {other for other in measured if other.spec == candidate.spec and (other.budget or 0) > candidate.budget}
    return any(_forgets_too_much(measured[other], limits) for other in larger - {*not_hopeless(measured, limits)})


def survivors(measured: Measured, limits: Limits) -> list[Candidate]:
    """The cheapest of those that may yet meet the limits, and the safest that save."""

    def may_do(row: Row) -> bool:
        best_recall = 1 if row.evidence_recall is None else row.evidence_recall + 2 * recall_error(row)
        few_repairs = (row.repair_calls or 0) <= 2 * limits.most_repairs
        return _allowed(row, limits) and best_recall >= limits.min_recall and few_repairs

    hopeful = sorted((c for c, row in measured.items() if may_do(row)), key=lambda c: _change(measured[c]))
    savers = [c for c in hopeful if _change(measured[c]) < 0]
    safest = sorted(savers, key=lambda c: -(measured[c].evidence_recall or 0))[:2]
    meeting = [c for c in savers if (measured[c].evidence_recall or 0) >= limits.min_recall][:3]
    return list(dict.fromkeys([*hopeful[: max(_LEAST_KEPT, math.ceil(len(hopeful) * _KEPT_SHARE))], *meeting, *safest]))


def finalists(measured: Measured, limits: Limits) -> list[Candidate]:
    """The cheapest that meets the recall limit by a standard error, and a safer one in case it then falls short."""

    def sure_recall(candidate: Candidate) -> float:
        return (measured[candidate].evidence_recall or 0) - recall_error(measured[candidate])

    untimed = replace(limits, max_p95_ms=None)
    meeting = [c for c, row in measured.items() if _allowed(row, limits) and not any(misses(row, untimed))]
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
    return row.bill_change or 0


def _lost(row: Row) -> float:
    return 0 if row.evidence_recall is None else 1 - row.evidence_recall


def _forgets_too_much(row: Row, limits: Limits) -> bool:
    return row.probes_with_facts >= LEAST_PROBES_WITH_FACTS and (row.evidence_recall or 0) < limits.min_recall
