"""The report's plots. Each returns None when the run did not measure what it shows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter, PercentFormatter
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from memtrial.report.style import Look, as_svg, plot_style
from memtrial.schema.audit import MOST_REPAIRS
from memtrial.schema.defaults import is_control
from memtrial.scoring import statistics

_LONGEST_LABEL = 64
_LABEL_SPACING = 0.055
"""Of the plot's height."""
_WIDTH = 9.0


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


def uncrossed(points: NDArray[np.float64]) -> NDArray[np.float64]:
    """For each point, where its label starts, right of the plot. All are shares of the plot's width and height."""
    slots = np.array([(1.03, height) for height in _spread(sorted(points[:, 1], reverse=True))])
    # Two lines that cross get shorter by swapping their ends, so the shortest set has no crossing.
    return slots[linear_sum_assignment(cdist(points, slots))[1]]


def _labelled_points(axes: Axes, rows: pd.DataFrame, x: str, y: str, money: str, look: Look) -> None:
    """Each row's name, and the change in `money` against `buffer`. The axes' limits must be set."""
    whole = rows.loc[rows["strategy"] == "buffer", money]
    points = rows[[x, y]].to_numpy(dtype=float)
    places = uncrossed((axes.transData - axes.transAxes).transform(points))
    for name, paid, point, place in zip(rows["strategy"], rows[money], points, places, strict=True):
        axes.plot(*point, marker=look.markers[name], color=look.colours[name], markersize=8, zorder=3)
        label = name if len(name) <= _LONGEST_LABEL else f"{name[:31]}…{name[-32:]}"
        if whole.any() and name != "buffer":
            label += f"  {paid / whole.iloc[0] - 1:+z.0%}"
        line = {"arrowstyle": "-", "color": look.colours[name], "linewidth": 0.6, "relpos": (0, 0.5), "patchA": None}
        axes.annotate(
            label, tuple(point), tuple(place), textcoords="axes fraction", va="center", fontsize=9, arrowprops=line
        )


def _spread(heights: list[float]) -> list[float]:
    """Descending heights, moved apart and kept inside the plot."""
    step = min(_LABEL_SPACING, 1 / len(heights))
    placed: list[float] = []
    for height in heights:
        placed.append(min(height, placed[-1] - step) if placed else height)
    return [max(height, step * (len(placed) - 1 - index)) for index, height in enumerate(placed)]


@dataclass(frozen=True)
class Data:
    title: str
    look: Look
    summary: pd.DataFrame
    probes: pd.DataFrame
    timings: pd.DataFrame
    detailed: list[str]
    """The rows that the detail plots show: one budget for each strategy."""


@dataclass(frozen=True, repr=False)
class Plot:
    """Shows itself in a notebook."""

    heading: str
    caption: str
    svg: str

    def _repr_svg_(self) -> str:
        return self.svg


def bill(data: Data) -> Figure | None:
    rows = data.summary.dropna(subset=["evidence_recall", "usd_cached"])
    if not rows["usd_cached"].any():
        return None
    figure, (axes,) = _figure(data, max(4.6, 1.2 + 0.25 * len(rows)))
    # Rivals differ by a point or two of recall, which a scale from 0 would hide.
    span = max(0.02, 1 - rows["evidence_recall"].min())
    bottom, top = 1 - 1.1 * span, 1 + 0.1 * span
    axes.set(xlim=(0, rows["usd_cached"].max() * 1.08), ylim=(bottom, top), ylabel="Evidence recall")
    axes.set_xlabel("Whole bill with prompt caching, US$ for 1,000 requests")
    axes.set_yticks([tick for tick in axes.get_yticks() if max(0, bottom) <= tick <= 1 + 1e-9])
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    for whole in rows.loc[rows["strategy"] == "buffer", "usd_cached"]:
        axes.axvline(whole, color=data.look.colours["buffer"], linestyle="--", linewidth=1)
        axes.text(whole, 1.01, "buffer's bill", transform=axes.get_xaxis_transform(), ha="center", fontsize=9)
    _labelled_points(axes, rows, "usd_cached", "evidence_recall", "usd_cached", data.look)
    return figure


def repairs(data: Data) -> Figure | None:
    rows = data.summary.dropna(subset=["repair_calls", "usd_input_repaired"])
    if not (bills := rows["usd_input_repaired"]).any():
        return None
    figure, (axes,) = _figure(data, max(4.6, 1.2 + 0.25 * len(rows)))
    most = max(2 * MOST_REPAIRS, rows["repair_calls"].max())
    margin = 0.08 * max(bills.max() - bills.min(), 0.1 * bills.max())
    axes.set(xlim=(-0.04 * most, 1.06 * most), ylim=(bills.min() - margin, bills.max() + margin))
    axes.set(xlabel="Calls with a repair", ylabel="Input bill after repairs, US$ for 1,000 requests")
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.axvline(MOST_REPAIRS, color="#666666", linestyle=":", linewidth=1)
    limit = f"{MOST_REPAIRS:.0%} limit"
    axes.text(MOST_REPAIRS, 1.01, limit, transform=axes.get_xaxis_transform(), ha="center", fontsize=9)
    for whole in bills[rows["strategy"] == "buffer"]:
        axes.axhline(whole, color=data.look.colours["buffer"], linestyle="--", linewidth=1)
    _labelled_points(axes, rows, "repair_calls", "usd_input_repaired", "usd_input_repaired", data.look)
    return figure


