import json

import pytest
from helpers import count_words
from langchain_core.messages import HumanMessage, ToolMessage

import memtrial
from memtrial.corpora.corpus import open_corpus
from memtrial.schema.settings import Settings
from memtrial.strategies.engine.conversation import Conversation
from memtrial.strategies.messages.codecs import to_turn

MESSAGES = [
    {"role": ("user", "assistant")[number % 2], "content": f"m{number}", "timestamp": f"2024-03-0{day}T10:00"}
    for number, day in enumerate([1, 1, 2, 2, 3])
]


def sent(budget=None, **options):
    prepared = Conversation("window", budget, tokenizer=count_words, strict=True, **options).prepare(MESSAGES)
    return [message["content"] for message in prepared]


def test_a_date_is_shown_where_it_changes_and_only_on_request():
    assert sent() == ["m0", "m1", "m2", "m3", "m4"]
    assert sent(dates=True) == ["[2024-03-01] m0", "m1", "[2024-03-02] m2", "m3", "m4"]


@pytest.mark.parametrize("budget", range(10, 26, 5))
def test_dates_are_within_the_budget(budget):
    assert sum(count_words(text) + 4 for text in sent(budget, dates=True)[:-1]) <= budget


def log_of(tmp_path, messages):
    (log := tmp_path / "log.jsonl").write_text(json.dumps({"id": "a", "messages": messages}))
    return str(log)


def test_a_run_counts_dates_and_reuses_no_record_without_them(tmp_path, o200k):
    options = {"reader": "none", "timed": 0, "tokenizer": o200k, "out": tmp_path / "run"}
    log = log_of(tmp_path, MESSAGES)
    plain, dated = (memtrial.run(log, ["buffer"], dates=on, **options).summary.memory_tokens[0] for on in (False, True))
    assert dated > plain


def test_a_name_is_a_tag_except_on_a_tools_result():
    for message in ({"role": "user", "content": "a", "name": "Ann"}, HumanMessage("a", name="Ann")):
        assert to_turn(message, "t").tags == {"name": "Ann"}
    for message in ({"role": "function", "content": "a", "name": "f"}, ToolMessage("a", name="f", tool_call_id="c")):
        assert not to_turn(message, "t").tags


def test_a_logs_names_reach_the_turns(tmp_path):
    log = log_of(tmp_path, [message | {"name": "Ann"} for message in MESSAGES])
    (case,) = open_corpus(Settings(corpus=log)).cases
    assert case.dialogue.turns[0].tags == {"name": "Ann"}
