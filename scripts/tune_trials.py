"""How often `tune`'s first choice meets its recall limit on the held-back half of `swe`, over seeded splits."""

import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import memtrial

SPLITS = 20


def trial(seed: int, strategies: list[str]) -> dict:
    with tempfile.TemporaryDirectory() as folder:
        run = memtrial.tune("swe", strategies or None, seed=seed, tokenizer="o200k_base", jobs=1, out=folder)
        decision, row = run.figures.decision, run.figures.rows[-1]
    first = decision.name == row.name != "buffer" and decision.reason.startswith("It won")
    figures = {"recall": row.evidence_recall, "input bill": row.usd_input_cached_change}
    outcome = {"seed": seed, "decision": decision.name, "first choice held": first, **figures}
    print(outcome, flush=True)
    return outcome


def main(strategies: list[str]) -> None:
    with ProcessPoolExecutor() as pool:
        trials = list(pool.map(partial(trial, strategies=strategies), range(SPLITS)))
    print(f"The first choice held {sum(outcome['first choice held'] for outcome in trials)} times of {SPLITS}.")


if __name__ == "__main__":
    main(sys.argv[1:])
