"""From named signs to a chance: a logistic model with one small hidden layer. scripts/fit_weights.py fits them."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Signs = dict[str, Array]
"""For each sign, its value in every row."""


@dataclass(frozen=True, slots=True)
class Network:
    signs: tuple[str, ...]
    weights: Array
    """A row for each sign: its own log-odds, then its weight in each hidden unit."""
    hidden: Array
    """The log-odds of each hidden unit."""

    def chances(self, signs: Mapping[str, Array] | Mapping[str, float]) -> Array:
        sums = np.array([signs[name] for name in self.signs]).T @ self.weights
        odds = sums[..., 0] + np.tanh(sums[..., 1:]) @ self.hidden
        return np.asarray(0.5 + np.tanh(odds / 2) / 2)


@cache
def networks() -> dict[str, Network]:
    stored = tomllib.loads(files(__package__).joinpath("weights.toml").read_text(encoding="utf-8"))
    return {
        name: Network(tuple(own["signs"]), np.array(list(own["signs"].values())), np.array(own["hidden"]))
        for name, own in stored.items()
    }
