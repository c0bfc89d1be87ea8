"""The long-term half of `fusion`, and the indexes."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import islice, product

import numpy as np
import pytest
from helpers import START, WordEmbedder, chat, count_words, memory_of, ranked, services, tool_use

from memtrial import MemtrialError
from memtrial.strategies import Query, Services, Turn
from memtrial.strategies.text.dates import periods
from memtrial.strategies.text.embedders import unit_length
from memtrial.strategies.text.search import KeywordIndex, NearestIndex, Search

SMALL_TALK = [f"filler{n} remark{n}" for n in range(80)]


def test_the_graph_finds_nearly_all_of_the_exact_neighbours_and_misses_no_key():
    draw = np.random.default_rng(0)
    vectors, index = unit_length(draw.normal(size=(1500, 12))), NearestIndex(exact_up_to=300)
    for row, vector in enumerate(vectors):
        index.add(str(row), vector)
    assert index._graph.ntotal > 1400

    def shared(query):
        exact = {str(row) for row in np.argsort(vectors @ query)[-10:]}
        return len(exact & {key for key, _ in islice(index.nearest(Search(query), 10), 10)})

    assert sum(map(shared, unit_length(draw.normal(size=(50, 12))))) >= 0.95 * 500
    assert next(index.nearest(Search(vectors[-1]), 1))[0] == "1499"
    index.remove({"7"})
    index.add("new", vectors[7])
    keys = [key for key, _ in index.nearest(Search(vectors[7]), 5)]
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


def test_a_short_history_gives_only_clear_matches():
    memory = memory_of("hybrid", chat("my kayak leaks", "so sorry", "lovely weather", "indeed"))
    assert ranked(memory, "kayak leaks") == ["t0"]
    assert ranked(memory, "a train to the coast") == []
    assert len(ranked(memory_of("hybrid:without=stopping", chat("a b", "c d")), "a train")) == 2


def agent_with(results):
    lookups = tool_use("call", *(f"row{n}" for n in range(results)))
    return memory_of("hybrid", [*chat(*["my kayak leaks"] * 3, *SMALL_TALK), *lookups], services(budget=1000))


def test_a_history_of_tool_use_gives_a_user_two_clear_matches_and_no_guess():
    assert ranked(agent_with(results=4), "a train to the coast") == []
    found = ranked(agent_with(results=4), "kayak leaks")
    assert len(found) == 2
    assert set(found) < {"t0", "t1", "t2"}


def test_a_history_of_tool_use_gives_two_guesses_to_a_user_who_recollects():
    assert len(ranked(agent_with(results=4), "Remind me what you said earlier about the deposit.")) == 2


def test_guesses_go_on_in_a_loop_and_where_tools_are_rare():
    assert len(list(agent_with(results=4).recall(Query("a train to the coast", step="timetable")))) > 10
    assert len(ranked(agent_with(results=3), "a train to the coast")) > 10


class KnowsBoats(WordEmbedder):
    """Only as a word on its own is a kayak a boat, so no turn's vector gives that away."""

    def __init__(self):
        self.texts = []

    def embed(self, texts):
        self.texts += texts
        return super().embed(["boat" if text == "kayak" else text for text in texts])


def wordy(spec, length, embedder):
    words = ["".join(letters) + "x" for letters in product("bdfgk", repeat=4)]
    texts = [f"{words[2 * n]} {words[2 * n + 1]}" for n in range(length)]
    texts[40] = "bought kayak"
    return memory_of(spec, chat(*texts), Services(count_words, embedder))


def test_a_long_history_is_searched_by_related_words_even_after_forgetting():
    assert "t40" not in ranked(wordy("hybrid:without=related+meaning+neighbours", 300, KnowsBoats()), "boat?")
    memory = wordy("hybrid:without=meaning+neighbours", 300, embedder := KnowsBoats())
    assert "t40" in ranked(memory, "boat?")
    embedder.texts.clear()
    memory.forget({"t2"})
    assert embedder.texts == []
    assert "t40" in ranked(memory, "boat?")


@pytest.mark.parametrize(("length", "words"), [(140, 0), (300, 256)])
def test_only_a_long_history_has_its_users_words_embedded_and_each_once(length, words):
    wordy("hybrid", length, embedder := KnowsBoats())
    assert len(embedder.texts) == len(set(embedder.texts)) == length + words


def test_an_answer_is_found_by_the_words_of_its_question():
    turns = chat(*SMALL_TALK[:40], "which kayak", "the red", *SMALL_TALK[40:])
    assert ranked(memory_of("hybrid:without=meaning+neighbours+traits", turns), "kayak?")[:2] == ["t40", "t41"]


def test_of_like_turns_the_one_amid_talk_of_the_subject_comes_first():
    turns = chat(*SMALL_TALK[:20], "kayak trip", "so nice", "same words", *SMALL_TALK[20:], "same words")
    found = ranked(memory_of("hybrid:turns=99,without=keywords+traits+stopping", turns), "kayak?")
    assert found.index("t22") < found.index("t83")


@pytest.mark.parametrize("part", ["reply", "visit", "when"])
def test_a_retired_part_can_still_be_named(part):
    assert ranked(memory_of(f"hybrid:without={part}", chat("my kayak leaks", "so sorry")), "kayak leaks") == ["t0"]


def test_a_forgotten_turn_is_not_found():
    memory = memory_of("hybrid", chat("my kayak leaks", *SMALL_TALK))
    assert ranked(memory, "kayak?")[0] == "t0"
    memory.forget({"t0"})
    assert "t0" not in ranked(memory, "kayak?")


def test_fusion_embeds_each_text_once_and_calls_no_model():
    using = services()
    memory = memory_of("fusion", [replace(turn, time=None) for turn in chat(*SMALL_TALK)], using)
    list(memory.recall(Query("filler3?")))
    usage = using.take_usage()
    assert (usage["embed_calls"], usage.get("llm_calls")) == (81, None)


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
