"""Time and peak memory of a run on a 50 MB and a 500 MB JSONL log. Needs Linux and an idle machine."""

import json
import os
import subprocess
import sys
import tempfile
import time
from itertools import count
from pathlib import Path

from memtrial.corpora.support import generate_support


def write_log(path: Path, megabytes: int) -> None:
    with path.open("w", encoding="utf-8") as file:
        for seed in count():
            for case in generate_support("en", seed):
                messages = [
                    {"role": turn.role, "content": turn.text, "timestamp": turn.time.isoformat()}
                    | ({"tool_call_id": turn.tool_call_id} if turn.tool_call_id else {})
                    | {
                        "tool_calls": [
                            {"id": c.id, "function": {"name": c.name, "arguments": c.arguments}}
                            for c in turn.tool_calls
                        ]
                    }
                    for turn in case.dialogue.turns
                ]
                file.write(json.dumps({"messages": messages}) + "\n")
            if file.tell() >= megabytes * 1e6:
                return


def measure(megabytes: int) -> dict:
    with tempfile.TemporaryDirectory() as scratch:
        write_log(log := Path(scratch, "log.jsonl"), megabytes)
        options = ["--corpus", log, "--strategy", "window", "--reader", "none", "--out", Path(scratch, "run")]
        started = time.perf_counter()
        process = subprocess.Popen([sys.executable, "-P", "-m", "memtrial", "run", *options])
        _, _, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        probes = json.loads(Path(scratch, "run/summary.json").read_bytes())["corpus"]["probes"]
    return {"megabytes": megabytes, "probes": probes, "seconds": round(seconds), "peak_mb": usage.ru_maxrss // 1024}


if __name__ == "__main__":
    result = {"schema": 1, "runs": [measure(50), measure(500)]}
    Path("results/large-log.json").write_text(json.dumps(result, indent=1) + "\n")