def frontier(data: Data) -> Figure | None:
    rows = data.summary.dropna(subset=["evidence_recall"])
    if rows.empty:
        return None
    figure, (axes,) = _figure(data, 5)
    best = pareto(rows[~rows["spec"].map(is_control)])
    axes.step(best["total_tokens"], best["evidence_recall"], where="post", color="#d9d9d9", linewidth=5, zorder=1)
    points = rows.rename(
        columns={"evidence_recall": "value", "evidence_recall_low": "low", "evidence_recall_high": "high"}
    )
    _lines(axes, data, points.assign(strategy=points["spec"]), "total_tokens")
    for row in rows.to_dict("records"):
        ends = row["total_tokens_low"], row["total_tokens_high"]
        axes.plot(ends, [row["evidence_recall"]] * 2, color=data.look.colours[row["spec"]], linewidth=1)
    axes.set(xscale="log", xlabel="Tokens per request, the strategy's own included")
    _plain_log(axes.xaxis)
    _recall_axis(axes)
    _legend(
        figure, data, list(dict.fromkeys(rows["spec"])), Line2D([], [], color="#d9d9d9", lw=5, label="Pareto frontier")
    )
    return figure


def ttft(data: Data) -> Figure | None:
    timings = data.timings[data.timings["strategy"].isin(data.detailed)]
    parts = {"memory_ms": "Memory: recall and packing, ms", "model_ms": "Model: to its first token, ms"}
    if not (parts := {part: label for part, label in parts.items() if timings[part].notna().any()}):
        return None
    figure, panels = _figure(data, 1.2 + 0.33 * len(data.detailed), len(parts), sharey=True)
    for axes, (part, label) in zip(panels, parts.items(), strict=True):
        shared: dict[str, Any] = {"x": part, "y": "strategy", "order": data.detailed, "ax": axes, "log_scale": True}
        sns.boxplot(timings, fill=False, color="#666666", linewidth=0.8, width=0.6, showfliers=False, **shared)
        sns.stripplot(
            timings, hue="strategy", palette=data.look.colours, legend=False, jitter=False, alpha=0.7, **shared
        )
        axes.set(xlabel=label, ylabel="")
        _plain_log(axes.xaxis)
    return figure


def growth(data: Data) -> Figure:
    timed = data.timings[data.timings["strategy"].isin(data.detailed)].dropna(subset=["ttft_ms"])
    figure, panels = _figure(data, 4.2, 1 if timed.empty else 2)
    probes = _detailed(data)
    sized = probes.assign(history=binned(probes["history_turns"], 8))
    _lines(panels[0], data, grouped_means(sized, "prompt_tokens", "history"), "history")
    panels[0].set(ylabel="Prompt tokens")
    if not timed.empty:
        look: dict[str, Any] = {"palette": data.look.colours, "markers": data.look.markers, "legend": False}
        sns.scatterplot(timed, x="history_turns", y="ttft_ms", hue="strategy", style="strategy", ax=panels[1], **look)
        panels[1].set(ylabel="TTFT of each timed request, ms")
    for axes in panels:
        axes.set(yscale="log", xlabel="Turns of history")
        _plain_log(axes.yaxis)
    _legend(figure, data, data.detailed)
    return figure


def recall_by_kind(data: Data) -> Figure | None:
    means = grouped_means(_detailed(data), "evidence_recall", "kind")
    if means.empty:
        return None
    figure, (axes,) = _figure(data, 4.2)
    kinds = sorted(set(means["kind"]))
    offsets = {name: 0.75 * ((index + 0.5) / len(data.detailed) - 0.5) for index, name in enumerate(data.detailed)}
    placed = means.assign(x=means["kind"].map(kinds.index) + means["strategy"].map(offsets))
    _lines(axes, data, placed, "x", linewidth=0)
    axes.set_xticks(range(len(kinds)), kinds, wrap=True)
    axes.set(xlabel="Question type", xlim=(-0.5, len(kinds) - 0.5))
    axes.xaxis.grid(False)
    for edge in range(1, len(kinds)):
        axes.axvline(edge - 0.5, color="#cccccc", linewidth=1)
    _recall_axis(axes)
    _legend(figure, data, data.detailed)
    return figure


def recall_by_age(data: Data) -> Figure | None:
    probes = _detailed(data).dropna(subset=["evidence_recall"])
    if probes.empty:
        return None
    figure, (axes,) = _figure(data, 4.2)
    # Each doubling of the age is a group, so that rare old evidence isn't averaged with the recent.
    doublings = np.floor(np.log2(probes["evidence_age"]))
    aged = probes.assign(age=probes["evidence_age"].groupby(doublings).transform("median"))
    _lines(axes, data, grouped_means(aged, "evidence_recall", "age"), "age")
    axes.set(xscale="log", xlabel="Turns since the oldest needed fact was last stated")
    _plain_log(axes.xaxis)
    _recall_axis(axes)
    _legend(figure, data, data.detailed)
    return figure


