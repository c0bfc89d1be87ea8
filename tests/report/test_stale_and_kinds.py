"""Stale prompts wherever figures are shown, and the table by kind of question."""

import json

import pytest
from endpoint import mock_endpoint

import memtrial
from memtrial.running.prompts import verdict_in
from memtrial.scoring.answers import abstains
from memtrial.strategies import Whole

QUICK = {"reader": "none", "timed": 0, "tokenizer": "estimate"}


class Some:
    kept = (0,)

    def __init__(self):
        self.ids = []

    def observe(self, turn):
        self.ids.append(turn.id)

    def recall(self, query):
        return [Whole(self.ids[n]) for n in self.kept]


@pytest.fixture
def corpus(tmp_path):
    said = ["It is on Monday.", "Noted.", "Make it Friday.", "Noted."]
    turns = [
        {"id": f"t{n}", "role": ("user", "assistant")[n % 2], "text": text, "time": "2024-03-01T10:00:00Z"}
        for n, text in enumerate(said)
    ]
    asked = {"time": "2024-03-09T10:00:00Z"}
    probes = [
        {"question": "Which day?", "kind": "update", "answer": "Friday", **asked},
        {"question": "Which day at first?", "kind": "past", "answer": "Monday", "facts": [{"turns": ["t0"]}], **asked},
        {"question": "Which room?", "kind": "none", "status": "unanswerable", **asked},
    ]
    probes[0]["facts"] = [{"turns": ["t2"], "replaces": [{"turns": ["t0"]}]}]
    lines = (json.dumps({"memtrial": 4, "id": f"d{n}", "turns": turns, "probes": probes}) for n in range(3))
    (tmp_path / "c.jsonl").write_text("\n".join(lines))
    return tmp_path / "c.jsonl"


@pytest.fixture
def run(corpus, tmp_path, monkeypatch):
    monkeypatch.setattr(memtrial, "Some", Some, raising=False)
    return lambda name: memtrial.run(corpus, ["buffer", "memtrial:Some"], out=tmp_path / name, **QUICK)


def test_stale_prompts_are_shown_explained_and_never_recommended(run, capsys):
    stale = run("a")
    stale.show()
    stale.explain("memtrial:Some")
    printed = capsys.readouterr().out
    assert "3: 100.0%" in printed and "Stale prompts" in printed and "old value" in printed
    assert "stale: sent without" in stale.report().read_text()
    assert "stale" in stale.recommend(min_recall=0.4, max_prompt_tokens=30).text


def test_the_gate_fails_when_a_lost_fact_becomes_a_stale_one(run, monkeypatch, tmp_path):
    (tmp_path / "gate.toml").write_text("[tolerance]\ntokens = 9\nbill = 9\n")
    monkeypatch.setattr(Some, "kept", (1,))
    accepted = run("a").folder / "summary.json"
    monkeypatch.setattr(Some, "kept", (0,))
    with pytest.raises(AssertionError, match="stale prompts"):
        memtrial.assert_no_regression(run("b"), accepted, tmp_path / "gate.toml")


def test_several_runs_by_kind(run):
    first, second = run("a"), run("b")
    table = memtrial.by_kind(first, second.folder)
    assert table.columns == ["Strategy", "past", "update"] and len(table.rows) == 6
    assert table.rows[:3:2] == [
        ["Questions (run 1)", "3", "3"],
        ["memtrial:Some (run 1)", "100.0 [100–100]", "0.0 [0–0]"],
    ]
    assert r"\toprule" in table.to_latex() and list(first.kinds.value) == [1, 1, 0, 1]


def test_answers_with_prompts_from_files_dates_and_no_reasoning(corpus, tmp_path):
    def reply(body):
        text = body["messages"][-1]["content"]
        if text.startswith("Grade"):
            return {"text": '<think>No.</think>{"label": "%s"}' % ("CORRECT" if "Friday / Friday" in text else "WRONG")}
        return {"text": "I couldn't find that." if "room" in text else "<think>I don't know. Monday?</think>Friday"}

    (tmp_path / "reader.txt").write_text("\ufeff{context}\r\nOn {date}: {question} {other}", newline="")
    (tmp_path / "judge.txt").write_text('Grade as {"label": …}: {gold} / {answer}')
    files = {"reader_prompt": tmp_path / "reader.txt", "judge_prompt": tmp_path / "judge.txt", "out": tmp_path / "run"}
    with mock_endpoint(reply) as server:
        models = {"reader": "openai:m", "judge": "openai:j", "base_url": server.url}
        run = memtrial.run(corpus, "buffer", answers=True, **files, **QUICK | models)
    sent = next(text for request in server.requests if "Which day?" in (text := request["messages"][0]["content"]))
    assert sent.startswith("user: [2024-03-01] It is") and sent.endswith("\nOn 2024-03-09: Which day? {other}")
    assert [cell.split()[0] for cell in memtrial.by_kind(run, figure="judged").rows[1][1:]] == ["100.0", "0.0", "100.0"]
    assert set(run.answers.answer) == {"Friday", "I couldn't find that."}


@pytest.mark.parametrize(
    ("reply", "verdict"),
    [
        ("Yes, it is.", True),
        ("No doubt it differs. WRONG", False),
        ("The correct answer is Rome, so this is incorrect.", False),
        ("It is not correct.", False),
        ("Verdict: correct", True),
    ],
)
def test_a_verdict_in_the_ways_that_judges_give_it(reply, verdict):
    assert verdict_in(reply) is verdict


def test_ordinary_ways_of_not_knowing_are_abstentions_and_answers_are_not():
    assert all(map(abstains, ["You never told me.", "I'm not sure.", "There's no record of it.", "It didn't come up."]))
    assert not any(map(abstains, ["No, she does not like it.", "Friday.", "He never married."]))


def test_a_reply_that_only_reasons_fails_and_an_unanswerable_question_has_no_answer(corpus, tmp_path):
    corpus.write_text(corpus.read_text().replace('"status"', '"answer": "Not said.", "status"'))
    with mock_endpoint(lambda body: {"text": "Unknown." if "room" in str(body) else "<think>Monday, or"}) as server:
        models = {"reader": "openai:m", "base_url": server.url}
        run = memtrial.run(corpus, "buffer", answers=True, out=tmp_path / "run", **QUICK | models)
    row = run.figures.answers.rows[0]
    assert (row.answered, row.failed, row.unanswerable, row.abstained_rightly) == (0, 6, 3, 1)


def test_a_replaced_value_that_cannot_be_right_is_counted(corpus, run):
    corpus.write_text(corpus.read_text().replace('"replaces": [{"turns": ["t0"]}]', '"replaces": [{"turns": ["t3"]}]'))
    assert [n for what, n in run("a").figures.corpus.notes.items() if "not stated before" in what] == [3]
