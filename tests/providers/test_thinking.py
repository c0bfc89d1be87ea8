"""Claude's thinking blocks. MEMTRIAL_EVERY_STRATEGY=1 takes every strategy over loopback, not only in process."""

import os
from itertools import count

import anthropic
import pytest
from agents import Recorder, WordEmbeddings
from helpers import TYPICAL, count_words, matrix
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain_anthropic import ChatAnthropic
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import GraphRecursionError
from providers.claude import BOUND, CITIES, THINKING, Claude, Refused, serving
from providers.trials import SPECS, conversation

import memtrial

pytestmark = pytest.mark.filterwarnings("ignore:this strategy will remember nothing", "ignore:a tool loop has")

TURNS, STEPS, BUDGET = 45, 40, 150
LONG_TERM = ("store", "profile", "warmup")
MODEL = "claude-opus-5-5"
SERVED = SPECS if os.environ.get("MEMTRIAL_EVERY_STRATEGY") else ("fusion", "summary:summariser=model")
THREAD = {"configurable": {"thread_id": "t"}, "recursion_limit": 1000}


def question(n):
    return f"Where is order A-{n * 7 % 23}? I am in {CITIES[n * 3 % len(CITIES)]}."


def lookup(query: str) -> str:
    """Look up an order."""
    return f"Found {query[:24]}." + " It is packed." * (len(query) % 4 * 9)


@pytest.fixture
def claude():
    return Claude()


