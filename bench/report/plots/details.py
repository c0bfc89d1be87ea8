"""Plots of single requests, by time, length, kind and age, at one budget for each strategy."""

from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from memtrial.report.plots.axes import (
    add_legend,
    draw_lines,
    new_figure,
    plain_log,
    recall_axis_with_intervals,
    shortened,
)
from memtrial.report.plots.data import PlotData, binned, grouped_means


def ttft(data: PlotData) -> Figure | None:
    timings = data.timings[data.timings["strategy"].isin(data.detailed)]
    parts = {"memory_ms": "Memory: recall and packing, ms", "model_ms": "Model: to its first token, ms"}
    if not (parts := {part: label for part, label in parts.items() if timings[part].notna().any()}):
        return None
    figure, panels = new_figure(data, 1.2 + 0.33 * len(data.detailed), len(parts), sharey=True)
    for axes, (part, label) in zip(panels, parts.items(), strict=True):
        shared: dict[str, Any] = {"x": part, "y": "strategy", "order": data.detailed, "ax": axes, "log_scale": True}
        sns.boxplot(timings, fill=False, color="#666666", linewidth=0.8, width=0.6, showfliers=False, **shared)
        sns.stripplot(
            timings, hue="strategy", palette=data.look.colours, legend=False, jitter=False, alpha=0.7, **shared
        )
        axes.set(xlabel=label, ylabel="")
        plain_log(axes.xaxis)
    _row_labels(panels[0], data)
    return figure


def growth(data: PlotData) -> Figure:
    timed = data.timings[data.timings["strategy"].isin(data.detailed)].dropna(subset=["ttft_ms"])
    figure, panels = new_figure(data, 4.2, 1 if timed.empty else 2)
    probes = _detailed(data)
    sized = probes.assign(history=binned(probes["history_turns"], 8))
    draw_lines(panels[0], data, grouped_means(sized, "prompt_tokens", "history"), "history")
    panels[0].set(ylabel="Prompt tokens")
    if not timed.empty:
        look: dict[str, Any] = {"palette": data.look.colours, "markers": data.look.markers, "legend": False}
        sns.scatterplot(timed, x="history_turns", y="ttft_ms", hue="strategy", style="strategy", ax=panels[1], **look)
        panels[1].set(ylabel="TTFT of each timed request, ms")
    for axes in panels:
        axes.set(yscale="log", xlabel="Turns of history")
        plain_log(axes.yaxis)
    add_legend(figure, data, data.detailed)
    return figure


def recall_by_kind(data: PlotData) -> Figure | None:
    means = grouped_means(_detailed(data), "evidence_recall", "kind")
    if means.empty:
        return None
    figure, (axes,) = new_figure(data, 4.2)
    kinds = sorted(set(means["kind"]))
    offsets = {name: 0.75 * ((index + 0.5) / len(data.detailed) - 0.5) for index, name in enumerate(data.detailed)}
    placed = means.assign(x=means["kind"].map(kinds.index) + means["strategy"].map(offsets))
    draw_lines(axes, data, placed, "x", linewidth=0)
    axes.set_xticks(range(len(kinds)), kinds, wrap=True)
    axes.set(xlabel="Question type", xlim=(-0.5, len(kinds) - 0.5))
    axes.xaxis.grid(False)
    for edge in range(1, len(kinds)):
        axes.axvline(edge - 0.5, color="#cccccc", linewidth=1)
    recall_axis_with_intervals(axes, means)
    add_legend(figure, data, data.detailed)
    return figure


def recall_by_age(data: PlotData) -> Figure | None:
    probes = _detailed(data).dropna(subset=["evidence_recall"])
    if probes.empty:
        return None
    figure, (axes,) = new_figure(data, 4.2)
    # Each doubling of the age is a group, so that rare old evidence isn't averaged with the recent.
    doublings = np.floor(np.log2(probes["evidence_age"]))
    aged = probes.assign(age=probes["evidence_age"].groupby(doublings).transform("median"))
    draw_lines(axes, data, means := grouped_means(aged, "evidence_recall", "age"), "age")
    axes.set(xscale="log", xlabel="Turns since the oldest needed fact was last stated")
    plain_log(axes.xaxis)
    recall_axis_with_intervals(axes, means)
    add_legend(figure, data, data.detailed)
    return figure


def cost_by_phase(data: PlotData) -> Figure:
    phases = {"prompt_tokens": "Reader input", "observe_tokens": "Observe", "recall_tokens": "Recall"}
    probes = _detailed(data).assign(everything=0)
    phases = {phase: label for phase, label in phases.items() if phase == "prompt_tokens" or probes[phase].any()}
    figure, panels = new_figure(data, 1.4 + 0.3 * len(data.detailed), len(phases), sharey=True)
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


def _detailed(data: PlotData) -> pd.DataFrame:
    return data.probes[data.probes["strategy"].isin(data.detailed)]


def _row_labels(axes: Axes, data: PlotData) -> None:
    axes.set_yticks(range(len(data.detailed)), [shortened(data.label(name), 36) for name in data.detailed])
