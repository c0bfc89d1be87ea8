"""Plots with one point for each strategy: what it costs against what it forgets."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import ConnectionPatch
from matplotlib.ticker import FuncFormatter, MaxNLocator, PercentFormatter
from numpy.typing import NDArray
from scipy.optimize import isotonic_regression, linear_sum_assignment
from scipy.spatial.distance import cdist

from memtrial.decide.lower_limits import name_of
from memtrial.report.plots.axes import (
    add_legend,
    draw_lines,
    limits_around,
    new_figure,
    plain_log,
    recall_axis,
    recall_axis_with_intervals,
    shortened,
    upright_line,
)
from memtrial.report.plots.data import PlotData, pareto
from memtrial.report.style import strategy_looks
from memtrial.schema.audit import MOST_REPAIRS
from memtrial.schema.defaults import is_control
from memtrial.schema.table import signed
from memtrial.strategies.engine.registry import parse_spec

_LONGEST_LABEL = 56
_LABEL_SPACING = 0.055
"""Of the plot's height."""


def search(data: PlotData) -> Figure | None:
    if not (trials := (tried := data.tried).trials):
        return None
    figure, (axes,) = new_figure(data, 5)
    places = {trial: (trial.bill_change or 0, trial.evidence_recall or 0) for trial in trials}
    families = {trial: parse_spec(trial.strategy)[0] for trial in trials}
    look, last_round = strategy_looks(["buffer", *families.values()]), max(trial.probes for trial in trials)
    for trial, place in places.items():
        colour, marker = look[families[trial]]
        fill = colour if trial.probes == last_round else "none"
        axes.plot(*place, marker=marker, color=colour, markerfacecolor=fill, markersize=7, zorder=3)
    axes.plot(0, 1, marker=look["buffer"][1], color=look["buffer"][0], markersize=8, zorder=4)
    changes, recalls = (
        pd.Series(values) for values in zip((0, 1), (0, tried.min_recall), *places.values(), strict=True)
    )
    axes.set(xlim=limits_around(changes, 0.1), xlabel="Change in the bill, against the whole history")
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{round(value * 100, 2):+zg}%".replace("-", "−")))
    recall_axis(axes, recalls)
    upright_line(axes, 0, f"{data.label('buffer')}'s bill", look["buffer"][0], "--")
    limit = axes.axhline(tried.min_recall, color="#666666", linestyle=":", label=f"{tried.min_recall * 100:g}% limit")
    if named := [trial for trial in (tried.chosen, *(trial for _, trial in tried.under_lower_limits())) if trial]:
        labels = [_with_change("Chosen: " * (t == tried.chosen) + name_of(t), t.bill_change) for t in named]
        _name_points(axes, [places[t] for t in named], labels)
    key = [Line2D([], [], color=colour, marker=marker, ls="") for colour, marker in look.values()]
    names = [shortened(data.label(name), 24) for name in look]
    figure.legend([*key, limit], [*names, str(limit.get_label())], loc="outside lower center", ncols=5, frameon=False)
    return figure


def bill(data: PlotData) -> Figure | None:
    rows = data.summary.dropna(subset=["evidence_recall", "usd_cached"])
    if not (bills := rows["usd_cached"]).any():
        return None
    figure, (axes,) = new_figure(data, max(4.6, 1.2 + 0.25 * len(rows)))
    axes.set(
        xlim=limits_around(bills, 0.1 * bills.max()), xlabel="Whole bill with prompt caching, US$ for 1,000 requests"
    )
    recall_axis(axes, rows["evidence_recall"])
    for whole in bills[rows["strategy"] == "buffer"]:
        upright_line(axes, whole, f"{data.label('buffer')}'s bill", data.look.colours["buffer"], "--")
    _labelled_points(axes, data, rows, "usd_cached", "evidence_recall", "usd_cached")
    return figure


