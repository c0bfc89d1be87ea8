"""What `make bench` prints, and when the claim is judged."""

from pathlib import Path

import first_run
import pytest
from msgspec.structs import replace

import memtrial
from memtrial.replay.folder.files import read_summary
from memtrial.report.render import print_tables
from memtrial.report.run_tables import before_after_tables, run_tables
from memtrial.schema import defaults

RESULTS = Path(__file__).parents[2] / "results"
COUNT_ONLY = {"reader": "none", "timed": 0, "limit": 6}


@pytest.fixture(scope="module")
def sgd():
    return read_summary(Path(__file__).with_name("summary.json"))


@pytest.fixture(scope="module")
def agent(tmp_path_factory):
    out = tmp_path_factory.mktemp("agent")
    return memtrial.run("coding", ["buffer", "window", "mask"], price="claude-sonnet-4-5", out=out, **COUNT_ONLY)


@pytest.mark.parametrize("name", ["visits-8", "tau2", "swe"])
def test_a_runs_tables_fit_100_columns_unbroken(name, capsys):
    tables = run_tables(read_summary(RESULTS / f"{name}.json"))
    print_tables(tables)
    lines = capsys.readouterr().out.splitlines()
    assert max(map(len, lines)) <= 100
    assert sum(line.startswith("───") for line in lines) == len(tables)


def test_make_bench_ends_on_one_screen(sgd, agent, capsys):
    print_tables(run_tables(sgd))
    first_run.finish(agent, agent)
    lines = capsys.readouterr().out.splitlines()
    first_words = {line.partition(" ")[0] for line in lines}
    assert set(defaults.STRATEGIES) <= first_words and first_words.isdisjoint(defaults.CONTROLS)
    assert len(lines) <= 45 and sum("Before and after" in line for line in lines) == 1
    assert any("The bill for 1,000 model calls" in line for line in lines)
    assert lines[-1].endswith("report.html") and (agent.folder / "report.html").exists()


def test_a_control_is_never_after(agent, tmp_path):
    assert [comparison.after for comparison in agent.figures.comparisons] == ["window"]
    assert not memtrial.run("coding", ["buffer", "mask"], out=tmp_path / "a", **COUNT_ONLY).figures.comparisons
    with pytest.raises(memtrial.MemtrialError, match="mask is a control"):
        memtrial.run("coding", ["buffer", "mask"], after="mask", out=tmp_path / "b", **COUNT_ONLY)


def test_no_other_pair_is_held_to_the_claim(agent):
    assert {line.claim for line in agent.figures.comparisons[0].lines} == {None}
    assert "Claim" not in before_after_tables(agent.figures)[0].columns


@pytest.mark.parametrize(
    ("after", "recall", "expected"),
    [("fusion", 0.95, "reproduced"), ("fusion", 0.949, "not reproduced"), ("fusion_plugin:Mine", 1.0, None)],
)
def test_the_claim_needs_fusion_and_its_recall(sgd, after, recall, expected):
    stored = sgd.comparisons[0]
    lines = [replace(line, after=recall) if line.figure == "evidence_recall" else line for line in stored.lines]
    (table,) = before_after_tables(replace(sgd, comparisons=[replace(stored, after=after, lines=lines)]))
    tokens = next(dict(zip(table.columns, row, strict=True)) for row in table.rows if row[0].startswith("Tokens"))
    assert tokens.get("Verdict") == expected
