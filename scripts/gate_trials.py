"""How often the gate catches a regression planted in an agent, and how often it fails an unchanged one under load."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median
from typing import Any

from langchain.agents import create_agent
from langchain_core.language_models import FakeListChatModel

import memtrial
from memtrial.api.gate import gate
from memtrial.strategies import Query, Selection, Services, Turn
from memtrial.strategies.engine.registry import resolve

UNCHANGED = "Unchanged, five busy processes"
LONGER = "A longer system prompt"
MORE_TOOLS = "More tools"
FORGETS = "The memory sends nothing"
OBSERVES = "Observe takes 25 ms longer"
COMPUTES = "Recall computes 40 ms longer"
PLANTED = {
    # The first three are counted, not timed, so every run gives the same figure.
    LONGER: ("system prompt tokens", 1),
    MORE_TOOLS: ("tool schema tokens", 1),
    FORGETS: ("recall", 1),
    OBSERVES: ("memory time", 3),
    COMPUTES: ("memory time", 3),
}
BUSY_PROCESSES, LOADED_RUNS = 5, 20


class Subject:
    """`fusion`, with the fault that is planted."""

    fault = UNCHANGED

    def __init__(self, services: Services) -> None:
        self.memory = resolve("fusion").build(services)

    def observe(self, turn: Turn) -> None:
        if self.fault == OBSERVES:
            time.sleep(0.025)
        self.memory.observe(turn)

    def recall(self, query: Query) -> list[Selection]:
        until = time.thread_time() + 0.04 * (self.fault == COMPUTES)
        while time.thread_time() < until:
            pass
        return [] if self.fault == FORGETS else list(self.memory.recall(query))


def agent() -> Any:
    tools = [
        {"name": f"look_up_{number}", "description": "Look up an order.", "parameters": {"type": "object"}}
        for number in range(3 if Subject.fault == MORE_TOOLS else 2)
    ]
    return create_agent(
        FakeListChatModel(responses=[]),
        tools,
        system_prompt="Help the customer. " * (11 if Subject.fault == LONGER else 10),
        middleware=[memtrial.MemoryMiddleware(f"{__name__}:Subject", tokenizer="estimate")],
    )


def write_log(path: Path) -> None:
    """One dialogue, in which each reply needs the order that the first message names."""
    messages = [{"role": "user", "content": "My order is ORD-48213."}, {"role": "assistant", "content": "Noted."}]
    for number in range(6):
        messages.append({"role": "user", "content": f"Where is parcel {number} of it?"})
        messages.append({"role": "assistant", "content": f"Parcel {number} of ORD-48213 is on its way."})
    path.write_text(json.dumps({"messages": messages}), "utf-8")


@contextmanager
def busy_processes() -> Iterator[None]:
    with ExitStack() as stack:
        for _ in range(BUSY_PROCESSES):
            stack.callback(stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"])).kill)
        yield


def measure(scratch: Path, fault: str, name: str) -> Path:
    Subject.fault = fault
    log, spec = scratch / "log.jsonl", f"{__name__}:agent"
    return memtrial.run(log, spec, reader="none", tokenizer="estimate", out=scratch / name).folder


def trial(scratch: Path, fault: str, figure: str, runs: int) -> dict[str, object]:
    """The runs take turns among the baselines, so that no one lucky baseline decides."""
    baselines, started = sorted(scratch.glob("baseline-*")), time.perf_counter()
    verdicts = [
        gate(measure(scratch, fault, "run"), baselines[number % len(baselines)], scratch / "gate.toml")
        for number in range(runs)
    ]
    checks = [check for verdict in verdicts for check in verdict.checks if check.figure == figure]
    changes = [float(check.change.split()[0].rstrip("%").replace("−", "-").replace(",", "")) for check in checks]
    failed = (
        [not verdict.passed for verdict in verdicts] if fault == UNCHANGED else [c.outcome == "FAIL" for c in checks]
    )
    print(fault, [(check.change, check.outcome) for check in checks], flush=True)
    return {
        "trial": fault,
        "figure": figure,
        "runs": runs,
        "failed": sum(failed),
        "too noisy": sum(check.outcome == "too noisy" for check in checks),
        "change": f"{median(changes):+.0f}{' pt' if figure == 'recall' else '%'}".replace("-", "−"),
        "seconds": round(time.perf_counter() - started),
    }


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_log((scratch := Path(folder)) / "log.jsonl")
        (scratch / "gate.toml").write_text('[latency]\nwhen_noisy = "warn"\nfloor_ms = 0\n')
        for number in range(3):
            measure(scratch, UNCHANGED, f"baseline-{number}")
        trials = [trial(scratch, fault, *how) for fault, how in PLANTED.items()]
        with busy_processes():
            trials.append(trial(scratch, UNCHANGED, "memory time", LOADED_RUNS))
    Path("results/gate-trials.json").write_text(json.dumps({"schema": 1, "trials": trials}, indent=1) + "\n", "utf-8")


if __name__ == "__main__":
    main()