def repairs(data: PlotData) -> Figure | None:
    rows = data.summary.dropna(subset=["repair_calls", "usd_input_repaired"])
    if not (bills := rows["usd_input_repaired"]).any():
        return None
    figure, (axes,) = new_figure(data, max(4.6, 1.2 + 0.25 * len(rows)))
    most = max(2 * MOST_REPAIRS, rows["repair_calls"].max())
    axes.set(xlim=(-0.04 * most, 1.06 * most), ylim=limits_around(bills, 0.1 * bills.max()))
    axes.set(xlabel="Calls with a repair", ylabel="Input bill after repairs, US$ for 1,000 requests")
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    upright_line(axes, MOST_REPAIRS, f"{MOST_REPAIRS:.0%} limit", "#666666", ":")
    for whole in bills[rows["strategy"] == "buffer"]:
        axes.axhline(whole, color=data.look.colours["buffer"], linestyle="--", linewidth=1)
    _labelled_points(axes, data, rows, "repair_calls", "usd_input_repaired", "usd_input_repaired")
    return figure


def frontier(data: PlotData) -> Figure | None:
    rows = data.summary.dropna(subset=["evidence_recall"])
    if rows.empty:
        return None
    figure, (axes,) = new_figure(data, 5)
    best = pareto(rows[~rows["spec"].map(is_control)])
    axes.step(best["total_tokens"], best["evidence_recall"], where="post", color="#d9d9d9", linewidth=5, zorder=1)
    points = rows.rename(
        columns={"evidence_recall": "value", "evidence_recall_low": "low", "evidence_recall_high": "high"}
    )
    draw_lines(axes, data, points.assign(strategy=points["spec"]), "total_tokens")
    for row in rows.to_dict("records"):
        ends = row["total_tokens_low"], row["total_tokens_high"]
        axes.plot(ends, [row["evidence_recall"]] * 2, color=data.look.colours[row["spec"]], linewidth=1)
    axes.set(xscale="log", xlabel="Tokens per request, the strategy's own included")
    plain_log(axes.xaxis)
    recall_axis_with_intervals(axes, points)
    add_legend(
        figure, data, list(dict.fromkeys(rows["spec"])), Line2D([], [], color="#d9d9d9", lw=5, label="Pareto frontier")
    )
    return figure


def uncrossed(points: NDArray[np.float64]) -> NDArray[np.float64]:
    """For each point, where its label starts, right of the plot. All are shares of the plot's width and height."""
    # The heights nearest to the points' own that are a step apart, and inside the plot.
    steps = np.arange(len(points)) * min(_LABEL_SPACING, 1 / len(points))
    heights = isotonic_regression(np.sort(points[:, 1]) - steps).x.clip(0, 1 - steps[-1]) + steps
    slots = np.column_stack([np.full(len(points), 1.03), heights])
    # Two lines that cross get shorter by swapping their ends, so the shortest set has no crossing.
    return slots[linear_sum_assignment(cdist(points, slots))[1]]


def _name_points(axes: Axes, points: Sequence[tuple[float, float]], labels: Sequence[str]) -> None:
    """The axes' limits must be set."""
    starts = (axes.transData - axes.transAxes).transform(np.array(points, dtype=float))
    for point, label, place in zip(points, labels, uncrossed(starts), strict=True):
        # The line is apart from the text, so that it ends just where `uncrossed` put it.
        line = ConnectionPatch(point, tuple(place), axes.transData, axes.transAxes, color="#aaaaaa", linewidth=0.4)
        axes.add_artist(line).set(clip_on=False, in_layout=False)
        axes.annotate(label, tuple(place), (3, 0), "axes fraction", "offset points", va="center", fontsize=9)


def _labelled_points(axes: Axes, data: "PlotData", rows: pd.DataFrame, x: str, y: str, money: str) -> None:
    """Each row's label, and the change in `money` against `buffer`. Budgets that change nothing share a label."""
    whole = rows.loc[rows["strategy"] == "buffer", money]
    points, labels = [], []
    for _, same in rows.groupby(["spec", x, y], sort=False):
        row = same.iloc[0]
        points.append(point := (row[x], row[y]))
        colour = data.look.colours[row["strategy"]]
        axes.plot(*point, marker=data.look.markers[row["strategy"]], color=colour, markersize=8, zorder=3)
        label = ", ".join([data.label(row["strategy"]), *(f"{budget:.0f}" for budget in same["budget"].iloc[1:])])
        is_compared = whole.any() and row["strategy"] != "buffer"
        labels.append(_with_change(label, row[money] / whole.iloc[0] - 1 if is_compared else None))
    _name_points(axes, points, labels)


def _with_change(label: str, change: float | None) -> str:
    return shortened(label, _LONGEST_LABEL) + ("" if change is None else f"  {signed(change, digits=0)}")
