"""How often the gate raises a false alarm, and how often it catches a planted regression, on a busy machine.

It keeps one core busy itself, unless it is given --already-busy.
"""

import json
import subprocess
import sys
import tempfile
import time
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from statistics import median

import memtrial
from memtrial.api.gate import gate
from memtrial.strategies import Note, Query, Selection, Services, Turn
from memtrial.strategies.engine.history import History
from memtrial.strategies.engine.packing import pack
from memtrial.strategies.engine.registry import resolve

UNCHANGED = "Unchanged code"
COMPUTES = "The memory computes for twice as long"
WAITS = "The memory sleeps for as long as it computes"
PADS = "The memory sends a tenth more tokens"
FORGETS = "The memory sends nothing at one call in ten"
TRIALS = {
    UNCHANGED: ("memory time", 20),
    COMPUTES: ("memory time", 20),
    WAITS: ("memory time", 5),
    # These two are counted, not timed, so every run gives the same figure.
    PADS: ("memory tokens", 1),
    FORGETS: ("recall", 1),
}


class Subject:
    """`fusion`, with the fault that is planted."""

    fault = UNCHANGED

    def __init__(self, services: Services) -> None:
        self.memory = resolve("fusion").build(services)
        self.history = History(services.count_tokens)

    def observe(self, turn: Turn) -> None:
        self.memory.observe(turn)
        self.history.append(turn)

    def recall(self, query: Query) -> list[Selection]:
        started = time.process_time()
        selections = list(self.memory.recall(query))
        spent = time.process_time() - started
        if self.fault == COMPUTES:
            while time.process_time() < started + 2 * spent:
                pass
            pack(self.history, selections, None)
        elif self.fault == WAITS:
            time.sleep(spent)
        elif self.fault == PADS:
            selections.append(Note(" a" * (round(pack(self.history, selections, None).tokens / 10) - 4)))
        elif self.fault == FORGETS and zlib.crc32(f"{query.text}{len(self.history.turns)}".encode()) % 10 == 0:
            return []
        return selections


@contextmanager
def busy_process() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            yield
        finally:
            process.kill()


def measure(folder: Path, fault: str) -> Path:
    Subject.fault = fault
    return memtrial.run("support", [Subject], limit=2, reader="none", out=folder).folder


def run_trials(scratch: Path) -> list[dict[str, object]]:
    """Each round has a baseline of its own, the unchanged run of the round before, so that no one lucky run decides."""
    (config := scratch / "gate.toml").write_text('[latency]\nwhen_noisy = "warn"\n')
    outcomes: dict[str, Counter[str]] = {fault: Counter() for fault in TRIALS}
    changes: dict[str, list[float]] = {fault: [] for fault in TRIALS}
    baseline = measure(scratch / "first", UNCHANGED)
    for number in range(TRIALS[UNCHANGED][1]):
        for index, (fault, (figure, runs)) in enumerate(TRIALS.items()):
            if number < runs:
                checks = gate(measure(scratch / f"{number}-{index}", fault), baseline, config).checks
                check = next(check for check in checks if check.figure == figure)
                outcomes[fault][check.outcome] += 1
                changes[fault].append(float(check.change.split()[0].rstrip("%").replace("−", "-")))
                print(f"{fault}: {check.change}, {check.outcome}", flush=True)
        baseline = scratch / f"{number}-0"
    return [
        {
            "trial": fault,
            "figure": figure,
            "runs": runs,
            "failed": outcomes[fault]["FAIL"],
            "too noisy": outcomes[fault]["too noisy"],
            "change": {"least": min(found), "median": round(median(found), 1), "most": max(found)},
        }
        for fault, (figure, runs) in TRIALS.items()
        if (found := changes[fault])
    ]


def main() -> None:
    started, cpu = time.perf_counter(), time.process_time()
    with tempfile.TemporaryDirectory() as scratch, nullcontext() if "--already-busy" in sys.argv else busy_process():
        trials = run_trials(Path(scratch))
    seconds = {"seconds": round(time.perf_counter() - started), "cpu seconds": round(time.process_time() - cpu)}
    result = {"schema": 1, **seconds, "trials": trials}
    Path("results/gate-trials.json").write_text(json.dumps(result, indent=1) + "\n", "utf-8")


if __name__ == "__main__":
    main()
