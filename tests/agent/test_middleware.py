import asyncio
import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from agents import Recorder, WordEmbeddings, agent_with, say, seen
from helpers import count_words, matrix, only_in_ci, services
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langchain_core.tools import tool

import memtrial
from memtrial.corpora.support import generate_support
from memtrial.replay.player import start_player
from memtrial.strategies import Whole
from memtrial.strategies.engine.registry import registered, resolve
from memtrial.strategies.messages.langchain import to_message

SUMMARY = "summary:summariser=model,every=2,recent=0"


@pytest.mark.parametrize("asynchronous", [False, True])
@pytest.mark.parametrize("spec", matrix([*sorted(registered()), "summary:summariser=model", "pruned:ttl=10m"]))
def test_the_agent_sends_what_the_benchmark_scored(spec, asynchronous):
    case = next(generate_support("en", 0))
    blueprint = resolve(spec)
    player = start_player(spec, blueprint, services(blueprint.budget_under(150)), case)
    agent, model = agent_with(spec, 150, system_prompt=case.dialogue.system, checkpointer=None)
    for probe in case.dialogue.probes[::3]:
        player.observe_until(probe.at)
        request = {"messages": [to_message(turn) for turn in case.dialogue.turns[: probe.at + 1]]}
        asyncio.run(agent.ainvoke(request)) if asynchronous else agent.invoke(request)
        assert seen(model.calls[-1]) == seen(map(to_message, player.prompt(probe)))


class Counting:
    observed = None

    def __init__(self):
        Counting.observed = self.turns = []

    def observe(self, turn):
        self.turns.append(turn)

    def recall(self, query):
        return [Whole(turn.id) for turn in self.turns[-1:]]


def test_a_tool_loop_observes_each_message_once_and_the_checkpoint_stays_whole():
    @tool
    def lookup() -> str:
        """Look it up."""
        return "word " * 1000

    calls = [AIMessage("", tool_calls=[{"id": f"c{n}", "name": "lookup", "args": {}}]) for n in range(3)]
    agent, model = agent_with(f"{__name__}:Counting", 10, tools=[lookup], script=[AIMessage("hello"), *calls])
    say(agent, "hi")
    say(agent, "look")
    memory = Counting.observed
    state = say(agent, "thanks")
    assert [message.type for message in model.calls[-2]] == ["human", "ai", "human", *["ai", "tool"] * 3]
    assert Counting.observed is memory and len(memory) == len(state["messages"]) - 2 == 10


@pytest.mark.parametrize("asynchronous", [False, True])
@pytest.mark.parametrize("threads", matrix([24, 200], always=[24]))
def test_interleaved_threads_see_only_their_own_text(threads, asynchronous):
    agent, model = agent_with("fusion", 100, max_threads=threads // 4)

    async def together(step):
        configs = ({"configurable": {"thread_id": str(n)}} for n in range(threads))
        requests = ({"messages": [("user", f"user{n} step {step}")]} for n in range(threads))
        await asyncio.gather(*map(agent.ainvoke, requests, configs))

    for step in range(3):
        if asynchronous:
            asyncio.run(together(step))
        else:
            with ThreadPoolExecutor(8) as pool:
                list(pool.map(lambda n, step=step: say(agent, f"user{n} step {step}", str(n)), range(threads)))
    owners = [[message.text.split()[0] for message in call if message.type == "human"] for call in model.calls]
    assert all(len(set(owner)) == 1 for owner in owners) and sorted(map(len, owners)) == sorted([1, 2, 3] * threads)


def test_edited_removed_and_forked_history_is_followed():
    agent, model = agent_with("buffer")
    config = {"configurable": {"thread_id": "t"}}
    first = say(agent, "my code is 1")["messages"][0]
    fork = agent.get_state(config).config
    second = say(agent, "a secret")["messages"][2]

    def asked():
        return [message.text for message in model.calls[-1] if message.type == "human"]

    agent.update_state(config, {"messages": [HumanMessage("my code is 2", id=first.id), RemoveMessage(second.id)]})
    say(agent, "and?")
    assert asked() == ["my code is 2", "and?"]
    agent.invoke({"messages": [("user", "forked")]}, fork)
    assert asked() == ["my code is 1", "forked"]


RESTART = f"""
import json, os, signal, sys
from agents import Recorder, agent_with, say, seen
from langgraph.checkpoint.sqlite import SqliteSaver

with SqliteSaver.from_conn_string(sys.argv[1]) as saver:
    summariser = Recorder(echo=True)
    agent, model = agent_with({SUMMARY!r}, checkpointer=saver, chat_model=summariser)
    for text in sys.argv[2:]:
        say(agent, text)
    print(json.dumps([len(summariser.calls), seen(model.calls[-1])]), flush=True)
    os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.mark.slow
@only_in_ci
def test_a_killed_agent_goes_on_with_the_same_context_and_pays_for_no_summary_again(tmp_path):
    def life(name, *texts):
        command = [sys.executable, "-c", RESTART, tmp_path / name, *texts]
        ended = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
        assert ended.returncode == -signal.SIGKILL, ended.stderr
        return json.loads(ended.stdout)

    paid, context = life("unbroken", *"abcde")
    assert (paid, life("killed", *"abcd")[0], life("killed", "e")) == (4, 3, [1, context])


def test_a_summary_is_not_streamed_to_the_user():
    agent, _ = agent_with(SUMMARY)
    say(agent, "one")
    chunks = agent.stream({"messages": [("user", "two")]}, {"configurable": {"thread_id": "t"}}, stream_mode="messages")
    assert [chunk.text for chunk, _ in chunks] == ["ok"]


@pytest.mark.parametrize(
    ("arguments", "message"), [(("nope",), "no strategy"), (("window", 0), "budget"), ((SUMMARY,), "chat_model")]
)
def test_bad_arguments_fail_at_once(arguments, message):
    with pytest.raises(memtrial.MemtrialError, match=message):
        memtrial.MemoryMiddleware(*arguments, tokenizer=count_words)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_classic_chain():
    from langchain_classic.chains import ConversationChain

    model = Recorder()
    memory = memtrial.ChainMemory("vector:turns=1", tokenizer=count_words, embedder=WordEmbeddings())
    chain = ConversationChain(llm=model, memory=memory)
    for text in ("red apple", "blue car", "which apple"):
        chain.invoke(text)
    assert "Human: red apple\nAI: […]\nHuman: which apple" in model.calls[-1][0].text
    memory.clear()
    assert memory.load_memory_variables({}) == {"history": ""}


def test_the_lines_that_recommend_prints_run(tmp_path):
    run = memtrial.run("support", ["window"], budget=200, reader="none", limit=5, timed=0, out=tmp_path)
    scope = {"model": Recorder(), "tools": [], "checkpointer": None}
    exec(run.recommend(min_recall=0).text.partition("\n\n")[2], scope)
    scope["agent"].invoke({"messages": [("user", "word " * 300), ("ai", "ok"), ("user", "hi")]})
    assert [message.text for message in scope["model"].calls[0]] == ["[…]", "ok", "hi"]


@pytest.mark.slow
@only_in_ci
def test_the_example_chats_with_the_embedded_model():
    example = Path(__file__).parents[2] / "examples/chat.py"
    shown = subprocess.check_output([sys.executable, example], input="My name is Ada.\nWho am I?\n", text=True)
    assert "[the model sees 3 messages]" in shown and "[the thread holds 4 messages]" in shown
