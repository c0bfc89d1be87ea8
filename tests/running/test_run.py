"""The command, as a user runs it."""

import json
import re
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest
from helpers import cli, cli_process, command, figures, only_in_ci

import memtrial
from memtrial.corpora.corpus import open_corpus
from memtrial.schema.settings import Settings

QUICK = ("--reader", "none", "--limit", 1, "--timed", 2)
DOCS = Path(__file__).parents[2] / "docs"

PLUGINS = """
import os, pathlib, time
from memtrial.strategies import Whole
from size import SIZE

class Last:
    def __init__(self):
        self.turns = []
    def observe(self, turn):
        self.turns.append(Whole(turn.id))
    def recall(self, query):
        return self.turns[-SIZE:]

class Raises(Last):
    def recall(self, query):
        yield 1 / 0

class Invents(Last):
    def recall(self, query):
        return [Whole("t999")]

class Stalls(Last):
    started = 0
    def observe(self, turn):
        Stalls.started += not self.turns
        if Stalls.started == 3 and os.environ.get("STALL"):
            pathlib.Path("stalled").touch()
            time.sleep(300)
        super().observe(turn)
"""


@pytest.fixture
def home(tmp_path, monkeypatch):
    (tmp_path / "plugins.py").write_text(PLUGINS)
    (tmp_path / "size.py").write_text("SIZE = 2")
    # A plugin edited within a second would be taken for its compiled self.
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def summary(folder):
    return json.loads(Path(folder, "summary.json").read_text())


@pytest.mark.slow
@only_in_ci
def test_two_runs_give_identical_figures_with_and_without_cached_embeddings(home):
    first = cli_process("run", *QUICK, "--out", "a", env={"MEMTRIAL_CACHE": "cache", "PYTHONHASHSEED": "1"})
    cli_process("run", *QUICK, "--out", "b", env={"MEMTRIAL_CACHE": "cache", "PYTHONHASHSEED": "2"})
    assert first.returncode == 0, first.stderr
    assert "Before and after on support (synthetic): buffer → fusion" in first.stdout
    assert figures(summary("a")) == figures(summary("b"))
    assert [row["ttft_p50_ms"] for row in summary("a")["rows"]] == [None] * 11


@pytest.mark.slow
def test_a_killed_run_resumes_to_the_same_figures(home, monkeypatch):
    arguments = ("run", *QUICK, "--limit", 3, "--strategy", "fusion", "--strategy", "plugins:Stalls", "--out")
    cli(*arguments, "whole")
    monkeypatch.setenv("STALL", "1")
    with subprocess.Popen(command(*arguments, "killed")) as process:
        monkeypatch.delenv("STALL")
        while process.poll() is None and not Path("stalled").exists():
            time.sleep(0.05)
        second = cli(*arguments, "killed")
        process.kill()
    assert "another run is writing" in second.stderr
    with pytest.raises(memtrial.MemtrialError, match="unfinished"):
        memtrial.load("killed")

    assert cli(*arguments, "killed").returncode == 0
    assert json.loads(Path("killed/manifest.json").read_text())["reused"] == 3  # Those of fusion.
    assert figures(summary("killed")) == figures(summary("whole"))


def test_changed_code_or_settings_reuse_nothing(home):
    def tokens(*extra):
        assert "reused" not in cli("run", *QUICK, "--strategy", "plugins:Last", "--out", "run", *extra).stdout
        return summary("run")["rows"][0]["memory_tokens"]

    two = tokens()
    Path("size.py").write_text("SIZE = 9")
    assert tokens() > two > tokens("--budget", 20)


def test_a_failing_plugin_is_named_and_the_others_stay(home):
    chosen = ("--strategy", "plugins:Raises", "--strategy", "window", "--strategy", "plugins:Invents")
    result = cli("run", *QUICK, *chosen, "--out", "run")
    assert result.returncode == 2 and "Traceback" not in result.stderr
    assert re.search(r"plugins:Raises failed at probe customer-\d+/t4: ZeroDivisionError", result.stderr)
    assert re.search(r"plugins:Invents failed at probe customer-\d+/t4: unknown turn 't999'", result.stderr)
    assert [row["memory_tokens"] is not None for row in summary("run")["rows"]] == [False, True, False]


def test_the_plugin_in_the_docs_runs(home):
    source = re.search(r"```python\n(.*?)```", (DOCS / "extend.md").read_text(), re.DOTALL)[1]
    assert len(source.splitlines()) <= 20
    Path("my_memory.py").write_text(source)
    assert cli("run", *QUICK, "--strategy", "my_memory:SharedWords:turns=6", "--out", "run").returncode == 0
    assert summary("run")["rows"][0]["evidence_recall"] > 0


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (("--corpus", "nope"), "no corpus"),
        (("--budget", "0"), "greater than 0"),
        (("--before", "nope"), "cannot compare"),
        (("--strategy", "summary:summariser=model"), "--chat-model"),
        (("--tokenizer", "."), "cannot load the tokenizer"),
    ],
)
def test_bad_input_is_a_message_and_leaves_the_last_run_whole(home, bad, message):
    before = memtrial.run(strategies=["window"], reader="none", limit=1, timed=0, out="run").probes
    result = cli("run", *QUICK, *bad, "--out", "run")
    assert (result.returncode, message in result.stderr, "Traceback" in result.stderr) == (2, True, False)
    assert memtrial.load("run").probes.equals(before)


def test_records_from_a_newer_version_are_refused(home):
    memtrial.run(strategies=["window"], reader="none", limit=1, timed=0, out="run")
    with closing(sqlite3.connect("run/records.sqlite")) as database:
        database.execute("PRAGMA user_version=99")
    assert "newer memtrial" in cli("run", *QUICK, "--out", "run").stderr


def test_repeated_questions_hit_the_cache_across_writes(home):
    def hits(rate):
        run = memtrial.run(strategies=["vector"], reader="none", limit=1, timed=0, repeat_rate=rate)
        return run.summary.cache_hits[0]

    # Some questions of this dialogue repeat by themselves.
    (case,) = open_corpus(Settings(corpus="support", limit=1)).cases
    questions = [probe.query.text for probe in case.dialogue.probes]
    new = len(set(questions)) / len(questions)
    assert (hits(0), hits(1)) == pytest.approx((1 - new, 1 - new / 2), abs=1e-5)
