"""What version 1 of each format stored opens whole."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from agents import Recorder, agent_with, say
from langgraph.checkpoint.sqlite import SqliteSaver

import memtrial
from memtrial.replay.folder.files import read_summary
from memtrial.replay.models.embedding_cache import FILE_NAME, CachedEmbedder

FROZEN = Path(__file__).parent / "v1"
TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"
COMPARED = ("probes", "memory_tokens", "prompt_tokens", "evidence_recall", "usd_uncached")


def restored(dump, target):
    with closing(sqlite3.connect(target)) as database:
        database.executescript((FROZEN / dump).read_text())
    return target


def frozen_rows(name):
    return json.loads((FROZEN / name).read_text())["rows"]


def test_a_run_folder(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = shutil.copytree(FROZEN / "run", tmp_path / "run")
    for name in ("records", "replies"):
        restored(f"run/{name}.sql", folder / f"{name}.sqlite")
    run = memtrial.load(folder)
    scored_again = run.probes.groupby("strategy")[["prompt_tokens", "evidence_recall"]].mean()
    for row in frozen_rows("run/summary.json"):
        assert list(scored_again.loc[row["name"]]) == pytest.approx([row["prompt_tokens"], row["evidence_recall"]])
    assert len(run.timings) == 16 and len(run.summary) == 4
    run.show()
    run.explain("window", "order-0/t8")
    assert "Then hold the parcel there." in capsys.readouterr().out
    assert "2 more dialogues" in run.recommend(min_recall=0).text
    assert run.report().exists() and len(run.export()) == 3
    memtrial.assert_no_regression(run, FROZEN / "run/summary.json")


@pytest.mark.parametrize(
    ("baseline", "corpus", "options"),
    [
        ("baseline.json", FROZEN / "log.jsonl", {"timed": 4}),
        ("baseline-ragged.json", FROZEN / "ragged.jsonl", {"timed": 0, "limit": 6}),
    ],
)
def test_a_baseline_opens_and_asks_to_be_renewed(tmp_path, monkeypatch, baseline, corpus, options):
    monkeypatch.chdir(tmp_path)
    run = memtrial.run(corpus, ["buffer", "window"], reader="none", tokenizer=TOKENIZER, per="turn", **options)
    with pytest.raises(memtrial.MemtrialError, match=r"(?s)baseline:\n- the corpus is .*renew the baseline"):
        memtrial.assert_no_regression(run, FROZEN / baseline)
    for now, then in zip(run.figures.rows, frozen_rows(baseline), strict=True):
        assert now.prompt_tokens == then["prompt_tokens"]


def test_a_baseline_of_an_earlier_synthetic_corpus_opens_and_is_told_apart(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    old = FROZEN / "baseline-support.json"
    memtrial.assert_no_regression(old, old)
    for opened, stored in zip(read_summary(old).rows, frozen_rows(old.name), strict=True):
        assert [getattr(opened, figure) for figure in COMPARED] == [stored[figure] for figure in COMPARED]
    options = {"reader": "none", "tokenizer": TOKENIZER, "per": "turn", "timed": 0, "limit": 2}
    run = memtrial.run("support", ["buffer", "window"], **options)
    with pytest.raises(memtrial.MemtrialError, match=r"(?s)baseline:\n- the corpus is .*renew the baseline"):
        memtrial.assert_no_regression(run, old)


def test_a_native_corpus_keeps_its_probes_and_figures(tmp_path):
    memtrial.run(
        FROZEN / "corpus.jsonl", ["buffer", "window"], reader="none", tokenizer=TOKENIZER, timed=0, out=tmp_path
    )
    rows = json.loads((tmp_path / "summary.json").read_text())["rows"]
    for now, then in zip(rows, frozen_rows("baseline.json"), strict=True):
        assert [now[figure] for figure in COMPARED] == [then[figure] for figure in COMPARED]


def test_a_checkpoint_goes_on_without_paying_for_its_summaries_again(tmp_path):
    summariser = Recorder(reply="The code is 7, with cake.")
    with SqliteSaver.from_conn_string(restored("checkpoint.sql", tmp_path / "checkpoint.db")) as saver:
        agent, model = agent_with(
            "summary:summariser=model,every=2,recent=0", checkpointer=saver, chat_model=summariser
        )
        assert len(say(agent, "What is my code?")["messages"]) == 8
    [[asked]] = summariser.calls
    assert "The code is 7." in asked.text and "with cake" in model.calls[-1][0].text


def test_a_store_is_recalled_from_another_thread(tmp_path):
    with memtrial.open_store(f"sqlite:///{restored('store.sql', tmp_path / 'store.db')}") as store:
        for spec in ("profile", "store"):
            agent, model = agent_with(spec, store=store)
            say(agent, "Which locker is mine?", spec, user_id="ada")
            assert any("LK-4410" in message.text for message in model.calls[-1])


def test_the_embedding_cache_answers_without_a_model(tmp_path):
    restored("embeddings.sql", tmp_path / FILE_NAME)
    with closing(CachedEmbedder("toy", pytest.fail, tmp_path)) as embedder:
        assert list(embedder.embed(["hello"])[0]) == pytest.approx([0.6, 0.8])
