"""The report's plots. Each returns None when the run did not measure what it shows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import ConnectionPatch
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter, PercentFormatter
from numpy.typing import NDArray
from scipy.optimize import isotonic_regression, linear_sum_assignment
from scipy.spatial.distance import cdist

from memtrial.decide.lower_limits import Tried, name_of
from memtrial.report.changes import change_figure
from memtrial.report.figure import Plot
from memtrial.report.style import Look, plot_style, strategy_looks
from memtrial.schema.audit import MOST_REPAIRS
from memtrial.schema.defaults import is_control
from memtrial.schema.labels import Labels
from memtrial.schema.table import signed
from memtrial.scoring import statistics
from memtrial.strategies.engine.registry import parse_spec

_LONGEST_LABEL = 56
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
    """The stale probes, then those with the lowest recall: each question once, and one from each dialogue first."""
    missed = probes[(probes["strategy"] == strategy) & (probes["evidence_recall"] < 1)]
    ordered = missed.assign(stale=missed["stale_prompts"] > 0).sort_values(
        ["stale", "evidence_recall", "facts"], ascending=[False, True, False], kind="stable"
    )
    ordered = ordered.drop_duplicates("question")
    spread = ordered.assign(repeat=ordered.groupby("dialogue").cumcount()).sort_values("repeat", kind="stable")
    return list(spread["probe"].head(limit))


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


def _labelled_points(axes: Axes, data: "Data", rows: pd.DataFrame, x: str, y: str, money: str) -> None:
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
    return _shortened(label, _LONGEST_LABEL) + ("" if change is None else f"  {signed(change, digits=0)}")


def _shortened(label: str, most: int) -> str:
    return label if len(label) <= most else f"{label[: most // 2 - 1]}…{label[-(most // 2) :]}"


def _fitted(values: "pd.Series[float]", least: float) -> tuple[float, float]:
    """Limits around the values, with a margin. Values that are closer than `least` are not pulled apart."""
    margin = 0.07 * (spread := values.max() - values.min()) + max(0, least - spread) / 2
    return values.min() - margin, values.max() + margin


def _fitted_recall(axes: Axes, recalls: "pd.Series[float]") -> None:
    """Rivals differ by a point or two of recall, which a scale from 0 would hide."""
    bottom, top = _fitted(pd.Series([min(max(0, recalls.min()), 0.98), min(1, recalls.max())]), 0.02)
    ticks = MaxNLocator(8, steps=[1, 2, 5, 10]).tick_values(bottom, top)
    axes.set_yticks([tick for tick in ticks if max(0, bottom) <= tick <= min(top, 1 + 1e-9)])
    axes.set(ylabel="Evidence recall", ylim=(bottom, top))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value * 100:.4g}%"))


def _upright_line(axes: Axes, x: float, text: str, colour: str, style: str) -> None:
    axes.axvline(x, color=colour, linestyle=style, linewidth=1)
    axes.text(x, 1.01, text, transform=axes.get_xaxis_transform(), ha="center", fontsize=9)


@dataclass(frozen=True)
class Data:
    title: str
    look: Look
    label: Labels
    summary: pd.DataFrame
    probes: pd.DataFrame
    timings: pd.DataFrame
    detailed: list[str]
    """The rows that the detail plots show: one budget for each strategy."""
    tried: Tried


def search(data: Data) -> Figure | None:
    if not (trials := (tried := data.tried).trials):
        return None
    figure, (axes,) = _figure(data, 5)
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
    axes.set(xlim=_fitted(changes, 0.1), xlabel="Change in the bill, against the whole history")
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{round(value * 100, 2):+zg}%".replace("-", "−")))
    _fitted_recall(axes, recalls)
    _upright_line(axes, 0, f"{data.label('buffer')}'s bill", look["buffer"][0], "--")
    limit = axes.axhline(tried.min_recall, color="#666666", linestyle=":", label=f"{tried.min_recall * 100:g}% limit")
    if named := [trial for trial in (tried.chosen, *(trial for _, trial in tried.under_lower_limits())) if trial]:
        labels = [_with_change("Chosen: " * (t == tried.chosen) + name_of(t), t.bill_change) for t in named]
        _name_points(axes, [places[t] for t in named], labels)
    key = [Line2D([], [], color=colour, marker=marker, ls="") for colour, marker in look.values()]
    names = [_shortened(data.label(name), 24) for name in look]
    figure.legend([*key, limit], [*names, str(limit.get_label())], loc="outside lower center", ncols=5, frameon=False)
    return figure


def bill(data: Data) -> Figure | None:
    rows = data.summary.dropna(subset=["evidence_recall", "usd_cached"])
    if not (bills := rows["usd_cached"]).any():
        return None
    figure, (axes,) = _figure(data, max(4.6, 1.2 + 0.25 * len(rows)))
    axes.set(xlim=_fitted(bills, 0.1 * bills.max()), xlabel="Whole bill with prompt caching, US$ for 1,000 requests")
    _fitted_recall(axes, rows["evidence_recall"])
    for whole in bills[rows["strategy"] == "buffer"]:
        _upright_line(axes, whole, f"{data.label('buffer')}'s bill", data.look.colours["buffer"], "--")
    _labelled_points(axes, data, rows, "usd_cached", "evidence_recall", "usd_cached")
    return figure


def repairs(data: Data) -> Figure | None:
    rows = data.summary.dropna(subset=["repair_calls", "usd_input_repaired"])
    if not (bills := rows["usd_input_repaired"]).any():
        return None
    figure, (axes,) = _figure(data, max(4.6, 1.2 + 0.25 * len(rows)))
    most = max(2 * MOST_REPAIRS, rows["repair_calls"].max())
    axes.set(xlim=(-0.04 * most, 1.06 * most), ylim=_fitted(bills, 0.1 * bills.max()))
    axes.set(xlabel="Calls with a repair", ylabel="Input bill after repairs, US$ for 1,000 requests")
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    _upright_line(axes, MOST_REPAIRS, f"{MOST_REPAIRS:.0%} limit", "#666666", ":")
    for whole in bills[rows["strategy"] == "buffer"]:
        axes.axhline(whole, color=data.look.colours["buffer"], linestyle="--", linewidth=1)
    _labelled_points(axes, data, rows, "repair_calls", "usd_input_repaired", "usd_input_repaired")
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
    _recall_axis(axes, points)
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
    _row_labels(panels[0], data)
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
    _recall_axis(axes, means)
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
    _lines(axes, data, means := grouped_means(aged, "evidence_recall", "age"), "age")
    axes.set(xscale="log", xlabel="Turns since the oldest needed fact was last stated")
    _plain_log(axes.xaxis)
    _recall_axis(axes, means)
    _legend(figure, data, data.detailed)
    return figure


def cost_by_phase(data: Data) -> Figure:
    phases = {"prompt_tokens": "Reader input", "observe_tokens": "Observe", "recall_tokens": "Recall"}
    probes = _detailed(data).assign(everything=0)
    phases = {phase: label for phase, label in phases.items() if phase == "prompt_tokens" or probes[phase].any()}
    figure, panels = _figure(data, 1.4 + 0.3 * len(data.detailed), len(phases), sharey=True)
    for axes, (phase, label) in zip(panels, phases.items(), strict=True):
        means = grouped_means(probes, phase, "everything").set_index("strategy").loc[data.detailed].reset_index()
        sns.barplot(means, x="value", y="strategy", hue="strategy", palette=data.look.colours, saturation=1, ax=axes)
        axes.hlines(range(len(means)), means["low"].clip(lower=0), means["high"], color="#555555")
        ends = means[["value", "high"]].max(axis=1)
        for row, (value, end) in enumerate(zip(means["value"], ends, strict=True)):
            axes.annotate(f"{value:,.0f}", (end, row), (4, 0), textcoords="offset points", va="center", fontsize=9)
        axes.set(
            xlabel=f"{label}\ntokens per request", ylabel="", xlim=(0, max(1, ends.max()) * (1 + 0.12 * len(phases)))
        )
    _row_labels(panels[0], data)
    return figure


PLOTS: dict[str, tuple[str, str, Callable[[Data], Figure | None]]] = {
    "before_after": (
        "The change in each line",
        "A bar is the after as a share of the before, with its 95% interval.",
        lambda data: change_figure(data.tried.summary),
    ),
    "search": (
        "Every candidate that was tried",
        "Up and to the left is better. A candidate can be chosen only above the dotted line and left of the dashed "
        "one. A hollow one was dropped early, on fewer dialogues. Those with the same figures share a dot.",
        search,
    ),
    "bill": ("The bill against recall", "Up and to the left is better.", bill),
    "repairs": (
        "The bill after repairs against repair calls",
        "Down and to the left is better, and what lies under the dashed line saves.",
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
        "Observe and recall are the strategy's own embedding and LLM tokens, if any. Each panel has its own scale.",
        cost_by_phase,
    ),
}


def draw(name: str, data: Data) -> Plot | None:
    heading, caption, make = PLOTS[name]
    with plot_style():
        figure = make(data) if data.detailed else None
        return Plot(heading, caption, figure) if figure else None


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


def _recall_axis(axes: Axes, means: pd.DataFrame) -> None:
    _fitted_recall(axes, pd.concat([means[column].astype(float) for column in ("value", "low", "high")]))


def _row_labels(axes: Axes, data: Data) -> None:
    axes.set_yticks(range(len(data.detailed)), [_shortened(data.label(name), 36) for name in data.detailed])


def _plain_log(axis: Axis) -> None:
    low, high = axis.get_view_interval()
    ticks = (1,) if high > 300 * low else (1, 2, 5) if high > 5 * low else range(1, 10)
    axis.set_major_locator(LogLocator(subs=ticks))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
    axis.set_minor_formatter(NullFormatter())


def _legend(figure: Figure, data: Data, names: list[str], *extra: Line2D) -> None:
    handles = [Line2D([], [], color=data.look.colours[name], marker=data.look.markers[name], ls="") for name in names]
    labels = [_shortened(data.label(name), 36) for name in names]
    labels += [str(line.get_label()) for line in extra]
    figure.legend([*handles, *extra], labels, loc="outside right center", frameon=False)
