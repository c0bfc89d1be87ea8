"""`make bench` with no corpus named: python scripts/first_run.py [OPTIONS OF memtrial run]

Measures a sample of long service dialogues and an agent's bill, and writes a report of each. It is one process, since
importing the libraries again would take a good part of the time.
"""

import logging
import sys
from pathlib import Path
from unittest.mock import patch

import memtrial
from memtrial import cli
from memtrial.corpora.catalogue import corpus_files
from memtrial.report.bill_tables import bill_tables
from memtrial.report.render import print_tables
from memtrial.schema import defaults
from memtrial.strategies import timeouts

RUNS = Path("results/runs")
STALL_SECONDS = 5
SAMPLE = ["--limit", "8", "--timed", "6", "--timed-pair"]
# The longest histories that two minutes allow: a typical one takes the reader 20 s. Shorter ones understate the saving.
TIMED_AT = {defaults.LONG_CORPUS: "2200", "support": "1700"}


def choose_corpus() -> str:
    """The real dialogues if they are on disk or can be downloaded, and otherwise generated ones."""
    quiet = patch.object(logging.getLogger(timeouts.__name__), "disabled", True)
    try:
        with quiet, patch.object(timeouts, "STALL_SECONDS", STALL_SECONDS):
            corpus_files("sgd", "dev/")
    except memtrial.MemtrialError:
        print(f"{defaults.LONG_CORPUS} is not on disk and can't be downloaded, so this run uses the synthetic support.")
        return "support"
    return defaults.LONG_CORPUS


def finish(run: memtrial.Run, agent: memtrial.Run) -> None:
    print_tables(bill_tables(agent.figures, brief=True)[-1:])
    print(f"\nEvery figure, the controls and the plots: {run.report()} and {agent.report()}")


def main(*options: str) -> None:
    corpus = choose_corpus()
    try:
        sample = [*SAMPLE, "--timed-at", TIMED_AT[corpus]]
        cli.main(["run", "--corpus", corpus, "--out", str(RUNS / corpus), *sample, *options])
    except SystemExit as end:
        if end.code or any(option.partition("=")[0] in ("--dry-run", "--help", "--out") for option in options):
            raise
    # Those dialogues are chat, so an agent's bill is shown beside them.
    strategies = ["buffer", "compact", "mask"]
    agent = memtrial.run("coding", strategies, price="claude-sonnet-4-5", reader="none", timed=0, out=RUNS / "coding")
    finish(memtrial.load(RUNS / corpus), agent)


if __name__ == "__main__":
    main(*sys.argv[1:])
