"""The short-term half of `fusion`. Its topic model was fitted to the real embedder, so the tests use that."""

import json
from dataclasses import replace
from datetime import timedelta
from itertools import pairwise

import pytest
from helpers import chat, count_words, history_of, memory_of, tool_use

from memtrial.strategies import Query, Services, Turn
from memtrial.strategies.engine.packing import pack
from memtrial.strategies.engine.prompt import assemble
from memtrial.strategies.text.embedders import MINILM_INT8, load_embedder

pytestmark = pytest.mark.slow

NAMES = ["Alder", "Birch", "Cedar", "Dogwood", "Elm", "Fir"]
AMENITIES = "breakfast lift garden sauna bicycles terrace library laundry safe kettle desk balcony heating linen towels"
HOTELS = json.dumps([{"name": f"Hotel {name}", "town": "Ghent", "has": AMENITIES * 3} for name in NAMES])
BOOKING = [
    Turn("1", "user", "Remember that I take oat milk."),
    Turn("2", "assistant", "Noted."),
    Turn("3", "user", "I need a quiet hotel room in Ghent."),
    *tool_use("search", HOTELS),
    Turn("4", "assistant", "Hotel Alder has a quiet room. Would that hotel suit you?"),
]
CHOSEN = [
    *BOOKING,
    Turn("5", "user", "That hotel sounds lovely, especially the garden."),
    Turn("6", "assistant", "Your room is ready on March 3. Anything else?"),
]
FRUGAL = "focus:caution=0.000001"
"""It sends nothing for its values alone."""


def prompt(turns, question, spec="focus", budget=None):
    memory = memory_of(spec, turns, Services(count_words, load_embedder(MINILM_INT8), budget=budget))
    context = pack(history_of(turns), memory.recall(Query(question)), budget)
    return "\n".join(turn.text for turn in assemble("", turns, context, []))


@pytest.mark.parametrize(
    ("question", "shown"),
    [("Does that hotel have parking?", 2), ("Is there another hotel?", 4), ("Which hotel is the cheapest?", 6)],
)
def test_a_result_is_cut_to_the_records_in_play(question, shown):
    assert prompt(BOOKING, question, FRUGAL).count('"name"') == shown
    assert prompt(BOOKING, question, "focus:without=records").count('"name"') == 6


DINNER = chat(
    "I would like to find a restaurant.",
    "Which city should I search in, and what kind of food?",
    "Something Italian in Bristol, please.",
    "Trattoria Nonna is a nice restaurant in Bristol.",
    "Do they have outdoor seating?",
    "Yes, they do.",
    "Sounds good. Reserve a table for Friday.",
    "Please confirm: a table for 2 at Trattoria Nonna on March 8 at 7 pm.",
    "No, make it March 9 instead.",
    "A table for 2 on March 9 at 7 pm, then?",
    "Yes, that is right.",
    "Your table is reserved.",
)
NEW_TOPIC = "I also need a hotel room in that city for that night."


def test_a_new_topic_keeps_the_values_and_the_last_exchange_but_not_the_talk():
    kept = prompt(DINNER, NEW_TOPIC)
    assert all(part in kept for part in ("Bristol", "March 9", "is reserved"))
    assert "what kind of food" not in kept
    assert "what kind of food" in prompt(DINNER, NEW_TOPIC, "focus:without=topics")
    assert "Bristol" not in prompt(DINNER, NEW_TOPIC, "focus:without=carry-over")


def test_what_was_chosen_from_a_list_outlasts_a_topic_in_between():
    sights = json.dumps([{"name": f"{name} Museum", "town": "Ghent"} for name in NAMES])
    opening, *rest = chat("Find me a sight in Ghent.", "Cedar Museum is worth a visit.", *(t.text for t in DINNER))
    turns = [opening, *tool_use("search", sights), *rest]
    assert "Cedar Museum" in prompt(turns, "I also need a taxi to get there.")


CAUTIONS = [f"focus:caution={caution}" for caution in (0.03, 0.1, 0.3, 1, 3, 10, 100)]


def test_a_value_is_never_sent_without_its_correction():
    sent = [prompt(DINNER, NEW_TOPIC, spec) for spec in CAUTIONS]
    assert {"March 9" in kept for kept in sent if "March 8" in kept} == {True}


