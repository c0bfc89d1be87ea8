"""The reader: the model that would answer, and behind whose first token the clock stops."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from memtrial.schema.manifest import digest
from memtrial.schema.records import Status
from memtrial.strategies import ToolCall, Turn


def stamped(name: str) -> str:
    """The name, and for a folder a digest of its files' names, sizes and times."""
    if not name or not Path(name).is_dir():
        return name
    files = {str(path.relative_to(name)): path.stat() for path in Path(name).rglob("*") if path.is_file()}
    return f"{name}@{digest(sorted((file, stat.st_size, stat.st_mtime_ns) for file, stat in files.items()))}"


@dataclass(frozen=True, slots=True)
class Request:
    messages: Sequence[Turn]
    tools: str = ""
    max_tokens: int = 16
    timing_only: bool = False
    """The text is not needed, so a reader may stop at the first token."""
    conversation: str | None = None
    """Requests may reuse a prefix only within one conversation. None leaves reuse to the model."""


@dataclass(frozen=True, slots=True)
class Reply:
    """Times are on `time.perf_counter`. Counts are None where the model gives none."""

    status: Status
    text: str = ""
    first_token_at: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    first_visible_at: float | None = None
    """Later than the first token if the model reasons first."""
    retries: int = 0
    error: str | None = None
    tool_calls: tuple[ToolCall, ...] = ()
    end_reason: str = ""


class Reader(Protocol):
    @property
    def about(self) -> dict[str, str]:
        """What identifies the model and how it runs, for the manifest."""

    def excess(self, messages: Sequence[Turn], tools: str) -> float:
        """The prompt's length over the window's: above 1 it overflows. 0 if the window is unknown."""

    def read(self, request: Request) -> Reply: ...
