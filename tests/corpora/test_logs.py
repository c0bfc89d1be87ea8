"""Logs of every format give the same dialogue, facts and figures."""

import json
from functools import partial

import pandas as pd
import pytest
from corpora.log_forms import CALL, FORMS, LINE, PLAIN, ROWS, read_log, substance, table
from helpers import cli, figures, need

import memtrial
from memtrial.corpora.corpus import open_corpus
from memtrial.schema.settings import Settings
from memtrial.strategies.engine.services import turn_tokens
from memtrial.strategies.text.tokenizers import load_tokenizer


@pytest.fixture
def read(tmp_path):
    return partial(read_log, tmp_path)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_as_the_same_dialogue(read, form):
    assert substance(read(FORMS[form])[0]) == substance(read(LINE)[0])


def test_facts_are_derived_from_calls_and_replies(read):
    (case,), _ = read(LINE)
    facts = [[(fact.turns, fact.words) for fact in labels.facts] for labels in case.labels.values()]
    assert facts == [[], [((0,), ("or-991",))], [], [((4,), ("北线速运",))]]


@pytest.mark.parametrize(
    ("earlier", "question", "reply", "words"),
    [
        ("Leaving on the 8th of March.", "When?", "On 2019-03-08.", [("8th of march",)]),
        ("下午3点见", "几点？", "At 15:00.", [("下午3点",)]),
        ("I live in San Diego.", "Is San Diego far?", "No, San Diego is near.", []),
        ("We are 2.", "How many?", "You are 2, at the Grand Hotel.", []),
    ],
)
def test_only_what_earlier_turns_alone_gave_is_a_fact(read, earlier, question, reply, words):
    texts = [earlier, "I see.", question, reply]
    (case,), _ = read([{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)])
    assert [fact.words for fact in case.labels[f"{case.dialogue.id}/t2"].facts] == words


def test_a_run_needs_no_labels_and_native_conversion_changes_no_figure(tmp_path):
    (tmp_path / "log.csv").write_text(table(), encoding="utf-8")
    assert cli("corpus", "convert", "log.csv", "log.jsonl", cwd=tmp_path).returncode == 0
    assert "exists" in cli("corpus", "convert", "log.csv", "log.csv", cwd=tmp_path).stderr
    summaries = []
    for name in ("log.csv", "log.jsonl"):
        options = ("--reader", "none", "--timed", 1, "--embedder", "all-MiniLM-L6-v2-int8")
        shown = cli("run", "--corpus", name, *options, "--out", "run", cwd=tmp_path).stdout
        assert "irrelevant ratio is not available" in shown and "--topic" in shown and "Facts are derived" in shown
        summaries.append(figures(json.loads((tmp_path / "run/summary.json").read_bytes())))
    assert summaries[0] == summaries[1] and summaries[0][0]["probes"] == 4


def test_a_labelled_corpus_survives_the_native_format(tmp_path):
    cli("corpus", "convert", "support", tmp_path / "s.jsonl", "--limit", 2, "--visits", 2)
    converted = open_corpus(Settings(corpus=str(tmp_path / "s.jsonl"))).cases
    assert list(converted) == list(open_corpus(Settings(limit=2, visits=2)).cases)


def test_chained_visits_keep_facts_on_their_turns():
    (case,) = open_corpus(Settings(visits=30)).cases
    turns = case.dialogue.turns
    assert [turn.time for turn in turns] == sorted(turn.time for turn in turns) and len({t.id for t in turns}) == len(
        turns
    )
    facts = [fact for labels in case.labels.values() for fact in labels.facts]
    assert all(fact.words[0] in turns[position].content for fact in facts for position in fact.turns)


@pytest.mark.parametrize("saved", [True, False])
def test_a_hugging_face_folder(read, tmp_path, saved):
    import datasets

    if saved:
        datasets.Dataset.from_list([{"messages": PLAIN}]).save_to_disk(tmp_path / "set")
    else:
        (tmp_path / "set").mkdir()
        pd.DataFrame(ROWS).to_parquet(tmp_path / "set/train.parquet")
    cases = open_corpus(Settings(corpus=str(tmp_path / "set"), format=None if saved else "hf")).cases
    assert substance(cases) == substance(read(LINE)[0])


