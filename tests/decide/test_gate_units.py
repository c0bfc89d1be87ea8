"""Baselines per turn, and runs per call."""

import json
from pathlib import Path

import pytest

import memtrial
from memtrial.api.gate import gate

LOG = Path(__file__).parents[1] / "released/v1/log.jsonl"


@pytest.fixture(autouse=True)
def away_from_the_projects_config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def measure(corpus, out, strategies=("buffer", "window:messages=4"), **options):
    return memtrial.run(corpus, strategies, reader="none", timed=0, out=out, **options)


def test_a_baseline_in_the_other_unit_is_to_be_renewed(tmp_path):
    calls, turns = measure(LOG, tmp_path / "calls"), measure(LOG, tmp_path / "turns", per="turn")
    assert (calls.figures.corpus.per, turns.figures.corpus.per) == ("call", "turn")
    for run, baseline in ((calls, turns), (turns, calls)):
        with pytest.raises(memtrial.MemtrialError, match=r"(?s)per \w+.* in the baseline and .*renew the baseline"):
            gate(run.folder, baseline.folder, None)


@pytest.mark.parametrize("greeting", [[], [{"role": "assistant", "content": "Hello."}]])
def test_a_log_of_questions_without_replies_is_measured_by_turn(tmp_path, greeting):
    log = tmp_path / "questions.jsonl"
    log.write_text("\n".join(json.dumps([*greeting, {"role": "user", "content": text}]) for text in ("Why?", "How?")))
    corpus = measure(log, tmp_path / "default").figures.corpus
    assert (corpus.per, corpus.probes) == ("turn", 2)
    assert corpus == measure(log, tmp_path / "turns", per="turn").figures.corpus
    with pytest.raises(memtrial.MemtrialError, match=r"questions\.jsonl has no reply.*--per turn"):
        measure(log, tmp_path / "calls", per="call")
