"""Puts the report together, as one self-contained HTML page and as Markdown."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from memtrial.analysis.explain import Explanation
from memtrial.folder.ownership import refuse_foreign, report_files, write_files
from memtrial.output.markdown import escape, markdown
from memtrial.report.opening import Opening
from memtrial.report.plots import Plot
from memtrial.schema.manifest import Manifest
from memtrial.schema.masking import masked
from memtrial.schema.table import Table

_TEMPLATES = Environment(
    loader=PackageLoader("memtrial.report", "."),
    autoescape=True,
    undefined=StrictUndefined,
    # Markup is a plot or a macro's output, whose texts are masked already.
    finalize=lambda value: masked(value) if type(value) is str else value,
)
_REQUESTS = {
    "call": "A model call. The task and the newest step are always sent, outside the budget.",
    "turn": "A user's turn. The calls of a tool loop after it are not measured.",
    "probe": "One of the corpus's own probes.",
    None: "A user's turn, or one of the corpus's own probes.",
}


@dataclass(frozen=True)
class Report:
    manifest: Manifest
    opening: Opening
    tables: Sequence[Table]
    plots: dict[str, Plot]
    misses: Sequence[Explanation]

    def write(self, folder: Path) -> Path:
        page = _TEMPLATES.get_template("page.jinja").render(report=self, method=method_table(self.manifest))
        # report.md is first, as the plots are known by its links.
        texts = {folder / "report.md": self._markdown(), folder / "report.html": page}
        texts |= {folder / "plots" / f"{name}.svg": plot.svg for name, plot in self.plots.items()}
        refuse_foreign(texts, report_files(folder).__contains__)
        write_files(folder, {path: text.encode() for path, text in texts.items()}, earlier=report_files(folder))
        return folder / "report.html"

    def _markdown(self) -> str:
        parts = [
            f"# Memory strategies on {escape(self.manifest.corpus.title)}",
            *self.opening.markdown(),
            *(_plot_markdown(name, plot) for name, plot in self.plots.items() if name == "bill"),
            *(markdown(table, "##") for table in self.tables),
            *(_plot_markdown(name, plot) for name, plot in self.plots.items() if name != "bill"),
        ]
        if self.misses:
            rows = [
                [miss.probe, miss.question, fact.fate, fact.text[:300]] for miss in self.misses for fact in miss.facts
            ]
            columns = ["Probe", "Question", "Fact's fate", "Stated as"]
            parts.append(
                markdown(Table(f"The worst misses of {self.misses[0].strategy}", columns, rows, (), range(4)), "##")
            )
        return "\n\n".join([*parts, markdown(method_table(self.manifest), "##")]) + "\n"


def _plot_markdown(name: str, plot: Plot) -> str:
    return f"## {plot.heading}\n\n![{plot.heading}](plots/{name}.svg)\n\n{plot.caption}"


def tables_html(tables: Sequence[Table]) -> str:
    return _TEMPLATES.get_template("tables.jinja").render(tables=tables)


def method_table(manifest: Manifest) -> Table:
    def listed(values: dict[str, object]) -> str:
        return ", ".join(f"{key} {value}" for key, value in values.items() if value not in (None, "None", ""))

    corpus, reader = manifest.corpus, manifest.models["reader"]
    rows = [
        ["Corpus", f"{corpus.title}: {corpus.credit}. Hash {corpus.hash[:12]}, seed {manifest.settings['seed']}."],
        ["A request", _REQUESTS[corpus.per]],
        ["Evidence recall", "The share of the facts that an answer needs which reached the prompt."],
        ["Irrelevant context", "The share of memory tokens from turns that are off topic and support no fact."],
        ["TTFT", "Recall, packing and the model, to the first token with content. Strategies were interleaved."],
        ["Intervals", "95% t-intervals, paired on the same probes, with the dialogue as the unit of independence."],
        ["Reader", listed(reader) if reader else "None: tokens and relevance only."],
        ["Tokenizer", manifest.models["tokenizer"]],
        ["Embedder", manifest.models["embedder"]],
        *([spec, text] for spec, text in {arm.spec: listed(arm.parameters) for arm in manifest.arms}.items() if text),
        ["Machine", listed(manifest.machine)],
        ["Started", manifest.started],
        ["Versions", listed(dict(manifest.versions))],
    ]
    return Table("Method", ["", ""], rows, text_columns=(0, 1))
