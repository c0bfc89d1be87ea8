"""The four rules of `fusion`."""

import json
from dataclasses import replace
from datetime import timedelta

import pytest
from helpers import START, WordEmbedder, chat, count_words, history_of, memory_of, tool_use

from memtrial.strategies import Query, Services, Turn
from memtrial.strategies.engine.packing import pack
from memtrial.strategies.engine.prompt import assemble

TOPICS = ["glaciers", "the violin", "compound interest", "honey bees", "chess openings", "lighthouses"]
TALK = [
    line
    for topic in TOPICS
    for line in (
        f"Tell me about {topic}?",
        f"There is much to say of {topic}. " + f"The history of {topic} is long and varied. " * 20,
    )
]


def prompt(turns, question, spec="fusion", budget=None, embedder=None):
    memory = memory_of(spec, turns, Services(count_words, embedder or WordEmbedder(), budget=budget))
    context = pack(history_of(turns), memory.recall(Query(question, turns[-1].time)), budget)
    assert context.tokens <= (budget or 4000)
    return "\n".join(turn.text for turn in assemble("", turns, context, []))


def errand(name, request, reply, day=0):
    """An exchange with a call, whose result has 400 words."""
    result = json.dumps([{"name": f"{name}{n}", "about": "plain words " * 20} for n in range(10)])
    turns = [Turn(f"{name}-u", "user", request), *tool_use(name, result), Turn(f"{name}-a", "assistant", reply)]
    return [replace(turn, time=START + timedelta(days=day)) for turn in turns]


def errands(day=0):
    return [
        *errand("hotel", "I need a room in Ghent.", "The first one is free.", day),
        *errand("train", "Then a train for two people.", "One leaves at noon.", day),
        *errand("table", "And somewhere to eat.", "I found ten.", day),
    ]


class NoModel:
    def embed(self, texts):
        raise AssertionError("a model was used")

    embed_query = embed


@pytest.mark.parametrize("budget", [None, 1500])
def test_a_chat_that_fits_is_sent_whole_and_needs_no_model(budget):
    sent = prompt(chat(*TALK), "Go with the third one.", budget=budget, embedder=NoModel())
    assert sent == "\n".join(TALK)


def test_a_look_up_does_not_make_a_chat_finished_work():
    opening, *rest = chat("What is the weather?", "It rains.", *TALK)
    turns = [opening, *tool_use("weather", "rain " * 300), *rest]
    assert prompt(turns, "Thanks.", embedder=NoModel()) == "\n".join(turn.text for turn in turns)


def test_older_results_go_first_and_all_the_talk_stays():
    sent = prompt(errands(), "Book it.")
    assert all(turn.text in sent for turn in errands() if turn.role != "tool")
    assert "table9" in sent and "hotel9" not in sent and "train9" not in sent


def test_more_caution_never_sends_less():
    sizes = [len(prompt(errands(), "Book it.", f"focus:caution={caution}")) for caution in (0.3, 0.5, 1, 2)]
    assert sizes == sorted(set(sizes))


def test_an_earlier_visit_of_errands_comes_back_only_for_a_clear_match_an_identifier_or_an_instruction():
    first = [
        *errands(),
        *errand("order", "Always write in capitals.", "Fine."),
        *errand("parcel", "Where is the parcel?", "It is PX-48213-B."),
    ]
    turns = [*first, *errand("film", "Any films tonight?", "Three.", day=2)]
    sent = prompt(turns, "Which is the shortest?")
    assert "capitals" in sent and "PX-48213-B" in sent and "Ghent" not in sent and "noon" not in sent
    assert "in Ghent" in prompt(turns, "Did I ask about Ghent?")


@pytest.mark.parametrize("asked", ["Which seat is mine?", "What of the flight to Oslo?"])
def test_what_comes_back_from_finished_work_brings_the_talk_that_followed(asked):
    turns = [
        *errands(),
        *errand("book", "Book the flight to Oslo.", "Booked as QX7PL4, seat 14C."),
        *errand("move", "Put me further back.", "Done: 22D."),
        *errand("film", "Any films tonight?", "Three.", day=2),
    ]
    sent = prompt(turns, asked)
    assert "14C" in sent and "22D" in sent


@pytest.mark.parametrize("budget", [60, 120, 250, 500, 900])
def test_a_users_statement_is_not_sent_without_their_later_ones(budget):
    turns = chat("My budget is $1,200.", "Noted.", *TALK[:6], "I can stretch another 400.", "Good.", *TALK[6:])
    sent = prompt(turns, "What is my budget?", budget=budget)
    assert "$1,200" not in sent or "another 400" in sent
    assert budget < 250 or "$1,200" in sent


def test_a_match_from_far_back_brings_the_later_statement_on_its_subject():
    turns = chat("The picnic is on Friday.", "Noted.", *TALK * 4, "The picnic is on Monday now.", "Noted.", *TALK * 4)
    assert "Monday" in prompt(turns, "Is the picnic on Friday?", "fusion:long=(hybrid:turns=1)", budget=400)


def test_a_long_message_gives_its_matching_part():
    minutes = (
        "Nothing was decided. " * 200 + "The boiler costs 2,870 pounds. That excludes tax. " + "Tea was served. " * 200
    )
    sent = prompt(chat(minutes, "Noted.", *TALK), "How much does the boiler cost?", budget=500)
    assert "2,870 pounds. That excludes tax." in sent and "Tea was" not in sent


@pytest.mark.parametrize("question", ["Can you also turn it into a slogan?", "Plus court.", "더 짧게", "और छोटा करो"])
def test_a_follow_up_gets_the_last_answer_whole(question):
    assert prompt(chat(*TALK * 8), question, budget=400).endswith(TALK[-1])


def test_of_an_answer_larger_than_the_budget_the_opening_is_kept():
    assert "much to say of lighthouses" in prompt(chat(*TALK), "Shorter.", budget=60)


@pytest.mark.parametrize(
    "rule",
    ["Sesame brings me out in hives.", "No markdown please, ever.", "I keep kosher.", "Antworte immer auf Deutsch."],
)
@pytest.mark.parametrize("before", ["", "Explain how tides work, and how far they can be foretold. " * 14])
def test_a_standing_instruction_outlasts_what_fits(rule, before):
    assert rule in prompt(chat(before + rule, "Fine.", *TALK * 8), "Suggest a snack.", "focus", budget=400)
