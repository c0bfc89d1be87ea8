"""What the table of all strategies says of faulty prompts and failed calls."""

from pathlib import Path

from msgspec.structs import replace

from memtrial.replay.folder.files import read_summary
from memtrial.report.run_tables import strategies_table
from memtrial.schema.table import ABSENT

RELEASED = read_summary(Path(__file__).parents[1] / "released/v1/run/summary.json")


def table_with(**figures):
    return strategies_table(replace(RELEASED, rows=[replace(RELEASED.rows[0], **figures)]))


def fault_cells(**figures):
    table = table_with(**figures)
    return [table.rows[0][table.columns.index(name)] for name in ("Invalid", "Over\nbudget", "Refused")]


def test_each_kind_has_its_own_column():
    cells = fault_cells(invalid_prompts=0.3, malformed_prompts=0.1, budget_exceeded=0.2, provider_rules=0.4)
    assert cells == ["10.0%", "20.0%", "40.0%"]


def test_a_figure_that_a_summary_lacks_is_a_dash():
    assert fault_cells(invalid_prompts=0.2, budget_exceeded=0.2) == [ABSENT, "20.0%", ABSENT]


def test_failed_model_calls_are_named():
    assert "5 of its own model calls failed" in " ".join(table_with(llm_failures=0.5, probes=10).notes)
