"""The short-term half of `fusion`. Its topic model was fitted to the real embedder, so the tests use that."""

import json
from dataclasses import replace

import pytest
from helpers import chat, count_words, history_of, memory_of, tool_use

from memtrial.strategies import Query, Services, Turn
from memtrial.strategies.core.packing import pack
from memtrial.strategies.core.prompt import assemble
from memtrial.strategies.models.embedders import MINILM_INT8, load_embedder

NAMES = ["Alder", "Birch", "Cedar", "Dogwood", "Elm", "Fir"]
HOTELS = json.dumps([{"name": f"Hotel {name}", "town": "Ghent"} for name in NAMES])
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


def prompt(turns, question, spec="focus"):
    memory = memory_of(spec, turns, Services(count_words, load_embedder(MINILM_INT8)))
    context = pack(history_of(turns), memory.recall(Query(question)), None)
    return "\n".join(turn.text for turn in assemble("", turns, context, []))


@pytest.mark.parametrize(
    ("question", "shown"),
    [("Does that hotel have parking?", 2), ("Is there another hotel?", 4), ("Which hotel is the cheapest?", 6)],
)
def test_a_result_is_cut_to_the_records_in_play(question, shown):
    assert prompt(BOOKING, question).count('"name"') == shown
    assert prompt(BOOKING, question, "focus:without=records").count('"name"') == 6


def test_a_new_topic_keeps_the_chosen_record_and_its_date_but_not_the_talk():
    question = "I also need to find train tickets for a concert."
    kept = prompt(CHOSEN, question)
    assert [part in kept for part in ("Hotel Alder", "March 3", "Hotel Birch", "garden")] == [True, True, False, False]
    assert "garden" in prompt(CHOSEN, question, "focus:without=topics")
    assert "Hotel Alder" not in prompt(CHOSEN, question, "focus:without=carry-over")


def test_without_tools_a_new_topic_keeps_what_the_user_named():
    offers = [f"There is also the {name} Inn, at {90 + n} euros a night, a fine hotel." for n, name in enumerate(NAMES)]
    said = [line for offer in offers for line in (offer, "Is there another hotel?")]
    turns = chat("I need a hotel in Ghent.", *said[:-1])
    kept = prompt(turns, "I also need to find train tickets for a concert.")
    assert "Ghent" in kept
    assert "another hotel" not in kept


def test_a_request_to_remember_outlasts_its_topic():
    later = [replace(turn, id=f"{n}-{turn.id}") for n in range(10) for turn in CHOSEN[-2:]]
    assert "oat milk" in prompt([*CHOSEN, *later], "Does it have parking?")
    assert "oat milk" not in prompt([*CHOSEN, *later], "Does it have parking?", "focus:without=standing")
