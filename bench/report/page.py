"""Puts the report together, as one self-contained HTML page and as Markdown."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from memtrial.decide.advice import Advice, period, period_dollars
from memtrial.replay.folder.ownership import refuse_foreign, report_files, write_files
from memtrial.report.explain import Explanation, clipped
from memtrial.report.figure import Plot
from memtrial.report.money_parts import TOOL_RESULTS
from memtrial.report.render import escape, html, markdown
from memtrial.schema.labels import Labels
from memtrial.schema.manifest import Manifest
from memtrial.schema.masking import masked
from memtrial.schema.table import Table, percent

_EXAMPLES = 3
_TOOLS_NAMED = 10
Parts = Mapping[str, Mapping[str, float]]
_REQUESTS = {
    "call": "A model call.",
    "turn": "A user's turn. The calls of a tool loop after it are not measured.",
    "probe": "One of the corpus's own probes.",
    None: "A user's turn, or one of the corpus's own probes.",
}


@dataclass(frozen=True)
class Example:
    fact: str
    quote: str
    where: str


@dataclass(frozen=True)
class Opening:
    advice: Advice
    examples: Sequence[Example]
    money: Table | None

    def markdown(self) -> Iterator[str]:
        advice = self.advice
        yield f"## {escape(advice.headline)}"
        yield from map(escape, advice.reason.splitlines())
        if advice.bill:
            yield f"**{escape(advice.bill)}** {escape(advice.prices)}"
        if advice.forgets:
            yield from ("### What it forgets", escape(advice.forgets))
        for example in self.examples:
            quote = f"\n\n  > Stated as: {escape(example.quote)}" if example.quote else ""
            yield f"- **{escape(example.fact)}** {escape(example.where)}{quote}"
        if advice.certainty:
            yield from ("### How sure this is", escape(" ".join(advice.certainty)))
        if advice.lower_limit:
            yield from ("### With less recall", escape(advice.lower_limit))
        if advice.paste:
            yield from ("### The lines to paste", "\n".join(["```python", *map(masked, advice.paste), "```"]))
        if self.money:
            yield markdown(self.money, "##")


def opening(advice: Advice, misses: Sequence[Explanation], parts: Parts) -> Opening:
    own = [miss for miss in misses if advice.row and miss.strategy == advice.row.name and miss.lost]
    return Opening(advice, [_example(miss) for miss in own[:_EXAMPLES]], _money(parts, advice.requests_per_month))


def _example(miss: Explanation) -> Example:
    fact = miss.lost[0]
    needed = clipped(fact.words) or (f"The answer to: {clipped(miss.question)}" if miss.question else "A fact")
    return Example(needed, fact.quote, f"Stated in {fact.turn}, needed at {miss.probe}, and {fact.fate}.")


def _money(parts: Parts, requests_per_month: int | None) -> Table | None:
    totals = {name: sum(own.values()) for name, own in parts.items()}
    if not all(totals.values()):
        return None
    sizes: dict[str, float] = {}
    for own in parts.values():
        for part, dollars in own.items():
            sizes[part] = max(sizes.get(part, 0), dollars)
    # Subtraction leaves crumbs where a part is nothing.
    ordered = sorted((part for part in sizes if sizes[part] > 1e-9), key=lambda part: -sizes[part])
    minor = [part for part in ordered if part.startswith(TOOL_RESULTS)][_TOOLS_NAMED:]
    groups = [(part, [part]) for part in ordered if part not in minor]
    if minor:
        groups.append((f"{TOOL_RESULTS}other tools", minor))
    digits = 3 if period_dollars(max(totals.values()), requests_per_month) < 10 else 2

    def cells(members: Sequence[str]) -> Iterator[str]:
        for name, own in parts.items():
            dollars = sum(own.get(part, 0) for part in members)
            yield f"{period_dollars(dollars, requests_per_month):z,.{digits}f}"
            yield percent(max(0, dollars) / totals[name])

    return Table(
        "Where the money goes",
        ["Paid for", *(column for name in parts for column in (f"{name}\nUS$", "Share"))],
        [[label, *cells(members)] for label, members in [*groups, ("Total", ordered)]],
        [f"For {period(requests_per_month)}. A message is paid for at each request that sends it, less when cached."],
    )


@dataclass(frozen=True)
class Report:
    manifest: Manifest
    label: Labels
    before_after: Table | None
    """It comes first, with its plot, in the report of a comparison."""
    opening: Opening
    tables: Sequence[Table]
    plots: dict[str, Plot]
    misses: Sequence[Explanation]
    quotes: bool

    @property
    def misses_table(self) -> Table:
        title, own = f"The worst misses of {self.label(self.misses[0].strategy)}", self.misses
        if self.quotes:
            rows = [[miss.probe, miss.question, fact.fate, fact.text[:300]] for miss in own for fact in miss.facts]
            return Table(title, ["Probe", "Question", "Fact's fate", "Stated as"], rows, (), range(4))
        command = shlex.join(["memtrial", "explain", "DIR", "--strategy", own[0].strategy, "--probe", own[0].probe])
        note = (
            f"This report quotes no message of the log. To read a miss where the run's folder is: {command}. "
            "memtrial report --quote puts them into the report."
        )
        rows = [[miss.probe, fact.turn, fact.fate] for miss in own for fact in miss.lost]
        return Table(title, ["Probe", "Fact stated in", "Its fate"], rows, [note], range(3))

    @property
    def leading_plot(self) -> str:
        """The one that comes before the tables."""
        return "search" if "search" in self.plots else "bill"

    @property
    def later_plots(self) -> list[str]:
        """Those that come after the tables."""
        return [name for name in self.plots if name not in (self.leading_plot, "before_after")]

    def write(self, folder: Path) -> Path:
        drawn = {name: plot.svg for name, plot in self.plots.items()}
        page = html("page.jinja", report=self, drawn=drawn, method=method_table(self.manifest, self.label))
        # report.md is first, as the plots are known by its links.
        texts = {folder / "report.md": self._markdown(), folder / "report.html": page}
        texts |= {folder / "plots" / f"{name}.svg": svg for name, svg in drawn.items()}
        refuse_foreign(texts, report_files(folder).__contains__)
        write_files(folder, {path: text.encode() for path, text in texts.items()}, earlier=report_files(folder))
        return folder / "report.html"

    def _markdown(self) -> str:
        def plot(name: str) -> list[str]:
            return [_plot_markdown(name, self.plots[name])] if name in self.plots else []

        parts = [
            f"# Memory strategies on {escape(self.manifest.corpus.title)}",
            *([markdown(self.before_after, "##")] if self.before_after else []),
            *plot("before_after"),
            *self.opening.markdown(),
            *plot(self.leading_plot),
            *(markdown(table, "##") for table in self.tables),
            *(_plot_markdown(name, self.plots[name]) for name in self.later_plots),
        ]
        if self.misses:
            parts.append(markdown(self.misses_table, "##"))
        return "\n\n".join([*parts, markdown(method_table(self.manifest, self.label), "##")]) + "\n"


def _plot_markdown(name: str, plot: Plot) -> str:
    return f"## {plot.heading}\n\n![{plot.heading}](plots/{name}.svg)\n\n{plot.caption}"


def said_once(advice: Advice, tables: Sequence[Table]) -> Iterator[Table]:
    """Each table without the notes that the page has had by then."""
    said = set(advice.certainty)
    for table in tables:
        yield replace(table, notes=[note for note in table.notes if note not in said])
        said.update(table.notes)


def method_table(manifest: Manifest, label: Labels) -> Table:
    def listed(values: dict[str, object]) -> str:
        return ", ".join(f"{key} {value}" for key, value in values.items() if value not in (None, "None", ""))

    corpus, reader = manifest.corpus, manifest.models["reader"]
    strategies = {
        label(arm.spec): ". ".join(filter(None, [arm.spec * (label(arm.spec) != arm.spec), listed(arm.parameters)]))
        for arm in manifest.arms
    }
    rows = [
        ["Corpus", f"{corpus.title}: {corpus.credit}. Hash {corpus.hash[:12]}, seed {manifest.settings['seed']}."],
        ["A request", _REQUESTS[corpus.per]],
        ["Evidence recall", "The share of the facts that an answer needs which reached the prompt."],
        ["Irrelevant context", "The share of memory tokens from turns that are off topic and support no fact."],
        ["TTFT", "Recall, packing and the model, to the first token with content. Strategies were interleaved."],
        ["Intervals", "95%, paired on the same probes, by dialogue: t-intervals for means, a bootstrap for medians."],
        ["Reader", listed(reader) if reader else "None: tokens and relevance only."],
        ["Tokenizer", manifest.models["tokenizer"]],
        ["Embedder", manifest.models["embedder"]],
        *([name, text] for name, text in strategies.items() if text),
        ["Machine", listed(manifest.machine)],
        ["Started", manifest.started],
        ["Versions", listed(dict(manifest.versions))],
    ]
    return Table("Method", ["", ""], rows, text_columns=(0, 1))
