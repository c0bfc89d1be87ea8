"""The reader: the model that would answer, and behind whose first token the clock stops."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from memtrial.strategies import Turn

Status = Literal["ok", "overflow", "failed"]


@dataclass(frozen=True, slots=True)
class Reply:
    status: Status
    text: str = ""
    first_token_at: float | None = None
    """On `time.perf_counter`."""
    input_tokens: int | None = None
    output_tokens: int | None = None
    error: str | None = None


class Reader(Protocol):
    @property
    def about(self) -> dict[str, str]:
        """What identifies the model and how it runs, for the manifest."""

    def excess(self, messages: Sequence[Turn], tools: str) -> float:
        """The prompt's length over the window's: above 1 it overflows. 0 if the window is unknown."""

    def read(self, messages: Sequence[Turn], tools: str, max_tokens: int | None) -> Reply:
        """Stream a reply. Without `max_tokens`, stop at the first token that has content."""
