"""A run's options once they are checked, and the reading of settings from TOML."""

import os
import re
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from platformdirs import user_cache_path
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ModelWrapValidatorHandler,
    PositiveInt,
    PrivateAttr,
    ValidationError,
    field_serializer,
    field_validator,
    model_validator,
)

from memtrial.schema import defaults
from memtrial.schema.labels import check_labels, spec_of
from memtrial.schema.options import RunOptions, options_of
from memtrial.strategies.errors import MemtrialError
from memtrial.strategies.stores.connection import shown
from memtrial.strategies.text.tokenizers import ESTIMATE

_REMOTE = re.compile(r"(?P<provider>[a-z][\w-]+):(?P<model>.+?)(?:@(?P<url>https?://.*))?")
_OFFSET = re.compile(r"[+-](0?\d|1[0-4])(:[0-5]\d)?")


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


def _check_url(url: str) -> None:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("give a URL such as http://127.0.0.1:8080/v1")
    if "@" in parts.netloc or parts.query:
        raise ValueError("a URL is stored with the run, so it may hold no credentials or query: use the environment")


def spec_among(strategy: str | type, specs: Sequence[str]) -> str:
    """A class or a name with no settings stands for the SPEC that adds some, if there is only one."""
    spec = spec_of(strategy)
    fuller = {own for own in specs if own.startswith(f"{spec}:")}
    return fuller.pop() if spec not in specs and len(fuller) == 1 else spec


def _label_and_spec(pair: str, specs: Sequence[str]) -> tuple[str, str]:
    """Both may hold `=`, so it is split at the first that a strategy follows."""
    splits = [(pair[:at], pair[at + 1 :]) for at, character in enumerate(pair) if character == "="]
    return next((split for split in splits if spec_among(split[1], specs) in specs), splits[0])


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise MemtrialError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise MemtrialError(f"{path} is not UTF-8: save it as UTF-8") from None


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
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


class Settings(Strict, RunOptions):
    corpus: Annotated[str, Field(min_length=1)] = defaults.CORPUS
    strategies: Annotated[tuple[str, ...], Field(min_length=1)] = defaults.STRATEGIES + defaults.CONTROLS
    budgets: Annotated[tuple[PositiveInt | None, ...], Field(min_length=1)] = (None,)
    priced_by_log: Annotated[bool, Field(exclude=True)] = False
    """`price` and `no_cache` were taken from the log, so they say nothing of what the reader charges."""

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

    @field_validator("corpus")
    @classmethod
    def _home_expanded(cls, corpus: str) -> str:
        return os.path.expanduser(corpus)  # noqa: PTH111 (Path would rewrite a URL or a name)

    @model_validator(mode="before")
    @classmethod
    def _labels_of_strategies(cls, values: Any) -> Any:
        """What is malformed is left to the fields' own checks."""
        if not isinstance(values, dict) or not (labels := values.get("labels")):
            return values
        listed = values.get("strategies", cls.model_fields["strategies"].default)
        specs = [spec for spec in listed if isinstance(spec, str)] if isinstance(listed, list | tuple) else []
        if isinstance(labels, list | tuple) and all(isinstance(item, str) and "=" in item for item in labels):
            labels = dict(_label_and_spec(item, specs) for item in labels)
        if isinstance(labels, Mapping) and all(isinstance(own, str | type) for own in labels.values()):
            labels = {label: spec_among(strategy, specs) for label, strategy in labels.items()}
        return {**values, "labels": labels}

    @field_validator("columns", "roles", "zones", "labels", mode="before")
    @classmethod
    def _pairs(cls, value: object) -> object:
        if not isinstance(value, list | tuple):
            return value
        if not all("=" in item for item in value):
            raise ValueError("write each as NAME=VALUE")
        return dict(item.split("=", 1) for item in value)

    @field_validator("budgets", "concurrency", mode="before")
    @classmethod
    def _numbers(cls, value: Any) -> tuple[object, ...]:
        """One, or several, which text may join with commas."""
        items = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
        return tuple(number for item in items for number in (item.split(",") if isinstance(item, str) else [item]))

    @field_validator("store", mode="before")
    @classmethod
    def _urls(cls, value: object) -> object:
        return (value,) if isinstance(value, str) else tuple(value) if isinstance(value, list) else value

    @field_serializer("store")
    def _without_credentials(self, urls: Sequence[str]) -> list[str]:
        return list(map(shown, urls))

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            "a".encode(name)
        except LookupError:
            raise ValueError(f"no encoding is named {name!r}") from None
        return name

    @field_validator("zones")
    @classmethod
    def _offsets(cls, zones: Mapping[str, str]) -> Mapping[str, str]:
        if wrong := [name for name, offset in zones.items() if not _OFFSET.fullmatch(offset)]:
            raise ValueError(f"give {wrong[0]} an offset such as +08:00")
        return zones

    @field_validator("base_url")
    @classmethod
    def _safe_url(cls, url: str | None) -> str | None:
        if url is not None:
            _check_url(url)
        return url

    @field_validator("reader", "embedder", "chat_model", "judge")
    @classmethod
    def _safe_model(cls, name: str | None) -> str | None:
        if name and (url := ModelSpec.parse(name).base_url):
            _check_url(url)
        return name

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.reader == "none" and (self.answers or self.concurrency):
            raise ValueError("--answers and --concurrency need a reader")
        if not self.answers and (self.judge or self.answer_limit):
            raise ValueError("--judge and --answer-limit need --answers")
        if (self.reader_prompt and not self.answers) or (self.judge_prompt and not self.judge):
            raise ValueError("--reader-prompt needs --answers, and --judge-prompt needs --judge")
        if self.label_facts and self.chat_model_name in (None, defaults.READER):
            raise ValueError("--label-facts needs a capable model: give --chat-model, such as openai:MODEL")
        if self.scheduler and self.jobs > 1:
            raise ValueError("choose --jobs or --scheduler, not both")
        models = (self.reader, self.chat_model, self.embedder, self.judge)
        if self.base_url and not any(model and model.startswith("openai:") for model in models):
            raise ValueError("--base-url is for a model written openai:MODEL")
        check_labels(self.labels, self.strategies)
        return self

    def recorded(self, *, exclude_defaults: bool = False) -> dict[str, Any]:
        """As a manifest holds them."""
        unrecorded = {name for name, option in options_of(RunOptions).items() if not option.recorded}
        return self.model_dump(mode="json", exclude=unrecorded, exclude_defaults=exclude_defaults)

    @property
    def tokenizer_name(self) -> str:
        """A command chooses the tokenizer once it has read the corpus. Until then, tokens are estimated."""
        return self.tokenizer or ESTIMATE

    @property
    def chat_model_name(self) -> str | None:
        return self.chat_model or (None if self.reader == "none" else self.reader)
