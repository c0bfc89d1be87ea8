"""`store`, `profile` and `warmup`, in real agents and in a run."""

import asyncio
from dataclasses import replace
from datetime import timedelta

import pytest
from agents import Recorder, agent_with, say
from helpers import START, chat, memory_of, only_in_ci, ranked
from langchain_core.messages import RemoveMessage
from langgraph.store.memory import InMemoryStore
from langgraph.store.sqlite import SqliteStore

import memtrial
from memtrial.strategies.text.facts import facts

pytestmark = pytest.mark.slow

ANN = "ann@example.com"
SPECS = ["store", "profile", "warmup", "fusion:long=store", "fusion:long=profile", "fusion:long=warmup"]


@pytest.fixture
def store():
    with memtrial.open_store("memory://") as opened:
        yield opened


def recalled(agent, model, question, thread, user=ANN):
    say(agent, question, thread, user_id=user)
    return " ".join(message.text for message in model.calls[-1][:-1])


def check_sharing(spec, store):
    say(agent_with(spec, 200, store=store)[0], "I am allergic to peanuts.", "monday", user_id=ANN)
    agent, model = agent_with(spec, 200, store=store)
    assert "allergic to peanuts" in recalled(agent, model, "Am I allergic?", "friday")
    assert "peanuts" not in recalled(agent, model, "Am I allergic?", "other", user="ann")


@pytest.mark.parametrize("spec", SPECS)
def test_a_visit_of_one_message_is_remembered_for_its_user_alone(spec, store):
    check_sharing(spec, store)


def test_on_every_backend(place):
    with memtrial.open_store(**place) as store:
        check_sharing("store", store)


@pytest.mark.parametrize("spec", ["store", "profile"])
def test_on_langgraphs_own_stores(spec):
    check_sharing(spec, InMemoryStore())
    with SqliteStore.from_conn_string(":memory:") as store:
        check_sharing(spec, store)


def test_async_with_the_user_in_the_context(store):
    agent, model = agent_with("profile", store=store, checkpointer=None)
    for text in ("My name is Ann.", "Who am I?"):
        asyncio.run(agent.ainvoke({"messages": [("user", text)]}, context={"user_id": 7}))
    assert "My name is Ann." in model.calls[-1][0].text


def test_without_a_user_nothing_is_shared_and_a_warning_says_so(store):
    agent, model = agent_with("store", store=store)
    with pytest.warns(UserWarning, match="user_id"):
        say(agent, "My name is Ann.", "one")
        say(agent, "My name?", "two")
    assert (len(model.calls[-1]), store.search(())) == (1, [])


@pytest.mark.parametrize("spec", ["store", "profile", "warmup"])
def test_a_correction_replaces_the_old_fact_even_after_the_old_thread_is_rebuilt(spec, store):
    agent, model = agent_with(spec, 500, store=store, max_threads=1)
    say(agent, "My address is 1 Elm Road. I like jazz.", "first", user_id=ANN)
    say(agent, "My new address is 9 Oak Lane.", "second", user_id=ANN)
    say(agent, "Thanks.", "first", user_id=ANN)
    seen = recalled(agent, model, "Where do I live?", "third")
    assert ("Oak Lane" in seen, "jazz" in seen, "Elm Road" in seen) == (True, True, False)


@pytest.mark.parametrize("spec", ["store", "profile"])
def test_cleared_threads_and_removed_messages_are_forgotten(spec, store):
    agent, model = agent_with(spec, 500, store=store)
    say(agent, "I like jazz.", "kept", user_id=ANN)
    say(agent, "I like opera.", "cleared", user_id=ANN)
    messages = say(agent, "I like polka.", "edited", user_id=ANN)["messages"]
    store.clear((ANN, "cleared"))
    agent.update_state({"configurable": {"thread_id": "edited"}}, {"messages": [RemoveMessage(m.id) for m in messages]})
    say(agent, "Hello.", "edited", user_id=ANN)
    seen = recalled(agent, model, "What do I like?", "new")
    assert [word in seen for word in ("jazz", "opera", "polka")] == [True, False, False]


def test_a_model_profile_is_paid_for_once(store):
    extractor = Recorder(reply='{"Diet": "vegan"}')
    agent, model = agent_with("profile:extractor=model", store=store, chat_model=extractor, max_threads=1)
    for text, thread in (("No animal products, please.", "a"), ("Lunch?", "b"), ("And dinner?", "a")):
        seen = recalled(agent, model, text, thread)
    assert (seen.count("Diet: vegan"), len(extractor.calls)) == (1, 3)


def test_warmup_holds_what_the_visits_opening_called_up():
    later = START + timedelta(days=1)
    memory = memory_of("warmup:turns=1,opening=1", chat("red car", "blue boat"))
    assert (ranked(memory, "boat"), ranked(memory, "boat", later)) == ([], ["t1"])
    memory.observe(replace(chat("my car")[0], id="new", time=later))
    assert ranked(memory, "boat", later) == ["t0"]


@pytest.mark.parametrize(
    ("first", "second", "replaces"),
    [
        ("My phone number is 555.", "Please change my phone number to 777.", True),
        ("I live in Oslo.", "I’ve moved to Rome.", True),
        ("I like sushi.", "I don't like sushi any more.", True),
        ("我的地址是南京路1号。", "我的地址改成北京路2号。", True),
        ("I like sushi.", "I like jazz.", False),
        ("I am allergic to nuts.", "I am allergic to milk.", False),
    ],
)
def test_facts_share_a_subject_only_when_one_corrects_the_other(first, second, replaces):
    assert facts(first) and facts(second)
    assert (facts(first).keys() == facts(second).keys()) == replaces


@only_in_ci
def test_a_run_gives_the_same_figures_on_a_server_and_leaves_nothing(server_url, tmp_path):
    url = server_url("postgresql").replace("postgres@", "postgres:hunter2@")
    options = {"strategies": ["store", "profile"], "limit": 1, "reader": "none", "timed": 2}
    embedded, served = (
        memtrial.run(out=tmp_path / "a", **options),
        memtrial.run(out=tmp_path / "b", store=url, **options),
    )
    assert served.probes.equals(embedded.probes) and served.summary.evidence_recall.min() > 0
    assert not any(b"hunter2" in path.read_bytes() for path in (tmp_path / "b").iterdir())
    with memtrial.open_store(url, name="memtrial_trials") as store:
        assert store.search(()) == []
