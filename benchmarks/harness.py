"""The command line's own speed, from the start of the process to its end, with embeddings cached."""

import json
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from interleave import Side, compare, seconds

from memtrial.schema import defaults

SEVEN = " ".join(f"--strategy {name}" for name in defaults.STRATEGIES)
BUDGETS = "250,500,1000,2000,4000"
ONE = "run --budget 1000"
UNTIMED = "--reader none --timed 0 --strategy buffer"
TEN_TRANSCRIPTS = "--corpus entire-train --limit 10"


def running(arguments: str) -> Side:
    def side(_: int) -> float:
        with tempfile.TemporaryDirectory() as scratch:
            command = [sys.executable, "-P", "-m", "memtrial", *shlex.split(arguments)]
            return seconds(lambda: subprocess.run(command, cwd=scratch, check=True, capture_output=True))

    return side


def measuring(command: str) -> Side:
    return running(f"{command} --reader none {SEVEN}")


def harness_speeds(rounds: int) -> tuple[list[dict], list[dict]]:
    """The ratios, and the commands that have a target in seconds."""
    sweep, one = (measuring(f"{command} --corpus locomo --limit 2") for command in (f"sweep --budget {BUDGETS}", ONE))
    whole = measuring(f"{ONE} --corpus locomo")
    # A strategy's work is the same in each dialogue, so only the harness's own can grow faster than the corpus.
    large, small = (running(f"run --corpus sgd --limit {size} {UNTIMED} --strategy window") for size in (1200, 120))
    tune, winner = running(f"tune {TEN_TRANSCRIPTS}"), running(f"run {TEN_TRANSCRIPTS} {UNTIMED} --strategy compact")
    for fills_the_cache in (whole, tune):
        fills_the_cache(0)
    budgets = compare("Two LoCoMo dialogues at five budgets", "one budget", sweep, one, rounds, 2)
    growth = compare("1,200 SGD dialogues with buffer and window", "120 dialogues", large, small, rounds, 12)
    tuning = compare("tune on ten transcripts", "run with buffer and compact", tune, winner, rounds, 4)
    return [budgets, growth, tuning, cost_of_timing(rounds)], [
        {"what": "LoCoMo at one budget", "seconds": whole(0), "target": 30},
        {"what": tuning["what"], "seconds": tuning["ours_ms"] / 1000, "target": 40},
        {"what": "memtrial --help", "seconds": median(map(running("--help"), range(9))), "target": 0.5},
    ]


def cost_of_timing(rounds: int) -> dict:
    from loops import agent_run  # It imports this file.

    with tempfile.TemporaryDirectory() as scratch:
        (log := Path(scratch, "log.jsonl")).write_text(json.dumps({"messages": agent_run(1000)}))
        command = f"run --corpus {shlex.quote(str(log))} --reader none --strategy compact"
        timed, untimed = running(command), running(f"{command} --timed 0")
        return compare("run with compact on 1,000 calls", "with --timed 0", timed, untimed, rounds, 1.5)
