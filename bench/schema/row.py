"""A row of `summary.json`, as one group of fields for each concern. A figure is None where it was not measured.

Each group extends the one before, so the JSON is flat and has its keys in the order of this file.
To add a metric, give a group a field that is annotated with a `Metric`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, get_type_hints

from msgspec import Struct, json

from memtrial.schema.dialogue import ProbeLabels
from memtrial.schema.records import Record, Timing, Work
from memtrial.schema.table import percent

Interval = tuple[float, float]


@dataclass(frozen=True)
class Metric:
    """How a field is measured at each probe. The row has the mean, and `Run.probes` has every value."""

    of: Callable[[Record, ProbeLabels], float]
    """Returns NaN for a probe that doesn't count."""
    heading: str | None = None
    """Gives it a column in the table of strategies, and a line in `compare`."""
    spell: Callable[[float | None], str] = percent
    highest: float | None = None
    """Gives it a 95% interval, which ends here at the latest."""


class Indexable(Struct, frozen=True):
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
    """What the gate compares in place of `memory`, where both sides have it. It is of recall and packing."""
    work_with_observe: Work | None = None
    """All that a call waits for, which the gate compares in place of `work` where both sides have it."""

    @classmethod
    def of(cls, timing: Timing) -> "LatencySample":
        ttft = timing.ttft_ms / timing.reference_ttft_ms if timing.ttft_ms and timing.reference_ttft_ms else None
        memory = timing.memory_ms / (timing.reference_ms or 1)
        return cls(timing.dialogue, timing.probe, memory, ttft, timing.work, timing.work_with_observe)


class _Subject(Indexable, frozen=True, kw_only=True):
    """What was measured, and on how many probes."""

    strategy: str
    """The SPEC as typed."""
    name: str
    budget: int | None = None
    peer: bool = False
    error: str | None
    probes: int = 0
    probes_with_facts: int = 0


class _Prompts(_Subject, frozen=True, kw_only=True):
    """The size of the prompts, and what they hold and lack."""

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


class _ModelUse(_Prompts, frozen=True, kw_only=True):
    """The strategy's own use of models and caches."""

    total_tokens: float | None
    llm_calls: float | None
    llm_failures: float | None = None
    llm_input_tokens: float | None = None
    llm_output_tokens: float | None = None
    embed_calls: float | None
    embed_tokens: float | None = None
    observe_tokens: float | None = None
    recall_tokens: float | None = None
    cache_hits: Annotated[float | None, Metric(lambda record, _: record.recall_usage.get("cache_hits", 0))] = None
    cache_misses: Annotated[float | None, Metric(lambda record, _: record.recall_usage.get("cache_misses", 0))] = None


class _Faults(_ModelUse, frozen=True, kw_only=True):
    """The share of prompts with each fault."""

    orphaned_tool_messages: float | None = None
    question_missing: float | None = None
    order_broken: float | None = None
    misplaced_replies: float | None = None
    budget_exceeded: float | None = None
    malformed_prompts: float | None = None
    provider_rules: float | None = None


class _Times(_Faults, frozen=True, kw_only=True):
    """The timed requests."""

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


class _Spread(_Times, frozen=True, kw_only=True):
    """The 95% intervals by figure, and the single times that the gate compares."""

    intervals: dict[str, Interval | None] = {}
    latency: list[LatencySample]


class _Bill(_Spread, frozen=True, kw_only=True):
    """The whole bill, and what the prompt cache does to it."""

    usd_uncached: float | None = None
    usd_cached: float | None = None
    cached_share: float | None = None
    pays_from_turns_uncached: int | None = None
    pays_from_turns_cached: int | None = None
    usd_by_server: float | None = None
    server_cached_tokens: float | None = None
    estimated_prefix_tokens: float | None = None
    estimated_cached_tokens: float | None = None


class _AgentRecall(_Bill, frozen=True, kw_only=True):
    """Recall of the kinds of fact that an agent's calls need."""

    name_recall: float | None = None
    line_recall: float | None = None
    fetchable: float | None = None
    """The share of facts that were not recalled, and that the fetch tool could bring back."""


class _InputBill(_AgentRecall, frozen=True, kw_only=True):
    """The bill for input alone, and the changes in both bills."""

    billed_tokens: float | None = None
    """The prompt as the provider would count it, where the log records usage."""
    usd_input_uncached: float | None = None
    usd_input_cached: float | None = None
    usd_cached_change: float | None = None
    """Against `Summary.bill_baseline`."""
    usd_input_cached_change: float | None = None


class _Repairs(_InputBill, frozen=True, kw_only=True):
    """The calls that forgetting would add, and the bills with them."""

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


class _PromptParts(_Repairs, frozen=True, kw_only=True):
    """What lets the gate say which part of the prompts has changed."""

    system_tokens: float | None = None
    schema_tokens: float | None = None
    history_digest: str | None = None
    """Of each call's history: its size, its first and last turn, and its notes."""


class Row(_PromptParts, frozen=True, kw_only=True):
    """One strategy under one budget. Tokens are means per request, and dollars are for 1,000 requests."""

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


METRICS: dict[str, Metric] = {
    name: note
    for name, kind in get_type_hints(Row, include_extras=True).items()
    for note in getattr(kind, "__metadata__", ())
    if isinstance(note, Metric)
}
