"""Measure the runs that the docs publish, all or those named, and copy their summaries to results/.

Runs on llama-server need it on PATH, and SmolLM2's 8-bit GGUF files in MEMTRIAL_GGUF and MEMTRIAL_GGUF_360M.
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

from ablation import WITHOUT, differences
from llama import llama_server
from servers import PROGRAMS, database_server

import memtrial

MEMTRIAL = [sys.executable, "-P", "-m", "memtrial"]
RESULTS = Path("results")
SERVER = "--base-url http://127.0.0.1:8091/v1"
SERVER_360M = "--base-url http://127.0.0.1:8092/v1"
UNTIMED = "--reader none --timed 0"
SMOL = "--tokenizer HuggingFaceTB/SmolLM2-135M-Instruct"


def strategies(specs: str) -> str:
    return " ".join(f"--strategy {spec}" for spec in specs.split())


NO_LLM = "buffer window summary vector fusion lc-trim lc-context-editing lc-token-buffer"
LONG_TERM = f"{SMOL} {strategies('window store profile warmup')}"
ON_SGD = f"run --corpus sgd {SMOL} --reader openai:smollm2-135m {SERVER} --reply-tokens 2"
ABLATION = f"{UNTIMED} {SMOL} {strategies('fusion')} " + " ".join(f"--strategy '{spec}'" for spec in WITHOUT)
SEVEN = "buffer window decay summary metadata vector fusion"
BILLED = "--tokenizer o200k_base --price claude-sonnet-4-5"
TUNED = json.loads((Path(__file__).parents[1] / RESULTS / "rivals-tuning.json").read_bytes())["rivals"]
RIVALS = " ".join(rival["best"] for rival in TUNED.values())
CURVES = ("sgd --limit 200", "support", "crosswoz-test", "tau2")
CURVE = f"{UNTIMED} --tokenizer o200k_base --strategy buffer " + " ".join(
    f"--strategy 'fusion:short=(focus:caution={caution})'" for caution in (0.1, 0.3, 1, 3, 10)
)
AUDIT = "audit --corpus entire"
RUNS = {
    "tau2": f"run --corpus tau2 --timed 0 {BILLED} {strategies(SEVEN + ' compact')}",
    "entire": f"run --corpus entire {UNTIMED} --tokenizer o200k_base {strategies('buffer compact ' + RIVALS)}",
    "compact": f"run --corpus swe {UNTIMED} {BILLED} {strategies('buffer compact compact:fetch=true mask')} "
    + strategies(TUNED["mask"]["best"]),
    "structflow": f"run --corpus structflow --tokenizer o200k_base {UNTIMED}",
    "sgd": f"run --corpus sgd --timed 0 {SMOL}",
    "sgd-timed": f"run --corpus sgd --timed 32 {SMOL} {strategies('buffer fusion')}",
    "locomo-test": f"run --corpus locomo-test --budget 1000 {UNTIMED} {SMOL}",
    "ablation-sgd": f"run --corpus sgd --limit 100 {ABLATION}",
    "ablation-locomo": f"run --corpus locomo-test --budget 1000 {ABLATION}",
    "ablation-support": f"run --corpus support {ABLATION}",
    "float-embedder": f"run --corpus locomo-test --budget 1000 {UNTIMED} {strategies('vector fusion')} "
    f"{SMOL} --embedder sentence-transformers/all-MiniLM-L6-v2",
    "crosswoz": f"run --corpus crosswoz-test --tokenizer o200k_base {UNTIMED}",
    "longmemeval": f"run --corpus longmemeval --budget 2000 --tokenizer o200k_base {UNTIMED} "
    + strategies("buffer window bm25 fusion"),
    "locomo-sweep": f"sweep --corpus locomo {UNTIMED} {SMOL}",
    "peers-sgd": f"run --corpus sgd --limit 300 --budget 300 {UNTIMED} {SMOL} "
    + strategies(f"{NO_LLM} lc-window:k=10 lc-vector:k=7"),
    "peers-locomo": f"run --corpus locomo --budget 1000 {UNTIMED} {SMOL} "
    + strategies(f"{NO_LLM} lc-window:k=12 lc-vector:k=10"),
    "server-conversational": f"{ON_SGD} --timed 16 --mode conversational --concurrency 1,4,8 "
    + strategies("buffer fusion"),
    "caching": f"run --corpus sgd --limit 40 --visits 8 --budget 2000 {UNTIMED} {BILLED} "
    + strategies("buffer window window:evict=0.5 fusion fusion:evict=0.5"),
    "caching-no-budget": f"run --corpus sgd --limit 40 --visits 8 {UNTIMED} {BILLED} {strategies('buffer fusion')}",
    **{f"curve-{corpus.split()[0]}": f"run --corpus {corpus} {CURVE}" for corpus in CURVES},
    "long-term-support": f"run --corpus support --budget 300 --reader none {LONG_TERM}",
    "long-term-locomo": f"run --corpus locomo --budget 1000 --reader none {LONG_TERM}",
    "answers": f"run --corpus locomo --reader openai:smollm2-360m {SERVER_360M} --timed 0 --budget 250 --answers "
    f"--answer-limit 150 --answer-tokens 12 {SMOL} {strategies('none window fusion oracle')}",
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
        model = os.environ["MEMTRIAL_GGUF_360M" if "360m" in command else "MEMTRIAL_GGUF"]
        server = llama_server(model, slots=8 if "--concurrency" in command else 1, context=8192, port=int(address[1]))
    else:
        server = nullcontext()
    with server:
        subprocess.run([*MEMTRIAL, *shlex.split(command), "--out", folder], check=True)
    if name.startswith("ablation"):
        (RESULTS / f"{name}.json").write_text(json.dumps(differences(folder), indent=1) + "\n")
    else:
        shutil.copyfile(folder / "summary.json", RESULTS / f"{name}.json")
    if name == "entire":
        (RESULTS / "repairs.svg").write_text(memtrial.load(folder).plot("repairs").svg, encoding="utf-8")
    if name == "locomo-sweep":
        (RESULTS / "frontier.svg").write_text(memtrial.load(folder).plot("frontier").svg, encoding="utf-8")


if __name__ == "__main__":
    others = {"audit": publish_audit, "stores": publish_stores, "speed": publish_speed}
    for chosen in sys.argv[1:] or [*RUNS, *others]:
        others[chosen]() if chosen in others else publish(chosen)
