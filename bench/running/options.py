"""The keyword options of `memtrial.run` and `memtrial.sweep`: the command's flags, with `_` for `-`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal, TypedDict

from memtrial.schema.settings import Column, Format
from memtrial.strategies.messages.times import DateOrder
from memtrial.strategies.messages.turn import Role


class Options(TypedDict, total=False):
    out: str | Path | None
    fresh: bool
    progress: bool
    format: Format | None
    encoding: str
    columns: Mapping[Column, str] | Sequence[str]
    roles: Mapping[str, Role] | Sequence[str]
    messages: str | None
    date_order: DateOrder | None
    zones: Mapping[str, str] | Sequence[str]
    split: str | None
    skip_bad: bool
    topic: str | None
    label_topics: bool
    derive_facts: bool
    audited: bool
    per: Literal["call", "turn"] | None
    visits: int | None
    part: Literal["search", "held-back"] | None
    limit: int | None
    tokenizer: str | None
    reader: str
    embedder: str | None
    chat_model: str | None
    base_url: str | None
    store: str | Sequence[str]
    jobs: int
    scheduler: str | None
    timeout: float
    mode: Literal["cold", "conversational"]
    concurrency: int | str | Sequence[int]
    reply_tokens: int
    answers: bool
    answer_limit: int | None
    answer_tokens: int
    judge: str | None
    price: str | None
    prices: str | Path | None
    no_cache: bool
    dates: bool
    max_cost: float | None
    timed: int
    repeat_rate: float
    seed: int
    before: str | None
    after: str | None
