"""The real corpora against an independent implementation: counts exactly, means within a few per cent."""

import pytest

import memtrial
from memtrial.corpora.corpus import open_corpus
from memtrial.settings import Settings

pytestmark = pytest.mark.usefixtures("real_data")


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
