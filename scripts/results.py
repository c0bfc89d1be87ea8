"""Measures all that the docs publish into results/, or the steps that are named. With --check, repeats the samples.

It goes on where it stopped, unless the code has changed. It needs `make peers`, the real corpora, npm, llama-server on
PATH, SmolLM2-135M's 8-bit GGUF file in MEMTRIAL_GGUF, and an otherwise idle machine. MEMTRIAL_AGENT_LOGS may name a
folder of more logs for the comparison with ccusage.
"""

import hashlib
import io
import json
import math
import os
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext, redirect_stderr, redirect_stdout, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import check_score
from llama import llama_server
from published import AUDIT, PORT, RESULTS, RUNS, TYPICAL_HISTORY

import memtrial
from memtrial import cli
from memtrial.replay.folder.provenance import own_code
from memtrial.strategies.text.embedders import MINILM_INT8, load_embedder

Figures = dict[str, dict[str, float | None]]
FOLDER, SAMPLES = RESULTS / "runs" / "published", RESULTS / "samples.json"
COUNTED = ("memory_tokens", "evidence_recall", "stale_prompts", "irrelevant_ratio", "usd_cached", "embed_tokens")
ELSEWHERE = 0.05
"""How far a row that embeds may differ on a processor that rounds the embedder's arithmetic differently."""


def python(*arguments: object) -> None:
    subprocess.run([sys.executable, *map(str, arguments)], check=True, cwd=RESULTS.parent)


def store(name: str, content: object) -> None:
    (RESULTS / f"{name}.json").write_text(json.dumps(content, indent=1) + "\n", encoding="utf-8")


def measure_run(name: str) -> None:
    command = RUNS[name].command
    is_served = "--base-url" in command
    with llama_server(os.environ["MEMTRIAL_GGUF"], slots=1, context=8192, port=PORT) if is_served else nullcontext():
        python("-P", "-m", "memtrial", *shlex.split(command), "--out", FOLDER / name)
    shutil.copyfile(FOLDER / name / "summary.json", RESULTS / f"{name}.json")


def measure_audit() -> None:
    """Only the causes and the changes: the rest of an audit names people's projects, files and commands."""
    python("-P", "-m", "memtrial", *shlex.split(AUDIT), "--out", FOLDER / "audit")
    found = json.loads((FOLDER / "audit" / "audit.json").read_bytes())
    store(
        "audit",
        {
            key: found[key]
            for key in ("schema", "agents", "calls", "input_usd", "output_usd", "causes", "changes", "recommended")
        },
    )


def draw() -> None:
    memtrial.plot_by_length(*(FOLDER / f"visits-{visits}" for visits in TYPICAL_HISTORY)).save(RESULTS / "lengths.svg")
    memtrial.load(FOLDER / "entire").plot("repairs").save(RESULTS / "repairs.svg")


def written_by(command: str, name: str) -> dict:
    with TemporaryDirectory() as folder, redirect_stdout(io.StringIO()) as said, redirect_stderr(said):
        with suppress(SystemExit):
            cli.main([*shlex.split(command), "--out", folder])
        if not Path(folder, name).exists():
            raise RuntimeError(f"memtrial {command}\n{said.getvalue()}")
        return json.loads(Path(folder, name).read_bytes())


def run_sample(name: str) -> Figures:
    rows = written_by(f"{RUNS[name].sample} --jobs 1", "summary.json")["rows"]
    return {row["name"]: {figure: row[figure] for figure in COUNTED} for row in rows}


def audit_sample() -> Figures:
    found = written_by(f"{AUDIT} --limit 2", "audit.json")
    return {"causes": found["causes"], "changes": {change["name"]: change["usd"] for change in found["changes"]}}


def score_sample() -> Figures:
    return {"counts": {name: own for name, own in check_score.figures().items() if isinstance(own, int)}}


STEPS: dict[str, Callable[[], None]] = {
    **{name: partial(measure_run, name) for name in RUNS},
    "audit": measure_audit,
    "plots": draw,
    "speed": partial(python, "benchmarks/speed.py", "--published", "--rounds", 3, "--out", RESULTS / "speed.json"),
    "score-check": lambda: store("score-check", check_score.figures()),
    "derived-facts": partial(python, "scripts/validate_derived_facts.py"),
    "provider-trials": partial(python, "scripts/provider_trials.py", "--histories", 10_000),
    "gate-trials": partial(python, "scripts/gate_trials.py"),
    "ccusage": partial(python, "scripts/check_ccusage.py", *filter(None, [os.environ.get("MEMTRIAL_AGENT_LOGS")])),
}
SAMPLED = {**{name: partial(run_sample, name) for name in RUNS}, "audit": audit_sample, "score-check": score_sample}


def rounding() -> str:
    """Equal on two processors that give the same embeddings."""
    return hashlib.sha256(load_embedder(MINILM_INT8).embed_query("Where is my parcel? " * 9).tobytes()).hexdigest()[:16]


def differences(stored: Figures, found: Figures, *, rounds_alike: bool) -> Iterator[str]:
    for row in sorted(stored.keys() | found.keys()):
        old, new = stored.get(row, {}), found.get(row, {})
        allowed = ELSEWHERE if old.get("embed_tokens") and not rounds_alike else 1e-6
        for figure in sorted(old.keys() | new.keys()):
            before, now = old.get(figure), new.get(figure)
            if figure == "stale_prompts" and allowed == ELSEWHERE:
                continue  # It rests on a handful of probes, and one of them may tip.
            if before != now and (
                None in (before, now) or not math.isclose(before, now, rel_tol=allowed, abs_tol=allowed)
            ):
                yield f"{row}: {figure} is {now}, and was published as {before}"


def check(names: list[str]) -> None:
    stored, moved = json.loads(SAMPLES.read_bytes()), []
    for name in names or SAMPLED:
        own = stored[name]
        moved += [
            f"{name}, {line}"
            for line in differences(own["figures"], SAMPLED[name](), rounds_alike=own["rounding"] == rounding())
        ]
    if moved:
        sys.exit("\n".join([*moved, "The code has moved away from docs/results.md: run make results."]))


def measure(names: list[str]) -> None:
    FOLDER.mkdir(parents=True, exist_ok=True)
    started = time.monotonic()
    for name in names or STEPS:
        done, made_by = FOLDER / f"{name}.done", f"{own_code()} {RUNS.get(name)}"
        if names or not done.exists() or done.read_text() != made_by:
            STEPS[name]()
            if name in SAMPLED:
                stored = json.loads(SAMPLES.read_bytes()) if SAMPLES.exists() else {"schema": 1}
                store("samples", stored | {name: {"rounding": rounding(), "figures": SAMPLED[name]()}})
            done.write_text(made_by)
        print(f"{name} is measured, after {time.monotonic() - started:,.0f} s", flush=True)


if __name__ == "__main__":
    chosen = [word for word in sys.argv[1:] if word != "--check"]
    job, known = (check, SAMPLED) if "--check" in sys.argv else (measure, STEPS)
    if unknown := set(chosen) - set(known):
        sys.exit(f"no step is named {', '.join(sorted(unknown))}: there are {', '.join(known)}")
    job(chosen)
