"""Finds each rival's best setting on the tuning split: python scripts/tune_rivals.py [RIVAL ...]

The best has the lowest input bill after repairs, with repairs on at most 3% of calls. If no setting that saves meets
that, it has the fewest repairs of those that save, and if none saves, it is the cheapest. It needs `make peers`.
`lc-summarization` is searched only when named, as it needs --chat-model.

With --chat it tunes the memories for chat instead. Their best has the highest recall, and then the lowest cached bill.
"""

import argparse
import json
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import memtrial
from memtrial.running.grids import expand_grid
from memtrial.schema.audit import MOST_REPAIRS
from memtrial.schema.row import Row

RESULT = Path(__file__).parent.parent / "results" / "rivals-tuning.json"
GRIDS = {
    "mask": ["mask:keep=1|3|10|20,every=20|40|80"],
    "litellm-clear": ["litellm-clear", "litellm-clear:trigger=20000,keep=3|10,clear_at_least=10000|20000|40000"],
    "pydantic-clear": ["pydantic-clear:trigger=20000,clear_at_least=20000|40000"],
    "pydantic-dedupe": ["pydantic-dedupe:trigger=1|100000,ranges=false|true"],
    "headroom": ["headroom", "headroom:frozen=false", "headroom:mode=agent"],
    "distil": ["distil", "distil:cold=false", "distil:marked=false", "distil:verbatim=true"],
    "lc-context-editing": ["lc-context-editing:trigger=30000|60000,clear_at_least=20000"],
    "lc-trim": ["lc-trim:tokens=30000|60000|100000"],
    "agents-trimmer": ["agents-trimmer:recent_turns=1|2|4"],
    "lc-summarization": ["lc-summarization:trigger=30000|60000,keep=4000|16000"],
}
PACKAGES = ("litellm", "pydantic-ai-harness", "headroom-ai", "distil-llm", "langchain", "openai-agents")
FIGURES = (
    "usd_input_cached_change",
    "usd_input_repaired_change",
    "repair_calls",
    "evidence_recall",
    "malformed_prompts",
)
CHAT_SETTINGS = {
    "mem0": ("mem0", "mem0:recent=2", "mem0:recent=6"),
    "mempalace": ("mempalace", "mempalace:union=true", "mempalace:recent=2"),
    "llamaindex": ("llamaindex", "llamaindex:history=0.3,window=2", "llamaindex:history=0.05,flush=0.02,window=2"),
}
CHAT_SAMPLES = {
    "long": {"corpus": "locomo-tune", "limit": 1, "budget": 1000},
    "assistant": {"corpus": "assistant-tune", "limit": 20, "budget": 340},
}
CHAT_PACKAGES = ("mem0ai", "fastembed", "mempalace", "llama-index-core")


def best(rows: Sequence[Row]) -> Row:
    def change(row: Row) -> float:
        return round(row.usd_input_repaired_change or 0, 9)

    def repairs(row: Row) -> float:
        return row.repair_calls or 0

    saving = [row for row in rows if change(row) < 0]
    if good := [row for row in saving if repairs(row) <= MOST_REPAIRS]:
        return min(good, key=change)
    return min(saving, key=lambda row: (repairs(row), change(row))) if saving else min(rows, key=change)


def measured(strategies: Sequence[str], **options: Any) -> memtrial.Run:
    run = memtrial.run(strategies=strategies, reader="none", timed=0, tokenizer="o200k_base", **options)
    if run.failures:
        raise SystemExit("\n".join(f"{name}: {error}" for name, error in run.failures.items()))
    return run


def best_for_chat(rows: Sequence[Row]) -> Row:
    return max(rows, key=lambda row: (row.evidence_recall or 0, -(row.usd_cached or 0)))


def tune_chat(out: Path, jobs: int) -> dict[str, Any]:
    chosen, searched = {}, {"packages": {name: version(name) for name in CHAT_PACKAGES}}
    specs = [spec for own in CHAT_SETTINGS.values() for spec in own]
    for name, sample in CHAT_SAMPLES.items():
        rows = measured(specs, price="claude-sonnet-4-5", out=out / name, jobs=jobs, **sample).figures.rows
        by_rival = ([row for row in rows if row.strategy in own] for own in CHAT_SETTINGS.values())
        chosen[name] = [best_for_chat(own).strategy for own in by_rival]
        searched[name] = {**sample, "evidence_recall": {row.strategy: row.evidence_recall for row in rows}}
        for row in rows:
            print(f"{'best' * (row.strategy in chosen[name]):4} {name}  recall {row.evidence_recall:6.1%}  {row.name}")
    return {"chat": chosen, "chat_search": searched}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rivals", nargs="*", help=f"any of {', '.join(GRIDS)}")
    parser.add_argument("--chat", action="store_true", help="tune the memories for chat, on fixed samples")
    parser.add_argument("--corpus", default="entire-train")
    parser.add_argument("--limit", type=int, default=5)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--out", default="runs/rivals")
    parser.add_argument("--result", type=Path, default=RESULT)
    parser.add_argument("--chat-model")
    parser.add_argument("--base-url")
    options = vars(parser.parse_args())
    result = options.pop("result")
    earlier = json.loads(result.read_text(encoding="utf-8")) if result.exists() else {}
    if options.pop("chat"):
        found = tune_chat(Path(options["out"] + "-chat"), options["jobs"])
        result.write_text(json.dumps(earlier | found, indent=1) + "\n", encoding="utf-8")
        return
    rivals = options.pop("rivals") or [name for name in GRIDS if name != "lc-summarization"]
    if unknown := set(rivals) - set(GRIDS):
        parser.error(f"no such rival: {', '.join(sorted(unknown))}")
    specs = {rival: [spec for grid in GRIDS[rival] for spec in expand_grid(grid)] for rival in rivals}
    run = measured(["buffer", *(spec for own in specs.values() for spec in own)], **options)
    searched = {
        "corpus": options["corpus"],
        "limit": options["limit"],
        "calls": int((run.probes["strategy"] == "buffer").sum()),
        "packages": {name: version(name) for name in PACKAGES},
    }
    # Rivals that were not named keep their figures, if those are from the same search.
    found = earlier["rivals"] if searched.items() <= earlier.items() else {}
    for rival, own in specs.items():
        rows = [row for row in run.figures.rows if row.strategy in own]
        settings = {row.strategy: {name: round(getattr(row, name) or 0, 5) for name in FIGURES} for row in rows}
        found[rival] = {"best": best(rows).strategy, "settings": settings}
        for row in rows:
            mark = "best" if row is best(rows) else ""
            print(f"{mark:4} bill {row.usd_input_repaired_change:+7.1%}  repairs {row.repair_calls:6.1%}  {row.name}")
    result.write_text(json.dumps({**earlier, **searched, "rivals": found}, indent=1) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
