"""The table of what `tune` might have chosen under a lower limit on recall."""

from memtrial.decide.lower_limits import Tried, name_of
from memtrial.schema.table import Table, count, percent, signed


def lower_limit_tables(tried: Tried) -> list[Table]:
    rows = [
        [
            *(name_of(trial), f"{limit:.0%}", percent(trial.evidence_recall), percent(trial.repair_calls)),
            *(signed(trial.bill_change), count(trial.dialogues)),
        ]
        for limit, trial in tried.under_lower_limits()
    ]
    columns = ["Cheapest candidate", "--min-recall", "Recall", "Repair\ncalls", "Change in\nthe bill", "Dialogues"]
    note = "These figures are from the search. The best of many looks better there than it will on other dialogues."
    table = Table("What a lower limit on recall would save", columns, rows, [note])
    has_repairs = any(trial.repair_calls is not None for trial in tried.trials)
    return [table if has_repairs else table.without("Repair\ncalls")] if rows else []
