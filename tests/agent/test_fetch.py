"""The fetch tool, and what else comes with a strategy for loops."""

import asyncio

import pytest
from agents import Recorder, WordEmbeddings
from helpers import count_words
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain_core.messages import AIMessage, convert_to_messages

import memtrial
from memtrial.strategies.engine.fetch import MOST_CHARACTERS, NAME


def run(steps):
    messages = [{"role": "user", "content": "Fix it."}]
    for n in range(steps):
        call = {"id": f"c{n}", "type": "function", "function": {"name": "sh", "arguments": f'{{"do": "cat\\nf{n}"}}'}}
        text = "\n".join(f"row {row} of file {n} says a few more words" for row in range(80))
        messages += [
            {"role": "assistant", "content": "", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": f"c{n}", "content": text},
        ]
    return messages


def conversation(spec="compact:fetch=true"):
    return memtrial.Conversation(spec, tokenizer=count_words, strict=True)


def test_a_stubs_id_fetches_its_text():
    memory, messages = conversation(), run(20)
    assert " t2 " in memory.prepare(messages)[2]["content"]
    assert memory.fetch(messages, id="t2") == messages[2]["content"]
    assert memory.fetch(messages, "t1") == "Call of sh\ndo: cat\nf0"
    found = memory.fetch(messages, "t2", "ROW 10 of|row 79")
    assert [line.split(":")[0] for line in found.splitlines()] == ["9", "10", "11", "12", "13", "78", "79", "80"]
    assert ([tool["name"] for tool in memory.tools], conversation("compact").tools) == ([NAME], [])


@pytest.mark.parametrize("wrapper", ["cached:memory={}", "pruned:memory={}", "fusion:long_weight=0,short={}"])
def test_a_wrapper_offers_the_tool_that_its_parts_stubs_need(wrapper):
    memory = conversation(wrapper.format("compact:fetch=true"))
    assert " t2 " in memory.prepare(run(20))[2]["content"]
    assert [tool["name"] for tool in memory.tools] == [NAME]
    assert conversation(wrapper.format("compact")).tools == []


@pytest.mark.parametrize(
    ("turn", "pattern"), [("t99", None), (None, None), ("t0", "(a+)+$"), ("t0", "["), ("t0", 3), ("t0", "a|" * 99)]
)
def test_mistakes_are_answered_in_words(turn, pattern):
    answer = conversation().fetch([{"role": "user", "content": "a" * 50_000 + "!"}], turn, pattern)
    assert answer.startswith(("Error", "No line"))


def test_answers_are_bounded_and_a_long_line_shows_its_match():
    messages = [{"role": "user", "content": "a\n" * 30_000 + "b" * 50_000 + "needle" + "b" * 50_000}]
    assert all(len(conversation().fetch(messages, "t0", p)) < MOST_CHARACTERS + 100 for p in (None, "a"))
    assert "needle" in conversation().fetch(messages, "t0", "needle")


@pytest.mark.parametrize("awaited", [False, True])
def test_the_middleware_cuts_the_loop_and_registers_the_tool(awaited):
    model = Recorder(script=[AIMessage("", tool_calls=[{"id": "f", "name": NAME, "args": {"id": "t2"}}])])
    memory = memtrial.MemoryMiddleware("compact:fetch=true", tokenizer=count_words, strict=True)
    agent, state = create_agent(model, middleware=[memory]), {"messages": run(20)}
    asyncio.run(agent.ainvoke(state)) if awaited else agent.invoke(state)
    assert " t2 " in model.calls[0][2].text and model.calls[1][-1].text == run(1)[2]["content"]


def test_an_explicit_per_wins():
    model, memory = Recorder(), memtrial.MemoryMiddleware("compact", per="turn", tokenizer=count_words)
    create_agent(model, middleware=[memory]).invoke({"messages": run(20)})
    assert model.calls[0][2].text == run(1)[2]["content"]


def test_a_stub_that_the_caller_changed_is_made_again():
    memory, messages = conversation(), run(20)
    first = memory.prepare(messages)
    text, first[2]["content"] = first[2]["content"], "changed"
    assert memory.prepare(messages)[2]["content"] == text
    memory, messages = conversation(), convert_to_messages(messages)
    memory.prepare(messages)[2].additional_kwargs["changed"] = True
    assert memory.prepare(messages)[2].additional_kwargs == {}


@pytest.mark.parametrize("value", [float("nan"), float("inf")])
def test_a_vector_that_is_no_number_fails_the_memory(value):
    class Broken(WordEmbeddings):
        def embed_documents(self, texts):
            return [[value, 1.0] for _ in texts]

    memory = memtrial.Conversation("vector", 50, tokenizer=count_words, embedder=Broken(), strict=True)
    with pytest.raises(Exception, match="NaN"):
        memory.prepare([{"role": ("user", "assistant")[n % 2], "content": f"line {n}"} for n in range(5)])


@pytest.mark.parametrize("as_messages", [False, True])
def test_a_chains_history_shows_its_gaps(as_messages):
    memory = memtrial.ChainMemory("bm25", 24, tokenizer=count_words, return_messages=as_messages)
    for city in ("Paris", "Rome", "Oslo"):
        memory.save_context({"input": "Where?"}, {"output": f"In {city}"})
    history = str(memory.load_memory_variables({"input": "Rome"})["history"])
    assert "Rome" in history and "[…]" in history


def test_middleware_that_would_shift_the_ids_is_refused():
    @wrap_model_call
    def drop_the_start(request, handler):
        return handler(request.override(messages=request.messages[:1] + request.messages[3:]))

    agent = create_agent(Recorder(), middleware=[drop_the_start, memtrial.MemoryMiddleware("compact:fetch=true")])
    with pytest.raises(memtrial.MemtrialError, match="list MemoryMiddleware before"):
        agent.invoke({"messages": run(3)})
