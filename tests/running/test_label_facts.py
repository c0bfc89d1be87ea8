"""`--label-facts` against a mock, and what is said of free chat without it."""

import json

import pytest
from endpoint import mock_endpoint
from helpers import chat

import memtrial
from memtrial.api.runs import run_values, settings_of
from memtrial.corpora.model_facts import facts_in
from memtrial.running.dry_run import estimate
from memtrial.schema.dialogue import Fact

SAID = [
    "My budget is $1,200.",
    "Noted.",
    "I can stretch a bit, to 1,600.",
    "Good.",
    "A mouse?",
    "Yes.",
    "Total?",
    "1,600.",
]
NEEDED = {"facts": [{"quotes": ["stretch a  bit, TO 1,600"], "replaces": ["budget is $1,200"]}]}
QUICK = {"reader": "none", "timed": 0, "tokenizer": "estimate"}


@pytest.fixture
def log(tmp_path):
    messages = [{"role": turn.role, "content": turn.text} for turn in chat(*SAID)]
    lines = (json.dumps({"messages": [{"role": "system", "content": f"Shop {n}"}, *messages]}) for n in range(12))
    (tmp_path / "log.jsonl").write_text(
        "\n".join(line.replace("Noted.", f"Noted {n}.") for n, line in enumerate(lines))
    )
    return tmp_path / "log.jsonl"


@pytest.fixture
def server():
    with mock_endpoint(lambda body: {"text": f"<think>{{}}</think>```json\n{json.dumps(NEEDED)}\n```"}) as started:
        yield started


def labelling(server, **more):
    return {"label_facts": True, "chat_model": "openai:gpt-4.1", "base_url": server.url, **QUICK, **more}


def test_labels_are_paid_for_once_and_then_need_no_model(server, log, tmp_path):
    options = labelling(server, label_limit=10, out=tmp_path / "run")
    with pytest.raises(memtrial.MemtrialError, match="max-cost"):
        memtrial.run(log, "buffer", max_cost=0.0175, **options)
    assert 1 < len(server.requests) < 11
    run = memtrial.run(log, "buffer", **options)
    asked = [json.dumps(request) for request in server.requests if "history" in json.dumps(request)]
    assert len(asked) == len(set(asked)) == 10
    again = memtrial.run(run.folder / "labelled.jsonl", "buffer", out=tmp_path / "again", **QUICK)
    row = again.figures.rows[0]
    assert (row.probes, row.probes_with_facts, row.probes_with_replaced) == (48, 10, 10)
    assert again.figures.corpus.hash == run.figures.corpus.hash and "model-labelled" in repr(again.table())


def test_a_dry_run_counts_the_calls_and_sends_none(server, log):
    table = estimate(settings_of(run_values(log, "buffer", **labelling(server, label_limit=7))), progress=False)
    assert table.rows[0][1] == "7" and not server.requests


def test_a_model_that_gives_no_label_is_an_error(server, log, tmp_path):
    server.usually = lambda body: {"text": "Sorry."}
    with pytest.raises(memtrial.MemtrialError, match="not the JSON"):
        memtrial.run(log, "buffer", out=tmp_path / "run", **labelling(server, label_limit=2))


def test_quotes_are_checked_against_the_text():
    *history, request = chat(*SAID[:7])
    assert facts_in(json.dumps(NEEDED), history, [request]) == (
        Fact((2,), ("stretch a bit, TO 1,600",), replaces=(Fact((0,), ("budget is $1,200",)),)),
    )
    assert facts_in('{"facts": [{"quotes": ["Total"]}]}', history, [request]) == ()
    assert facts_in('{"facts": [{"quotes": ["budget is $900"]}]}', history, [request]) is None


def test_free_chat_without_labels_gets_no_advice_to_cut(log, tmp_path):
    run = memtrial.run(log, ["buffer", "window:messages=4"], out=tmp_path / "run", **QUICK)
    tuned = memtrial.tune(log, "window", tokenizer="estimate", out=tmp_path / "tune")
    for advice in (run.recommend(), run.decision, tuned.decision):
        assert advice.strategy is None and "can't tell" in advice.text and "--label-facts" in advice.text


def test_too_few_labels_and_too_low_a_cost_limit_are_named_as_the_cause(server, log, tmp_path):
    with pytest.raises(memtrial.MemtrialError, match="one request could cost more"):
        memtrial.run(log, "buffer", max_cost=0.00001, **labelling(server, out=tmp_path / "run"))
    run = memtrial.run(log, "buffer", **labelling(server, label_limit=6, out=tmp_path / "run"))
    tuned = memtrial.tune(run.folder / "labelled.jsonl", "window", tokenizer="estimate", out=tmp_path / "tune")
    assert "--label-limit" in run.recommend().text and "--label-limit" in tuned.decision.text
