"""The real corpora against an independent implementation: counts exactly, means within a few per cent."""

import json
import re
from statistics import mean

import pytest

import memtrial
from memtrial.corpora.corpus import open_corpus
from memtrial.replay.contexts import measure_sizes
from memtrial.replay.player import Player
from memtrial.replay.shipped import RunConfig
from memtrial.schema.settings import Settings
from memtrial.scoring.recall import score_dialogue
from memtrial.strategies import Note, OutsideMemory, Services
from memtrial.strategies.engine import packing
from memtrial.strategies.engine.services import turn_tokens
from memtrial.strategies.text.tokenizers import load_tokenizer

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("real_data")]


def measure(corpus, strategies, tmp_path, tokenizer, **options):
    run = memtrial.run(corpus, strategies, reader="none", timed=0, tokenizer=tokenizer, out=tmp_path, **options)
    return run.summary.set_index("strategy")


def test_sgd(tmp_path, o200k):
    cases = list(open_corpus(Settings(corpus="sgd")).cases)
    assert (len(cases), sum(len(labels.facts) for case in cases for labels in case.labels.values())) == (1262, 15901)
    buffer = measure("sgd", ["buffer"], tmp_path, o200k).loc["buffer"]
    assert (buffer.probes, buffer.probes_with_facts, buffer.evidence_recall) == (12158, 6630, 1)
    assert (buffer.memory_tokens, buffer.irrelevant_ratio) == pytest.approx((886, 0.256), rel=0.03)


def test_locomo(tmp_path, o200k):
    rows = measure("locomo", ["buffer", "bm25", "vector"], tmp_path, o200k, budget=1000)
    # 1,527 questions resolve as written, and 6 more once their evidence ids are repaired.
    assert (rows.probes["buffer"], rows.probes_with_facts["buffer"]) == (1986, 1527 + 6)
    assert rows.memory_tokens["buffer"] == pytest.approx(20_000, rel=0.05)
    assert list(rows.evidence_recall) == pytest.approx([1, 0.666, 0.619], rel=0.03)


def test_the_audit_changes_locomos_labels_only_on_request():
    plain, audited = (
        [labels for case in open_corpus(Settings(corpus="locomo", audited=on)).cases for labels in case.labels.values()]
        for on in (False, True)
    )
    assert sum(before != after for before, after in zip(plain, audited, strict=True)) in range(150, 157)
    assert (plain[1].facts[0].turns, audited[1].facts[0].turns) == ((11,), (13,))


def test_crosswoz(o200k):
    count, off_topic = load_tokenizer(o200k), []
    for case in open_corpus(Settings(corpus="crosswoz")).cases:
        sizes = [turn_tokens(turn, count) for turn in case.dialogue.turns]
        for probe in case.dialogue.probes:
            topics = set(case.labels[probe.id].topics)
            tokens = sum(sizes[n] for n in range(probe.at) if topics.isdisjoint(case.turn_topics[n]))
            off_topic.append(tokens / sum(sizes[: probe.at]))
    assert (len(off_topic), mean(off_topic)) == (3729, pytest.approx(0.57, abs=0.005))


def test_longmemeval(tmp_path, o200k, monkeypatch):
    # The reference stops at the first turn that doesn't fit, which matters with turns this long.
    monkeypatch.setattr(packing, "MISFITS_ALLOWED", 0)
    rows = measure("longmemeval", ["buffer", "bm25"], tmp_path, o200k, budget=2000)
    assert (rows.probes["bm25"], rows.probes_with_facts["bm25"]) == (60, 54)
    assert (rows.memory_tokens["buffer"], rows.evidence_recall["bm25"]) == pytest.approx((104_000, 0.836), rel=0.03)


def test_longmemevals_labels_do_not_leak():
    (case,) = open_corpus(Settings(corpus="longmemeval", limit=1)).cases
    assert not any(turn.tags or "answer" in f"{turn.id}{turn.visit}" for turn in case.dialogue.turns)


