"""How calls are stitched into conversations."""

import json
from random import Random

import pytest

import memtrial
from memtrial.corpora.convert import convert
from memtrial.corpora.corpus import open_corpus
from memtrial.schema.settings import Settings
from memtrial.strategies.errors import MemtrialError


def talk(name, size=8):
    return [{"role": ("user", "assistant")[n % 2], "content": f"{name}{n}"} for n in range(size)]


def call(sent, reply, system="Help the customer.", **fields):
    response = {"choices": [{"message": reply}]} if reply else {"error": {"message": "overloaded"}}
    return {"request": {"system": system, "messages": sent}, "response": response, **fields}


def calls(messages, window=99, **fields):
    return [call(messages[max(0, n - window) : n], messages[n], **fields) for n in range(1, len(messages), 2)]


def texts(messages):
    return [message["content"] for message in messages]


@pytest.fixture
def read(tmp_path):
    def dialogues(*files):
        for number, records in enumerate(files):
            (tmp_path / f"{number}.jsonl").write_text("\n".join(map(json.dumps, records)))
        cases = open_corpus(Settings(corpus=str(tmp_path))).cases
        return [([turn.text for turn in case.dialogue.turns], len(case.dialogue.probes)) for case in cases]

    return dialogues


@pytest.mark.parametrize(("window", "has_ids"), [(2, True), (3, True), (3, False), (5, False), (99, True), (99, False)])
def test_shuffled_and_trimmed_calls_in_two_files(read, window, has_ids):
    records = [own for name in "abc" for own in calls(talk(name, 12), window, session_id=name if has_ids else None)]
    Random(0).shuffle(records)
    assert sorted(read(records[:7], records[7:])) == [(texts(talk(name, 12)), 6) for name in "abc"]


def test_retries_and_regenerated_replies_are_no_turns(read):
    a = talk("a")
    assert read([call(a[:3], None), call(a[:3], talk("x")[1]), *calls(a), call(a[:7], None)]) == [(texts(a), 4)]


def test_sub_agents_and_side_calls_are_conversations_of_their_own(read):
    a, b, title = talk("a"), talk("b", 4), talk("t", 2)
    side = call([*a, title[0]], title[1], "Write a title.", session_id="s")
    records = [*calls(a, session_id="s"), *calls(b, system="Search.", session_id="s"), side]
    assert read(records) == [(texts(a), 4), (texts(b), 2), (texts(a + title), 1)]


def test_a_system_prompt_with_the_time_in_it(read):
    a = talk("a")
    assert read([call(a[:n], a[n], f"Help the customer. It is 12:0{n}.") for n in (1, 3, 5, 7)]) == [(texts(a), 4)]


def test_history_that_the_provider_holds(read):
    records = [
        {
            "request": {"input": f"a{n}", "previous_response_id": f"r{n - 2}" if n else None},
            "response": {"id": f"r{n}", "output": [{"type": "message", "role": "assistant", "content": f"a{n + 1}"}]},
        }
        for n in (2, 0, 4)
    ]
    assert read(records) == [(texts(talk("a", 6)), 3)]


def test_whole_dialogues_keep_their_order_and_their_copies(read):
    logs = [talk("a"), talk("b", 3), talk("c"), talk("b", 3), talk("a")]
    assert [own for own, _ in read([{"messages": own} for own in logs])] == list(map(texts, logs))


def observation(**fields):
    said = {"input": talk("a", 1), "output": talk("a", 2)[1]}
    return {"type": "GENERATION", "traceId": "t", "startTime": "2025-01-01T00:00:00Z", **said, **fields}


@pytest.mark.parametrize(("sent", "read_as"), [(20, 25), ("20", 25), ("N/A", None)])
def test_langfuses_counts_may_be_text(tmp_path, sent, read_as):
    usage = {"input": sent, "output": "3", "input_cache_read": "5", "unit": "TOKENS"}
    (tmp_path / "log").write_text(json.dumps(observation(usageDetails=usage)))
    (case,) = open_corpus(Settings(corpus=str(tmp_path / "log"))).cases
    assert getattr(case.dialogue.probes[0].usage, "input_tokens", None) == read_as


def test_a_table_of_traces_is_told_to_come_as_json(tmp_path):
    (tmp_path / "log.csv").write_text("type,traceId,startTime,input,output\nGENERATION,t,2025-01-01,[],{}\n")
    with pytest.raises(MemtrialError, match="export it as JSON"):
        list(open_corpus(Settings(corpus=str(tmp_path / "log.csv"))).cases)


def test_identical_conversations_each_count_and_a_copy_of_the_log_does_not(read):
    a = talk("a")
    assert read(calls(a) * 3) == [(texts(a), 4)] * 3
    timed = [{**own, "timestamp": f"2024-05-0{day}T10:0{n}:00Z"} for day in (1, 2) for n, own in enumerate(calls(a))]
    assert read(timed, timed) == [(texts(a), 4)] * 2


def test_each_call_has_the_system_prompt_that_it_was_sent_with(tmp_path):
    a, systems = talk("a"), ["Help.", "Help.", "Help. " + "Be kind. " * 999, "Help."]
    records = [call(a[:n], a[n], system, session_id="s") for n, system in zip((1, 3, 5, 7), systems, strict=True)]
    log, native = tmp_path / "log.jsonl", tmp_path / "native.jsonl"
    log.write_text("\n".join(map(json.dumps, records)))
    convert(Settings(corpus=str(log)), native)
    for corpus in (log, native):
        run = memtrial.run(corpus, "buffer", reader="none", timed=0, tokenizer="estimate", out=tmp_path / corpus.stem)
        assert [tokens > 2000 for tokens in run.probes.prompt_tokens] == [False, False, True, False]
