"""Measure the leaderboard of docs/results.md. Each peer's setting is chosen on the tuning split, by recall.

It needs `make peers`, the real corpora, llama-server on PATH and SmolLM2-135M's GGUF file in MEMTRIAL_GGUF. Samples are
small and seeded; --scale 10 makes them ten times as large.
"""

import argparse
import json
import os
import shlex
import tempfile
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from llama import llama_server

import memtrial
from memtrial.schema.summary import Summary

RESULTS = Path(__file__).parents[1] / "results" / "leaderboard.json"
PRICE = "claude-sonnet-4-5"
TIMED = 3
CHAT_MODEL, PORT = "openai:smollm2-135m", 8091
BASE_URL = f"http://127.0.0.1:{PORT}/v1"
OURS = ("buffer", "window", "fusion", "compact")
SETTINGS = {
    "mem0": ("mem0", "mem0:recent=4", "mem0:recent=12"),
    "llamaindex": ("llamaindex", "llamaindex:history=0.3,window=2", "llamaindex:history=0.05,flush=0.02,window=2"),
}
UNSEARCHED = ("deepagents:reply=48",)
"""Each of its summaries takes seconds on two cores."""
LIBRARIES = ("memtrial", "mem0ai", "qdrant-client", "llama-index-core", "deepagents")
FIGURES = (
    "strategy",
    "evidence_recall",
    "evidence_recall_best",
    "memory_tokens",
    "usd_cached",
    "observe_tokens",
    "observe_p50_ms",
    "memory_p50_ms",
)


class Contest(NamedTuple):
    corpus: str
    tuning_split: str
    budget: int
    dialogues: int
    tuning_dialogues: int


CONTESTS = (
    Contest("locomo-test", "locomo-tune", 1000, 1, 1),
    Contest("sgd", "sgd-train", 300, 20, 8),
    Contest("swe", "swe-train", 4000, 2, 1),
)


def measure(corpus: str, specs: list[str], budget: int, limit: int, timed: int) -> Summary:
    with tempfile.TemporaryDirectory() as folder:
        models = {"reader": "none", "chat_model": CHAT_MODEL, "base_url": BASE_URL, "price": PRICE}
        run = memtrial.run(corpus, specs, budget=budget, limit=limit, timed=timed, jobs=1, out=folder, **models)
        if run.failures:
            raise SystemExit(f"on {corpus}: {run.failures}")
        for row in run.figures.rows:
            print(corpus, {name: row[name] for name in FIGURES}, flush=True)
        return run.figures


def board(contest: Contest, scale: int) -> dict:
    candidates = [spec for specs in SETTINGS.values() for spec in specs]
    searched = measure(contest.tuning_split, candidates, contest.budget, contest.tuning_dialogues * scale, 0)
    merit = {row.strategy: (row.evidence_recall, -row.usd_cached) for row in searched.rows}
    specs = [*OURS, *(max(settings, key=merit.__getitem__) for settings in SETTINGS.values()), *UNSEARCHED]
    limit, timed = contest.dialogues * scale, TIMED * scale
    found = measure(contest.corpus, specs, contest.budget, limit, timed)
    command = f"memtrial run --corpus {contest.corpus} --limit {limit} --budget {contest.budget} --reader none"
    command += f" --chat-model {CHAT_MODEL} --base-url {BASE_URL}"
    chosen = " ".join(f"--strategy {shlex.quote(spec)}" for spec in specs)
    return {
        "corpus": contest.corpus,
        "budget": contest.budget,
        "dialogues": found.corpus.dialogues,
        "probes": found.corpus.probes,
        "timed": timed,
        "command": f"{command} --timed {timed} --price {PRICE} {chosen}",
        "embedder": found.models["embedder"],
        "machine": {key: found.machine.get(key) for key in ("processor", "cores")},
        "search": {
            "corpus": contest.tuning_split,
            "dialogues": searched.corpus.dialogues,
            "recall": {row.strategy: row.evidence_recall for row in searched.rows},
        },
        "rows": [
            {name: row[name] for name in FIGURES} | {"recall_interval": row.intervals.get("evidence_recall")}
            for row in found.rows
        ],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=int, default=1)
    given = parser.parse_args()
    with llama_server(os.environ["MEMTRIAL_GGUF"], slots=1, context=8192, port=PORT):
        boards = [board(contest, given.scale) for contest in CONTESTS]
    found = {
        "command": f"python scripts/leaderboard.py --scale {given.scale}",
        "versions": {name: version(name) for name in LIBRARIES},
        "price": PRICE,
        "boards": boards,
    }
    RESULTS.write_text(json.dumps(found, indent=1) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
