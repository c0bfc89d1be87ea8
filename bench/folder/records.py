"""Raw records. They hold observations, never scores, so a new metric or price needs no new run."""

from dataclasses import dataclass, field

from memtrial.models.reader import Status
from memtrial.strategies import Turn
from memtrial.strategies.core.packing import Context


@dataclass(frozen=True, slots=True)
class Sizes:
    """One dialogue's token counts."""

    turns: list[int]
    fixed: list[int]
    """For each probe: the system prompt, the tool schemas and the current exchange."""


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


@dataclass(frozen=True, slots=True)
class Timing:
    """One strategy at one timed probe."""

    strategy: str
    dialogue: str
    probe: str
    history_turns: int
    memory_ms: float
    """Recall and packing."""
    observe_ms: float | None
    """For one turn."""
    reference_ms: float
    """A fixed computation, timed just before."""
    status: Status = "ok"
    ttft_ms: float | None = None
    reference_ttft_ms: float | None = None
    """A fixed prompt, timed in the same round."""
    input_tokens: int | None = None
    error: str | None = None