def test_a_folder_passes_over_what_is_no_log_and_renames_repeated_ids(tmp_path):
    others = {"README": "Our logs.", "schema.json": '{"a": 1}', "empty.json": "\n"}
    for name, text in {"a.csv": table(), "b.csv": table(), **others}.items():
        (tmp_path / name).write_text(text, encoding="utf-8")
    corpus = open_corpus(Settings(corpus=str(tmp_path)))
    assert [case.dialogue.probes[0].id for case in corpus.cases] == ["c1/t0", "c1~2/t0"]
    assert sum("passed over" in note for note in corpus.notes) == 3


def test_named_columns_roles_and_topics(read):
    text = "Who,Said,Intent\nShopper,hi,Billing\nbot,hello,\nShopper,bye,Delivery\n"
    (case,), _ = read(text, columns=["role=who", "text=Said"], roles=["shopper=user"], topic="intent")
    assert case.turn_topics == (("billing",), ("billing",), ("delivery",))
    assert not any(turn.tags for turn in case.dialogue.turns), "a label must not reach the strategies"


def test_model_topics_are_marked(read):
    (case,), notes = read(LINE, label_topics=True)
    assert [labels.topics for labels in case.labels.values()] == [("a",), ("a",), ("a",), ("b",)]
    assert "model-labelled topics" in case.marks and notes.total() == 1


@pytest.mark.parametrize(
    ("block", "text"),
    [
        ({"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 400_000}}, "[image]"),
        (
            {"type": "document", "title": "Lease", "source": {"type": "base64", "data": "A" * 2_000_000}},
            "[file: Lease]",
        ),
        ({"type": "file", "file": {"filename": "a.pdf", "file_data": "A" * 400_000}}, "[file: a.pdf]"),
        ({"type": "text", "text": "see data:image/png;base64," + "A" * 400_000}, "see [file]"),
    ],
    ids=["image", "document", "file", "inline"],
)
def test_an_attachment_costs_765_tokens_and_its_caption_is_text(read, block, text):
    (case,), _ = read([{"role": "user", "content": [block]}])
    (turn,) = case.dialogue.turns
    # Inside a string, a data URI reaches the model as text.
    size = len(turn.opaque) if turn.opaque.startswith("data:") else 765
    assert (turn.text, turn_tokens(turn, len)) == (text, len(text) + 4 + size)


def test_chinese_and_special_tokens_are_counted_by_the_vocabulary(o200k):
    count = load_tokenizer(o200k)
    assert count(text := "请把我的收货地址改成梧桐路十四号") > 2 * len(text) / 4
    assert count("<|endoftext|>") > 1 and load_tokenizer(memtrial.schema.defaults.READER)("<|endoftext|>") > 1


def test_awkward_messages_are_repaired_and_counted(read):
    messages = [
        {"role": "user", "content": "half an emoji \ud83d", "id": "1", "timestamp": "2024-01-02"},
        {"role": "user", "content": "half an emoji \ud83d", "id": "1", "timestamp": "2024-01-02"},
        {"role": "tool", "content": "orphan", "tool_call_id": "gone", "id": "1"},
        {"role": "assistant", "content": " "},
        {"role": "assistant", "content": None, "tool_calls": [CALL], "timestamp": "2024-01-01"},
    ]
    (case,), notes = read(messages)
    contents = ["half an emoji \ufffd", "tool({})", "orphan", 'track({"input": "OR-991"})']
    assert [turn.content for turn in case.dialogue.turns] == contents
    assert len(notes) == 6 and not case.dialogue.turns[-1].tool_calls


@pytest.mark.slow
def test_real_samples_run(real_data, tmp_path):
    samples = sorted((real_data.parent / "samples").glob("*/*.json*"))
    need(samples, "needs sample logs in samples/ beside MEMTRIAL_DATA")
    for sample in samples:
        run = memtrial.run(sample, ["buffer", "window"], reader="none", timed=0, out=tmp_path)
        assert run.summary.prompt_tokens[0] >= run.summary.prompt_tokens[1]
        # Some of these are so short that no fact has to be remembered.
        is_short = sample.parent.name in ("langfuse", "coding-agents") and not run.summary.probes_with_facts[0]
        assert run.summary.evidence_recall[0] == 1 or is_short
