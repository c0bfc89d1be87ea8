"""The docs' tables that draw on several runs: the findings, and `fusion`'s curves, ablation and embedder."""

from collections.abc import Callable

from memtrial.report.render import grid
from memtrial.schema.table import Table, percent, signed, span

Results = Callable[[str], dict]


def ablation(results: Results) -> str:
    def points(change: dict) -> str:
        return f"{signed(change['value'], '')} ({span(change['interval'])})"

    sgd, *others = (results(f"ablation-{corpus}")["without"] for corpus in ("sgd", "locomo", "support"))
    lines = [
        [
            part,
            points(changes["evidence_recall"]),
            signed(changes["irrelevant_ratio"]["value"], ""),
            signed(changes["prompt_tokens"]["value"] / 100, "", digits=0),
            *(points(other[part]["evidence_recall"]) for other in others),
        ]
        for part, changes in sgd.items()
    ]
    columns = ["Without", "SGD: recall", "irrelevant", "tokens", "LoCoMo: recall", "support: recall"]
    return grid(Table("", columns, lines))


def embedders(results: Results) -> str:
    int8, full = (
        {row["name"]: percent(row["evidence_recall"]) for row in results(name)["rows"]}
        for name in ("locomo-test", "float-embedder")
    )
    lines = [["vector", int8["vector"], full["vector"]]]
    return grid(Table("", ["Evidence recall", "8-bit ONNX", "sentence-transformers"], lines))


def curves(results: Results, names: list[str]) -> str:
    """Each run's first row is `buffer`, and the others are `fusion` at rising caution."""
    lines = [
        [
            name.removeprefix("curve-"),
            row["strategy"].rpartition("=")[2].rstrip(")"),
            _change(before, row, "memory_tokens"),
            _change(before, row, "irrelevant_ratio"),
            percent(row["evidence_recall"]),
        ]
        for name in names
        for before, *rows in [results(name)["rows"]]
        for row in rows
    ]
    table = grid(Table("", ["Corpus", "Caution", "Memory tokens", "Irrelevant context", "Recall"], lines))
    return f"`make results ARGS='{' '.join(names)}'`. Changes are against `buffer`.\n\n{table}"


FINDINGS = {
    "sgd": ("Customer service (sgd)", "fusion"),
    "crosswoz": ("Customer service in Chinese (crosswoz-test)", "fusion"),
    "structflow": ("Short general chat (structflow)", "fusion"),
    "locomo-test": ("Long chats, at 1,000 tokens (locomo-test)", "fusion"),
    "longmemeval": ("Very long histories, at 2,000 tokens (longmemeval)", "fusion"),
    "tau2": ("A service agent (tau2)", "fusion"),
    "entire": ("Claude Code (entire)", "compact"),
}


def findings(results: Results) -> str:
    lines = []
    for name, (label, strategy) in FINDINGS.items():
        rows = {row["name"]: row for row in results(name)["rows"]}
        changes = [_change(rows["buffer"], rows[strategy], figure) for figure in ("memory_tokens", "irrelevant_ratio")]
        lines.append([label, strategy, *changes, percent(rows[strategy]["evidence_recall"])])
    columns = ["Against sending the whole history", "Strategy", "History sent", "Irrelevant context", "Recall"]
    return grid(Table("", columns, lines, text_columns=(0, 1)))


def _change(before: dict, after: dict, figure: str) -> str:
    return signed(after[figure] / before[figure] - 1) if before.get(figure) else "–"
