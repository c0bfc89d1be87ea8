"""Each call's report, and shadow mode."""

import asyncio
import logging

import pytest
from langchain.agents import create_agent
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import AIMessage

import memtrial
from memtrial.strategies.engine.services import MESSAGE_OVERHEAD

HISTORY = [{"role": ("user", "assistant")[n % 2], "content": f"three words {n}"} for n in range(9)]
EACH = 3 + MESSAGE_OVERHEAD


def words(text):
    return len(text.split())


class Broken:
    def observe(self, turn):
        pass

    def recall(self, query):
        raise RuntimeError("down")


def prepared(spec="window", **options):
    return memtrial.Conversation(spec, 2 * EACH, tokenizer=words, **options).prepare(HISTORY)


def through_conversation(**options):
    return [message["content"] for message in prepared(**options)]


def through_middleware(spec="window", **options):
    seen = []

    class Model(FakeListChatModel):
        def _call(self, messages, *_, **__):
            seen.extend(message.content for message in messages)
            return "ok"

    middleware = memtrial.MemoryMiddleware(spec, 2 * EACH, tokenizer=words, **options)
    agent = create_agent(Model(responses=[]), middleware=[middleware])
    assert isinstance(
        agent.invoke({"messages": HISTORY}, {"configurable": {"thread_id": 7}})["messages"][-1], AIMessage
    )
    return seen


both = pytest.mark.parametrize("send", [through_conversation, through_middleware])


@both
@pytest.mark.parametrize(("shadow", "messages"), [(False, 3), (True, 9)])
def test_the_saving_is_reported_and_shadow_mode_does_not_take_it(send, shadow, messages):
    calls = []
    assert send(on_call=calls.append, shadow=shadow) == [message["content"] for message in HISTORY[-messages:]]
    [call] = calls
    assert (call.history_tokens, call.prompt_tokens, call.saved_tokens) == (9 * EACH, 3 * EACH, 6 * EACH)
    assert (call.fallback, call.shadow, call.thread) == (None, shadow, "7" if send is through_middleware else None)


@both
def test_a_fallback_is_reported(send, monkeypatch):
    monkeypatch.setattr("memtrial.Broken", Broken, raising=False)
    calls = []
    assert len(send(spec="memtrial:Broken", on_call=calls.append)) == 3
    assert [call.fallback for call in calls] == ["RuntimeError: down"]


def test_a_failure_of_the_middleware_itself_is_reported(monkeypatch):
    monkeypatch.setattr(memtrial.MemoryMiddleware, "_resume", lambda *_: 1 / 0)
    calls = []
    assert len(through_middleware(on_call=calls.append)) == 9
    assert [(call.saved_tokens, call.fallback) for call in calls] == [(0, "ZeroDivisionError: division by zero")]


@both
def test_a_raising_callback_changes_nothing(send, caplog):
    assert send(on_call=lambda call: 1 / 0, strict=True) == send()
    assert "on_call raised" in caplog.text


def test_the_log_has_the_report(caplog):
    with caplog.at_level(logging.INFO, "memtrial"):
        prepared(shadow=True)
    assert f"window would save {6 * EACH} of {9 * EACH} tokens" in caplog.text
    assert caplog.records[0].memtrial.shadow


def test_shadow_mode_adds_no_tool_and_no_cache_mark():
    assert prepared(shadow=True, cache="5m") == HISTORY
    assert not memtrial.MemoryMiddleware("compact:fetch=true", tokenizer=words, shadow=True).tools


def test_an_async_callback_is_refused():
    with pytest.raises(memtrial.MemtrialError, match="on_call"):
        prepared(on_call=asyncio.sleep)
