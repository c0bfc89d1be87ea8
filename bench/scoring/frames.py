"""A run as tidy DataFrames."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, fields
from itertools import accumulate
from typing import Any

import pandas as pd
from msgspec import structs

from memtrial.schema.dialogue import question
from memtrial.schema.records import Timing
from memtrial.schema.summary import Summary
from memtrial.scoring.replayed import MEASURED, Replayed

_PROBE_COLUMNS = ["strategy", "dialogue", "probe", "question", "kind", "status", "history_turns", "history_tokens"]


def summary_frame(summary: Summary) -> pd.DataFrame:
    rows = []
    for row in summary.rows:
        flat: dict[str, Any] = {"strategy": row.name, "spec": row.strategy, "synthetic": summary.corpus.synthetic}
        figures = structs.asdict(row)
        flat |= {key: value for key, value in figures.items() if key not in flat and not isinstance(value, dict | list)}
        for figure, interval in row.intervals.items():
            flat[f"{figure}_low"], flat[f"{figure}_high"] = interval or (None, None)
        rows.append(flat)
    frame = pd.DataFrame(rows).drop(columns="name")
    unmeasured = [column for column in frame if column != "error" and frame[column].isna().all()]
    return frame.astype(dict.fromkeys(unmeasured, float))


def probes_frame(replays: Iterable[Replayed]) -> pd.DataFrame:
    """`evidence_age` is how many turns back the hardest fact was last stated."""
    rows = []
    for replayed in replays:
        dialogue = replayed.case.dialogue
        history_tokens = [0, *accumulate(replayed.sizes.turns)]
        for probe, values in zip(dialogue.probes, replayed.measured(replayed.scores()), strict=True):
            labels = replayed.case.labels[probe.id]
            # A fact of the newest step counts as one turn back.
            age = max((max(1, probe.at - max(fact.turns)) for fact in labels.facts), default=None)
            where = (replayed.arm.name, dialogue.id, probe.id, question(dialogue, probe), labels.kind, labels.status)
            rows.append((*where, probe.at, history_tokens[probe.at], len(labels.facts), age, *values))
    frame = pd.DataFrame(rows, columns=[*_PROBE_COLUMNS, "facts", "evidence_age", *MEASURED])
    return frame.astype({"evidence_age": float})


def timings_frame(timings: Sequence[Timing]) -> pd.DataFrame:
    frame = pd.DataFrame(map(asdict, timings), columns=[field.name for field in fields(Timing)])
    frame = frame.astype({column: float for column in frame if str(column).endswith("_ms")})
    return frame.assign(model_ms=frame["ttft_ms"] - frame["memory_ms"])


def kinds_frame(summary: Summary) -> pd.DataFrame:
    rows = [
        (summary.corpus.name, row.name, row.kind, row.figure, row.probes, row.value, *(row.interval or (None, None)))
        for row in summary.kinds
    ]
    frame = pd.DataFrame(rows, columns=["corpus", "strategy", "kind", "figure", "probes", "value", "low", "high"])
    return frame.astype({"low": float, "high": float})


def worst_misses(probes: pd.DataFrame, strategy: str, limit: int) -> list[str]:
    """The stale probes, then those with the lowest recall: each question once, and one from each dialogue first."""
    missed = probes[(probes["strategy"] == strategy) & (probes["evidence_recall"] < 1)]
    ordered = missed.assign(stale=missed["stale_prompts"] > 0).sort_values(
        ["stale", "evidence_recall", "facts"], ascending=[False, True, False], kind="stable"
    )
    ordered = ordered.drop_duplicates("question")
    spread = ordered.assign(repeat=ordered.groupby("dialogue").cumcount()).sort_values("repeat", kind="stable")
    return list(spread["probe"].head(limit))
