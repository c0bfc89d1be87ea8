from pathlib import Path

import pandas as pd
import pytest
from helpers import chat, cli, context_of

import memtrial
from memtrial.report.explain import explain
from memtrial.report.plots.data import pareto
from memtrial.running.grids import expand_grid
from memtrial.schema.dialogue import Case, Dialogue, Fact, Probe, ProbeLabels
from memtrial.schema.manifest import Arm
from memtrial.schema.records import Record, Sizes
from memtrial.scoring.replayed import Replayed

QUICK = {"reader": "none", "limit": 5, "timed": 0}


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    strategies = ["buffer", "window", "vector", "oracle"]
    return memtrial.sweep("support", strategies, budgets=[200, 4000], out=tmp_path_factory.mktemp("sweep"), **QUICK)


def test_a_sweep_gives_what_single_runs_give(swept, tmp_path):
    rows = swept.summary.set_index("strategy")
    assert list(rows.index[:3]) == ["buffer", "window @200", "window @4000"]
    alone = memtrial.run("support", ["buffer", "vector"], budget=200, out=tmp_path, **QUICK).summary.iloc[1]
    assert rows.loc["vector @200"].drop("label").equals(alone.drop(["strategy", "label"]))


def test_grids():
    assert expand_grid("decay:rate=0.8|0.9,turns=5") == ["decay:rate=0.8,turns=5", "decay:rate=0.9,turns=5"]
    assert expand_grid("fusion:long=bm25|vector") == ["fusion:long=bm25", "fusion:long=vector"]
    assert expand_grid("cached:memory=(decay:turns=1|2,rate=1)")[1] == "cached:memory=(decay:turns=2,rate=1)"


def test_flags_override_the_experiment_file(tmp_path):
    example = Path(__file__).parents[2] / "examples/experiment.toml"
    assert cli("sweep", example, "--limit", 1, "--budget", "100,200", "--timed", 0, "--out", tmp_path).returncode == 0
    summary = memtrial.load(tmp_path).summary
    assert (len(summary), set(summary.budget.dropna())) == (11, {100, 200})


def test_recommend_takes_the_cheapest_that_fits_and_never_the_oracle(swept):
    assert swept.recommend(min_recall="100%").strategy == "buffer"
    cheap = swept.recommend(min_recall=0.2, by="tokens")
    assert (cheap.strategy, cheap.budget) == ("window", 200)
    result = cli("recommend", swept.folder, "--max-prompt-tokens", 100)
    assert result.returncode == 1 and "No configuration meets" in result.stdout
    with pytest.raises(memtrial.MemtrialError, match="no TTFT"):
        swept.recommend(max_p95_ms=500)


def test_the_frontier_drops_dominated_rows():
    rows = pd.DataFrame({"total_tokens": [3, 1, 2, 2, 4], "evidence_recall": [0.5, 0.2, 0.4, 0.6, 0.9]})
    assert list(pareto(rows).index) == [1, 3, 4]


@pytest.mark.parametrize(
    ("spec", "budget", "fate", "marks"),
    [
        ("buffer", None, "kept", ["evidence", "irrelevant", "irrelevant", "irrelevant", "on topic", "on topic"]),
        ("window:messages=2", None, "never selected", ["on topic", "on topic"]),
        ("decay", 10, "cut by the budget", ["irrelevant", "on topic"]),
        ("summary:summariser=model,recent=2,every=6", None, "summarised away", ["unjudged", "on topic", "on topic"]),
    ],
)
def test_explain_says_why_a_fact_was_lost(spec, budget, fate, marks):
    turns = tuple(chat("code A-17", *"bcdef", "question"))
    dialogue = Dialogue("d", turns, (Probe("p", 6, turns[6:]),))
    case = Case(dialogue, {"p": ProbeLabels((Fact((0,), ("A-17",)),), ("y",))}, tuple(map(tuple, "xxxxyyy")))
    record = Record(context_of(spec, turns[:6], budget=budget))
    explained = explain(Replayed(Arm(spec, spec, budget, {}, ""), case, Sizes([5] * 7, [5]), [record]), "p", str)
    assert ([line.mark for line in explained.prompt], explained.facts[0].fate) == ([*marks, "question"], fate)


def test_compare_shows_changes_and_names_differences(swept, tmp_path):
    memtrial.run("support", ["buffer", "decay"], out=tmp_path, **QUICK)
    shown = cli("compare", swept.folder, tmp_path / "summary.json").stdout
    assert "+0.0%" in shown and "decay" in shown and "the budget is 200, 4000 in A and none in B" in shown


def test_frames_agree_with_the_summary_and_survive_parquet(swept, tmp_path):
    means = swept.probes.groupby("strategy", sort=False).evidence_recall.mean()
    assert list(means) == pytest.approx(list(swept.summary.evidence_recall), abs=1e-6)
    swept.export("parquet", tmp_path)
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "probes.parquet"), swept.probes)
