"""The figure, axes, lines and legend that the plots share."""

import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from memtrial.report.plots.data import PlotData

_WIDTH = 9.0


def new_figure(data: PlotData, height: float, panels: int = 1, *, sharey: bool = False) -> tuple[Figure, list[Axes]]:
    figure = Figure((_WIDTH, height), layout="constrained")
    figure.suptitle(data.title, x=0.01, ha="left", fontsize=10, color="#555555")
    return figure, list(figure.subplots(1, panels, sharey=sharey, squeeze=False)[0])


def draw_lines(axes: Axes, data: PlotData, means: pd.DataFrame, x: str, linewidth: float = 1.4) -> None:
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


def add_legend(figure: Figure, data: PlotData, names: list[str], *extra: Line2D) -> None:
    handles = [Line2D([], [], color=data.look.colours[name], marker=data.look.markers[name], ls="") for name in names]
    labels = [shortened(data.label(name), 36) for name in names]
    labels += [str(line.get_label()) for line in extra]
    figure.legend([*handles, *extra], labels, loc="outside right center", frameon=False)


def shortened(label: str, most: int) -> str:
    return label if len(label) <= most else f"{label[: most // 2 - 1]}…{label[-(most // 2) :]}"


def limits_around(values: "pd.Series[float]", least: float) -> tuple[float, float]:
    """Limits around the values, with a margin. Values that are closer than `least` are not pulled apart."""
    margin = 0.07 * (spread := values.max() - values.min()) + max(0, least - spread) / 2
    return values.min() - margin, values.max() + margin


def recall_axis(axes: Axes, recalls: "pd.Series[float]") -> None:
    """Rivals differ by a point or two of recall, which a scale from 0 would hide."""
    bottom, top = limits_around(pd.Series([min(max(0, recalls.min()), 0.98), min(1, recalls.max())]), 0.02)
    ticks = MaxNLocator(8, steps=[1, 2, 5, 10]).tick_values(bottom, top)
    axes.set_yticks([tick for tick in ticks if max(0, bottom) <= tick <= min(top, 1 + 1e-9)])
    axes.set(ylabel="Evidence recall", ylim=(bottom, top))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value * 100:.4g}%"))


def recall_axis_with_intervals(axes: Axes, means: pd.DataFrame) -> None:
    recall_axis(axes, pd.concat([means[column].astype(float) for column in ("value", "low", "high")]))


def upright_line(axes: Axes, x: float, text: str, colour: str, style: str) -> None:
    axes.axvline(x, color=colour, linestyle=style, linewidth=1)
    axes.text(x, 1.01, text, transform=axes.get_xaxis_transform(), ha="center", fontsize=9)


def plain_log(axis: Axis) -> None:
    low, high = axis.get_view_interval()
    ticks = (1,) if high > 300 * low else (1, 2, 5) if high > 5 * low else range(1, 10)
    axis.set_major_locator(LogLocator(subs=ticks))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
    axis.set_minor_formatter(NullFormatter())
