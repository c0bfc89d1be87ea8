"""The gate sees the whole agent: its system prompt, its tools, its middleware and all the time that a call waits."""

import json
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import pytest
from agents import WordEmbeddings
from langchain.agents import create_agent
from langchain.agents.middleware import (
    ModelFallbackMiddleware,
    SummarizationMiddleware,
    after_model,
    before_model,
    dynamic_prompt,
    wrap_model_call,
)
from langchain.agents.structured_output import ToolStrategy
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import AIMessage, RemoveMessage
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.store.memory import InMemoryStore

import memtrial
from memtrial.cli import main
from memtrial.strategies import Whole

SPEC = f"{__name__}:shipped"
SCHEMA = {"name": "find", "description": "Find an order.", "parameters": {"type": "object", "properties": {}}}
called = []


class Model(FakeListChatModel):
    def __init__(self):
        super().__init__(responses=[])

    def _call(self, *_, **__):
        called.append("model")
        return "Paid for."


def tools(count):
    def find(order: str) -> str:
        called.append("tool")
        return order

    return [StructuredTool.from_function(find, name=f"find_{n}", description="Find an order.") for n in range(count)]


def agent(*middleware, prompt="Be brief.", count=1, **options):
    return create_agent(Model(), tools(count), system_prompt=prompt, middleware=middleware, **options)


@pytest.fixture(autouse=True)
def log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys.modules[__name__], "shipped", None, raising=False)
    talk = [{"role": "user", "content": "i feel rather tired"}, {"role": "assistant", "content": "tell me more"}] * 5
    Path("log.jsonl").write_text(json.dumps({"messages": [{"role": "system", "content": "Listen."}, *talk]}))
    called.clear()
    yield
    assert not called


def measure(made, out="run", **options):
    globals()["shipped"] = made
    options = {"reader": "none", "tokenizer": "estimate", "timed": 0, "out": out, **options}
    return memtrial.run("log.jsonl", made if isinstance(made, str) else SPEC, **options).figures.rows[0]


@pytest.fixture
def gated(capsys):
    def status_and_text():
        with pytest.raises(SystemExit) as ended:
            main(["gate", "run", "--baseline", "baseline/summary.json"])
        return ended.value.code or 0, " ".join("".join(capsys.readouterr()).split())

    return status_and_text


@pytest.mark.parametrize(
    ("change", "part"),
    [({"prompt": "Be brief. " * 9}, "system prompt"), ({"count": 3}, "tool schemas"), ({}, "history")],
)
def test_the_verdict_names_the_part_that_grew(gated, change, part):
    def windowed(messages, **options):
        return agent(memtrial.MemoryMiddleware(f"window:messages={messages}", tokenizer="estimate"), **options)

    measure(windowed(2), "baseline")
    measure(windowed(2))
    assert gated()[0] == 0
    measure(windowed(2 if change else 6, **change))
    status, text = gated()
    assert status == 1 and f"What grew: the {part}." in text


def test_an_agent_is_counted_as_its_prompt_and_tools_are_when_given_as_files():
    Path("system.md").write_text("Be brief.\r\n", encoding="utf-8-sig")
    Path("tools.json").write_text(json.dumps([SCHEMA]))
    files = measure("buffer", "files", system="system.md", tools="tools.json")
    whole = measure(create_agent(Model(), [SCHEMA], system_prompt="Be brief."))
    for figure in ("system_tokens", "schema_tokens", "memory_tokens", "prompt_tokens"):
        assert whole[figure] == files[figure] > 0


@wrap_model_call
def swaps(request, handler):
    return handler(request.override(model=Model()))


@wrap_model_call
async def swaps_async(request, handler):
    return await handler(request.override(model=Model()))


@after_model
def calls_a_tool(state, runtime):
    call = {"name": "find_0", "args": {"order": "1"}, "id": "c"}
    return {"messages": [AIMessage("", id=state["messages"][-1].id, tool_calls=[call])]}


@after_model(can_jump_to=["model"])
def asks_again(state, runtime):
    return {"jump_to": "model"}


@pytest.mark.parametrize("middleware", [swaps, swaps_async, calls_a_tool, asks_again, ModelFallbackMiddleware(Model())])
def test_no_middleware_gets_a_model_or_a_tool_called(middleware):
    row = measure(agent(middleware))
    assert row.error is None and row.prompt_tokens == measure(agent(), "plain").prompt_tokens


def test_a_middleware_that_calls_the_agents_model_or_a_tool_itself_is_stopped():
    model = Model()
    summarises = SummarizationMiddleware(model, trigger=("messages", 3), keep=("messages", 1))
    assert "agent's own model" in measure(create_agent(model, middleware=[summarises])).error
    assert model.callbacks is None
    looks_up = before_model(lambda state, runtime: tools(1)[0].invoke({"order": "1"}))
    assert "the tool find_0" in measure(agent(looks_up)).error


