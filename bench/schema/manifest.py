"""`manifest.json`: how a run was made, and whether it finished."""

import hashlib
from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec

FILE_NAME = "manifest.json"
LOCAL_FILES, CHECKPOINTS, HUB_DATASET = "local files", "LangGraph checkpoints", "a Hugging Face dataset"
"""The credits of corpora that are not built in."""
_LOOP_SHARE_OF_A_CHAT = 0.125
Unit = Literal["call", "turn", "probe"]
"""What a request is: a model call, a user's turn, or one of the corpus's own probes."""


def digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="deterministic")).hexdigest()[:32]


def is_unlabelled_chat(derived_facts: bool, calls: int, loop_calls: int) -> bool:
    """Facts that are derived from repeated words are sound where tool calls repeat values, and in talk are not."""
    return derived_facts and loop_calls < _LOOP_SHARE_OF_A_CHAT * calls


@dataclass
class Arm:
    """One strategy under one budget: a row of the table."""

    name: str
    spec: str
    budget: int | None
    parameters: dict[str, Any]
    series: str
    """A digest of all that its records depend on: code, parameters, models and settings."""
    summarises: bool = False
    peer: bool = False
    error: str | None = None


@dataclass
class CorpusInfo:
    name: str
    hash: str
    credit: str
    synthetic: bool
    language: str
    dialogues: int
    probes: int
    notes: dict[str, int]
    derived_facts: bool = False
    model_labelled_topics: bool = False
    model_labelled_facts: bool = False
    model_written: bool = False
    per: Unit | None = None
    """None in a run from before calls could be measured."""
    calls: int = 0
    """The assistant's messages that have something before them, measured or not."""
    loop_calls: int = 0
    """Those that follow a tool's result."""
    actions_in_text: bool = False
    tuning: Literal["all", "part"] | None = None
    """How much of it the built-in strategies were tuned on."""
    transcripts: int | None = None
    """Where some of the dialogues are stretches or branches of one transcript."""

    @property
    def independent_dialogues(self) -> int:
        return self.transcripts or self.dialogues

    @property
    def is_agent_run(self) -> bool:
        return self.per == "call" and self.loop_calls > 0

    @property
    def is_unlabelled_chat(self) -> bool:
        return is_unlabelled_chat(self.derived_facts, self.calls, self.loop_calls)

    @property
    def misses_most_calls(self) -> bool:
        return self.per != "call" and self.loop_calls > self.calls / 2

    @property
    def is_users_own(self) -> bool:
        return self.credit in (LOCAL_FILES, CHECKPOINTS, HUB_DATASET)

    @property
    def title(self) -> str:
        return f"{self.name} (synthetic)" if self.synthetic else self.name


@dataclass
class Manifest:
    settings: dict[str, Any]
    corpus: CorpusInfo
    arms: list[Arm]
    models: dict[str, Any]
    versions: dict[str, str]
    machine: dict[str, Any]
    started: str
    sizes_series: str
    tariff: dict[str, Any]
    timings_series: str = ""
    load_series: str = ""
    answers_series: str = ""
    judge_series: str = ""
    code: str = ""
    """A digest of the strategies' source and libraries."""
    capped_buffer: str | None = None
    """The arm that was added because `buffer` overflows the reader."""
    preamble: dict[str, float] = field(default_factory=dict)
    """The `system_tokens` and `schema_tokens` of a mean call, for every strategy but an agent, which has its own."""
    reused: int = 0
    """Replays and timed rounds that an earlier start of the same run had finished."""
    status: Literal["unfinished", "finished", "failed"] = "unfinished"
    schema: int = field(default=1)

    @property
    def series(self) -> list[str]:
        own = [self.sizes_series, self.timings_series, self.load_series, self.answers_series, self.judge_series]
        return [*own, *(arm.series for arm in self.arms)]