def test_structflow(tmp_path, o200k):
    rows = measure("structflow", ["buffer", "window:messages=4", "window:messages=2"], tmp_path, o200k)
    assert list(rows.probes) == [187] * 3
    assert list(rows.memory_tokens) == pytest.approx([386, 278, 173], rel=0.01)
    assert list(rows.evidence_recall) == pytest.approx([1, 0.912, 0.801], abs=0.001)


@pytest.mark.parametrize(
    ("names", "sizes"),
    [(("crosswoz-tune", "crosswoz-test"), (100, 400)), (("structflow-tune", "structflow"), (78, 77))],
)
def test_splits_share_no_dialogue(names, sizes):
    tune, test = ({case.dialogue.id for case in open_corpus(Settings(corpus=name)).cases} for name in names)
    assert (len(tune), len(test), tune & test) == (*sizes, set())


def test_beam(tmp_path, o200k):
    rows = measure("beam", ["bm25", "oracle"], tmp_path, o200k, budget=2000)
    assert (rows.probes["bm25"], rows.probes_with_facts["bm25"], rows.probes_with_replaced["bm25"]) == (300, 264, 29)
    assert list(rows.evidence_recall) == pytest.approx([0.381, 0.959], abs=0.02)
    assert list(rows.stale_prompts * 29) == pytest.approx([7, 0], abs=2)


@pytest.mark.parametrize("corpus", ["sgd-train", "longmemeval", "support"])
def test_a_replaced_value_comes_before_the_last_statement_of_its_fact(corpus):
    cases = open_corpus(Settings(corpus=corpus, limit=60)).cases
    changed = [fact for case in cases for labels in case.labels.values() for fact in labels.facts if fact.replaces]
    assert changed and all(old.turns[0] < fact.turns[-1] for fact in changed for old in fact.replaces)


def test_locomos_observations_score_as_an_extracting_memory_and_citations_alone_do_not(real_data):
    record = json.loads((real_data / "locomo/locomo10.json").read_bytes())[0]
    case = next(iter(open_corpus(Settings(corpus="locomo-tune")).cases))
    observed = [own for visit in record["observation"].values() for listed in visit.values() for own in listed]

    def recall(note_of):
        class Extracting(OutsideMemory):
            def add(self, turn):
                pass

            def search(self, query):
                return [Note(note_of(text), re.findall(r"D\d+:\d+", str(source))) for text, source in observed]

        services = Services(len)
        player = Player(RunConfig.of(services, lambda _: Extracting()), services, case.dialogue)
        records = [player.record(probe) for probe in case.dialogue.probes]
        scores = [own for own in score_dialogue(case, measure_sizes(case, len), records) if own.evidence_recall >= 0]
        return mean(own.evidence_recall for own in scores), mean(own.evidence_recall_best for own in scores)

    assert recall(str)[0] > 0.3 and recall(lambda _: "Nothing.") == (0, 0)


@pytest.mark.parametrize(
    ("visits", "tokens", "irrelevant"), [(1, 875, 0.270), (2, 1581, 0.492), (4, 3060, 0.645), (None, 6031, 0.764)]
)
def test_sgd_long_has_the_same_probes_at_every_length(tmp_path, o200k, visits, tokens, irrelevant):
    buffer = measure("sgd-long", ["buffer"], tmp_path, o200k, visits=visits, limit=160 // (visits or 8)).loc["buffer"]
    assert (buffer.probes, buffer.probes_with_facts) == (1605, 867)
    assert (buffer.memory_tokens, buffer.irrelevant_ratio) == pytest.approx((tokens, irrelevant), rel=0.002)


def test_only_sgd_long_is_shuffled_and_by_the_runs_seed():
    def first(corpus, **options):
        return next(iter(open_corpus(Settings(corpus=corpus, **options)).cases)).dialogue.id

    assert first("sgd", visits=8) == first("sgd", visits=8, seed=1) == "8_00000+7"
    assert first("sgd-long") == first("sgd-long", visits=8) != first("sgd-long", seed=1)
    assert "no fact crosses a visit" in next(iter(open_corpus(Settings(corpus="sgd-long")).notes))
