"""The command line's own speed, from the start of the process to its end, with embeddings cached."""

import subprocess
import sys
import tempfile

from interleave import Side, compare, seconds

from memtrial import defaults

SEVEN = " ".join(f"--strategy {name}" for name in defaults.STRATEGIES)
BUDGETS = "250,500,1000,2000,4000"


def running(*arguments: str) -> Side:
    def side(_: int) -> float:
        with tempfile.TemporaryDirectory() as scratch:
            command = [sys.executable, "-P", *arguments]
            return seconds(lambda: subprocess.run(command, cwd=scratch, check=True, capture_output=True))

    side(0)
    return side


def measuring(command: str) -> Side:
    return running("-m", "memtrial", *f"{command} --reader none {SEVEN}".split())


def harness_speeds(rounds: int) -> list[dict]:
    sweep, one = measuring(f"sweep --corpus locomo --budget {BUDGETS}"), measuring("run --corpus locomo --budget 1000")
    large, small = (measuring(f"run --corpus sgd --limit {dialogues}") for dialogues in (1200, 120))
    return [
        compare("LoCoMo at five budgets", "at one", sweep, one, rounds),
        compare("1,200 SGD dialogues", "120", large, small, rounds),
        compare("memtrial --help", "bare Python", running("-m", "memtrial", "--help"), running("-c", ""), rounds),
    ]
