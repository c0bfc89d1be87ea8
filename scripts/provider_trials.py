"""Puts the prompts of many generated histories through the providers' types, converters and rules.

The check is that of tests/providers, and needs the dev extra. The exit status is 1 if a prompt has any fault.
"""

import argparse
import gc
import json
import logging
import os
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from importlib.metadata import version
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "tests"))

from providers.declared_trials import OVER_BUDGET, declared_faults, declared_trial  # noqa: E402
from providers.trials import faults, trial  # noqa: E402

CHUNK = 500
CONVERTED = 10
"""One history in so many goes through LangChain's converters. The others are made of the SDKs' declared types."""
PACKAGES = (
    "anthropic",
    "botocore",
    "langchain-anthropic",
    "langchain-aws",
    "langchain-core",
    "langchain-google-genai",
    "langchain-openai",
    "mistral-common",
    "openai",
)


def run(number):
    """Each kind of trial is numbered from 0, so that it meets every strategy and budget."""
    converted, rest = divmod(number, CONVERTED)
    if rest == 0:
        return trial(converted), faults(trial(converted))[0]
    case = declared_trial(number - converted - 1)
    return case, declared_faults(case)


def check(numbers):
    """The trials that had faults, with these."""
    return [(case, found) for case, found in map(run, numbers) if found]


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--histories", type=int, default=100_000)
    parser.add_argument("--jobs", type=int, default=os.cpu_count() or 1)
    parser.add_argument("--out", type=Path, default=ROOT / "results" / "provider-trials.json")
    options = parser.parse_args(arguments)
    if options.histories < 1 or options.jobs < 1:
        parser.error("--histories and --jobs must be at least 1")

    numbers = range(options.histories)
    chunks = [numbers[start : start + CHUNK] for start in numbers[::CHUNK]]
    prompts, failed, started = len(numbers), [], time.perf_counter()
    with ProcessPoolExecutor(options.jobs) if options.jobs > 1 else nullcontext() as pool:
        for found in (pool.map if pool else map)(check, chunks):
            failed += found
    seconds = time.perf_counter() - started

    results = {
        "schema": 1,
        "histories": options.histories,
        "prompts": prompts,
        "declared histories": prompts - len(numbers[::CONVERTED]),
        "converted histories": len(numbers[::CONVERTED]),
        "refused": sum(found != [OVER_BUDGET] for _, found in failed),
        "over budget": sum(OVER_BUDGET in found for _, found in failed),
        "versions": {package: version(package) for package in PACKAGES},
    }
    options.out.write_text(json.dumps(results, indent=1) + "\n")
    for fault, count in Counter(fault for _, found in failed for fault in found).most_common():
        print(f"{count:7,} {fault}; first in {next(case for case, found in failed if fault in found)}")
    print(f"{len(failed):,} of {prompts:,} prompts failed; {1000 * seconds / options.histories:.1f} ms a history")
    return int(bool(failed))


if __name__ == "__main__":
    # It warns of each block from another provider that it drops.
    logging.getLogger("langchain_aws").setLevel(logging.ERROR)
    gc.freeze()
    gc.set_threshold(50_000)
    sys.exit(main())
