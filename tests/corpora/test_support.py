import pytest

from memtrial.corpora.support import generate_support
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
                assert fact.turns == tuple(n for n in range(probe.at + 1) if holds(texts[n], fact.words[0]))
    assert kinds == {"same visit", "earlier visit", "corrected fact"}
