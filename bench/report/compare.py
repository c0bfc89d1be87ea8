"""Two runs side by side."""

from collections.abc import Callable

from memtrial.schema.row import METRICS
from memtrial.schema.summary import Summary, differences, rows_by_name
from memtrial.schema.table import ABSENT, Table, count, dollars, milliseconds, percent, signed

_FIGURES: dict[str, tuple[str, Callable[[float | None], str]]] = {
    "prompt_tokens": ("prompt tokens", count),
    "total_tokens": ("total tokens", count),
    "usd_cached": ("cached bill, US$", dollars),
    "usd_repaired": ("bill after repairs, US$", dollars),
    "repair_calls": ("repair calls", percent),
    "evidence_recall": ("recall", percent),
    "name_recall": ("recall of names", percent),
    "line_recall": ("recall of lines", percent),
    "irrelevant_ratio": ("irrelevant ratio", percent),
    "ttft_p50_ms": ("TTFT p50, ms", milliseconds),
    "ttft_p95_ms": ("TTFT p95, ms", milliseconds),
    **{name: (metric.heading, metric.spell) for name, metric in METRICS.items() if metric.heading},
}


def compare_runs(first: Summary, second: Summary) -> Table:
    ours, theirs = rows_by_name(first), rows_by_name(second)
    rows = []
    for name in {**ours, **theirs}:
        for figure, (label, spell) in _FIGURES.items():
            a, b = (getattr(side.get(name), figure, None) for side in (ours, theirs))
            if a is None and b is None:
                continue
            if a is None or b is None:
                change = ABSENT
            else:
                change = signed(b - a, " pt") if spell is percent else signed(b / a - 1 if a else None)
            rows.append([name if figure == "prompt_tokens" else "", label, spell(a), spell(b), change])
    notes = [f"The runs differ: {what} is {a} in A and {b} in B." for what, a, b in differences(first, second)]
    if first.machine != second.machine:
        notes.append("The runs were made on different machines, so their times are not comparable.")
    if first.tariff != second.tariff:
        notes.append("The runs were priced differently, so their bills are not comparable.")
    title = f"A on {first.corpus.title}, B on {second.corpus.title}"
    return Table(title, ["Strategy", "Figure", "A", "B", "Change"], rows, notes, text_columns=(0, 1))
