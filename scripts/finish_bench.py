"""The end of `make bench`: python scripts/finish_bench.py RUN [AGENT_RUN]

Prints the agent's bill after repairs, and writes each run's report.
"""

import sys

import memtrial
from memtrial.report.bill_tables import bill_tables
from memtrial.report.render import print_tables


def main(*folders: str) -> None:
    runs = [memtrial.load(folder) for folder in folders]
    print_tables(bill_tables(run.figures, brief=True)[-1] for run in runs[1:])
    print("\nEvery figure, the controls and the plots:", " and ".join(str(run.report()) for run in runs))


if __name__ == "__main__":
    main(*sys.argv[1:])
