"""Whose a memory is, and all that forgetting must reach and spare."""

import asyncio
import sqlite3

import pytest
from agents import Recorder, WordEmbeddings, say
from helpers import count_words
from langchain.agents import create_agent
from langchain.agents.middleware import SummarizationMiddleware, after_agent, before_agent, wrap_model_call
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, MessagesState, StateGraph

import memtrial

SECRET = "My passport is ZX991177."


@pytest.fixture
def store(tmp_path):
    with memtrial.open_store(f"sqlite:///{tmp_path}/m.db") as opened:
        yield opened


def memory_of(spec="store"):
    return memtrial.MemoryMiddleware(spec, 200, tokenizer=count_words, embedder=WordEmbeddings(), strict=True)


def agent_of(store, *middleware, script=(), **options):
    model = Recorder(script=[AIMessage(text) for text in script])
    return create_agent(model, middleware=middleware, store=store, **{"checkpointer": InMemorySaver(), **options})


def filed(store, user):
    return sorted(item.value["text"] for item in store.search((user,)))


def at(thread, user="ann"):
    return {"configurable": {"thread_id": thread, "user_id": user}}


def texts(agent, thread):
    return [message.text for message in agent.get_state(at(thread)).values.get("messages", [])]


@pytest.mark.parametrize("how", ["checkpointer", "whole history", "no thread"])
def test_in_a_shared_thread_each_keeps_only_their_own(store, how):
    saver = InMemorySaver() if how == "checkpointer" else None
    agent, history = agent_of(store, memory_of(), script=["Noted.", "Ann has ZX991177."], checkpointer=saver), []
    for user, text in (("ann", SECRET), ("bob", "Hello all."), ("ann", "Bye.")):
        given = [*([] if saver else history), ("user", text)]
        config = {"configurable": {"user_id": user}} if how == "no thread" else at("channel", user)
        history = [(message.type, message.text) for message in agent.invoke({"messages": given}, config)["messages"]]
    assert (filed(store, "ann"), filed(store, "bob")) == (["Bye.", SECRET, "Noted."], ["Hello all."])


def test_a_message_with_another_name_is_not_the_users(store):
    messages = [HumanMessage(SECRET, name="Ann"), HumanMessage("Hello all.", name="Bob")]
    agent_of(store, memory_of()).invoke({"messages": messages}, at("channel", "bob"))
    assert filed(store, "bob") == ["Hello all."]


@pytest.mark.parametrize("spec", ["store", "window"])
def test_forgetting_one_person_leaves_the_others_messages_in_the_thread(store, spec):
    memory, saver = memory_of(spec), InMemorySaver()
    agent = agent_of(store, memory, script=["Noted.", "Ann has ZX991177.", "Rain."], checkpointer=saver)
    for user, text in (("ann", SECRET), ("bob", "What has Ann?"), ("bob", "The weather?")):
        say(agent, text, "channel", user_id=user)
    memory_of(spec).forget(store, user="ann", checkpointer=saver)
    assert "ZX991177" not in str(list(saver.list(None)))
    say(agent, "Thanks.", "channel", user_id="bob")
    assert texts(agent, "channel") == ["What has Ann?", "The weather?", "Rain.", "Thanks.", "ok"]


def test_a_user_forgets_no_thread_of_anothers(store):
    memory = memory_of()
    agent = agent_of(store, memory)
    say(agent, SECRET, "monday", user_id="bob")
    memory.forget(store, user="ann", thread="monday")
    assert texts(agent, "monday") == filed(store, "bob") == [SECRET, "ok"]


def test_a_reply_that_repeats_a_forgotten_thread_goes_too(store):
    memory = memory_of()
    agent = agent_of(store, memory, script=["ok", "It is ZX991177.", "Gate 4."])
    for thread, text in (("old", SECRET), ("new", "What is my passport?"), ("new", "Which gate?")):
        say(agent, text, thread, user_id="ann")
    memory.forget(store, user="ann", thread="old")
    say(agent, "Thanks.", "new", user_id="ann")
    assert filed(store, "ann") == ["Gate 4.", "Thanks.", "What is my passport?", "Which gate?", "ok"]


def on_disk(folder):
    return any(b"ZX991177" in file.read_bytes() for file in folder.iterdir())


def test_no_file_holds_forgotten_text_though_the_checkpointer_is_not_named(store, tmp_path):
    memory, saver = memory_of(), SqliteSaver(sqlite3.connect(tmp_path / "threads.db", check_same_thread=False))
    say(agent_of(store, memory, checkpointer=saver), SECRET, "monday", user_id="ann")
    assert on_disk(tmp_path)
    memory.forget(store, user="ann")
    assert not on_disk(tmp_path)


