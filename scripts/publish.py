"""Measure the runs that the docs publish, all or those named, and copy their summaries to results/."""

import shutil
import subprocess
import sys
from pathlib import Path

import memtrial

RESULTS = Path("results")
RUNS = {
    "support": "run",
    "sgd": "run --corpus sgd --timed 24",
    "locomo": "run --corpus locomo --timed 8",
    "crosswoz": "run --corpus crosswoz --tokenizer o200k_base --reader none",
    "longmemeval": "run --corpus longmemeval --budget 2000 --tokenizer o200k_base --reader none",
    "locomo-sweep": "sweep --corpus locomo --reader none --timed 0",
}


def publish(name: str) -> None:
    folder = RESULTS / "runs" / name
    subprocess.run([sys.executable, "-P", "-m", "memtrial", *RUNS[name].split(), "--out", folder], check=True)
    shutil.copyfile(folder / "summary.json", RESULTS / f"{name}.json")
    if name == "locomo-sweep":
        (RESULTS / "frontier.svg").write_text(memtrial.load(folder).plot("frontier").svg, encoding="utf-8")


if __name__ == "__main__":
    for chosen in sys.argv[1:] or RUNS:
        publish(chosen)
