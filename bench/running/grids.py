"""A SPEC with alternatives, and the SPECs that it stands for."""

import math
from itertools import product

from memtrial.strategies.engine.registry import format_spec, parse_spec
from memtrial.strategies.errors import MemtrialError

LARGEST_GRID = 1000


def expand_grid(pattern: str) -> list[str]:
    """`decay:rate=0.8|0.9,turns=5|10` stands for four SPECs."""
    if "|" not in pattern:
        return [pattern]
    name, parameters = parse_spec(pattern)
    choices = [_alternatives(value) for value in parameters.values()]
    if math.prod(map(len, choices)) > LARGEST_GRID:
        raise MemtrialError(f"the grid {pattern!r} has more than {LARGEST_GRID:,} points")
    return [format_spec(name, dict(zip(parameters, values, strict=True))) for values in product(*choices)]


def _alternatives(value: str) -> list[str]:
    is_spec_with_a_grid = "=" in value.partition("|")[0]
    return expand_grid(value) if is_spec_with_a_grid else [choice.strip() for choice in value.split("|")]
