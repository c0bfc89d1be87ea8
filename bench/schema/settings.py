"""All that a run can be told."""

import os
import re
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from platformdirs import user_cache_path
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ModelWrapValidatorHandler,
    NonNegativeFloat,
    NonNegativeInt,
    PlainSerializer,
    PositiveFloat,
    PositiveInt,
    PrivateAttr,
    ValidationError,
    model_validator,
)

from memtrial.schema import defaults
from memtrial.strategies.errors import MemtrialError
from memtrial.strategies.messages.times import DateOrder
from memtrial.strategies.messages.turn import Role
from memtrial.strategies.stores.connection import shown
from memtrial.strategies.text.tokenizers import ESTIMATE

_REMOTE = re.compile(r"(?P<provider>[a-z][\w-]+):(?P<model>.+?)(?:@(?P<url>https?://.*))?")
Format = Literal[
    "openai", "anthropic", "langchain", "sharegpt", "chatgpt", "csv", "tsv", "parquet", "hf", "native",
    "sgd", "locomo", "longmemeval", "crosswoz", "mini-swe-agent", "swe-agent", "tau2",
    "requests", "langfuse", "langsmith", "otel", "langgraph", "llamaindex",
]  # fmt: skip
Column = Literal[
    "dialogue", "role", "text", "question", "answer", "time", "order", "id", "visit", "tool_calls", "tool_call_id",
]  # fmt: skip
Offset = Annotated[str, Field(pattern=r"^[+-](0?\d|1[0-4])(:[0-5]\d)?$")]


def cache_folder() -> Path:
    return Path(os.environ.get("MEMTRIAL_CACHE") or user_cache_path("memtrial"))


@dataclass(frozen=True)
class ModelSpec:
    model: str
    provider: str | None = None
    """None for a model that runs in this process."""
    base_url: str | None = None

    @classmethod
    def parse(cls, text: str, base_url: str | None = None) -> "ModelSpec":
        if not (match := _REMOTE.fullmatch(text)) or Path(text).exists():
            return cls(text)
        return cls(
            match["model"], match["provider"], match["url"] or (base_url if match["provider"] == "openai" else None)
        )

    def __str__(self) -> str:
        return (
            f"{self.provider}:{self.model}" + f"@{self.base_url}" * bool(self.base_url) if self.provider else self.model
        )


def checked_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("give a URL such as http://127.0.0.1:8080/v1")
    if "@" in parts.netloc or parts.query:
        raise ValueError("a URL is stored with the run, so it may hold no credentials or query: use the environment")
    return url


