"""Where `--repeat-rate` puts a question that is asked twice."""

from memtrial.corpora.corpus import open_corpus
from memtrial.schema.settings import Settings


def test_a_question_returns_after_later_turns_with_its_labels():
    (plain,), (case,) = (open_corpus(Settings(corpus="support", limit=1, repeat_rate=rate)).cases for rate in (0, 1))
    probes = {probe.id: probe for probe in case.dialogue.probes}
    places = [probe.at for probe in case.dialogue.probes]
    assert places == sorted(places)
    assert tuple(probe for probe in case.dialogue.probes if probe.id in plain.labels) == plain.dialogue.probes
    for probe in plain.dialogue.probes:
        again = probes[f"{probe.id}/again"]
        assert (again.query.text, case.labels[again.id]) == (probe.query.text, case.labels[probe.id])
        assert (again.at > probe.at) == (probe is not plain.dialogue.probes[-1])


def test_each_dialogue_keeps_the_rate():
    for case in open_corpus(Settings(corpus="support", limit=5, repeat_rate=0.3)).cases:
        repeats = sum(name.endswith("/again") for name in case.labels)
        assert abs(repeats - 0.3 * (len(case.labels) - repeats)) < 1
