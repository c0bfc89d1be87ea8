"""What a store keeps when a thread's history changes, and what forgetting reaches."""

import asyncio
from itertools import pairwise

import pytest
from agents import Recorder, WordEmbeddings, agent_with, say
from helpers import count_words
from langchain.agents import create_agent
from langchain.agents.middleware import before_model, wrap_model_call
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.memory import InMemoryStore

import memtrial

THREAD = {"configurable": {"thread_id": "t", "user_id": "ann"}}


@pytest.fixture
def store():
    with memtrial.open_store("memory://") as opened:
        yield opened


def memory_of(spec="store"):
    return memtrial.MemoryMiddleware(spec, 200, tokenizer=count_words, embedder=WordEmbeddings(), strict=True)


def agent_of(store, *middleware, model=None, **options):
    options = {"checkpointer": InMemorySaver(), **options}
    return create_agent(model or Recorder(), middleware=middleware, store=store, **options)


def tell(agent, *texts, thread="t"):
    return [say(agent, text, thread, user_id="ann") for text in texts][-1]["messages"]


def said(store):
    return sorted(item.value["text"] for item in store.search(("ann",), limit=999) if item.value.get("who") == "user")


def prompt(model):
    return " ".join(message.text for message in model.calls[-1][:-1])


@pytest.mark.parametrize("spec", ["store", "profile", "warmup"])
def test_a_thread_that_lost_its_checkpoint_recalls_what_it_stored(spec, store):
    for text in ("My locker is LK-4410.", "Hello.", "Which locker?"):
        agent, model = agent_with(spec, 200, store=store)
        tell(agent, text)
    assert "LK-4410" in prompt(model)


def test_a_sub_agent_erases_nothing(store):
    memory = memory_of()
    inner = agent_of(store, memory, checkpointer=None)

    @tool
    def delegate() -> str:
        """Ask another agent."""
        return inner.invoke({"messages": [("user", "errand")]})["messages"][-1].text

    script = [AIMessage("ok"), AIMessage("", tool_calls=[{"id": "c", "name": "delegate", "args": {}}])]
    tell(agent_of(store, memory, model=Recorder(script=script), tools=[delegate]), "one", "two", "three")
    assert said(store) == ["errand", "one", "three", "two"]


@before_model
def trim_the_state(state, runtime):
    return {"messages": [RemoveMessage(message.id) for message in state["messages"][:-3]]}


@wrap_model_call
def trim_the_request(request, handler):
    return handler(request.override(messages=request.messages[-3:]))


@wrap_model_call
def fail_on_c(request, handler):
    if request.messages[-1].text == "c":
        raise ConnectionError
    return handler(request)


@pytest.mark.parametrize("trim", [trim_the_state, trim_the_request])
def test_a_trim_erases_and_repeats_nothing_even_in_a_run_that_fails(trim, store):
    agent = agent_of(store, trim, memory_of(), fail_on_c)
    tell(agent, "a", "b")
    with pytest.raises(ConnectionError):
        tell(agent, "c")
    tell(agent, "d", "e")
    assert said(store) == list("abcde")


def test_an_edit_and_a_removal_leave_the_store_after_a_restart_and_nothing_else_does(store):
    tell(agent_of(store, memory_of()), "from an expired checkpoint")
    saver = InMemorySaver()
    messages = tell(agent_of(store, memory_of(), checkpointer=saver), "removed", "edited", "kept")
    agent = agent_of(store, memory_of(), checkpointer=saver)
    agent.update_state(THREAD, {"messages": [RemoveMessage(messages[0].id), HumanMessage("new", id=messages[2].id)]})
    tell(agent, "next")
    assert said(store) == ["from an expired checkpoint", "kept", "new", "next"]


def test_an_edit_does_not_undo_a_later_correction(store):
    agent, model = agent_with("profile", 200, store=store)
    first = tell(agent, "I live in Olso.", "I live in Rome.")[0]
    agent.update_state(THREAD, {"messages": [HumanMessage("I live in Oslo.", id=first.id)]})
    tell(agent, "Thanks.")
    tell(agent, "Where?", thread="other")
    assert "Rome" in prompt(model) and "Oslo" not in prompt(model)


