"""How often the gate raises a false alarm, and how often it catches a planted regression. Needs an idle machine.

With names of trials as arguments (idle, busy, recall, ...), only those are run again.
"""

import json
import subprocess
import sys
import tempfile
import time
import zlib
from bisect import bisect_left
from collections import Counter
from contextlib import contextmanager, nullcontext
from pathlib import Path

import memtrial
from memtrial.api.gate import gate
from memtrial.strategies import Note
from memtrial.strategies.engine.history import History
from memtrial.strategies.engine.packing import pack
from memtrial.strategies.engine.registry import resolve

RUNS = 10
planted = {}


class Subject:
    """`fusion`, with whichever faults are planted."""

    def __init__(self, services):
        self.memory = resolve("fusion").build(services)
        self.history = History(services.count_tokens)

    def observe(self, turn):
        self.memory.observe(turn)
        self.history.append(turn)

    def recall(self, query):
        started = time.perf_counter()
        selections = list(self.memory.recall(query))
        if "memory time" in planted:
            doubled = 2 * time.perf_counter() - started
            while time.perf_counter() < doubled:
                pass
        if "TTFT" in planted:
            time.sleep(planted["TTFT"].get((query.text, len(self.history.turns)), 0))
        if "memory tokens" in planted:
            padding = round(pack(self.history, selections, None).tokens / 10) - 4
            selections.append(Note(" a" * padding))
        draw = zlib.crc32(f"{query.text}{len(self.history.turns)}".encode()) % 1000
        return [] if draw < planted.get("recall", 0) else selections


@contextmanager
def busy_process():
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            yield
        finally:
            process.kill()


def main():
    scratch, tally, changes = Path(tempfile.mkdtemp()), Counter(), {}
    (defaults := scratch / "empty.toml").touch()

    def measure(folder, timed=10, **options):
        return memtrial.run("support", [Subject], limit=10, timed=timed, fresh=True, out=scratch / folder, **options)

    def trial(baseline, **options):
        return gate(measure("trial", **options).folder, scratch / baseline, defaults)

    def wanted(name):
        return name in sys.argv[1:] or not sys.argv[1:]

    timed = measure("timed")
    untimed = measure("untimed", reader="none")
    measure("larger", reader="none", timed=40)
    for condition, surroundings in (("idle", nullcontext), ("busy", busy_process)):
        if not wanted(condition):
            continue
        with surroundings():
            for _ in range(RUNS):
                verdict = trial("timed")
                tally[f"false alarms, {condition}"] += not verdict.passed
                tally[f"too noisy, {condition}"] += any(check.outcome == "too noisy" for check in verdict.checks)
                print(condition, [check.change for check in verdict.checks[-2:]], flush=True)

    def recall_lost(per_thousand):
        planted["recall"] = per_thousand
        return untimed.summary.evidence_recall[0] - measure("trial", reader="none").summary.evidence_recall[0]

    waits = timed.timings.merge(timed.probes, on=["probe", "history_turns"])
    for name, size, baseline, options in (
        ("memory tokens", True, "untimed", {"reader": "none"}),
        ("recall", bisect_left(range(256), 0.05, key=recall_lost), "untimed", {"reader": "none"}),
        ("memory time", True, "untimed", {"reader": "none"}),
        ("memory time, 40 timed probes", True, "larger", {"reader": "none", "timed": 40}),
        ("TTFT", {(w.question, w.history_turns): w.ttft_ms / 1000 for w in waits.itertuples()}, "timed", {}),
    ):
        if not wanted(name):
            continue
        figure = name.partition(",")[0]
        planted.clear()
        planted[figure] = size
        for _ in range(RUNS):
            check = next(check for check in trial(baseline, **options).checks if check.figure == figure)
            tally[f"caught, {name}"] += check.outcome == "FAIL"
            changes[name] = check.change
            print(name, check.change, flush=True)
    path = Path("results/gate-trials.json")
    earlier = json.loads(path.read_bytes()) if sys.argv[1:] else {}
    changes = earlier.get("last measured change", {}) | changes
    result = {**earlier, "schema": 1, "runs of each kind": RUNS, **tally, "last measured change": changes}
    path.write_text(json.dumps(result, indent=1, ensure_ascii=False) + "\n", "utf-8")


if __name__ == "__main__":
    main()
