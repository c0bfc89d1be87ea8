"""Strategies by kind of question, for one run or several."""

from collections.abc import Sequence

from memtrial.schema.labels import Labels
from memtrial.schema.summary import KindRow, Summary
from memtrial.schema.table import ABSENT, Table, count

FIGURES = {
    "recall": ("evidence_recall", "Recall"),
    "f1": ("f1", "Answers' F1"),
    "judged": ("judged_correct", "Correct answers (model-labelled)"),
}
_ABSTAINED = "abstained_rightly"


def kind_tables(summaries: Sequence[Summary]) -> list[Table]:
    return [table for figure in FIGURES if (table := kind_table(summaries, figure))]


def kind_table(summaries: Sequence[Summary], figure: str) -> Table | None:
    """None if no run measured that figure."""
    field, title = FIGURES[figure]
    fields = (field,) if figure == "recall" else (field, _ABSTAINED)
    measured = [own for own in summaries if any(row.figure == field for row in own.kinds)]
    if not measured:
        return None
    found = [{(row.name, _column(row)): row for row in own.kinds if row.figure in fields} for own in measured]
    kinds, rows = sorted({kind for cells in found for _, kind in cells}), []
    for summary, cells, run in zip(measured, found, _names(measured), strict=True):
        counts = [max((row.probes for (_, own), row in cells.items() if own == kind), default=None) for kind in kinds]
        rows.append([f"Questions{run}", *map(count, counts)])
        for name in (row.name for row in summary.rows if not row.error):
            rows.append([Labels(summary)(name) + run, *(_cell(cells.get((name, kind))) for kind in kinds)])
    corpora = ", ".join(dict.fromkeys(summary.corpus.title for summary in measured))
    notes = ["In per cent, with 95% intervals by dialogue."]
    if any(run.startswith(" (run ") for run in _names(measured)):
        notes.append("Runs are numbered in the order given, of those that measured this.")
    if any(row.figure == _ABSTAINED for cells in found for row in cells.values()):
        notes.append("Unanswerable questions have the share on which the reader abstained.")
    return Table(f"{title} by kind of question on {corpora}", ["Strategy", *kinds], rows, notes)


def _column(row: KindRow) -> str:
    return f"{row.kind}\n(unanswerable)" if row.figure == _ABSTAINED else row.kind


def _cell(row: KindRow | None) -> str:
    if row is None:
        return ABSENT
    interval = f" [{row.interval[0] * 100:.0f}–{row.interval[1] * 100:.0f}]" if row.interval else ""
    return f"{row.value * 100:.1f}{interval}"


def _names(summaries: Sequence[Summary]) -> list[str]:
    """What follows each strategy's name, to tell the runs apart: the settings in which they differ, or a number."""
    settings = [
        (
            own.corpus.name,
            ", ".join(f"@{budget}" for budget in own.settings.get("budgets", ()) if budget) or "no budget",
            (own.models.get("reader") or {}).get("model", "no reader"),
        )
        for own in summaries
    ]
    differing = [values for values in zip(*settings, strict=True) if len(set(values)) > 1]
    names = [", ".join(own) for own in zip(*differing, strict=True)]
    if len(set(names)) < len(summaries):
        names = [f"run {number}" for number in range(1, len(summaries) + 1)]
    return [f" ({name})" * (len(summaries) > 1) for name in names]
