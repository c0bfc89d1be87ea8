"""Where another library's private part is gone, memtrial says so."""

import asyncio
from types import FunctionType, SimpleNamespace

import pytest
from helpers import count_words, services

import memtrial
from memtrial.replay.peers import deepagents_summary
from memtrial.strategies.adapters.anthropic_cache import with_breakpoints


def test_a_run_loop_without_its_tracker_is_refused():
    async def run_loop(memory):
        return await memory(None)

    memory = memtrial.OpenAIAgentsFilter(memtrial.Conversation("window", tokenizer=count_words))
    in_the_sdk = FunctionType(run_loop.__code__, {"__name__": "agents.run_loop"})
    with pytest.raises(memtrial.MemtrialError, match="can't tell whether the provider keeps"):
        asyncio.run(in_the_sdk(memory))


def test_a_claude_without_its_request_builder_is_not_passed_over_in_silence():
    model = type("ChatAnthropic", (), {})()
    with pytest.raises(memtrial.MemtrialError, match="can't place cache breakpoints"):
        with_breakpoints(model, list, "5m")
    with pytest.warns(UserWarning, match="can't place cache breakpoints"):
        assert with_breakpoints(model, list, None) is model


def test_deepagents_without_its_session_id_is_refused(monkeypatch):
    library = SimpleNamespace(SummarizationMiddleware=lambda *_, **__: object(), StateBackend=object)
    monkeypatch.setattr(deepagents_summary, "optional", lambda *_: library)
    monkeypatch.setattr(deepagents_summary, "summariser", lambda *_: None)
    with pytest.raises(memtrial.MemtrialError, match="no _get_session_id"):
        deepagents_summary.summarization(services())
