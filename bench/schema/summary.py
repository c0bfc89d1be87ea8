"""`summary.json`. A figure is None where it was not measured.

Baselines are files that people edit and merge, so what the gate relies on has no default. All else has one, so that
a summary from an earlier version loads.
"""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from memtrial.schema.manifest import CorpusInfo
from memtrial.schema.row import Indexable, Interval, Row
from memtrial.schema.table import counted

UNSTEADY_SPREAD = 2.0
_UNITS = {"call": "per call, ", "turn": "per turn, "}


class Line(Struct, frozen=True):
    figure: str
    before: float | None = None
    after: float | None = None
    change: float | None = None
    interval: Interval | None = None
    claim: float | None = None
    verdict: str | None = None
    probes: int | None = None
    """For TTFT: how many both sides completed."""


class Comparison(Struct, frozen=True):
    before: str
    after: str
    lines: list[Line]


class LoadRow(Struct, frozen=True):
    name: str
    concurrency: int
    requests: int
    failed: int
    retried: int
    ttft_p50_ms: float | None
    ttft_p95_ms: float | None
    requests_per_second: float
    input_tokens_per_second: float | None
    output_tokens_per_second: float | None


class AnswerRow(Struct, frozen=True):
    name: str
    answered: int
    unanswerable: int
    judged: int
    failed: int
    output_tokens: float | None = None
    evidence_recall: float | None = None
    f1: float | None = None
    f1_interval: Interval | None = None
    exact_match: float | None = None
    abstained_wrongly: float | None = None
    abstained_rightly: float | None = None
    judged_correct: float | None = None


class ActionRow(Struct, frozen=True):
    """How often the reader's next action is the recorded one, and how often it is with the whole history."""

    name: str
    calls: int
    left_out: int
    """The calls at which either prompt failed or overflowed."""
    acted: float | None = None
    same_tool: float | None = None
    whole_same_tool: float | None = None
    same_action: float | None = None
    whole_same_action: float | None = None
    action_gap_interval: Interval | None = None
    """Of `same_action` less `whole_same_action`."""


class KindRow(Struct, frozen=True):
    """One figure of one strategy, on the probes of one kind."""

    name: str
    kind: str
    figure: str
    """`evidence_recall`, `f1`, `judged_correct` or `abstained_rightly`."""
    probes: int
    value: float
    interval: Interval | None


class Answers(Struct, frozen=True):
    rows: list[AnswerRow]
    judge_trials: int = 0
    judge_false_accepts: float | None = None
    actions: list[ActionRow] = []


class Fit(Struct, frozen=True):
    """Recorded input = `tokenizer_ratio` × the whole logged prompt + the dialogue's hidden tokens."""

    calls: int
    tokenizer_ratio: float
    hidden_tokens: float
    """The mean over calls."""
    error: float
    """Of the fitted total, as a share of the recorded one."""
    error_per_call: float
    """The mean absolute error, as a share of the mean recorded input."""


class Recorded(Struct, frozen=True, kw_only=True):
    """What the provider counted, in the units of a row, over the `calls` that have a count of their own."""

    calls: int = 0
    billed_tokens: float | None = None
    output_tokens: float | None = None
    cached_share: float | None = None
    usd_input_uncached: float | None = None
    usd_input_cached: float | None = None
    usd_uncached: float | None = None
    usd_cached: float | None = None
    models: list[str] = []
    cache_model_error: float | None = None
    """The whole history's input bill by the cache model alone, over the recorded one, less 1."""
    counted_replies: int = 0
    """Those whose recorded output was far less than they hold, and that were counted instead."""
    trimmed_dialogues: int = 0
    """Those whose agent sent less than its whole history."""
    trimmed_share: float | None = None
    """Their recorded input over their logged history."""
    fit: Fit | None = None


class Decision(Struct, frozen=True):
    """What `tune` chose."""

    name: str | None
    """A row's name: "buffer" to change nothing, and None if the log is too small to tell."""
    reason: str
    min_recall: float
    searched_dialogues: int
    candidates: int
    requests_per_month: int | None = None


class Summary(Indexable, Struct, frozen=True, kw_only=True):
    schema: int = 1
    status: str = "finished"
    corpus: CorpusInfo
    settings: dict[str, Any]
    models: dict[str, Any]
    machine: dict[str, Any]
    started: str = ""
    capped_buffer: str | None = None
    reference_spread: float | None
    rows: list[Row]
    comparisons: list[Comparison] = []
    tariff: dict[str, Any] = {}
    load: list[LoadRow] = []
    answers: Answers | None = None
    kinds: list[KindRow] = []
    bill_baseline: str | None = None
    recorded: Recorded | None = None
    decision: Decision | None = None


def rows_by_name(summary: Summary) -> dict[str, Row]:
    return {row.name: row for row in summary.rows}


def unsteady(summary: Summary) -> bool:
    """Whether the same prompt took twice as long at some moments of the run as at others."""
    return bool((summary.reference_spread or 1) > UNSTEADY_SPREAD)


def differences(first: Summary, second: Summary) -> Iterator[tuple[str, str, str]]:
    """What keeps two runs' figures from being comparable, with its value in each."""
    ours, theirs = _conditions(first), _conditions(second)
    if first.corpus.hash != second.corpus.hash:
        yield "the corpus", _described(first.corpus), _described(second.corpus)
    yield from ((what, ours[what], theirs[what]) for what in ours if ours[what] != theirs[what])


def _described(corpus: CorpusInfo) -> str:
    unit = _UNITS.get(corpus.per or "", "")
    return f"{corpus.name} ({unit}{counted(corpus.dialogues, 'dialogue')}, hash {corpus.hash[:12]})"


def _conditions(summary: Summary) -> dict[str, str]:
    settings, reader = summary.settings, summary.models.get("reader")
    timed = max((len(row.latency) for row in summary.rows), default=0)
    length = f" at {settings['timed_at']:,} tokens" if settings.get("timed_at") else ""
    return {
        "the tokenizer": str(summary.models.get("tokenizer")),
        "the budget": ", ".join(str(budget).lower() for budget in settings.get("budgets", ())),
        "the reader": reader["model"] if reader else "none",
        "the mode": str(settings.get("mode")),
        "the timed sample": f"{timed} probes{length} with seed {settings.get('seed')}" if timed else "empty",
    }
