"""The report's plots. Each returns None when the run did not measure what it shows."""

from collections.abc import Callable

from matplotlib.figure import Figure

from memtrial.report.changes import change_figure
from memtrial.report.figure import Plot
from memtrial.report.plots.data import PlotData
from memtrial.report.plots.details import cost_by_phase, growth, recall_by_age, recall_by_kind, ttft
from memtrial.report.plots.trade_offs import bill, frontier, repairs, search
from memtrial.report.style import plot_style

PLOTS: dict[str, tuple[str, str, Callable[[PlotData], Figure | None]]] = {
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


def draw(name: str, data: PlotData) -> Plot | None:
    heading, caption, make = PLOTS[name]
    with plot_style():
        figure = make(data) if data.detailed else None
        return Plot(heading, caption, figure) if figure else None
