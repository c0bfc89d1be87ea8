"""What version 2 of each format stored opens whole."""

import json
import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from agents import Recorder, agent_with, say
from langchain.agents import create_agent
from langgraph.checkpoint.sqlite import SqliteSaver
from typer.testing import CliRunner

import memtrial
from memtrial.cli import app

FROZEN = Path(__file__).parent / "v2"
OFFLINE = {"reader": "none", "tokenizer": "HuggingFaceTB/SmolLM2-135M-Instruct", "timed": 0}
THREAD = {"configurable": {"thread_id": "t"}}
ROWS = {row["name"]: row for row in json.loads((FROZEN / "run/summary.json").read_text())["rows"]}


def restored(dump, target):
    with closing(sqlite3.connect(target)) as database:
        database.executescript((FROZEN / dump).read_text())
    return target


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = shutil.copytree(FROZEN / "run", tmp_path / "run")
    for name in ("records", "replies"):
        restored(f"run/{name}.sql", folder / f"{name}.sqlite")
    return memtrial.load(folder)


def test_a_run_has_one_record_for_each_call_and_its_figures(run):
    figures = ["memory_tokens", "prompt_tokens", "total_tokens", "embed_tokens", "evidence_recall"]
    scored_again = run.probes.groupby("strategy")[figures].mean()
    for name, row in ROWS.items():
        assert list(scored_again.loc[name]) == pytest.approx([row[figure] for figure in figures])
    assert len(run.probes) == 16 * len(ROWS) and len(run.timings) == 2 * len(ROWS)
    assert "Thank you." not in set(run.probes["question"])


def test_a_run_shows_a_call_as_it_was_sent(run, capsys):
    last = run.probes["probe"].iloc[-2]
    run.explain("buffer", last, full=True)
    whole = capsys.readouterr().out
    run.explain("vector", last, full=True)
    shortened = capsys.readouterr().out
    assert whole.count("swept") == 14 and 0 < shortened.count("swept") < 14


def test_a_run_is_reported_and_priced_as_it_was(run):
    assert f"| Total | {ROWS['buffer']['usd_cached']:.3f} |" in run.report().with_suffix(".md").read_text()
    assert len(run.export()) == 3
    # At other prices, the gate works the bill out again from the records.
    baseline = json.loads((FROZEN / "run/summary.json").read_text())
    baseline["tariff"]["chat"]["input"] *= 2
    baseline["rows"] = [{**row, "usd_repaired": 99, "repair_calls": 1} for row in baseline["rows"]]
    Path("memtrial-gate.toml").write_text("[tolerance]\nbill = 0.00001\ntokens = 0.00001\n[latency]\nfloor_ms = 1000")
    Path("baseline.json").write_text(json.dumps(baseline))
    memtrial.assert_no_regression(run, "baseline.json")
    baseline["rows"][2]["usd_cached"] *= 0.999
    Path("baseline.json").write_text(json.dumps(baseline))
    with pytest.raises(AssertionError, match="compact: cached bill"):
        memtrial.assert_no_regression(run, "baseline.json")


def test_a_new_run_in_its_folder_keeps_it(run):
    before = run.probes
    again = memtrial.run(FROZEN / "log.jsonl", "buffer", limit=2, out=run.folder, **OFFLINE)
    assert again.figures.rows[0].prompt_tokens == ROWS["buffer"]["prompt_tokens"]
    assert memtrial.load(run.folder / "earlier/1").probes.equals(before)


@pytest.mark.parametrize(("per", "probes"), [("call", 16), ("turn", 8)])
def test_a_native_corpus_keeps_both_kinds_of_probes(tmp_path, per, probes):
    [row] = memtrial.run(FROZEN / "corpus.jsonl", "buffer", per=per, out=tmp_path, **OFFLINE).figures.rows
    assert row.probes == probes
    if per == "call":
        figures = ("probes_with_facts", "prompt_tokens", "billed_tokens")
        assert [row[figure] for figure in figures] == [ROWS["buffer"][figure] for figure in figures]


def test_tunes_commands_ask_for_a_new_baseline_and_then_keep_its_limits(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FROZEN, tmp_path / "project"))
    config = Path("tune/memtrial-gate.toml")
    measure, gate = (line.split()[2:] for line in config.read_text().splitlines()[1:3])
    assert CliRunner().invoke(app, measure).exit_code == 0
    refusal = CliRunner().invoke(app, gate).exception
    assert isinstance(refusal, memtrial.MemtrialError) and "renew the baseline" in str(refusal)
    shutil.copy("runs/gate/summary.json", "tune/baseline.json")
    verdict = CliRunner().invoke(app, gate)
    assert re.search(r"≤ US\$0.744 +(ok|FAIL)", verdict.output)


def test_a_thread_goes_on_with_its_signed_thinking(tmp_path):
    def signatures_sent(saver, earlier=()):
        # With dates, only the stored call can show that the prompt before the thinking is unchanged.
        model, memory = Recorder(), memtrial.MemoryMiddleware("buffer", dates=True)
        agent = create_agent(model, middleware=[memory], checkpointer=saver)
        state = agent.invoke({"messages": [*earlier, ("user", "What is my code?")]}, THREAD)
        assert len(state["messages"]) == 6
        blocks = (block for message in model.calls[-1] if message.type == "ai" for block in message.content)
        return [block["signature"] for block in blocks if "signature" in block]

    with SqliteSaver.from_conn_string(restored("checkpoint.sql", tmp_path / "checkpoint.db")) as saver:
        assert signatures_sent(None, saver.get(THREAD)["channel_values"]["messages"]) == []
        assert signatures_sent(saver) == ["sig0", "sig1"]


@pytest.mark.parametrize("spec", ["store", "profile", "warmup"])
def test_a_memory_is_recalled_in_another_thread(tmp_path, spec):
    with memtrial.open_store(f"sqlite:///{restored('store.sql', tmp_path / 'store.db')}") as store:
        agent, model = agent_with(spec, store=store)
        say(agent, "Which locker is mine?", "new", user_id=f"ada-{spec}")
    assert any("LK-4410" in message.text for message in model.calls[-1])