@pytest.fixture
def address(claude, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with serving(claude) as served:
        yield served


def talk(claude, start, steps, send=None):
    """Drive Anthropic dicts for a turn of each length in `steps`, with a new memory at every 17th call."""
    messages, calls = [], count()
    for turn, claude.steps in enumerate(steps):
        messages.append({"role": "user", "content": question(turn)})
        while messages[-1]["role"] == "user":
            if next(calls) % 17 == 0:
                prepare = start()
            sent = prepare(messages)
            content = send(sent) if send else claude.create({"messages": sent})["content"]
            messages.append({"role": "assistant", "content": content})
            if uses := [block for block in map(dict, content) if block["type"] == "tool_use"]:
                results = [
                    {"type": "tool_result", "tool_use_id": use["id"], "content": lookup(**use["input"])} for use in uses
                ]
                messages.append({"role": "user", "content": results})
    return messages


def memory(spec, per, budget=BUDGET):
    return lambda: conversation(spec, budget, per).prepare


def keeps_the_loops_thinking(claude):
    """Whether each call of the last loop got the thinking of all the loop's steps so far."""
    sent = claude.thinking_sent()[-STEPS - 1 :]
    return all(blocks >= step for step, blocks in enumerate(sent))


@pytest.mark.parametrize("spec", matrix(SPECS))
def test_a_chat_passes(claude, spec):
    talk(claude, memory(spec, "turn"), [0] * TURNS)


@pytest.mark.parametrize("per", ["call", "turn"])
@pytest.mark.parametrize("spec", matrix(SPECS, always=(*TYPICAL, "buffer", "store")))
def test_a_loop_passes_and_keeps_its_thinking_when_it_is_uncut(claude, spec, per):
    talk(claude, memory(spec, per), [0, 1, 0, 2, 0, 0, STEPS])
    if spec in LONG_TERM:
        # Their store may have changed during a restart, so nothing shows that the prompt is still the same.
        assert not keeps_the_loops_thinking(claude)
    else:
        assert keeps_the_loops_thinking(claude) or (per == "call" and spec != "buffer")


@pytest.mark.parametrize("per", ["call", "turn"])
@pytest.mark.parametrize("spec", ["window", "window:evict=0.5", "fusion", "fusion:evict=0.5", "vector", SPECS[-1]])
def test_short_loops_pass_while_the_history_outgrows_the_budget(claude, spec, per):
    talk(claude, memory(spec, per, 600), [0, 2, 0, 0, 3, 1, 0, 5, 0, 1, 2, 0])


def test_the_buffer_sends_all_thinking(claude):
    talk(claude, memory("buffer", "call", None), [0, 3, 0, 2])
    assert claude.thinking_sent() == list(range(9))


@pytest.mark.parametrize("per", ["call", "turn"])
def test_the_plain_sdk_with_its_own_blocks_in_dicts(claude, address, per):
    with anthropic.Anthropic(api_key="dummy", base_url=address, max_retries=0) as client:

        def send(messages):
            return client.messages.create(model=MODEL, max_tokens=1024, system="Be brief.", messages=messages).content

        talk(claude, memory("fusion", per), [0] * 8 + [12, 0, 2], send)
    assert len(claude.requests) == 25


def agent_around(middleware, address, saver):
    model = ChatAnthropic(model=MODEL, api_key="dummy", base_url=address, max_retries=0, max_tokens=1024)
    return create_agent(model, [lookup], system_prompt="Be brief.", middleware=[middleware], checkpointer=saver)


def restarts(spec, per, address):
    """Agents on one checkpointer, each with a new middleware and a summariser that never repeats itself."""
    saver = InMemorySaver()
    for life in count():
        summariser = Recorder(script=[AIMessage(f"Summary {life}.{n}") for n in range(100)])
        models = {"tokenizer": count_words, "embedder": WordEmbeddings(), "chat_model": summariser}
        yield agent_around(memtrial.MemoryMiddleware(spec, BUDGET, per=per, strict=True, **models), address, saver)


def say(agent, turn, **config):
    return agent.invoke({"messages": [("user", question(turn))]}, {**THREAD, **config})


@pytest.mark.parametrize("spec", matrix(SERVED, always=["summary:summariser=model"]))
def test_an_agents_chat_passes_across_restarts(claude, address, spec):
    agents = restarts(spec, "turn", address)
    for turn in range(TURNS):
        if turn % 17 == 0:
            agent = next(agents)
        kept = say(agent, turn)["messages"]
    assert len(claude.requests) == TURNS
    assert all(reply.content[0]["type"] == "thinking" for reply in kept[1::2])


@pytest.mark.parametrize("per", ["call", "turn"])
@pytest.mark.parametrize("spec", matrix(dict.fromkeys([*SERVED, "buffer"]), always=["fusion"]))
def test_an_agents_loop_passes_across_a_restart(claude, address, spec, per):
    agents = restarts(spec, per, address)
    agent = next(agents)
    for turn in range(8):
        say(agent, turn)
    claude.steps = STEPS
    with pytest.raises(GraphRecursionError):
        say(agent, 8, recursion_limit=STEPS)
    next(agents).invoke(None, THREAD)
    assert len(claude.requests) == 8 + STEPS + 1
    assert keeps_the_loops_thinking(claude) or (per == "call" and spec != "buffer")


def test_a_naive_trimmer_gets_the_400(claude, address):
    @wrap_model_call
    def trim(request, handler):
        return handler(request.override(messages=request.messages[-5:]))

    agent = agent_around(trim, address, InMemorySaver())
    for turn in range(3):
        say(agent, turn)
    with pytest.raises(anthropic.BadRequestError, match=BOUND):
        say(agent, 3)


@pytest.mark.parametrize(
    ("dropped", "valid"), [({1}, True), ({5}, True), ({1, 3, 5}, True), ({1, 5}, True), ({3}, False)]
)
def test_the_mock_takes_thinking_dropped_from_either_end_but_no_gap(claude, dropped, valid):
    messages = [*talk(claude, lambda: list, [0] * 3), {"role": "user", "content": "And now?"}]
    for n in dropped:
        messages[n] = {**messages[n], "content": [b for b in messages[n]["content"] if b["type"] not in THINKING]}
    if valid:
        claude.create({"messages": messages})
    else:
        with pytest.raises(Refused, match="gap"):
            claude.create({"messages": messages})


def test_shadow_mode_may_be_switched_on_in_a_thread_that_was_cut(claude, address):
    saver = InMemorySaver()
    for shadow in (False, True):
        agent = agent_around(memtrial.MemoryMiddleware("window", 60, shadow=shadow, strict=True), address, saver)
        for turn in range(6):
            say(agent, turn)
    assert claude.thinking_sent()[-6:] == list(range(6)) and len(claude.requests[-1]) == 23


@pytest.mark.parametrize(
    ("thinking", "is_kept"),
    [
        ({"type": "enabled", "budget_tokens": 1024}, True),
        ({"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}, True),
        ({"type": "adaptive"}, False),
    ],
)
def test_the_requests_own_setting_says_whether_thinking_outlives_a_cut(thinking, is_kept):
    class Thinker(Recorder):
        thinking: dict

    reply = [{"type": "thinking", "thinking": "Hm.", "signature": "s"}, {"type": "text", "text": "Yes."}]
    messages, model = [("user", "Well?"), ("ai", reply)] * 4, Thinker(thinking=thinking)
    agent = create_agent(model, middleware=[memtrial.MemoryMiddleware("window:messages=2")])
    agent.invoke({"messages": [*messages, ("user", "Sure?")]})
    assert (model.calls[-1][1].content == reply) == is_kept