def cost_by_phase(data: Data) -> Figure:
    phases = {"prompt_tokens": "Reader input", "observe_tokens": "Observe", "recall_tokens": "Recall"}
    figure, panels = _figure(data, 1.4 + 0.3 * len(data.detailed), len(phases), sharey=True)
    probes = _detailed(data).assign(everything=0)
    for axes, (phase, label) in zip(panels, phases.items(), strict=True):
        means = grouped_means(probes, phase, "everything").set_index("strategy").loc[data.detailed].reset_index()
        sns.barplot(means, x="value", y="strategy", hue="strategy", palette=data.look.colours, saturation=1, ax=axes)
        axes.hlines(range(len(means)), means["low"].clip(lower=0), means["high"], color="#555555")
        for row, (value, end) in enumerate(zip(means["value"], means[["value", "high"]].max(axis=1), strict=True)):
            axes.annotate(f"{value:,.0f}", (end, row), (4, 0), textcoords="offset points", va="center", fontsize=9)
        axes.set(xlabel=f"{label}, tokens per request", ylabel="", xlim=(0, max(1, means["value"].max()) * 1.35))
    return figure


PLOTS: dict[str, tuple[str, str, Callable[[Data], Figure | None]]] = {
    "bill": (
        "The bill against recall",
        "Up and to the left is better. Recall is replayed: it can't see lost reasoning, or another path taken.",
        bill,
    ),
    "repairs": (
        "The bill after repairs against repair calls",
        "Down and to the left is better, and what lies under the dashed line saves. A repair is one more call, to look "
        "up a fact that the prompt lacked: a model, not a measurement.",
        repairs,
    ),
    "frontier": (
        "Recall against tokens",
        "Up and to the left is better. The frontier leaves out the oracle and random controls. Bars are 95% intervals.",
        frontier,
    ),
    "ttft": ("Where the time goes", "Each dot is a timed request; boxes span the middle half.", ttft),
    "growth": ("As the history grows", "Bars are 95% intervals.", growth),
    "recall_by_kind": ("Recall by question type", "Bars are 95% intervals.", recall_by_kind),
    "recall_by_age": ("Recall by the evidence's age", "Bars are 95% intervals.", recall_by_age),
    "cost_by_phase": (
        "Cost by phase",
        "Observe and recall are the strategy's own embedding and LLM tokens. Each panel has its own scale.",
        cost_by_phase,
    ),
}


def draw(name: str, data: Data) -> Plot | None:
    heading, caption, make = PLOTS[name]
    with plot_style():
        figure = make(data) if data.detailed else None
        return Plot(heading, caption, as_svg(figure)) if figure else None


def _figure(data: Data, height: float, panels: int = 1, *, sharey: bool = False) -> tuple[Figure, list[Axes]]:
    figure = Figure((_WIDTH, height), layout="constrained")
    figure.suptitle(data.title, x=0.01, ha="left", fontsize=10, color="#555555")
    return figure, list(figure.subplots(1, panels, sharey=sharey, squeeze=False)[0])


def _detailed(data: Data) -> pd.DataFrame:
    return data.probes[data.probes["strategy"].isin(data.detailed)]


def _lines(axes: Axes, data: Data, means: pd.DataFrame, x: str, linewidth: float = 1.4) -> None:
    sns.lineplot(
        means,
        x=x,
        y="value",
        hue="strategy",
        style="strategy",
        palette=data.look.colours,
        markers=data.look.markers,
        markersize=7,
        markeredgewidth=0,
        dashes=False,
        estimator=None,
        linewidth=linewidth,
        legend=False,
        ax=axes,
    )
    colours = means["strategy"].map(data.look.colours).tolist()
    axes.vlines(means[x], means["low"].clip(lower=means["value"] / 1000), means["high"], colors=colours, linewidth=1)


def _recall_axis(axes: Axes) -> None:
    axes.set(ylabel="Evidence recall", ylim=(-0.03, 1.03))
    axes.yaxis.set_major_formatter(PercentFormatter(1))


def _plain_log(axis: Axis) -> None:
    low, high = axis.get_view_interval()
    ticks = (1,) if high > 300 * low else (1, 2, 5) if high > 5 * low else range(1, 10)
    axis.set_major_locator(LogLocator(subs=ticks))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
    axis.set_minor_formatter(NullFormatter())


def _legend(figure: Figure, data: Data, names: list[str], *extra: Line2D) -> None:
    handles = [Line2D([], [], color=data.look.colours[name], marker=data.look.markers[name], ls="") for name in names]
    labels = [name if len(name) <= 36 else f"{name[:18]}…{name[-17:]}" for name in names]
    labels += [str(line.get_label()) for line in extra]
    figure.legend([*handles, *extra], labels, loc="outside right center", frameon=False)
