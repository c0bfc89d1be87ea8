import asyncio
import json
import subprocess
import sys
from copy import deepcopy

import pytest
from agents import Recorder, WordEmbeddings, agent_with
from helpers import chat, count_words, matrix, services, tool_use
from histories import FORMATS, anthropic, call_ends, history, langchain, openai, said
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain.agents import create_agent
from openai.types.chat import ChatCompletionMessage

import memtrial
from memtrial.replay.player import start_player
from memtrial.schema.dialogue import Case, Dialogue, Probe
from memtrial.strategies import ToolCall, Turn
from memtrial.strategies.engine.core import current_start
from memtrial.strategies.engine.registry import registered, resolve

SPECS = [*sorted(registered()), "summary:summariser=model", "window:evict=0.5", "fusion:evict=0.5"]
every_format = pytest.mark.parametrize("written", FORMATS.values(), ids=list(FORMATS))


def conversation(spec, budget=None, **options):
    models = {"tokenizer": count_words, "embedder": WordEmbeddings(), "chat_model": Recorder(reply="summary")}
    return memtrial.Conversation(spec, budget, **models, **options)


def loop(steps, result="word " * 40):
    return [*chat("Fix ticket T-7731."), *(turn for n in range(steps) for turn in tool_use(f"c{n}", result.strip()))]


@pytest.mark.filterwarnings("ignore:this strategy will remember nothing")
@pytest.mark.parametrize("spec", matrix(SPECS))
@settings(max_examples=4)
@given(seed=st.integers(), budget=st.sampled_from([None, 30, 200]), per=st.sampled_from(["call", "turn"]))
def test_the_replay_the_middleware_and_every_format_send_the_same_also_after_a_restart(spec, seed, budget, per):
    turns, blueprint = history(seed), resolve(spec)
    case = Case(Dialogue("d", tuple(turns), ()), {})
    player = start_player(spec, blueprint, services(blueprint.budget_under(budget)), case)
    agent, model = agent_with(spec, budget, per=per, checkpointer=None)
    running = {name: conversation(spec, budget, per=per) for name in FORMATS}
    for end in call_ends(turns):
        at = current_start(turns, per, end)
        player.observe_until(at)
        scored = said(player.prompt(Probe("p", at, tuple(turns[at:end]))))
        agent.invoke({"messages": langchain(turns[:end])})
        assert said(model.calls[-1]) == scored
        for name, written in FORMATS.items():
            assert said(running[name].prepare(written(turns[:end]))) == scored
        assert said(conversation(spec, budget, per=per).prepare(openai(turns[:end]))) == scored


@every_format
def test_the_argument_is_untouched_and_whole_messages_are_the_callers_own(written):
    messages = written(loop(10))
    before = deepcopy(messages)
    sent = conversation("window", 100).prepare(messages)
    assert messages == before and len(sent) == 7
    assert [id(message) for message in sent] == [id(message) for message in (messages[0], *messages[-6:])]
    assert asyncio.run(conversation("window", 100).aprepare(messages)) == sent


@pytest.mark.parametrize("spec", sorted(set(registered()) - {"buffer"}))
def test_in_a_loop_the_task_and_the_newest_step_are_sent_and_the_rest_fits_the_budget(spec):
    turns = loop(12)
    task, *memory, call, result = said(conversation(spec, 100).prepare(openai(turns)))
    assert [task, call, result] == said([turns[0], *turns[-2:]])
    assert sum(count_words(text) + 4 for _, text, _, _ in memory) <= 100


def test_a_reminder_in_a_loop_leaves_the_task_and_the_step_in_place():
    turns = [*loop(3), Turn("r", "user", "Keep your list current.")]
    assert said(conversation("none").prepare(openai(turns))) == said([turns[0], *turns[-3:]])


