"""Measure the runs that the docs publish, all or those named, and copy their summaries to results/."""

import shutil
import subprocess
import sys
from pathlib import Path

RESULTS = Path("results")
RUNS = {
    "support": "run",
    "sgd": "run --corpus sgd --timed 24",
    "locomo": "run --corpus locomo --timed 8",
}


def publish(name: str) -> None:
    folder = RESULTS / "runs" / name
    subprocess.run([sys.executable, "-P", "-m", "memtrial", *RUNS[name].split(), "--out", folder], check=True)
    shutil.copyfile(folder / "summary.json", RESULTS / f"{name}.json")


if __name__ == "__main__":
    for chosen in sys.argv[1:] or RUNS:
        publish(chosen)