def test_nor_with_an_async_checkpointer(store, tmp_path):
    async def talk_and_forget():
        async with AsyncSqliteSaver.from_conn_string(str(tmp_path / "threads.db")) as saver:
            memory = memory_of()
            await agent_of(store, memory, checkpointer=saver).ainvoke({"messages": [SECRET]}, at("monday"))
            await memory.aforget(store, user="ann")
            return on_disk(tmp_path)

    assert not asyncio.run(talk_and_forget())


def test_another_process_must_say_what_becomes_of_the_checkpoints(store, tmp_path):
    agent = agent_of(store, memory_of())
    say(agent, SECRET, "monday", user_id="ann")
    with memtrial.open_store(f"sqlite:///{tmp_path}/m.db") as elsewhere:
        with pytest.raises(memtrial.MemtrialError, match="checkpointer"):
            memory_of().forget(elsewhere, user="ann")
        memory_of().forget(elsewhere, user="ann", checkpointer=False)
    assert (filed(store, "ann"), texts(agent, "monday")) == ([], [SECRET, "ok"])


@wrap_model_call
def fail_on_oops(request, handler):
    if request.messages[-1].text == "Oops.":
        raise ConnectionError
    return handler(request)


@pytest.mark.parametrize("how", ["update", "input", "with a summary"])
def test_a_removal_after_a_failed_run_deletes_the_memory_and_its_echo(store, how):
    agent = agent_of(store, memory_of(), fail_on_oops, script=["ZX991177, noted."])
    agent.invoke({"messages": [HumanMessage(SECRET, id="m")]}, at("t"))
    with pytest.raises(ConnectionError):
        say(agent, "Oops.", user_id="ann")
    if how == "with a summary":
        rest = agent.get_state(at("t")).values["messages"][1:]
        agent.update_state(at("t"), {"messages": [RemoveMessage("__remove_all__"), HumanMessage("Earlier."), *rest]})
    elif how == "update":
        agent.update_state(at("t"), {"messages": [RemoveMessage("m")]})
    agent.invoke({"messages": [*[RemoveMessage("m")] * (how == "input"), "Thanks."]}, at("t"))
    assert "ZX991177" not in str(filed(store, "ann")) and "Oops." in filed(store, "ann")


@pytest.mark.parametrize("hook", [before_agent, after_agent])
@pytest.mark.parametrize("order", [1, -1])
def test_a_trim_deletes_nothing_in_either_order_of_middleware(store, hook, order):
    @hook
    def trim(state, runtime):
        return {"messages": [RemoveMessage(message.id) for message in state["messages"][:-2]]}

    agent = agent_of(store, *[trim, memory_of()][::order])
    for text in "abcd":
        say(agent, text, user_id="ann")
    assert [text for text in filed(store, "ann") if text != "ok"] == list("abcd")


def test_a_summary_of_a_shared_thread_is_nobodys(store):
    summarising = SummarizationMiddleware(
        Recorder(reply="Ann has ZX991177."), trigger=("messages", 4), keep=("messages", 2)
    )
    memory = memory_of()
    agent = agent_of(store, summarising, memory)
    for user, text in (("ann", SECRET), ("bob", "Hello all."), ("bob", "Rain?"), ("bob", "Sun?")):
        say(agent, text, "channel", user_id=user)
    memory.forget(store, user="ann")
    assert filed(store, "bob") == ["Hello all.", "Rain?", "Sun?"]
    assert "Sun?" in texts(agent, "channel") and "ZX991177" not in str(texts(agent, "channel"))


def test_a_message_that_an_update_brings_is_its_own_users(store):
    agent = agent_of(store, memory_of())
    agent.update_state(at("channel"), {"messages": [HumanMessage(SECRET)]})
    say(agent, "Hello all.", "channel", user_id="bob")
    assert filed(store, "bob") == ["Hello all."]


def nested(store, *middleware):
    graph = StateGraph(MessagesState).add_node("agent", create_agent(Recorder(), middleware=middleware))
    return graph.add_edge(START, "agent").compile(checkpointer=InMemorySaver(), store=store)


def test_an_agent_inside_a_graph_follows_removals(store):
    graph = nested(store, memory_of())
    graph.invoke({"messages": [HumanMessage(SECRET, id="m")]}, at("t"))
    graph.update_state(at("t"), {"messages": [RemoveMessage("m")]})
    say(graph, "Thanks.", user_id="ann")
    assert SECRET not in filed(store, "ann")


def test_an_agent_inside_a_graph_forgets_a_run_that_failed(store):
    graph = nested(store, memory := memory_of(), fail_on_oops)
    with pytest.raises(ConnectionError):
        say(graph, "Oops.", user_id="ann")
    say(graph, "Hello all.", user_id="bob")
    memory.forget(store, user="ann")
    assert texts(graph, "t") == ["Hello all.", "ok"] and filed(store, "bob") == ["Hello all."]
