"""Finds each rival's best setting on the tuning split: python scripts/tune_rivals.py [RIVAL ...]

The best has the lowest input bill after repairs, with repairs on at most 3% of calls. If no setting that saves meets
that, it has the fewest repairs of those that save, and if none saves, it is the cheapest. It needs `make peers`.
`lc-summarization` is searched only when named, as it needs --chat-model.
"""

import argparse
import json
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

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


def best(rows: Sequence[Row]) -> Row:
    def change(row: Row) -> float:
        return round(row.usd_input_repaired_change or 0, 9)

    def repairs(row: Row) -> float:
        return row.repair_calls or 0

    saving = [row for row in rows if change(row) < 0]
    if good := [row for row in saving if repairs(row) <= MOST_REPAIRS]:
        return min(good, key=change)
    return min(saving, key=lambda row: (repairs(row), change(row))) if saving else min(rows, key=change)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rivals", nargs="*", help=f"any of {', '.join(GRIDS)}")
    parser.add_argument("--corpus", default="entire-train")
    parser.add_argument("--limit", type=int, default=5)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--out", default="runs/rivals")
    parser.add_argument("--result", type=Path, default=RESULT)
    parser.add_argument("--chat-model")
    parser.add_argument("--base-url")
    options = vars(parser.parse_args())
    result = options.pop("result")
    rivals = options.pop("rivals") or [name for name in GRIDS if name != "lc-summarization"]
    if unknown := set(rivals) - set(GRIDS):
        parser.error(f"no such rival: {', '.join(sorted(unknown))}")
    specs = {rival: [spec for grid in GRIDS[rival] for spec in expand_grid(grid)] for rival in rivals}
    strategies = ["buffer", *(spec for own in specs.values() for spec in own)]
    run = memtrial.run(strategies=strategies, reader="none", timed=0, tokenizer="o200k_base", **options)
    if run.failures:
        raise SystemExit("\n".join(f"{name}: {error}" for name, error in run.failures.items()))
    searched = {
        "corpus": options["corpus"],
        "limit": options["limit"],
        "calls": int((run.probes["strategy"] == "buffer").sum()),
        "packages": {name: version(name) for name in PACKAGES},
    }
    # Rivals that were not named keep their figures, if those are from the same search.
    earlier = json.loads(result.read_text(encoding="utf-8")) if result.exists() else {}
    found = earlier["rivals"] if searched.items() <= earlier.items() else {}
    for rival, own in specs.items():
        rows = [row for row in run.figures.rows if row.strategy in own]
        settings = {row.strategy: {name: round(getattr(row, name) or 0, 5) for name in FIGURES} for row in rows}
        found[rival] = {"best": best(rows).strategy, "settings": settings}
        for row in rows:
            mark = "best" if row is best(rows) else ""
            print(f"{mark:4} bill {row.usd_input_repaired_change:+7.1%}  repairs {row.repair_calls:6.1%}  {row.name}")
    result.write_text(json.dumps({**searched, "rivals": found}, indent=1) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
