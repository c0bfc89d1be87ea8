"""Time and peak memory of reading a gigabyte of transcripts: copies of `entire` with fresh ids. Needs Linux."""

import json
import resource
import tempfile
import time
from itertools import cycle
from pathlib import Path

from memtrial.corpora.catalogue import corpus_files
from memtrial.corpora.corpus import open_corpus
from memtrial.running.progress import Bars
from memtrial.schema.settings import Settings

MEGABYTES = 1000


def write_copies(folder: Path) -> None:
    written = 0
    for number, original in enumerate(cycle(corpus_files("entire", "dev/"))):
        data = original.read_bytes()
        for key in (b'"sessionId":"', b'"requestId":"', b'"id":"msg_'):
            data = data.replace(key, b"%s%d-" % (key, number))
        written += (folder / f"{number}.jsonl").write_bytes(data)
        if written >= MEGABYTES * 1e6:
            return


def measure() -> dict:
    with tempfile.TemporaryDirectory() as folder:
        write_copies(Path(folder))
        started = time.process_time()
        with Bars(shown=True).step("Reading the corpus") as advance:
            cases = open_corpus(Settings(corpus=folder), facts=False, advance=advance).cases
            calls = sum(len(case.dialogue.probes) for case in cases)
    seconds, peak = time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {"megabytes": MEGABYTES, "calls": calls, "seconds": round(seconds), "peak_mb": peak // 1024}


if __name__ == "__main__":
    Path("results/large-transcripts.json").write_text(json.dumps({"schema": 1, "runs": [measure()]}, indent=1) + "\n")
