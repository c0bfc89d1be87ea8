"""The configurations to try."""

from collections.abc import Iterator, Sequence
from itertools import islice, product
from typing import NamedTuple

from memtrial.models.prices import Price
from memtrial.replay.player import blueprint_of
from memtrial.running.experiment import expand_grid
from memtrial.strategies import Tuned
from memtrial.strategies.compact import Compact
from memtrial.strategies.core.registry import parameter_model, registered
from memtrial.strategies.core.spec import format_spec, parse_spec

_BUILT_IN = ("compact", "window", "summary", "decay", "metadata", "fusion", "vector")
_BUDGET_SHARES = (0.3, 1.0)
"""Of the tokens that the whole history has at the average call."""
_LEAST_BUDGET = 100
_MOST_OF_A_STRATEGY = 24


class Candidate(NamedTuple):
    spec: str
    budget: int | None


def default_strategies() -> list[str]:
    plugins = (name for name, target in sorted(registered().items()) if not target.startswith("memtrial."))
    return [*_BUILT_IN, *plugins]


def candidates(strategies: Sequence[str], history_tokens: float, price: Price) -> list[Candidate]:
    budgets = [
        None,
        *sorted({max(_LEAST_BUDGET, int(float(f"{share * history_tokens:.1g}"))) for share in _BUDGET_SHARES}),
    ]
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
    defaults = parameter_model(Compact).model_fields
    return {name: value for name, value in wanted.items() if float(value) != defaults[name].default}