@every_format
def test_one_huge_result_becomes_a_stub_and_its_sibling_stays(written):
    turns = [*chat("Look up both."), *tool_use("c", "code ZX-9", "see src/app.py " + "row " * 900)]
    turns += [Turn("a", "assistant", "Done."), Turn("q", "user", "Which code?")]
    texts = [text for _, text, _, _ in said(conversation("window", 100).prepare(written(turns)))]
    stub = "[result of 906 tokens left out; it mentions src/app.py]"
    assert texts == ["Look up both.", "", "code ZX-9", stub, "Done.", "Which code?"]


@every_format
def test_a_call_is_sent_as_it_was_written_or_not_at_all(written):
    call = ToolCall("k", "write", json.dumps({"path": "a.py", "text": 'print("x") ' * 500}))
    turns = [
        *chat("Write it."),
        Turn("c", "assistant", "", tool_calls=(call,)),
        Turn("r", "tool", "ok", tool_call_id="k"),
    ]
    given = written([*turns, *tool_use("next", "fine")])
    for budget, calls in ((60, []), (600, [call])):
        sent = said(conversation("window", budget).prepare(given))
        assert [made for _, _, own, _ in sent for made in own if made.id == "k"] == calls


def test_a_message_edited_in_place_is_noticed():
    messages, following = anthropic(chat("my code is 1", "ok", "and?")), conversation("vector:turns=1")
    assert following.prepare([*messages[:2], {"role": "user", "content": "ok"}])[-2] is messages[1]
    messages[0]["content"][0]["text"], messages[1]["content"][0]["text"] = "ok", "fine"
    assert following.prepare([*messages[:2], {"role": "user", "content": "ok"}])[0] is messages[0]


def test_an_sdks_reply_object_is_read_as_its_dict():
    messages = openai(loop(4))
    mixed = [ChatCompletionMessage(**message) if message["role"] == "assistant" else message for message in messages]
    assert said(conversation("window", 60).prepare(mixed)) == said(conversation("window", 60).prepare(messages))


def test_commands_in_text_are_steps_and_go_back_as_text():
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Fix it."}]
    following = conversation("window", 60, actions_in_text=True)
    for output in ("row " * 500, "fine"):
        messages.append({"role": "assistant", "content": "Look.\n\n```bash\ncat a.py\n```"})
        messages.append({"role": "user", "content": output})
        sent = following.prepare(messages)
    assert sent == [*messages[:3], {"role": "user", "content": "[result of 504 tokens left out]"}, *messages[4:]]


def test_the_middleware_cuts_inside_a_loop_by_default():
    model, history = Recorder(), langchain(loop(12))
    create_agent(model, middleware=[memtrial.MemoryMiddleware("window", 20)]).invoke({"messages": history})
    assert len(model.calls[-1]) < len(history) / 2


@pytest.mark.slow
def test_the_defaults_are_compact_and_need_no_download(tmp_path):
    program = """
import socket, memtrial
socket.socket.connect = None
memtrial.MemoryMiddleware()
conversation = memtrial.Conversation(strict=True, on_call=lambda call: print(call.strategy))
conversation.prepare([{"role": "user", "content": "Hi"}])
"""
    done = subprocess.run([sys.executable, "-Pc", program], env={"HOME": str(tmp_path)}, capture_output=True, text=True)
    assert done.stdout == "compact\n", done.stderr


@pytest.mark.parametrize("spec", ["window", "window:evict=0.5", "decay", "summary", "compact"])
def test_a_follow_up_after_a_long_loop_has_the_answer_that_it_is_about(spec):
    ending = [{"role": "assistant", "content": "There are two ways."}, {"role": "user", "content": "The second."}]
    assert memtrial.Conversation(spec, strict=True).prepare([*openai(loop(12)), *ending])[-2:] == ending


@pytest.mark.parametrize(
    ("messages", "message"),
    [
        ("hi", "must be a list"),
        ([{"content": "hi"}], r"messages\[0\]"),
        ([{"role": "user", "tool_calls": [1]}], "form"),
    ],
)
def test_what_is_no_list_of_messages_is_named(messages, message):
    with pytest.raises(memtrial.MemtrialError, match=message):
        conversation("window", strict=True).prepare(messages)


def test_no_messages_give_none():
    assert conversation("fusion").prepare([]) == []