@pytest.mark.parametrize("budget", [None, 50, 70, 90])
@pytest.mark.parametrize("spec", CAUTIONS)
def test_a_reply_never_seems_to_answer_another_message(spec, budget):
    turns = chat("Remember that I take oat milk.", "Noted.", *(turn.text for turn in DINNER))
    memory = memory_of(spec, turns, Services(count_words, load_embedder(MINILM_INT8), budget=budget))
    sent = pack(history_of(turns), memory.recall(Query(NEW_TOPIC)), budget).turns
    replies = [after - before for before, after in pairwise(sent) if before % 2 == 0 and after % 2]
    assert set(replies) == {1}


def test_a_tight_budget_keeps_the_topics_values_before_its_newer_talk():
    assert "Trattoria Nonna" in prompt(DINNER, "What is their phone number?", budget=70)


ASIDES = ["Why do cats purr?", "Mostly from contentment.", "Who painted the Night Watch?", "Rembrandt did."]


def test_a_return_to_a_plan_brings_the_changes_that_were_made_in_passing():
    plan = ["The picnic is on Friday at noon for 8 people.", "Lovely."]
    turns = chat(*plan, *ASIDES, "Oh, and it has slipped to Monday.", "Fine.", *ASIDES)
    assert "Monday" in prompt(turns, "Write a reminder of the picnic, with the day and how many people come.")


@pytest.mark.parametrize("budget", [None, 150, 2000])
def test_an_identifier_that_answered_a_question_is_sent_when_the_question_is_named(budget):
    log = "\n".join(f"worker {number} is idle and waits for work" for number in range(2000))
    opening, *rest = chat("Get the log.", "It has one error.", "Which host had the error?", "web-17.", *ASIDES)
    assert "web-17" in prompt([opening, *tool_use("log", log), *rest], "Open a ticket naming the host.", budget=budget)


TOPICS = ["glaciers", "the violin", "compound interest", "honey bees", "chess openings", "lighthouses"]
TALK = [
    line
    for topic in TOPICS
    for line in (
        f"Tell me about {topic}.",
        f"There is much to say of {topic}. " + f"The history of {topic} is long and varied. " * 20,
    )
]


@pytest.mark.parametrize("question", ["Can you also turn it into a slogan?", "Plus court.", "더 짧게", "और छोटा करो"])
def test_the_last_answer_is_kept_whole_whatever_is_asked(question):
    assert TALK[-1] in prompt(chat(*TALK), question, budget=4000)


def test_a_follow_up_gets_the_earlier_answer_that_it_names():
    turns = chat(*TALK, *(turn.text for turn in DINNER))
    assert TALK[3] in prompt(turns, "Make the part on the violin livelier.", FRUGAL)


def test_room_in_a_budget_is_not_spent_on_what_the_question_does_not_need():
    question = "Does that hotel have parking?"
    assert prompt(BOOKING, question, budget=4000) == prompt(BOOKING, question)


def test_of_an_answer_larger_than_the_budget_the_opening_is_kept():
    assert "much to say of lighthouses" in prompt(chat(*TALK), "Shorter.", budget=60)


def test_a_request_about_the_whole_conversation_gets_it_and_another_does_not():
    lines = [*(turn.text for turn in DINNER), *TALK]
    whole = prompt(chat(*lines), "What did we cover today?")
    assert all(line in whole for line in lines)
    assert "what kind of food" not in prompt(chat(*lines), "Who built the first one?")


@pytest.mark.parametrize(
    "rule",
    ["Sesame brings me out in hives.", "No markdown please, ever.", "I keep kosher.", "Stick to British spelling."],
)
@pytest.mark.parametrize("before", ["", "Explain how tides work, and how far they can be foretold. " * 4])
def test_an_instruction_stands_however_it_is_worded(rule, before):
    assert rule in prompt(chat(before + rule, "Fine.", *TALK * 3), "Suggest a snack.", budget=400)


def test_a_request_to_remember_outlasts_its_topic():
    later = [replace(turn, id=f"{n}-{turn.id}") for n in range(10) for turn in CHOSEN[-2:]]
    assert "oat milk" in prompt([*CHOSEN, *later], "Does it have parking?")
    assert "oat milk" not in prompt([*CHOSEN, *later], "Does it have parking?", "focus:without=standing")


def test_on_a_return_to_a_long_chat_the_budget_is_left_to_the_search():
    turns = chat(*TALK * 6)
    memory = memory_of("focus", turns, Services(count_words, load_embedder(MINILM_INT8), budget=1000))
    for minutes, has_the_last_answer in ((1, True), (45, False)):
        found = memory.recall(Query("Who built the first one?", turns[-1].time + timedelta(minutes=minutes)))
        assert (turns[-1].id in {selection.turn_id for selection in found}) == has_the_last_answer
