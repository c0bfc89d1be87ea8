"""The long-term half of `fusion`, and the indexes."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import islice

import numpy as np
import pytest
from helpers import START, chat, memory_of, ranked, services

from memtrial import MemtrialError
from memtrial.strategies import Query, Turn
from memtrial.strategies.text.dates import periods
from memtrial.strategies.text.embedders import unit_length
from memtrial.strategies.text.search import KeywordIndex, NearestIndex, VectorQuery

SMALL_TALK = [f"filler{n} remark{n}" for n in range(80)]


def test_the_graph_finds_nearly_all_of_the_exact_neighbours_and_misses_no_key():
    draw = np.random.default_rng(0)
    vectors, index = unit_length(draw.normal(size=(1500, 12))), NearestIndex(exact_up_to=300)
    for row, vector in enumerate(vectors):
        index.add(str(row), vector)
    assert index._graph.ntotal > 1400

    def shared(query):
        exact = {str(row) for row in np.argsort(vectors @ query)[-10:]}
        return len(exact & {key for key, _ in islice(index.nearest(VectorQuery(query), 10), 10)})

    assert sum(map(shared, unit_length(draw.normal(size=(50, 12))))) >= 0.95 * 500
    assert next(index.nearest(VectorQuery(vectors[-1]), 1))[0] == "1499"
    index.remove({"7"})
    index.add("new", vectors[7])
    keys = [key for key, _ in index.nearest(VectorQuery(vectors[7]), 5)]
    assert (keys[0], sorted(keys[1:], key=int)) == ("new", [str(row) for row in range(1500) if row != 7])


def test_keywords_favour_rare_terms():
    index = KeywordIndex()
    for text in ["common"] * 4 + ["rare"] + ["common"] * 4:
        index.add([text])
    assert index.match(["common", "rare"]).own.argmax() == 4


def said(*lines):
    """A transcript of (speaker, text, day), with small talk after each line."""
    turns = []
    for n, (speaker, text, day) in enumerate(lines):
        own = [(speaker, text), *(("Cy", f"{filler} part{n}") for filler in SMALL_TALK[:30])]
        time = START + timedelta(days=day)
        turns += [Turn(f"{n}-{k}", "user", words, speaker=who, time=time) for k, (who, words) in enumerate(own)]
    return turns


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize(
    ("lines", "question"),
    [
        ([("Ana", "bought a kayak", 0), ("Bo", "bought a kayak", 60)], lambda n: f"Has {('Ana', 'Bo')[n]} a kayak?"),
        ([("Ana", "bought a kayak", 0), ("Ana", "bought a kayak", 70)], lambda n: f"A kayak in 2020年{1 + 2 * n}月?"),
    ],
    ids=["speaker", "date"],
)
def test_the_speaker_or_date_in_a_question_decides_between_like_turns(lines, question, first):
    assert ranked(memory_of("hybrid", said(*lines)), question(first))[0] == f"{first}-0"


def test_a_short_turn_comes_before_a_long_one_that_says_the_same():
    turns = chat("hello", "hello", "kayak " * 3, "hello", "kayak " * 60, *SMALL_TALK)
    assert ranked(memory_of("hybrid", turns), "kayak?")[0] == "t2"


def test_only_the_best_tenth_is_offered():
    turns = chat(*SMALL_TALK * 5)
    assert len(ranked(memory_of("hybrid:turns=999", turns), "filler3?")) == 40
    assert len(ranked(memory_of("hybrid:turns=999,without=stopping", turns), "filler3?")) == 400


def test_an_answer_is_found_by_the_words_of_its_question():
    turns = chat(*SMALL_TALK[:40], "which kayak", "the red", *SMALL_TALK[40:])
    assert "t41" in ranked(memory_of("hybrid:without=meaning+traits", turns), "kayak?")[:3]


def test_a_forgotten_turn_is_not_found():
    memory = memory_of("hybrid", chat("my kayak leaks", *SMALL_TALK))
    assert ranked(memory, "kayak?")[0] == "t0"
    memory.forget({"t0"})
    assert "t0" not in ranked(memory, "kayak?")


def test_a_search_embeds_each_text_once_even_after_forgetting_and_calls_no_model():
    using = services(budget=100)
    memory = memory_of("fusion", [replace(turn, time=None) for turn in chat(*SMALL_TALK * 2)], using)
    list(memory.recall(Query("filler3?")))
    assert using.take_usage().keys() == {"embed_calls", "embed_tokens"}
    memory.forget({"t2"})
    list(memory.recall(Query("filler4?")))
    assert using.take_usage() == {"embed_calls": 1, "embed_tokens": 1}


def test_an_unknown_part_is_named():
    with pytest.raises(MemtrialError, match="no part is named 'magic'"):
        memory_of("hybrid:without=date+magic", [])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("on 7 May, 2019", [("2019-05-07", "2019-05-08")]),
        ("May 7th", [("2019-05-07", "2019-05-08")]),
        ("in February", [("2020-02-01", "2020-03-01")]),
        ("2019-12-31", [("2019-12-31", "2020-01-01")]),
        ("2019年12月", [("2019-12-01", "2020-01-01")]),
        ("two weeks ago", [("2020-02-26", "2020-03-04")]),
        ("两周前", [("2020-02-26", "2020-03-04")]),
        ("May I march on?", []),
        ("30 February 2019", []),
    ],
)
def test_dates_in_a_question(text, expected):
    found = periods(text, datetime(2020, 3, 15, tzinfo=UTC))
    assert [(f"{start:%F}", f"{end:%F}") for start, end in found] == expected
