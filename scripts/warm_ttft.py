"""TTFT inside agents' runs with a warm cache, on llama-server. Needs an idle machine.

Needs llama-server on PATH, and SmolLM2-135M's GGUF file in MEMTRIAL_GGUF. Each strategy plays each run call by call,
for as long as the whole history fits the window. A run's first call only fills the cache.
"""

import argparse
import json
import os
import tempfile
from contextlib import closing
from pathlib import Path
from random import Random

import numpy as np
from llama import llama_server

from memtrial.corpora.corpus import open_corpus
from memtrial.replay.arms import Arms
from memtrial.replay.folder import provenance
from memtrial.replay.folder.database import REPLIES, Database
from memtrial.replay.models.services import Models, RunServices
from memtrial.replay.timing import time_request, timed_request, warm_up
from memtrial.schema.settings import Settings

SPECS = ("buffer", "mask:keep=3")
WINDOW = 8192


def play(arms, arm, case, calls):
    """One record for each call after the first, up to the first that the server refuses."""
    player, request = arms.start(arm, case), timed_request(case.dialogue, reply_tokens=1)
    before, records = None, []
    for probe in case.dialogue.probes[:calls]:
        player.observe_until(probe.at)
        timing = time_request(arm, player, case.dialogue, probe, arms.shared.reader, request)
        if timing.status == "overflow":
            break
        if timing.ttft_ms is None:
            raise SystemExit(f"{arm.name} at {probe.id}: {timing.error}")
        prompt = player.prompt(probe)
        if before:
            records.append((timing, prompt[: len(before)] != before))
        before = prompt
    return records


def figures(records):
    waits = [timing.ttft_ms for timing, _ in records]
    rewrites = [timing.ttft_ms for timing, rewritten in records if rewritten]
    return {
        "calls": len(waits),
        "p50": round(np.percentile(waits, 50)),
        "p95": round(np.percentile(waits, 95)),
        "mean": round(np.mean(waits)),
        "cached share": sum(t.cached_tokens for t, _ in records) / sum(t.input_tokens for t, _ in records),
        "rewrites": len(rewrites),
        "rewrites' p95": round(np.percentile(rewrites, 95)) if rewrites else None,
    }


def measure(settings, scratch):
    records = {spec: [] for spec in SPECS}
    with closing(Database(scratch, REPLIES, writable=True)) as replies:
        arms = Arms(RunServices(Models(settings, replies), "en"))
        whole, *others = (arms.add(spec, [None])[0] for spec in SPECS)
        warm_up(arms)
        for case in open_corpus(settings).cases:
            records[whole.name] += (fitting := play(arms, whole, case, None))
            for arm in Random(case.dialogue.id).sample(others, len(others)):
                records[arm.name] += play(arms, arm, case, len(fitting) + 1)
            print(case.dialogue.id, {spec: figures(own) for spec, own in records.items() if own}, flush=True)
    return {spec: figures(own) for spec, own in records.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3, help="the size of a seeded sample of swe")
    runs = parser.parse_args().runs
    with (
        llama_server(os.environ["MEMTRIAL_GGUF"], slots=1, context=WINDOW) as url,
        tempfile.TemporaryDirectory() as scratch,
    ):
        settings = Settings(corpus="swe", limit=runs, reader="openai:smollm2-135m", base_url=url, mode="conversational")
        rows = measure(settings, Path(scratch))
    found = {"schema": 1, "runs": runs, "window": WINDOW, "machine": provenance.machine(), "rows": rows}
    Path("results/warm-ttft.json").write_text(json.dumps(found, indent=1) + "\n")


if __name__ == "__main__":
    main()
