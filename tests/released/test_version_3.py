"""What version 3 of the native corpus and of `records.sqlite` stored opens whole."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import memtrial

FROZEN = Path(__file__).parent / "v3"
ROWS = {row["name"]: row for row in json.loads((FROZEN / "run/summary.json").read_text())["rows"]}


def test_a_run_has_its_figures_its_prompts_and_a_report(tmp_path, capsys):
    folder = shutil.copytree(FROZEN / "run", tmp_path / "run")
    with closing(sqlite3.connect(folder / "records.sqlite")) as database:
        database.executescript((folder / "records.sql").read_text())
    run, figures = memtrial.load(folder), ["memory_tokens", "prompt_tokens", "evidence_recall"]
    scored_again = run.probes.groupby("strategy")[figures].mean()
    for name, row in ROWS.items():
        assert list(scored_again.loc[name]) == pytest.approx([row[figure] for figure in figures])
    run.explain("decay", run.probes["probe"].iloc[-1], full=True)
    assert "placeholder" in capsys.readouterr().out and run.report().exists()


def test_a_corpus_has_the_same_content(tmp_path):
    run = memtrial.run(FROZEN / "corpus.jsonl", "buffer", reader="none", timed=0, tokenizer="estimate", out=tmp_path)
    assert run.figures.corpus.hash == json.loads((FROZEN / "run/summary.json").read_text())["corpus"]["hash"]
