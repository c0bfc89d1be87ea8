"""The middleware with a broken state, a slow store, a provider's own conversation and too much text."""

from threading import Event

import pytest
from agents import Recorder, WordEmbeddings, say
from helpers import count_words
from langchain.agents import create_agent
from langchain.agents.middleware import ModelRequest
from langchain_core.messages import HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.memory import InMemoryStore

import memtrial
from memtrial.strategies.adapters.checkpoint import Saved, saved_in


def memory_of(spec="window", **options):
    return memtrial.MemoryMiddleware(spec, 100, tokenizer=count_words, embedder=WordEmbeddings(), **options)


def called(memory, model=None, **state):
    """One call outside a graph, and so without a config or a runtime."""
    sent, messages = [], [HumanMessage("hi")]
    request = ModelRequest(model=model or Recorder(), messages=messages, state={"messages": messages, **state})
    response = memory.wrap_model_call(request, lambda request: sent.extend(request.messages))
    assert sent == messages
    return response


@pytest.mark.parametrize("broken", ["text", {"version": 1, "replies": 3}, {"last_call": {}}, {"version": 99}])
def test_a_broken_state_stops_only_a_strict_agent(broken, caplog):
    called(memory_of(), memtrial=broken)
    assert "checkpoint" in caplog.text
    with pytest.raises(memtrial.MemtrialError, match="checkpoint"):
        called(memory_of(strict=True), memtrial=broken)


def test_a_newer_state_is_not_overwritten():
    assert called(memory_of(), memtrial={"version": 99}) is None


def test_the_last_call_is_saved_only_when_there_is_one():
    assert Saved().as_update() == {"memtrial": {"version": 1, "replies": {}}}
    saved = Saved(replies={"a": None}, last_call={"turns": 0, "length": 0, "digest": "", "thinking_from": 0})
    assert saved_in(saved.as_update()) == saved


def test_a_store_that_hangs_does_not_hold_the_agent():
    release = Event()

    class Hanging(InMemoryStore):
        def batch(self, ops):
            assert release.wait(30)
            return super().batch(ops)

    agent = create_agent(Recorder(), middleware=[memory_of("store", timeout=0.05)], store=Hanging())
    try:
        assert say(agent, "hi", user_id="ann")["messages"][-1].text == "ok"
    finally:
        release.set()


def test_a_conversation_on_the_server_is_refused():
    chat_openai = pytest.importorskip("langchain_openai").ChatOpenAI
    plain, chained = chat_openai(api_key="none"), chat_openai(api_key="none", use_previous_response_id=True)
    for model in (chained, plain.bind(conversation="c"), plain.bind(extra_body={"previous_response_id": "r"})):
        with pytest.raises(memtrial.MemtrialError, match="the provider keeps the whole conversation"):
            called(memory_of(), model)
    called(memory_of(), plain)
    called(memory_of(shadow=True), chained)


class Built:
    count = 0

    def __init__(self):
        Built.count += 1

    def observe(self, turn):
        pass

    def recall(self, query):
        return []


@pytest.mark.parametrize(("limit", "rebuilds"), [(10_000, 0), (1500, 1)])
def test_held_threads_are_bounded_by_their_text(limit, rebuilds):
    memory = memory_of(f"{__name__}:Built", max_characters=limit)
    agent = create_agent(Recorder(), middleware=[memory], checkpointer=InMemorySaver())
    for thread in "ab":
        say(agent, "word " * 200, thread)
    before = Built.count
    say(agent, "hi", "a")
    assert Built.count - before == rebuilds