def test_every_hook_runs_and_the_agents_own_state_is_left_alone():
    @dataclass
    class Context:
        tone: str = "Be kind. " * 20

    @after_model
    def forgets(state, runtime):
        runtime.store.put(("notes",), "key", {})
        return {"messages": [RemoveMessage(message.id) for message in state["messages"][:-2]]}

    saver, store = InMemorySaver(), InMemoryStore()
    prompts = dynamic_prompt(lambda request: request.runtime.context.tone)
    row = measure(agent(prompts, forgets, checkpointer=saver, store=store, context_schema=Context))
    plain = measure(agent(), "plain")
    assert row.system_tokens > 5 * plain.system_tokens and row.memory_tokens < plain.memory_tokens
    assert not list(saver.list(None)) and not store.search(("notes",))


@pytest.mark.parametrize("strategy", [lambda schema: schema, ToolStrategy])
def test_the_schema_of_a_structured_reply_is_counted(strategy):
    @dataclass
    class Reply:
        text: str

    assert measure(agent(count=0, response_format=strategy(Reply))).schema_tokens > 0


def test_another_graph_is_refused():
    graph = StateGraph(MessagesState).add_node("model", lambda state: called.append("node")).add_edge(START, "model")
    assert "not from create_agent" in measure(graph.compile()).error


@pytest.mark.parametrize(
    "saved",
    [
        json.dumps(SCHEMA),
        json.dumps({"model": "m", "tools": [{"type": "function", "function": SCHEMA}]}, indent=2),
        json.dumps({"jsonrpc": "2.0", "result": {"tools": [{"name": "find", "inputSchema": {}}]}}),
        json.dumps({"toolConfig": {"tools": [{"toolSpec": SCHEMA}, {"cachePoint": {}}]}}),
        f"{json.dumps(SCHEMA)}\n{json.dumps({'type': 'web_search'})}\n",
    ],
)
def test_files_replace_what_was_logged_and_leave_the_corpus_the_same(gated, saved):
    Path("system.txt").write_text("Listen well. " * 9)
    Path("tools.json").write_text(saved, encoding="utf-8-sig")
    measure("buffer", "baseline")
    measure("buffer", system="system.txt", tools="tools.json")
    status, text = gated()
    assert status == 1 and "What grew: the system prompt, the tool schemas." in text


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (None, "cannot read"),
        ("", "not valid JSON"),
        ("- name: a", "not valid JSON"),
        ('["find"]', "item 1 is no tool"),
    ],
)
def test_a_bad_file_of_tools_is_refused(saved, message):
    if saved is not None:
        Path("tools.json").write_text(saved)
    with pytest.raises(memtrial.MemtrialError, match=message):
        measure("buffer", tools="tools.json")


class Keeps:
    """Sends two turns: the oldest or the newest."""

    delay, oldest = 0.0, False

    def __init__(self):
        self.ids = []

    def observe(self, turn):
        time.sleep(self.delay)
        self.ids.append(turn.id)

    def recall(self, query):
        return list(map(Whole, self.ids[:2] if self.oldest else self.ids[-2:]))


def test_changed_prompts_without_facts_cannot_be_told(gated):
    measure(memtrial.MemoryMiddleware("buffer"), "baseline")
    measure(memtrial.MemoryMiddleware("none"))
    status, text = gated()
    assert status == 2 and "the prompts have changed, and the corpus has no facts" in text


def test_other_turns_of_the_same_size_are_a_change(monkeypatch):
    newest = measure(f"{__name__}:Keeps")
    monkeypatch.setattr(Keeps, "oldest", True)
    assert measure(f"{__name__}:Keeps").history_digest != newest.history_digest


def test_a_slower_observe_fails(gated, monkeypatch):
    measure(f"{__name__}:Keeps", "baseline", timed=2)
    monkeypatch.setattr(Keeps, "delay", 0.05)
    measure(f"{__name__}:Keeps", timed=2)
    assert gated()[0] == 1


def test_an_agents_own_prompt_is_read_from_the_cache():
    assert measure(agent(prompt="Be brief. " * 2000), price="claude-sonnet-4-5").cached_share > 0.75


def test_the_embeddings_of_a_memory_inside_an_agent_count():
    assert measure(agent(memtrial.MemoryMiddleware("vector", embedder=WordEmbeddings()))).embed_tokens > 0


def test_other_timed_calls_hide_no_regression_and_an_empty_prompt_file_is_refused(gated):
    measure(agent(), "baseline", timed=2)
    measure(agent(count=3))
    assert gated()[0] == 1
    measure(agent())
    assert gated()[0] == 2
    Path("system.txt").write_text("\n")
    with pytest.raises(memtrial.MemtrialError, match="is empty"):
        measure("buffer", system="system.txt")
