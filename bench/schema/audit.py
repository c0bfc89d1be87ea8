"""`audit.json`: where a log's bill went, and what each change would save. Dollars are for the whole log."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

SCHEMA = 1
MOST_REPAIRS = 0.03
"""A change that forgets is recommended only with repairs on at most this share of the calls."""
WORTH_IT = 0.01
"""The least share of the input bill that a recommended change saves."""

Cause = Literal[
    "history_read_again",
    "opening_read_again",
    "new_content",
    "first_calls",
    "expired",
    "prefix_changed",
    "model_changed",
    "side_calls",
]
MissCause = Literal["expired", "prefix_changed", "model_changed"]
ChangeKind = Literal[
    "same_opening",
    "cache_on",
    "same_opening_cache_on",
    "cache_life",
    "keep_warm",
    "smaller_opening",
    "compact_earlier",
    "cap_results",
    "compact",
]


class Part(Struct, frozen=True):
    """The calls of one model, day (in UTC) or project. The name is empty where the log doesn't tell."""

    name: str
    calls: int
    input_usd: float
    output_usd: float


class ReadAgain(Struct, frozen=True):
    """A share of `history_read_again`: each message is charged for every later call that carried it."""

    name: str
    """A tool, a file or a command. By tool, also "(user)", "(assistant)", "(tool calls)" and "(system)"."""
    tool: str
    messages: int
    tokens: int
    """Each message counted once."""
    usd: float


class PromptChange(Struct, frozen=True):
    """The first place at which a request differs from the one before."""

    place: Literal["tools", "tool_order", "system", "message"]
    before: str
    after: str
    """Both are short excerpts. For `tool_order`, they are the tools' names."""
    message: int | None = None
    """For `message`: which, counting from 1 after the system prompt."""


class Miss(Struct, frozen=True):
    transcript: str
    call: int
    """In its transcript, counting from 1."""
    time: datetime | None
    pause_minutes: float | None
    cause: MissCause
    model: str
    lost_tokens: int
    usd: float
    """Above the price of reading them."""
    change: PromptChange | None = None
    """Where the log has whole requests."""


class UnusedTool(Struct, frozen=True):
    """Declared, and never called in the whole log."""

    name: str
    tokens: int
    calls: int
    """Those that declared it."""
    usd: float


class Change(Struct, frozen=True):
    """One change by itself, priced by replaying the recorded calls.

    kind             name                     value
    cache_life       cache_1h, cache_5m       minutes. With `sub_agents`, the name begins with subagent_
    keep_warm        keep_warm                renewals in a pause, at most, with a cache of five minutes
    smaller_opening  smaller_opening          tokens. It is a rate, so it is never recommended
    compact_earlier  compact_at_100000        the context's tokens at which the agent compacts
    cap_results      cap_TOOL_2000            the tokens of one result of `tool`, and of any other of `tools`
    compact          compact                  none

    `same_opening`, `cache_on` and `same_opening_cache_on` are named as their kind, and have no value.
    """

    name: str
    kind: ChangeKind
    usd: float
    """The change in the bill, so a saving is negative. Repairs, summaries and renewals are included."""
    value: int | None = None
    tool: str | None = None
    recall: float | None = None
    """None for a change that forgets nothing, or where no call has a fact."""
    lost_facts: float | None = None
    """The share of all facts that only the dropped part held."""
    repair_calls: float | None = None
    """A share of the calls. None for a change that forgets nothing. It says nothing where `recall` is None."""
    repairs_usd: float = 0.0
    own_usd: float = 0.0
    """What its summaries or renewals cost."""
    assumption: str = ""
    """Whole sentences."""
    tools: str = ""
    """In words, where the setting caps more tools than `tool`, which is the dearest of them."""
    sub_agents: bool = False
    """Whether it is the sub-agents' setting, in an agent that has another for its main thread."""


class Recommended(Struct, frozen=True):
    """Savings overlap, so these are priced together, in one replay."""

    names: list[str]
    """Empty if nothing is worth changing."""
    usd: float
    recall: float | None = None
    repair_calls: float | None = None


class Transcript(Struct, frozen=True):
    name: str
    project: str
    agent: str
    start: datetime | None
    input_usd: float
    output_usd: float
    context_tokens: list[int]
    """By call."""
    usd: list[float]
    """By call: its input."""
    misses: dict[int, MissCause]
    """By index into those lists."""
    compactions: list[int]
    """The indexes of the first calls after them."""


class Audit(Struct, frozen=True, kw_only=True):
    """What `memtrial.audit` returns, and `audit.json` holds. Money is at list prices, and keys are masked."""

    schema: int = SCHEMA
    corpus: str
    agents: list[str]
    """The formats of the programs that wrote the log, such as `claude-code`. Empty for an application's own log."""
    calls: int
    modelled_calls: int
    """Those whose usage, or whose use of the cache, the log doesn't record."""
    modelled: bool
    """Whether that is all of them."""
    input_tokens: int
    cached_tokens: int
    input_usd: float
    output_usd: float
    causes: dict[Cause, float]
    """Every cause, the dearest first. They add up to `input_usd`."""
    by_model: list[Part]
    by_day: list[Part]
    """In order of time. All other lists have the dearest first."""
    by_project: list[Part]
    transcripts: list[Transcript]
    read_again_by_tool: list[ReadAgain]
    read_again_by_target: list[ReadAgain]
    """The dearest files and commands."""
    misses: list[Miss]
    """The dearest ones."""
    miss_count: int
    unused_tools: list[UnusedTool]
    changes: list[Change]
    """The greatest saving first. Those that would raise the bill are there too."""
    recommended: Recommended
    notes: list[str]
    """Sentences on how the log was read and priced."""

    def break_even_calls(self, usd: float) -> float | None:
        """How many more calls, as a share, would undo this change in the bill. None if it is no saving."""
        after = self.input_usd + self.output_usd + usd
        return -usd / after if usd < 0 < after else None