def test_a_fact_said_again_in_another_history_is_the_newest(store):
    for text in ("I live in Oslo.", "I live in Rome.", "I live in Oslo.", "Where?"):
        agent, model = agent_with("profile", 200, store=store)
        tell(agent, text)
    assert "Oslo" in prompt(model) and "Rome" not in prompt(model)


def test_without_a_thread_each_message_is_stored_once(store):
    agent = agent_of(store, memory_of(), checkpointer=None)
    for name in "ab":
        history = []
        for text in ("hi", *(f"{name}{n}" for n in range(4))):
            history.append(("user", text))
            agent.invoke({"messages": history[-5:]}, {"configurable": {"user_id": "ann"}})
            history.append(("ai", "ok"))
    assert len(said(store)) == 9 and all(a != b for a, b in pairwise(said(store)))


@pytest.mark.parametrize("how", ["clear", "here", "elsewhere"])
@pytest.mark.parametrize("spec", ["warmup", "fusion:long=warmup", "fusion:long=store,short_weight=0,evict=0.3"])
def test_a_forgotten_thread_leaves_live_prompts(spec, how, store):
    memory, model = memory_of(spec), Recorder()
    agent = agent_of(store, memory, model=model)
    tell(agent, "My locker is LK-4410.", thread="old")
    tell(agent, "word " * 250, *"abcd")
    assert "LK-4410" in prompt(model)
    if how == "clear":
        store.clear(("ann", "old"))
    else:
        (memory if how == "here" else memory_of(spec)).forget(store, user="ann", thread="old")
    tell(agent, "My locker?")
    assert "LK-4410" not in prompt(model)


@pytest.mark.parametrize("whom", [{"user": "ann"}, {"thread": "a.b"}])
def test_forgetting_reaches_checkpoints_and_spares_what_is_not_ours(whom):
    store, saver, memory = InMemoryStore(), InMemorySaver(), memory_of()
    agent = agent_of(store, memory, checkpointer=saver)
    tell(agent, "secret", thread="a.b")
    say(agent, "other", "c", user_id="anna")
    store.put(("ann", "settings"), "theme", {"dark": True})
    asyncio.run(memory.aforget(store, checkpointer=saver, **whom))
    assert {item.namespace for item in store.search(())} == {
        ("anna", "c"),
        ("ann", "settings"),
        ("memtrial-forgotten",),
    }
    assert {saved.config["configurable"]["thread_id"] for saved in saver.list(None)} == {"c"}


@pytest.mark.parametrize("spec", ["store", "profile"])
@pytest.mark.parametrize("whom", [{"user": "ann"}, {"thread": "old"}])
def test_what_is_forgotten_is_stored_again_only_if_it_is_said_again(spec, whom, store):
    memory = memory_of(spec)
    agent = agent_of(store, memory)

    def is_stored():
        return "LK-4410" in str([item.value for item in store.search((), limit=100)])

    tell(agent, "My locker is LK-4410.", thread="old")
    assert is_stored()
    memory.forget(store, **whom)
    tell(agent, "My city is Oslo.", thread="old")
    assert not is_stored() and "Oslo" in str(store.search(("ann",)))
    tell(agent, "My locker is LK-4410.", thread="old")
    assert is_stored()


def test_a_clean_up_takes_idle_memories_and_leaves_the_applications_items(store):
    tell(agent_of(store, memory_of()), "My locker is LK-4410.")
    store.put(("ann", "settings"), "theme", {"dark": True})
    store.cleanup(max_bytes=0)
    assert [item.key for item in store.search(())] == ["theme"]


def test_forget_refuses_to_guess(store):
    for arguments in ({"store": store}, {"store": store, "user": ""}, {"user": "ann"}):
        with pytest.raises(memtrial.MemtrialError):
            memory_of().forget(**arguments)
