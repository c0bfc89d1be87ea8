"""Raw records. They hold observations, never scores, so a new metric or price needs no new run."""

from dataclasses import dataclass, field
from typing import Literal

from memtrial.strategies import Turn
from memtrial.strategies.engine.packing import Context

Status = Literal["ok", "overflow", "failed"]
MALFORMED = ("orphaned_tool_messages", "question_missing", "order_broken", "misplaced_replies")
FAULTS = (*MALFORMED, "budget_exceeded")
"""What the key `invalid_prompts` counts."""
PROVIDER_RULES = "provider_rules"
"""A fault that is counted apart: some provider would refuse the prompt, though it would take the whole history."""


@dataclass(frozen=True, slots=True)
class Sizes:
    """One dialogue's token counts."""

    turns: list[int]
    fixed: list[int]
    """For each probe: the system prompt, the tool schemas and the current exchange."""
    preamble: int = 0
    """The system prompt and the tool schemas alone."""
    thinking: dict[int, int] = field(default_factory=dict)
    """By position: signed thinking, which is not in `turns`."""


@dataclass(frozen=True, slots=True)
class Record:
    """One strategy at one probe."""

    context: Context
    observe_usage: dict[str, int] = field(default_factory=dict)
    """Since the probe before."""
    recall_usage: dict[str, int] = field(default_factory=dict)
    faults: tuple[str, ...] = ()
    sent: list[int | Turn] | None = None
    """A peer's prompt, which our packing did not assemble: whole turns by position, other messages in full."""
    fixed_tokens: int | None = None
    """For a peer, which may drop or alter the system prompt and the current exchange."""
    thinking_from: int = 0
    breakpoints: tuple[int, ...] | None = None
    """With `context` and `thinking_from`, the call's plan. A peer makes none, and earlier releases stored none."""
    cache_minutes: int | None = None
    """The life that a shipped memory gives its breakpoints."""

    def opening_tokens(self, sizes: Sizes) -> int:
        """Of the system prompt and the tool schemas. An agent sends its own, in place of the logged ones."""
        own = [self.recall_usage[part] for part in ("system_tokens", "schema_tokens") if part in self.recall_usage]
        return (sum(own) if own else sizes.preamble) + self.context.tool_tokens

    def prompt_tokens(self, sizes: Sizes, number: int) -> int:
        """`number` is its probe's, within the dialogue."""
        context, fixed = self.context, self.fixed_tokens
        if fixed is None:
            fixed = sizes.fixed[number] + sum(sizes.turns[position] for position in context.pinned)
        return fixed + context.tool_tokens + context.tokens


@dataclass(frozen=True, slots=True)
class Work:
    """What a memory does for one call, without the time that other processes took."""

    cpu_ms: float
    wait_ms: float
    """Asleep, or waiting for a disk or a server."""
    reference_ms: float
    """A fixed computation, timed just before."""
    contention: float = 0.0
    """The share of the timing for which other processes held the core."""


@dataclass(frozen=True, slots=True)
class Timing:
    """One strategy at one timed probe."""

    strategy: str
    dialogue: str
    probe: str
    history_turns: int
    memory_ms: float
    """Recall and packing."""
    observe_ms: float | None = None
    """For one turn."""
    reference_ms: float | None = None
    """A fixed computation, timed just before."""
    status: Status = "ok"
    ttft_ms: float | None = None
    reference_ttft_ms: float | None = None
    """A fixed prompt, timed in the same round."""
    first_visible_ms: float | None = None
    input_tokens: int | None = None
    cached_tokens: int | None = None
    output_tokens: int | None = None
    retries: int = 0
    error: str | None = None
    work_cpu_ms: float | None = None
    """The `Work` of recall and packing, as the mean over this call and the next few."""
    work_wait_ms: float | None = None
    work_reference_ms: float | None = None
    contention: float = 0.0
    observe_cpu_ms: float | None = None
    """The `Work` of observing the turns that were new at those calls."""
    observe_wait_ms: float | None = None

    @property
    def work(self) -> Work | None:
        if self.work_reference_ms is None:
            return None
        return Work(self.work_cpu_ms or 0.0, self.work_wait_ms or 0.0, self.work_reference_ms, self.contention)

    @property
    def work_with_observe(self) -> Work | None:
        if (work := self.work) is None or self.observe_cpu_ms is None:
            return None
        cpu_ms, wait_ms = work.cpu_ms + self.observe_cpu_ms, work.wait_ms + (self.observe_wait_ms or 0.0)
        return Work(cpu_ms, wait_ms, work.reference_ms, work.contention)


@dataclass(frozen=True, slots=True)
class Load:
    """One strategy at one level of concurrency."""

    strategy: str
    concurrency: int
    seconds: float
    timings: list[Timing]


@dataclass(frozen=True, slots=True)
class Answer:
    number: int
    """The probe's, within its dialogue."""
    status: Status
    text: str
    output_tokens: int | None
    judged: bool | None
