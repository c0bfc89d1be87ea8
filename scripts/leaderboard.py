"""Measure the leaderboard. Each peer's setting is chosen on the tuning split, by recall.

It needs `make peers` and the real corpora.
"""

import json
import shlex
import tempfile
from dataclasses import asdict
from importlib.metadata import version
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import pandas as pd

import memtrial
from memtrial.scoring import statistics

RESULTS = Path(__file__).parents[1] / "results" / "leaderboard.json"
PRICE = "claude-sonnet-4-5"
OURS = ("buffer", "window", "fusion", "compact")
SETTINGS = {
    "mem0": ("mem0", "mem0:recent=4", "mem0:recent=12"),
    "llamaindex": ("llamaindex", "llamaindex:history=0.3,window=2", "llamaindex:history=0.05,flush=0.02,window=2"),
}
LIBRARIES = ("memtrial", "mem0ai", "qdrant-client", "llama-index-core")
FIGURES = ("strategy", "evidence_recall", "memory_tokens", "usd_cached", "observe_tokens")


class Contest(NamedTuple):
    corpus: str
    tuning_split: str
    budget: int
    dialogues: int
    tuning_dialogues: int


CONTESTS = (
    Contest("locomo-test", "locomo-tune", 1000, 7, 1),
    Contest("sgd", "sgd-train", 300, 150, 8),
    Contest("swe", "swe-train", 4000, 20, 1),
)


def paired_change(probes: pd.DataFrame, before: str, after: str, figure: str) -> statistics.Estimate:
    def clustered(spec: str) -> statistics.Clustered:
        by_dialogue = probes[probes.strategy == spec].groupby("dialogue")[figure]
        return statistics.Clustered(by_dialogue.sum().to_numpy(float), by_dialogue.count().to_numpy(float))

    return statistics.difference(clustered(before), clustered(after))


def measure(corpus: str, specs: list[str], budget: int, limit: int, folder: Path) -> memtrial.Run:
    run = memtrial.run(corpus, specs, budget=budget, limit=limit, reader="none", timed=0, price=PRICE, out=folder)
    if run.failures:
        raise SystemExit(f"on {corpus}: {run.failures}")
    return run


def board(contest: Contest, folder: Path) -> dict:
    candidates = [spec for specs in SETTINGS.values() for spec in specs]
    searched = measure(contest.tuning_split, candidates, contest.budget, contest.tuning_dialogues, folder / "search")
    merit = {row.strategy: (row.evidence_recall, -row.usd_cached) for row in searched.figures.rows}
    specs = [*OURS, *(max(settings, key=merit.__getitem__) for settings in SETTINGS.values())]
    run = measure(contest.corpus, specs, contest.budget, contest.dialogues, folder / "board")
    rows = sorted(run.figures.rows, key=lambda row: -row.evidence_recall)
    leads = [
        asdict(paired_change(run.probes, below.strategy, row.strategy, "evidence_recall"))
        for row, below in pairwise(rows)
    ]
    command = f"memtrial run --corpus {contest.corpus} --limit {contest.dialogues} --budget {contest.budget}"
    chosen = " ".join(f"--strategy {shlex.quote(spec)}" for spec in specs)
    return {
        "corpus": contest.corpus,
        "budget": contest.budget,
        "dialogues": run.figures.corpus.dialogues,
        "probes": run.figures.corpus.probes,
        "command": f"{command} --reader none --timed 0 --price {PRICE} {chosen}",
        "rows": [
            {name: row[name] for name in FIGURES} | {"interval": row.intervals["evidence_recall"], "lead": lead}
            for row, lead in zip(rows, [*leads, None], strict=True)
        ],
    }


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        boards = [board(contest, Path(folder, contest.corpus)) for contest in CONTESTS]
    found = {"schema": 2, "versions": {name: version(name) for name in LIBRARIES}, "price": PRICE, "boards": boards}
    RESULTS.write_text(json.dumps(found, indent=1) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
