"""Finds each rival's best setting on the tuning split: python scripts/tune_rivals.py [RIVAL ...]

The best has the lowest input bill with recall of 99% or more or, if no such setting saves, the highest recall of those
that do. `lc-summarization` is searched only when named, as it needs --chat-model.
"""

import argparse
from collections.abc import Sequence

import memtrial
from memtrial.running.grids import expand_grid
from memtrial.schema.summary import Row

ENOUGH_RECALL = 0.99
GRIDS = {
    "mask": ["mask:keep=1|2|3|5|10,every=1|5|10|15|20|30"],
    "lc-context-editing": [
        "lc-context-editing:trigger=2000,keep=1|2|3,clear_tool_inputs=false|true",
        "lc-context-editing:trigger=16000|32000,keep=1|3",
        "lc-context-editing:trigger=8000|16000,keep=1,clear_at_least=4000|8000",
    ],
    "agents-trimmer": ["agents-trimmer:recent_turns=1|2,preview_chars=0|200"],
    "lc-summarization": ["lc-summarization:trigger=8000|16000,keep=2000|4000"],
}


def best(rows: Sequence[Row]) -> Row:
    def change(row: Row) -> float:
        return row.usd_input_cached_change or 0

    def recall(row: Row) -> float:
        return row.evidence_recall or 0

    saving = [row for row in rows if change(row) < 0]
    if good := [row for row in saving if recall(row) >= ENOUGH_RECALL]:
        return min(good, key=change)
    return max(saving, key=recall) if saving else min(rows, key=change)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rivals", nargs="*", help=f"any of {', '.join(GRIDS)}")
    parser.add_argument("--corpus", default="swe-train")
    parser.add_argument("--limit", type=int, default=15)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--out", default="runs/rivals")
    parser.add_argument("--chat-model")
    parser.add_argument("--base-url")
    options = vars(parser.parse_args())
    rivals = options.pop("rivals") or [name for name in GRIDS if name != "lc-summarization"]
    if unknown := set(rivals) - set(GRIDS):
        parser.error(f"no such rival: {', '.join(sorted(unknown))}")
    specs = {rival: [spec for grid in GRIDS[rival] for spec in expand_grid(grid)] for rival in rivals}
    run = memtrial.run(
        strategies=["buffer", *(spec for own in specs.values() for spec in own)],
        reader="none",
        timed=0,
        tokenizer="o200k_base",
        price="claude-sonnet-4-5",
        **options,
    )
    if run.failures:
        raise SystemExit("\n".join(f"{name}: {error}" for name, error in run.failures.items()))
    for own in specs.values():
        rows = [row for row in run.figures.rows if row.strategy in own]
        for row in rows:
            mark = "best" if row is best(rows) else ""
            print(f"{mark:4} bill {row.usd_input_cached_change:+7.1%}  recall {row.evidence_recall:6.1%}  {row.name}")


if __name__ == "__main__":
    main()
