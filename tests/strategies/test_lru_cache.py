"""The caches of `vector` and `cached` change no selection."""

from itertools import islice

import faiss
import numpy as np
import pytest
from helpers import WordEmbedder, chat, count_words, matrix, memory_of, ranked, services
from hypothesis import given, settings
from hypothesis import strategies as st
from langgraph.store.memory import InMemoryStore

from memtrial.strategies import Query, Services, Turn, Whole
from memtrial.strategies.engine.services import LongTerm
from memtrial.strategies.text.embedders import unit_length
from memtrial.strategies.text.search import NearestIndex, VectorQuery

# Few texts, so that turns tie and questions return.
TEXTS = ["red car", "red apple pie", "blue car", "car red", "a blue pie", "tea", " "]
WORDS = {word: np.random.default_rng(n).normal(size=384) for n, word in enumerate(" ".join(TEXTS).split())}
steps = st.lists(
    st.tuples(st.just("observe"), st.lists(st.sampled_from(TEXTS), min_size=1, max_size=4), st.sampled_from([1, 15]))
    | st.tuples(st.just("forget"), st.integers(0, 5), st.sampled_from([1, 2, 7, 1000]))
    | st.tuples(st.just("recall"), st.sampled_from(TEXTS[:3]), st.sampled_from([0, 1, 5, 40, None])),
    min_size=15,
    max_size=40,
)


class DenseEmbedder(WordEmbedder):
    """Its products round, as a real model's do."""

    def embed_query(self, text):
        return unit_length(sum(WORDS[word] for word in text.split()))


@pytest.mark.parametrize("budget", matrix([None, 50, 4000], always=[50]))
@pytest.mark.parametrize(
    "spec", ["vector:cache=100", "vector:cache=2,floor=0.3", "vector:cache=100,turns=3", "cached:memory=vector"]
)
@settings(max_examples=25)
@given(steps=steps)
def test_writes_between_recalls_change_no_selection(spec, budget, steps):
    uncached = ",".join(["vector:cache=0", *spec.split(",")[1:]])
    both = [memory_of(own, [], Services(count_words, DenseEmbedder(), budget=budget)) for own in (spec, uncached)]
    ids = []
    for step, what, amount in steps:
        if step == "observe":
            for text in what * amount:
                ids.append(f"t{len(ids)}")
                for memory in both:
                    memory.observe(Turn(ids[-1], "user", text))
        elif step == "forget":
            for memory in both:
                memory.forget(set(ids[::-1][what::amount]))
        else:
            with_cache, without = (list(islice(memory.recall(Query(what)), amount)) for memory in both)
            assert with_cache == without


@pytest.mark.parametrize("width", [4, 8, 12, 384])
def test_a_kept_search_is_a_new_one_to_the_last_bit_as_a_graph_comes_and_goes(width):
    draw, index = np.random.default_rng(0), NearestIndex(exact_up_to=100)
    vectors = unit_length(draw.normal(size=(30, width)))
    kept = VectorQuery(vectors[0])
    for row in range(400):
        index.add(str(row), draw.choice(vectors))
        if row % 70 == 69:
            index.remove({str(key) for key in draw.integers(0, row + 1, 9)})
        if draw.random() < 0.2:
            assert list(index.nearest(kept, 5)) == list(index.nearest(VectorQuery(vectors[0]), 5))


def test_a_hit_embeds_nothing_and_scores_only_the_turns_since(monkeypatch):
    using, score, scored = services(), faiss.fvec_inner_products_by_idx, []
    monkeypatch.setattr(faiss, "fvec_inner_products_by_idx", lambda *given: scored.append(given[-1]) or score(*given))
    memory = memory_of("vector:turns=2", chat("red car", "blue car", "tea"), using)
    assert ranked(memory, "red car") == ["t0", "t1"]
    memory.forget({"t0"})
    memory.observe(Turn("new", "user", "a red car"))
    using.take_usage()
    assert ranked(memory, "red car") == ["new", "t1"]
    assert (using.take_usage(), scored) == ({"cache_hits": 1}, [3, 1])


class Echo:
    """Recalls the newest turns, and fails halfway the first time."""

    has_failed = False

    def observe(self, turn):
        pass

    def recall(self, query):
        yield from (Whole(turn.id) for turn in query.newest)
        if query.text == "fail" and not self.has_failed:
            self.has_failed = True
            raise TimeoutError
        yield Whole("last")


def test_cached_does_not_replay_a_recall_that_failed():
    memory = memory_of(f"cached:memory={__name__}:Echo", [])
    with pytest.raises(TimeoutError):
        ranked(memory, "fail")
    assert ranked(memory, "fail") == ["last"]


def test_cached_tells_queries_apart_by_their_newest_turns():
    memory = memory_of(f"cached:memory={__name__}:Echo", [])
    for turn in chat("a", "b"):
        assert next(iter(memory.recall(Query("same", newest=(turn,))))) == Whole(turn.id)


def test_cached_sees_what_another_thread_has_stored():
    store = InMemoryStore()

    def thread(name, spec, turns):
        return memory_of(
            spec, turns, Services(count_words, WordEmbedder(), long_term=lambda: LongTerm(store, "u", name))
        )

    cached, plain = (thread("now", spec, []) for spec in ("cached:memory=store", "store"))
    before = list(cached.recall(Query("my kayak")))
    thread("other", "store", chat("my kayak leaks", "so sorry"))
    assert list(cached.recall(Query("my kayak"))) == list(plain.recall(Query("my kayak"))) != before
