import math
from pathlib import Path

import msgspec

import memtrial
from memtrial.schema.row import METRICS, Metric, Row

RELEASED_ORDER = ["strategy", "memory_tokens", "invalid_prompts", "timed", "latency", "name_recall", "repair_calls"]


def test_a_row_is_flat():
    row = Row(**dict.fromkeys(field.name for field in msgspec.structs.fields(Row) if field.required))
    assert [key for key in msgspec.to_builtins(row) if key in RELEASED_ORDER] == RELEASED_ORDER
    assert row["probes"] == row.probes == 0


def test_a_metric_reaches_the_row_the_frame_and_the_table(monkeypatch, tmp_path: Path):
    metric = Metric(lambda _, labels: 0.25 if labels.facts else math.nan, heading="Quarter")
    monkeypatch.setitem(METRICS, "cache_hits", metric)
    run = memtrial.run("support", ["window"], reader="none", timed=0, limit=2, tokenizer="estimate", out=tmp_path)
    assert run.figures.rows[0].cache_hits == run.probes["cache_hits"].mean() == 0.25
    assert run.table().only("Quarter").rows == [["window", "25.0%"]]
