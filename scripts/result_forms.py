"""What `fusion` saves when a corpus's tool results come in other forms: python scripts/result_forms.py

Each result that is a JSON list of objects is rewritten. The dialogues and their labels stay as they are.
"""

import argparse
import csv
import io
import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import memtrial
from memtrial.corpora.corpus import BUILT_IN
from memtrial.schema import defaults
from memtrial.schema.dialogue import Case, Notes, Probe
from memtrial.schema.settings import Settings
from memtrial.strategies import Turn

Rows = list[dict[str, Any]]
Form = Callable[[Rows], str]

NO_RESULTS = "No results."


def bare_list(rows: Rows) -> str:
    return json.dumps(rows, ensure_ascii=False)


def wrapped_object(rows: Rows) -> str:
    return json.dumps({"status": "ok", "data": {"results": rows}}, ensure_ascii=False)


def blocks(rows: Rows) -> str:
    return "\n\n".join("\n".join(f"{key}: {value}" for key, value in row.items()) for row in rows) or NO_RESULTS


def _grid(rows: Rows) -> list[list[str]]:
    names = list(dict.fromkeys(name for row in rows for name in row))
    return [names, *([str(row.get(name, "")) for name in names] for row in rows)]


def markdown(rows: Rows) -> str:
    header, *body = _grid(rows)
    lines = [" | ".join(cell.replace("|", "\\|") for cell in line) for line in (header, ["---"] * len(header), *body)]
    return "\n".join(f"| {line} |" for line in lines) if rows else NO_RESULTS


def comma_separated(rows: Rows) -> str:
    written = io.StringIO()
    csv.writer(written, lineterminator="\n").writerows(_grid(rows))
    return written.getvalue().rstrip("\n") if rows else NO_RESULTS


FORMS: dict[str, Form] = {
    "bare-list": bare_list,
    "wrapped-object": wrapped_object,
    "python-literal": repr,
    "key-value-blocks": blocks,
    "markdown": markdown,
    "csv": comma_separated,
}


def rewritten_turn(turn: Turn, form: Form) -> Turn:
    try:
        rows = json.loads(turn.text) if turn.role == "tool" else None
    except ValueError:
        return turn
    if isinstance(rows, list) and all(isinstance(row, dict) for row in rows):
        return replace(turn, text=form(rows))
    return turn


def rewritten(case: Case, form: Form) -> Case:
    def turns(own: Sequence[Turn]) -> tuple[Turn, ...]:
        return tuple(rewritten_turn(turn, form) for turn in own)

    def probes(own: Sequence[Probe]) -> tuple[Probe, ...]:
        return tuple(replace(probe, current=turns(probe.current)) for probe in own)

    dialogue = replace(case.dialogue, turns=turns(case.dialogue.turns), probes=probes(case.dialogue.probes))
    return replace(case, dialogue=dialogue)


def measure(corpus: str, form: str, limit: int | None, jobs: int) -> dict[str, float]:
    original, name = BUILT_IN[corpus], f"{corpus}-{form}"

    def read(settings: Settings, notes: Notes) -> Iterable[Case]:
        return (rewritten(case, FORMS[form]) for case in original.read(settings, notes))

    # A log file would lose the labels, so the rewritten corpus is a built-in for the length of the run.
    BUILT_IN[name] = replace(original, read=read)
    try:
        with TemporaryDirectory() as folder:
            options = {"limit": limit, "jobs": jobs, "timed": 0, "tokenizer": defaults.READER}
            run = memtrial.run(name, ["buffer", "fusion"], out=Path(folder, name), **options)
            if run.failures:
                raise SystemExit(f"{form}: {run.failures}")
            rows = run.summary.set_index("strategy")
    finally:
        del BUILT_IN[name]
    tokens, recall = rows["memory_tokens"].to_dict(), rows["evidence_recall"].to_dict()
    return {
        "buffer_memory_tokens": tokens["buffer"],
        "memory_tokens": tokens["fusion"],
        "memory_tokens_change": tokens["fusion"] / tokens["buffer"] - 1,
        "buffer_evidence_recall": recall["buffer"],
        "evidence_recall": recall["fusion"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", nargs="?", default="sgd", choices=BUILT_IN)
    parser.add_argument("--limit", type=int, help="a sample of so many dialogues")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--out", type=Path, default=Path("results/result-forms.json"))
    options = parser.parse_args()
    forms = {}
    for form in FORMS:
        own = forms[form] = measure(options.corpus, form, options.limit, options.jobs)
        tokens = f"{own['memory_tokens']:.0f} memory tokens ({own['memory_tokens_change']:+.1%})"
        print(f"{form:18}{tokens}, recall {own['evidence_recall']:.1%}", flush=True)
    results = {"schema": 1, "corpus": options.corpus, "limit": options.limit, "forms": forms}
    options.out.parent.mkdir(parents=True, exist_ok=True)
    options.out.write_text(json.dumps(results, indent=2) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
