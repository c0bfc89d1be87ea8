"""Fit the weights of `hybrid` on the tuning splits, and write them into its module."""

import json
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from fit_weights import cases
from scipy.optimize import minimize
from scipy.special import log_softmax

from memtrial.strategies.builtin.fusion.hybrid import WEIGHTS, Hybrid
from memtrial.strategies.builtin.fusion.signals import TRAITS

MODULE = Path(__file__).parents[1] / "strategies/builtin/fusion/hybrid.py"
RIDGE = 1.0
SOURCES = {"locomo-tune": 1.0, "support": 0.15, "support-zh": 0.15}
"""What a question of each counts for. Synthetic ones count for little."""


def questions(corpus: str) -> Iterator[tuple[np.ndarray, list[list[int]]]]:
    """Each question's signals for every turn, and for each of its facts the rows that hold it."""
    for case, services in cases(corpus):
        memory, turns, seen = Hybrid(services), case.dialogue.turns, 0
        for probe in case.dialogue.probes:
            for turn in turns[seen : probe.at]:
                memory.observe(turn)
            seen, labels = probe.at, case.labels[probe.id]
            rows = {turn.id: row for row, turn in enumerate(memory.index.turns)}
            facts = [[rows[turns[p].id] for p in fact.turns if turns[p].id in rows] for fact in labels.facts]
            if labels.status == "scored" and labels.kind != "same visit" and (facts := list(filter(None, facts))):
                signals = dict(memory.index.signals(memory.search(probe.query)))
                signals |= dict(zip(TRAITS, memory.index.traits.values.T, strict=True))
                yield np.array([signals.get(name, np.zeros(len(rows))) for name in WEIGHTS], dtype=float).T, facts


def search_weights() -> dict[str, float]:
    """A conditional logit: which of a history's turns are the question's evidence."""
    asked = [(*question, share) for corpus, share in SOURCES.items() for question in questions(corpus)]

    def loss_and_slope(weights):
        loss, slope = RIDGE * weights @ weights / 2, RIDGE * weights
        for table, facts, share in asked:
            chances = np.exp(log_softmax(table @ weights))
            slope += share * chances @ table
            for rows in facts:
                loss -= share / len(facts) * np.log(found := chances[rows].sum())
                slope -= share / len(facts) * chances[rows] @ table[rows] / found
        return loss, slope

    best = minimize(loss_and_slope, np.zeros(len(WEIGHTS)), jac=True, method="L-BFGS-B").x
    return dict(zip(WEIGHTS, best.round(2).tolist(), strict=True))


def write(weights: dict[str, float]) -> None:
    items = " ".join(f"{json.dumps(name)}: {value},".replace(" ", "~") for name, value in weights.items())
    lines = textwrap.indent(textwrap.fill(items, 115, break_on_hyphens=False), "    ").replace("~", " ")
    source = MODULE.read_text(encoding="utf-8")
    MODULE.write_text(re.sub(r"(?ms)^WEIGHTS = \{.*?^\}", f"WEIGHTS = {{\n{lines}\n}}", source), encoding="utf-8")


if __name__ == "__main__":
    write(search_weights())
