"""Figures by group, with the same intervals as the summary's."""

import numpy as np
import pandas as pd

from memtrial.scoring import statistics


def grouped_means(probes: pd.DataFrame, figure: str, by: str) -> pd.DataFrame:
    """Columns: strategy, `by`, value, low, high."""
    rows = []
    for (strategy, group), part in probes.dropna(subset=[figure, by]).groupby(["strategy", by], observed=True):
        if estimate := statistics.mean(statistics.Clustered.of(part[figure].tolist(), part["dialogue"].tolist())):
            rows.append((strategy, group, estimate.value, *(estimate.interval or (np.nan, np.nan))))
    return pd.DataFrame(rows, columns=["strategy", by, "value", "low", "high"])


def binned(values: "pd.Series[float]", bins: int = 6) -> "pd.Series[float]":
    """Each value replaced by the median of its quantile."""
    if values.nunique() <= bins:
        return values
    return values.groupby(pd.qcut(values, bins, duplicates="drop"), observed=True).transform("median")


def pareto(summary: pd.DataFrame) -> pd.DataFrame:
    """The rows that no other beats on both tokens and recall, cheapest first."""
    ordered = summary.sort_values(["total_tokens", "evidence_recall"], ascending=[True, False])
    return ordered[ordered["evidence_recall"] > ordered["evidence_recall"].cummax().shift(fill_value=-1)]


def worst_misses(probes: pd.DataFrame, strategy: str, limit: int) -> list[str]:
    """The probes with the lowest recall and most facts: each question once, and one from each dialogue first."""
    missed = probes[(probes["strategy"] == strategy) & (probes["evidence_recall"] < 1)]
    ordered = missed.sort_values(["evidence_recall", "facts"], ascending=[True, False], kind="stable")
    ordered = ordered.drop_duplicates("question")
    spread = ordered.assign(repeat=ordered.groupby("dialogue").cumcount()).sort_values("repeat", kind="stable")
    return list(spread["probe"].head(limit))
