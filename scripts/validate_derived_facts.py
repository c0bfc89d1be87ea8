"""How well facts derived from a log stand in for true labels: SGD, with its labels hidden."""

import json
import sys
import tempfile
from pathlib import Path

from scipy.stats import kendalltau

import memtrial
from memtrial.corpora.corpus import open_corpus
from memtrial.corpora.probes import with_derived_facts
from memtrial.schema import defaults
from memtrial.schema.settings import Settings
from memtrial.strategies.text.words import fold

RANKED_ON = 200
RANKED = [*defaults.STRATEGIES, "random", "bm25"]


def matched(facts, others) -> int:
    """Two facts are the same when they share a wording."""
    known = {fold(words) for other in others for words in other.words}
    return sum(any(fold(words) in known for words in fact.words) for fact in facts)


def main(corpus: str = "sgd") -> None:
    derived = true = correct = found = 0
    for case in open_corpus(Settings(corpus=corpus)).cases:
        for probe, guessed in with_derived_facts(case).labels.items():
            labelled = case.labels[probe].facts
            derived, true = derived + len(guessed.facts), true + len(labelled)
            correct, found = correct + matched(guessed.facts, labelled), found + matched(labelled, guessed.facts)
    result = {"schema": 1, "derived": derived, "true": true, "precision": correct / derived, "recall": found / true}
    with tempfile.TemporaryDirectory() as out:
        by_true, by_derived = (
            memtrial.run(
                corpus, RANKED, limit=RANKED_ON, reader="none", timed=0, derive_facts=hidden, out=out
            ).summary.evidence_recall
            for hidden in (False, True)
        )
    result["tau"] = kendalltau(by_true, by_derived).statistic
    result["evidence_recall"] = {name: pair for name, *pair in zip(RANKED, by_true, by_derived, strict=True)}
    print(text := json.dumps(result, indent=1))
    if corpus == "sgd":
        Path("results/derived-facts.json").write_text(text + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
