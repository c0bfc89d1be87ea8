"""The before/after table as a plot, narrow enough for a phone."""

from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from memtrial.report.run_tables import LINES, bill_name
from memtrial.report.style import strategy_looks
from memtrial.schema.labels import Labels
from memtrial.schema.summary import Summary
from memtrial.scoring.before_after import COST_PARTS, SHARES, comparisons_of


def change_figure(summary: Summary) -> Figure | None:
    """None if the run compares no two strategies."""
    if not (comparison := next(iter(comparisons_of(summary)), None)):
        return None
    if not (lines := [own for own in comparison.lines if own.before and own.change is not None]):
        return None
    lines = [line for line in lines if line.figure not in COST_PARTS]
    figure = Figure((4.8, 0.8 + 0.5 * len(lines)), layout="constrained")
    axes, label = figure.subplots(), Labels(summary)
    key: dict[str, Any] = {}
    colour = strategy_looks([comparison.after])[comparison.after][0]
    for row, line in enumerate(lines):
        name, spell = LINES[line.figure]
        text = f"{name.format(bill=bill_name(summary))}: {spell(line.before)} → {spell(line.after)}"
        axes.text(0, row - 0.22, text, va="bottom", fontsize=10)
        # The change of a share is in points.
        scale = (line.before or 1) if line.figure in SHARES else 1
        key["Before: " + label(comparison.before)[:24]] = axes.barh(row, 1, 0.36, color="#d9d9d9")
        key["After: " + label(comparison.after)[:24]] = axes.barh(
            row, 1 + (line.change or 0) / scale, 0.26, color=colour
        )
        if line.interval:
            low, high = (max(0, 1 + end / scale) for end in line.interval)
            axes.hlines(row, low, high, color="#222222", linewidth=1.2)
    claims = {row: 1 + line.claim for row, line in enumerate(lines) if line.claim and not summary.corpus.is_users_own}
    marks = axes.plot([*claims.values()], [*claims], "|", color="#d55e00", ms=17, mew=2.5) if claims else []
    axes.set(yticks=[], ylim=(len(lines) - 0.6, -0.7), xlim=(0, None))
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.grid(False)
    axes.spines[["left", "top", "right"]].set_visible(False)
    names = [*key, *["The claim"] * len(marks)]
    figure.legend(
        [*key.values(), *marks],
        names,
        loc="outside upper left",
        ncols=2 + len(marks),
        frameon=False,
        columnspacing=1,
        handlelength=1,
    )
    return figure