def checked_spec(text: str) -> str:
    if url := ModelSpec.parse(text).base_url:
        checked_url(url)
    return text


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise MemtrialError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise MemtrialError(f"{path} is not UTF-8: save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise MemtrialError(f"{path} is not valid TOML: {error}") from None


class Strict(BaseModel):
    """Settings that refuse an unknown name and report a bad value as a message."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @classmethod
    def checked(cls, values: dict[str, Any], source: str = "") -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problems = [
                f"{'.'.join(map(str, problem['loc']))}: " * bool(problem["loc"])
                + (
                    "no such setting"
                    if problem["type"] == "extra_forbidden"
                    else problem["msg"].removeprefix("Value error, ")
                )
                for problem in error.errors()
            ]
            raise MemtrialError((f"{source}: " if source else "") + "; ".join(problems)) from None


def _pairs(value: object) -> object:
    """The command line's NAME=VALUE lists."""
    if not isinstance(value, list | tuple):
        return value
    if not all("=" in item for item in value):
        raise ValueError("write each as NAME=VALUE")
    return dict(item.split("=", 1) for item in value)


def _known_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError:
        raise ValueError(f"no encoding is named {name!r}") from None
    return name


def _listed(value: object) -> object:
    return value.split(",") if isinstance(value, str) else [value] if isinstance(value, int) else value


def _one_or_more(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _without_credentials(urls: tuple[str, ...]) -> list[str]:
    return list(map(shown, urls))


Model = Annotated[str, AfterValidator(checked_spec)]


class Settings(Strict):
    corpus: Annotated[str, Field(min_length=1)] = "support"
    format: Format | None = None
    encoding: Annotated[str, AfterValidator(_known_encoding)] = "utf-8"
    columns: Annotated[dict[Column, str], BeforeValidator(_pairs)] = Field(default_factory=dict)
    roles: Annotated[dict[str, Role], BeforeValidator(_pairs)] = Field(default_factory=dict)
    messages: Annotated[str, Field(min_length=1)] | None = None
    date_order: DateOrder | None = None
    zones: Annotated[dict[str, Offset], BeforeValidator(_pairs)] = Field(default_factory=dict)
    split: str | None = None
    skip_bad: bool = False
    topic: str | None = None
    label_topics: bool = False
    derive_facts: bool = False
    audited: bool = False
    per: Literal["call", "turn"] | None = None
    visits: PositiveInt | None = None
    strategies: Annotated[tuple[str, ...], Field(min_length=1)] = defaults.STRATEGIES + defaults.CONTROLS
    budgets: Annotated[tuple[PositiveInt | None, ...], Field(min_length=1)] = (None,)
    dates: bool = False
    part: Literal["search", "held-back"] | None = None
    limit: PositiveInt | None = None
    tokenizer: str | None = None
    reader: Model = defaults.READER
    embedder: Model | None = None
    chat_model: Model | None = None
    base_url: Annotated[str, AfterValidator(checked_url)] | None = None
    store: Annotated[tuple[str, ...], BeforeValidator(_one_or_more), PlainSerializer(_without_credentials)] = ()
    # No figure depends on these two, so a run doesn't record them.
    jobs: Annotated[int, Field(ge=1, le=256, exclude=True)] = 1
    scheduler: Annotated[str | None, Field(exclude=True)] = None
    timeout: PositiveFloat = 120
    mode: Literal["cold", "conversational"] = "cold"
    concurrency: Annotated[tuple[Annotated[int, Field(ge=1, le=1024)], ...], BeforeValidator(_listed)] = ()
    reply_tokens: PositiveInt = 16
    answers: bool = False
    answer_limit: PositiveInt | None = None
    answer_tokens: PositiveInt = 32
    judge: Model | None = None
    price: str | None = None
    prices: Annotated[str, BeforeValidator(str)] | None = None
    no_cache: bool = False
    priced_by_log: Annotated[bool, Field(exclude=True)] = False
    """`price` and `no_cache` were taken from the log, so they say nothing of what the reader charges."""
    max_cost: NonNegativeFloat | None = None
    timed: NonNegativeInt = defaults.TIMED_PROBES
    repeat_rate: Annotated[float, Field(ge=0, le=1)] = 0.0
    seed: int = 0
    before: str | None = None
    after: str | None = None

    _corpus_url: str | None = PrivateAttr(None)

    @model_validator(mode="wrap")
    @classmethod
    def _credentials_set_aside(cls, values: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        corpus = values.get("corpus") if isinstance(values, dict) else None
        if not isinstance(corpus, str) or "://" not in corpus:
            return validate(values)
        settings = validate({**values, "corpus": shown(corpus)})
        settings._corpus_url = corpus
        return settings

    @property
    def corpus_url(self) -> str:
        """For connecting only. `corpus`, which is printed and stored, has no credentials."""
        return self._corpus_url or self.corpus

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.reader == "none" and (self.answers or self.concurrency):
            raise ValueError("--answers and --concurrency need a reader")
        if not self.answers and (self.judge or self.answer_limit):
            raise ValueError("--judge and --answer-limit need --answers")
        if self.scheduler and self.jobs > 1:
            raise ValueError("choose --jobs or --scheduler, not both")
        models = (self.reader, self.chat_model, self.embedder, self.judge)
        if self.base_url and not any(model and model.startswith("openai:") for model in models):
            raise ValueError("--base-url is for a model written openai:MODEL")
        return self

    @property
    def tokenizer_name(self) -> str:
        """A command chooses the tokenizer once it has read the corpus. Until then, tokens are estimated."""
        return self.tokenizer or ESTIMATE

    @property
    def chat_model_name(self) -> str | None:
        return self.chat_model or (None if self.reader == "none" else self.reader)
