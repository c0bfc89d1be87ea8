"""Measure the runs that the docs publish, all or those named, and copy their summaries to results/.

Runs on llama-server need it on PATH, and SmolLM2's 8-bit GGUF file in MEMTRIAL_GGUF.
`stores` needs the database servers on PATH.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack, nullcontext
from pathlib import Path

from llama import llama_server
from servers import PROGRAMS, database_server

import memtrial

MEMTRIAL = [sys.executable, "-P", "-m", "memtrial"]
RESULTS = Path("results")
SERVER = "--base-url http://127.0.0.1:8091/v1"
UNTIMED = "--reader none --timed 0"


def strategies(specs: str) -> str:
    return " ".join(f"--strategy {spec}" for spec in specs.split())


SEVEN = "buffer window decay summary metadata vector fusion"
BILLED = "--tokenizer o200k_base --price claude-sonnet-4-5"
TUNED = json.loads((Path(__file__).parents[1] / RESULTS / "rivals-tuning.json").read_bytes())["rivals"]
RIVALS = " ".join(rival["best"] for rival in TUNED.values())
THREE = f"--tokenizer o200k_base {strategies('buffer window fusion')}"
TYPICAL_HISTORY = {1: 900, 2: 1600, 4: 3000, 8: 5000}
"""Tokens, by visits. At eight it is under the mean, so that the reader's window holds it."""
TIMED = "--timed 6 --timed-pair --timed-at"
CHATS = {
    "assistant": "assistant",
    "assistant-half": "assistant --budget 340",
    "beam": "beam --budget 2000",
    "locomo-test": "locomo-test --budget 1000",
    "longmemeval": "longmemeval --budget 2000",
    "crosswoz": "crosswoz-test",
    "structflow": "structflow",
}
AUDIT = "audit --corpus entire"
RUNS = {
    "tau2": f"run --corpus tau2 --timed 0 {BILLED} {strategies(SEVEN + ' compact')}",
    "entire": f"run --corpus entire {UNTIMED} --tokenizer o200k_base {strategies('buffer compact ' + RIVALS)}",
    "compact": f"run --corpus swe {UNTIMED} {BILLED} {strategies('buffer compact compact:fetch=true mask')} "
    + strategies(TUNED["mask"]["best"]),
    **{name: f"run --corpus {corpus} {UNTIMED} {THREE}" for name, corpus in CHATS.items()},
    **{
        f"visits-{visits}": f"run --corpus sgd-long --visits {visits} {THREE} {TIMED} {tokens}"
        for visits, tokens in TYPICAL_HISTORY.items()
    },
    "support": f"run --corpus support {THREE} {TIMED} 3500",
    "warm": f"run --corpus sgd-long --limit 8 {THREE} {TIMED} 5000 --mode conversational --reply-tokens 2 "
    f"--reader openai:smollm2-135m {SERVER}",
}


def publish_stores() -> None:
    with ExitStack() as stack:
        urls = ["memory://", f"sqlite:///{RESULTS}/runs/bench.db"]
        urls += [stack.enter_context(database_server(scheme)) for scheme in PROGRAMS]
        subprocess.run([*MEMTRIAL, "store", "bench", *urls, "--out", RESULTS / "stores.json"], check=True)


def publish_speed() -> None:
    subprocess.run(
        [sys.executable, "benchmarks/speed.py", "--rounds", "3", "--out", RESULTS / "speed.json"], check=True
    )


def publish_audit() -> None:
    """Only the causes and the changes: the rest of an audit names people's projects, files and commands."""
    folder = RESULTS / "runs" / "audit"
    subprocess.run([*MEMTRIAL, *shlex.split(AUDIT), "--out", folder], check=True)
    found = json.loads((folder / "audit.json").read_bytes())
    kept = {key: found[key] for key in ("schema", "agents", "calls", "input_usd", "causes", "changes", "recommended")}
    (RESULTS / "audit.json").write_text(json.dumps(kept, indent=1) + "\n")


def publish(name: str) -> None:
    folder, command = RESULTS / "runs" / name, RUNS[name]
    if address := re.search(r"127.0.0.1:(\d+)", command):
        server = llama_server(os.environ["MEMTRIAL_GGUF"], slots=1, context=8192, port=int(address[1]))
    else:
        server = nullcontext()
    with server:
        subprocess.run([*MEMTRIAL, *shlex.split(command), "--out", folder], check=True)
    shutil.copyfile(folder / "summary.json", RESULTS / f"{name}.json")
    if name == "entire":
        (RESULTS / "repairs.svg").write_text(memtrial.load(folder).plot("repairs").svg, encoding="utf-8")
    if name == "visits-8":
        runs = (RESULTS / "runs" / f"visits-{visits}" for visits in TYPICAL_HISTORY)
        memtrial.plot_by_length(*runs).save(RESULTS / "lengths.svg")


if __name__ == "__main__":
    others = {"audit": publish_audit, "stores": publish_stores, "speed": publish_speed}
    for chosen in sys.argv[1:] or [*RUNS, *others]:
        others[chosen]() if chosen in others else publish(chosen)
