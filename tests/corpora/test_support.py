import json
from itertools import groupby

import numpy as np
import pytest

from memtrial.corpora.corpus import open_corpus
from memtrial.corpora.support import generate_support
from memtrial.schema.settings import Settings
from memtrial.strategies.text.tokenizers import load_tokenizer
from memtrial.strategies.text.words import fold, holds


def test_the_seed_decides_the_corpus():
    assert list(generate_support("en", 1)) == list(generate_support("en", 1)) != list(generate_support("en", 2))


@pytest.mark.parametrize("language", ["en", "zh"])
def test_labels_are_exact(language):
    kinds = set()
    for case in generate_support(language, 0):
        texts = [fold(turn.content) for turn in case.dialogue.turns]
        for probe in case.dialogue.probes:
            for fact in case.labels[probe.id].facts:
                kinds.add(case.labels[probe.id].kind)
                for value in (fact, *fact.replaces):
                    assert value.turns == tuple(n for n in range(probe.at + 1) if holds(texts[n], value.words[0]))
    assert kinds == {"same visit", "earlier visit", "corrected fact"}


def topic_lengths(topics_by_exchange: list[tuple[str, ...]]) -> list[int]:
    """An exchange that closes one topic and opens another counts with the new one."""
    lengths: list[int] = []
    current, before = "", ()
    for topics in topics_by_exchange:
        if topics not in (before, (current,)):
            current = next(topic for topic in topics if topic != current)
            lengths.append(0)
        lengths[-1] += 1
        before = topics
    return lengths


def shape(corpus: str, tokenizer: str) -> dict[str, list[int]]:
    count = load_tokenizer(tokenizer)
    visits, results = [], []
    for case in open_corpus(Settings(corpus=corpus)).cases:
        turns = zip(case.dialogue.turns, case.turn_topics, strict=True)
        for _, visit in groupby(turns, key=lambda pair: pair[0].visit):
            visits.append(topic_lengths([topics for turn, topics in visit if turn.role == "user"]))
        results += [turn.text for turn in case.dialogue.turns if turn.role == "tool"]
    return {
        "exchanges per topic": [length for visit in visits for length in visit],
        "topics per visit": [len(visit) for visit in visits],
        "records per result": [len(json.loads(result)) for result in results],
        "tokens per result": [count(result) for result in results],
    }


@pytest.fixture(scope="module")
def real_shape(real_data, o200k):
    return shape("sgd-train", o200k)


@pytest.mark.slow
@pytest.mark.parametrize("corpus", ["support", "support-zh"])
def test_topics_and_tool_results_are_the_size_of_real_ones(corpus, real_shape, o200k):
    for name, sizes in shape(corpus, o200k).items():
        real = real_shape[name]
        assert np.mean(sizes) == pytest.approx(np.mean(real), rel=0.1), name
        assert np.std(sizes) == pytest.approx(np.std(real), rel=0.2), name
