"""The before/after lines by the length of the dialogues, from runs that differ in `--visits`."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from memtrial.report.figure import Plot
from memtrial.report.run_tables import LINES, bill_name
from memtrial.report.style import plot_style, strategy_looks
from memtrial.schema.defaults import LONG_CORPUS, LONG_VISITS
from memtrial.schema.labels import Labels
from memtrial.schema.summary import Comparison, Line, Summary, rows_by_name
from memtrial.schema.table import Table, count, counted, signed
from memtrial.scoring.before_after import CLAIM_RECALL, SHARES, comparisons_of
from memtrial.strategies.errors import MemtrialError

_YARDSTICK = "window"
_FIGURES = ("ttft_p50_ms", "irrelevant_ratio", "total_tokens", "usd_cached", "evidence_recall")
_HOLDS = ("reproduced", "costs less")


class _Length(NamedTuple):
    visits: int
    summary: Summary
    comparison: Comparison

    def line(self, figure: str) -> Line:
        return next((line for line in self.comparison.lines if line.figure == figure), Line(figure))

    def value(self, name: str, figure: str) -> float | None:
        line, rows = self.line(figure), rows_by_name(self.summary)
        if name in (self.comparison.before, self.comparison.after):
            return line.before if name == self.comparison.before else line.after
        # Where a prompt overflowed, the pair's TTFT is of fewer probes than the yardstick's.
        if name not in rows or (figure == "ttft_p50_ms" and line.probes != rows[name].timed):
            return None
        value: float | None = getattr(rows[name], figure)
        return value


def _lengths(summaries: Sequence[Summary]) -> tuple[list[_Length], list[str], dict[str, str]]:
    """The runs, shortest first; the strategies to show; and the title of each figure that was measured."""
    lengths = []
    for summary in summaries:
        if not (comparisons := comparisons_of(summary)):
            raise MemtrialError(f"the run on {summary.corpus.title} has no before and after: it takes two strategies")
        visits = summary.settings.get("visits") or (LONG_VISITS if summary.corpus.name == LONG_CORPUS else 1)
        lengths.append(_Length(visits, summary, comparisons[0]))
    if len({own.visits for own in lengths}) < max(2, len(lengths)):
        raise MemtrialError("give two runs or more, each with its own --visits")
    if len(set(map(_conditions, lengths))) > 1:
        raise MemtrialError("the runs must share their corpus, before and after, budget, tokenizer and price")
    first = lengths[0]
    names = [first.comparison.before, first.comparison.after]
    names += [_YARDSTICK] * (_YARDSTICK not in names and any(_YARDSTICK in rows_by_name(own) for own in summaries))
    measured = [figure for figure in _FIGURES if any(own.line(figure).after is not None for own in lengths)]
    titles = {figure: LINES[figure][0].format(bill=bill_name(first.summary)) for figure in measured}
    return sorted(lengths, key=lambda own: own.visits), names, titles


def _conditions(length: _Length) -> tuple[object, ...]:
    summary, pair = length.summary, (length.comparison.before, length.comparison.after)
    budgets = tuple(summary.settings.get("budgets", ()))
    return summary.corpus.name, pair, budgets, summary.models.get("tokenizer"), summary.tariff.get("name")


def length_table(summaries: Sequence[Summary]) -> Table:
    lengths, names, titles = _lengths(summaries)
    label, before = Labels(lengths[0].summary), names[0]
    history = (count(rows_by_name(own.summary)[before].memory_tokens) for own in lengths)
    rows = [["Memory tokens", label(before), *history]]
    for figure, title in titles.items():
        rows += ([title * (n == before), label(n), *(_cell(own, n, figure) for own in lengths)] for n in names)
    verdicts = [f"{title}: {text}." for figure, title in titles.items() if (text := _verdict(lengths, figure))]
    columns = ["", "Strategy", *(counted(own.visits, "visit") for own in lengths)]
    title = f"Before and after by length on {lengths[0].summary.corpus.title}"
    return Table(title, columns, rows, [*verdicts, " ".join(_notes(lengths))], (0, 1))


def _cell(length: _Length, name: str, figure: str) -> str:
    value, before = length.value(name, figure), length.line(figure).before
    if value is None or not before or name == length.comparison.before or figure in SHARES:
        return LINES[figure][1](value)
    return f"{LINES[figure][1](value)} ({signed(value / before - 1, digits=0)})"


def _verdict(lengths: Sequence[_Length], figure: str) -> str | None:
    """The length from which a line holds at every longer one that was measured."""
    measured = [own for own in lengths if own.line(figure).after is not None]
    longest, start = measured[-1].line(figure), None
    if figure in SHARES or longest.verdict is None:
        return None
    for own in reversed(measured):
        if own.line(figure).verdict not in _HOLDS:
            break
        start = own.visits
    claim = "a lower bill" if longest.claim is None else f"the claim of {signed(longest.claim, digits=0)}"
    if start:
        return f"{claim} holds from {counted(start, 'visit')}"
    return f"{claim} does not hold at {counted(measured[-1].visits, 'visit')} ({longest.verdict})"


def _notes(lengths: Sequence[_Length]) -> Iterator[str]:
    probes = [own.summary.corpus.probes for own in lengths]
    if len(set(probes)) == 1:
        yield f"{probes[0]:,} probes at each length."
    else:
        yield f"The runs have different probes: {', then '.join(map(count, probes))}."
    yield "The visits are separate dialogues, so no fact crosses a visit."
    yield (
        f"A line holds when its whole 95% interval reaches the claim, with {CLAIM_RECALL:.0%} recall or more, "
        f"and the bill when it is clearly lower, priced as {lengths[0].summary.tariff.get('name')}."
    )
    timed = {
        f"{own.summary.models['reader']['model']}, {own.summary.settings['mode']}": None
        for own in lengths
        if own.line("ttft_p50_ms").probes
    }
    if timed:
        paired = ", ".join(count(own.line("ttft_p50_ms").probes) for own in lengths)
        yield f"TTFT: {'; '.join(timed)}, on the probes that both sides completed ({paired})."


def length_plot(summaries: Sequence[Summary]) -> Plot:
    lengths, names, titles = _lengths(summaries)
    label, looks, visits = Labels(lengths[0].summary), strategy_looks(names), [own.visits for own in lengths]
    with plot_style():
        figure = Figure((9, 5.6), layout="constrained")
        for number, (field, title) in enumerate(titles.items(), 1):
            axes = figure.add_subplot(2, (len(titles) + 1) // 2, number)
            for name in names:
                colour, marker = looks[name]
                values = [float("nan") if (value := own.value(name, field)) is None else value for own in lengths]
                # The yardstick often lies on the after, which must stay visible.
                size, order = (8, 2) if name in names[2:] else (5, 3)
                axes.plot(visits, values, color=colour, marker=marker, ms=size, zorder=order, label=label(name))
            if claim := lengths[0].line(field).claim:
                claimed = [(own.line(field).before or float("nan")) * (1 + claim) for own in lengths]
                axes.plot(visits, claimed, color="#666666", linestyle=":", label="The claim: at or below this")
            axes.set_xscale("log", base=2)
            axes.set_xticks(visits, map(str, visits))
            axes.minorticks_off()
            axes.set(title=title, xlabel="Visits", ylim=(None if field in SHARES else 0, None))
            spell = LINES[field][1]
            is_share = field in (*SHARES, "irrelevant_ratio")
            plain = FuncFormatter(lambda value, _, spell=spell: spell(value) if value else "0")
            axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value * 100:.4g}%") if is_share else plain)
        key = {str(line.get_label()): line for axes in figure.axes for line in axes.lines}
        figure.legend(key.values(), key, loc="outside lower center", ncols=len(key), frameon=False)
    heading = f"Before and after by length on {lengths[0].summary.corpus.title}"
    return Plot(heading, "Lower is better, except for recall, whose scale does not start at 0.", figure)
