"""The docs' tables of `fusion`: its ablation, and what the faster embedder costs it."""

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
