"""A memory never takes the agent down."""

import threading

import pytest
from agents import WordEmbeddings
from helpers import chat, count_words, tool_use
from histories import openai, said

import memtrial
from memtrial.strategies import Turn
from memtrial.strategies.text.caching import remembered
from memtrial.strategies.text.tokenizers import bounded

PLANTS = openai(chat(*(f"plant{n} likes shade" for n in range(200)), "plant3 ?"))


class Embedder(WordEmbeddings):
    def __init__(self, before=lambda text: None):
        self.before, self.requests = before, 0

    def embed_documents(self, texts):
        self.requests += 1
        for text in texts:
            self.before(text)
        return super().embed_documents(texts)


def conversation(embedder, spec="vector:turns=1", budget=60, **options):
    return memtrial.Conversation(spec, budget, tokenizer=count_words, embedder=embedder, **options)


def texts(messages):
    return [text for _, text, _, _ in said(messages)]


def refuse(text):
    raise ConnectionError("down")


def test_a_failing_embedder_costs_one_call_its_recall_and_the_thread_recovers(caplog):
    embedder = Embedder(refuse)
    following = conversation(embedder)
    assert following.prepare(PLANTS)[-3:] == PLANTS[-3:] and "ConnectionError: down" in caplog.text
    embedder.before = len
    assert following.prepare(PLANTS) == conversation(Embedder(), strict=True).prepare(PLANTS)


def test_a_memory_that_lets_turns_expire_falls_back_to_the_recent_ones():
    assert conversation(Embedder(refuse), "pruned:memory=vector,ttl=1h").prepare(PLANTS) == PLANTS[-9:]


def test_without_a_budget_a_failed_memory_sends_everything():
    long = openai(chat(*["word " * 100] * 101))
    assert conversation(Embedder(refuse), budget=None).prepare(long) == long


def test_strict_raises():
    with pytest.raises(ConnectionError):
        conversation(Embedder(refuse), strict=True).prepare(PLANTS)


def test_a_hung_embedder_is_not_waited_for_and_its_work_is_not_lost(caplog):
    released = threading.Event()
    embedder = Embedder(lambda text: released.wait(30))
    following = conversation(embedder, timeout=0.5)
    assert following.prepare(PLANTS)[-3:] == PLANTS[-3:] and "no answer in 0.5 s" in caplog.text
    released.set()
    recalled = conversation(Embedder(), strict=True).prepare(PLANTS)
    assert any(following.prepare(PLANTS) == recalled for _ in range(20))
    assert embedder.requests == 4


@pytest.mark.parametrize("spec", ["vector", "fusion"])
def test_a_cold_thread_is_embedded_in_batches(spec):
    embedder = Embedder()
    for _ in range(2):
        conversation(embedder, spec).prepare(PLANTS)
    assert embedder.requests == 2 * 4


@pytest.mark.parametrize("limit", [2000, 500])
def test_a_text_past_the_embedders_limit_is_cut(limit):
    embedder = Embedder(lambda text: len(text) > limit and refuse(text))
    messages = openai(chat("row " * 9000, "a plant", "plant"))
    assert "a plant" in texts(conversation(embedder, strict=True).prepare(messages))


@pytest.mark.parametrize(("stamp", "expires"), [(1e9, True), (10**12, True), ("1000000000000", True), ("soon", False)])
def test_a_timestamp_is_read_or_passed_over_and_never_sent(stamp, expires, caplog):
    messages = [{**message, "timestamp": stamp} for message in openai(chat("old", "ok"))]
    messages.append({"role": "user", "content": "now", "timestamp": "2001-09-09T03:00:00Z"})
    sent = conversation(Embedder(), "pruned:memory=buffer,ttl=1h").prepare(messages)
    assert sent == openai(chat("old", "ok", "now"))[2 if expires else 0 :]
    assert ("timestamp" in caplog.text) != expires


@pytest.mark.parametrize("result", ['{"a": [' + "1, " * 10**6 + "1]}", "QUJD" * 10**6, " " * 4 * 10**6 + "x"], ids=len)
def test_a_huge_result_is_a_stub_and_no_long_text_reaches_the_tokenizer(result):
    longest = []

    def count(text):
        longest.append(len(text))
        return len(text) // 4

    turns = [*chat("Export it."), *tool_use("c", result), Turn("a", "assistant", "Done."), Turn("q", "user", "Export?")]
    for spec in ("window", "fusion"):
        following = memtrial.Conversation(spec, 300, tokenizer=count, embedder=Embedder(), strict=True)
        assert sum(map(len, texts(following.prepare(openai(turns))))) < 1300
    assert max(longest) < 30_000


def test_sampled_counts_are_near_the_true_ones():
    text = " ".join(f"row{n}" for n in range(200_000))
    assert bounded(count_words)(text) == pytest.approx(200_000, rel=0.03)


def test_a_cache_holds_few_long_texts():
    worked = []
    length = remembered(lambda text: worked.append(text[0]))
    for letter in "aabcdefga":
        length(letter * 115_000)
    assert "".join(worked) == "abcdefga"


def test_a_message_that_cannot_be_read_is_passed_on(caplog):
    messages = [{"role": "user", "content": "hi", "tool_calls": [1]}]
    assert conversation(Embedder()).prepare(messages) == messages and "sent as it is" in caplog.text
