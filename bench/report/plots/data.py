"""What the plots are drawn from."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from memtrial.decide.lower_limits import Tried
from memtrial.report.style import Look
from memtrial.schema.labels import Labels
from memtrial.scoring import statistics


@dataclass(frozen=True)
class PlotData:
    title: str
    look: Look
    label: Labels
    summary: pd.DataFrame
    probes: pd.DataFrame
    timings: pd.DataFrame
    detailed: list[str]
    """The rows that the detail plots show: one budget for each strategy."""
    tried: Tried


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
