"""`summary.json`. A figure is None where it was not measured.

Baselines are files that people edit and merge, so what the gate relies on has no default. All else has one, so that
a summary from an earlier version loads.
"""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct, json

from memtrial.schema.manifest import CorpusInfo
from memtrial.schema.records import Timing, Work
from memtrial.schema.table import counted

Interval = tuple[float, float]
UNSTEADY_SPREAD = 2.0
_UNITS = {"call": "per call, ", "turn": "per turn, "}


class _Indexable(Struct, frozen=True):
    """`summary["rows"][0]["name"]` works too, and gives what the JSON holds."""

    def __getitem__(self, key: str) -> Any:
        if key not in self:
            raise KeyError(key)
        return json.decode(json.encode(getattr(self, key)))

    def __contains__(self, key: str) -> bool:
        return key in self.__struct_fields__

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401

    def keys(self) -> tuple[str, ...]:
        return self.__struct_fields__


class LatencySample(Struct, frozen=True):
    """Times as multiples of the references, which is how the gate compares them across runs."""

    dialogue: str
    probe: str
    memory: float
    ttft: float | None
    work: Work | None = None
    """What the gate compares in place of `memory`, where both sides have it."""

    @classmethod
    def of(cls, timing: Timing) -> "LatencySample":
        ttft = timing.ttft_ms / timing.reference_ttft_ms if timing.ttft_ms and timing.reference_ttft_ms else None
        return cls(timing.dialogue, timing.probe, timing.memory_ms / (timing.reference_ms or 1), ttft, timing.work)


class Row(_Indexable, frozen=True, kw_only=True):
    """One strategy under one budget. Tokens are means per request, and dollars are for 1,000 requests."""

    strategy: str
    """The SPEC as typed."""
    name: str
    budget: int | None = None
    peer: bool = False
    error: str | None
    probes: int = 0
    probes_with_facts: int = 0
    memory_tokens: float | None
    prompt_tokens: float | None
    evidence_recall: float | None
    evidence_recall_best: float | None = None
    all_facts: float | None = None
    unanswerable_recall: float | None = None
    probes_with_replaced: int = 0
    """Those with a fact that replaces an earlier value. `stale_prompts` is a share of them."""
    stale_prompts: float | None = None
    stale_prompts_best: float | None = None
    irrelevant_ratio: float | None
    irrelevant_ratio_best: float | None = None
    evidence_precision: float | None = None
    empty_contexts: float | None = None
    invalid_prompts: float | None
    """Malformed or over budget. Tables show the two apart."""
    total_tokens: float | None
    llm_calls: float | None
    llm_failures: float | None = None
    llm_input_tokens: float | None = None
    llm_output_tokens: float | None = None
    embed_calls: float | None
    embed_tokens: float | None = None
    observe_tokens: float | None = None
    recall_tokens: float | None = None
    cache_hits: float | None = None
    cache_misses: float | None = None
    orphaned_tool_messages: float | None = None
    question_missing: float | None = None
    order_broken: float | None = None
    misplaced_replies: float | None = None
    budget_exceeded: float | None = None
    malformed_prompts: float | None = None
    provider_rules: float | None = None
    timed: int = 0
    overflows: int = 0
    failed_requests: int = 0
    ttft_p50_ms: float | None = None
    ttft_p95_ms: float | None = None
    retried_requests: int = 0
    first_error: str | None = None
    first_visible_p50_ms: float | None = None
    model_p50_ms: float | None = None
    memory_p50_ms: float | None
    memory_p95_ms: float | None = None
    observe_p50_ms: float | None = None
    intervals: dict[str, Interval | None] = {}
    latency: list[LatencySample]
    usd_uncached: float | None = None
    usd_cached: float | None = None
    cached_share: float | None = None
    pays_from_turns_uncached: int | None = None
    pays_from_turns_cached: int | None = None
    usd_by_server: float | None = None
    server_cached_tokens: float | None = None
    estimated_prefix_tokens: float | None = None
    estimated_cached_tokens: float | None = None
    name_recall: float | None = None
    line_recall: float | None = None
    fetchable: float | None = None
    """The share of facts that were not recalled, and that the fetch tool could bring back."""
    billed_tokens: float | None = None
    """The prompt as the provider would count it, where the log records usage."""
    usd_input_uncached: float | None = None
    usd_input_cached: float | None = None
    usd_cached_change: float | None = None
    """Against `Summary.bill_baseline`."""
    usd_input_cached_change: float | None = None
    repair_calls: float | None = None
    """The share of model calls that need one more, to look up a fact that the prompt lacks."""
    usd_repaired: float | None = None
    usd_input_repaired: float | None = None
    """The input bill, and all that the repairs cost."""
    usd_repaired_change: float | None = None
    usd_input_repaired_change: float | None = None
    break_even_calls: float | None = None
    """The share of further calls, at this row's mean cost after repairs, at which its saving would be gone."""
    dearer_transcripts: int | None = None
    """By the whole bill after repairs, as is the worst one's change."""
    worst_transcript_change: float | None = None

    @property
    def bill(self) -> float | None:
        """What decisions go by: for an agent's run, the bill after repairs."""
        return self.usd_cached if self.usd_repaired is None else self.usd_repaired

    @property
    def bill_change(self) -> float | None:
        return self.usd_cached_change if self.usd_repaired is None else self.usd_repaired_change

    @property
    def bill_interval(self) -> Interval | None:
        return self.intervals.get("usd_cached_change" if self.usd_repaired is None else "usd_repaired_change")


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


class Summary(_Indexable, frozen=True, kw_only=True):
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
