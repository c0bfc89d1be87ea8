"""A model's price, and where a run finds it: the user's file, the pinned table, and then genai-prices."""

import re
from collections.abc import Callable, Iterable
from datetime import date
from importlib.resources import as_file, files
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
)

from memtrial.replay.models.listed_prices import listing, nearest
from memtrial.schema.dialogue import Usage
from memtrial.schema.settings import ModelSpec, Settings, Strict, read_toml
from memtrial.strategies.errors import MemtrialError

REFERENCE_MODEL = "gpt-4.1-mini"
"""Prices a run in which neither the log's model nor the reader is in the table."""
_HALF_DAY_MINUTES, _HALF_DAY_RATE = 12 * 60, 2
"""OpenAI's longer cache, whose writes cost twice the input rate. genai-prices has no field for it."""
_LOCAL = re.compile(
    r"^(ollama|ollama_chat|lm[_-]?studio|llama[._-]?cpp|llamafile|mlx-community|local)[/:]|\.gguf$"
    r"|:(latest|e?[\d.x]+[bm])(-[\w.-]+)?$"
)
"""A local server's name before the model's, a file of weights, or one of Ollama's tags."""
_NOT_PINNED = ("service_tiers", "audio_input", "audio_output", "web_searches")


class Tokens(NamedTuple):
    """One call's tokens, by the rate that each is paid at."""

    uncached: float = 0
    read: float = 0
    written: float = 0
    """For the cache's usual life."""
    written_for_an_hour: float = 0
    output: float = 0

    @property
    def input(self) -> float:
        return self.uncached + self.read + self.written + self.written_for_an_hour


class Tier(Strict):
    """The rates of a whole request whose prompt is longer than `above` tokens. One left out stays as it was."""

    above: NonNegativeInt
    input: NonNegativeFloat | None = None
    output: NonNegativeFloat | None = None
    cache_read: NonNegativeFloat | None = None
    cache_write: NonNegativeFloat | None = None
    cache_write_1h: NonNegativeFloat | None = None


class Price(Strict):
    """US dollars for a million tokens."""

    input: NonNegativeFloat
    output: NonNegativeFloat = 0
    cache_read: NonNegativeFloat | None = None
    cache_write: NonNegativeFloat | None = None
    cache_write_1h: NonNegativeFloat | None = None
    cache_minimum: NonNegativeInt = 0
    cache_block: PositiveInt = 1
    cache_minutes: PositiveFloat | None = None
    cache_rule: Literal["prefix", "breakpoints", "units"] = "prefix"
    """What can be read: any prefix that was sent, one that ended at a breakpoint, or a whole persisted unit."""
    dated: date | None = None
    source: str = ""
    tiers: tuple[Tier, ...] = ()
    audio_input: NonNegativeFloat | None = None
    audio_output: NonNegativeFloat | None = None
    web_searches: NonNegativeFloat | None = None
    """For a thousand."""
    service_tiers: dict[str, "Price"] = Field(default_factory=dict)

    def for_call(self, usage: Usage) -> "Price":
        """The rates of its service tier, each averaged over the kinds of token that the call paid it for."""
        price = self.service_tiers.get(usage.service_tier or "", self)
        if usage.audio_input_tokens:
            fresh = usage.input_tokens - (usage.cached_tokens or 0) - (usage.cache_write_tokens or 0)
            price = price._mixed("input", lambda own: own.audio_input, usage.audio_input_tokens / max(1, fresh))
        if usage.audio_output_tokens and usage.output_tokens:
            share = usage.audio_output_tokens / usage.output_tokens
            price = price._mixed("output", lambda own: own.audio_output, share)
        return price

    def kept_half_a_day(self, share: float) -> "Price":
        """The price where this share of the writes is kept for 12 hours."""
        if not share or self.cache_write is None:
            return self
        price = self._mixed("cache_write", lambda own: _HALF_DAY_RATE * own.input, share)
        return price.model_copy(update={"cache_minutes": _HALF_DAY_MINUTES}) if share > 0.5 else price

    def _mixed(self, rate: str, other: Callable[["Price"], float | None], share: float) -> "Price":
        def mixed(price: Price) -> dict[str, Any]:
            usual = getattr(price, rate)
            return {rate: usual + min(1, share) * ((other(price) or usual) - usual)}

        tiers = tuple(tier.model_copy(update=mixed(self.at(tier.above + 1))) for tier in self.tiers)
        return self.model_copy(update={**mixed(self), "tiers": tiers})

    def at(self, prompt: float) -> "Price":
        """The price of a request with a prompt of this many tokens."""
        rates: dict[str, Any] = {}
        for tier in sorted(self.tiers, key=lambda tier: tier.above):
            if prompt > tier.above:
                rates |= tier.model_dump(exclude={"above"}, exclude_none=True)
        return self.model_copy(update=rates) if rates else self

    def without_cache(self) -> "Price":
        uncached = dict.fromkeys(("cache_read", "cache_write", "cache_write_1h"))
        tiers = tuple(tier.model_copy(update=uncached) for tier in self.tiers)
        services = {name: price.without_cache() for name, price in self.service_tiers.items()}
        return self.model_copy(update={**uncached, "tiers": tiers, "service_tiers": services})

    def cacheable(self, shared_prefix: int, minutes_since: float = 0) -> int:
        expired = self.cache_minutes is not None and minutes_since > self.cache_minutes
        if self.cache_read is None or expired or shared_prefix < self.cache_minimum:
            return 0
        return shared_prefix // self.cache_block * self.cache_block

    def charge(self, tokens: Tokens, prompt: float | None = None) -> float:
        """One call's dollars. `prompt` picks the tier where the input adds up several passes over the prompt."""
        return self.at(tokens.input if prompt is None else prompt)._at_base_rates(tokens)

    def split(self, prompt: float, read: float, hour_share: float = 0) -> Tokens:
        """With caching on: the rest of a long enough prompt is written, and this share of that for an hour."""
        if self.cache_write is None or prompt < self.cache_minimum:
            return Tokens(prompt - read, read)
        return Tokens(0, read, (prompt - read) * (1 - hour_share), (prompt - read) * hour_share)

    def dollars(self, prompt: float, output: float = 0, cached: float | None = None) -> float:
        """At the base rates: for one request, call `at` first. With `cached` given, caching is on."""
        tokens = Tokens(prompt) if cached is None else self.split(prompt, cached)
        return self._at_base_rates(tokens._replace(output=output))

    def _at_base_rates(self, tokens: Tokens) -> float:
        read = self.input if self.cache_read is None else self.cache_read
        write = self.input if self.cache_write is None else self.cache_write
        hour = write if self.cache_write_1h is None else self.cache_write_1h
        cache = tokens.read * read + tokens.written * write + tokens.written_for_an_hour * hour
        return (tokens.uncached * self.input + cache + tokens.output * self.output) / 1e6


FREE = Price(input=0)


def is_local(model: str) -> bool:
    # Ollama's own servers take the same names, with "cloud" at the end.
    return bool(_LOCAL.search(model.lower())) and not model.endswith("cloud")


class Tariff(Strict):
    """The prices that one run's money is reckoned in."""

    name: str
    reader: Price
    chat: Price
    embedder: Price
    models: dict[str, Price] = Field(default_factory=dict)
    """By the log's spelling. Empty if the user named a price."""
    stand_ins: dict[str, str] = Field(default_factory=dict)
    """For a logged model that has no price: the one of its family whose price it was given."""
    anchored: bool = False
    """Whether bills follow the log's record. A run or baseline that was stored without it is priced as it was then."""

    def of(self, model: str | None, usage: Usage | None = None) -> Price:
        price = self.models.get(model or "", self.reader)
        return price.for_call(usage) if usage else price


class PriceTable:
    def __init__(self, settings: Settings) -> None:
        self._own = _read(Path(settings.prices)) if settings.prices else {}
        self._prices = _pinned() | self._own
        self._settings = settings
        if settings.price and self._named(settings.price) is None:
            raise MemtrialError(
                f"no price for {settings.price!r}: name a model that genai-prices lists, such as gemini-2.5-pro, "
                f"or one of {', '.join(self._prices)}, or add it with --prices"
            )

    def name_of(self, model: str) -> str | None:
        """The `--price` name of a model as a log spells it, such as "google/gemini-3-pro-preview"."""
        found = self._logged(model)
        return found[0] if found else None

    def charged_by(self, spec: str | None) -> tuple[str, Price] | None:
        """What a request to this model really costs, if the table knows. `--price` stands for the reader's."""
        settings = self._settings
        if spec == settings.reader and settings.price and not settings.priced_by_log:
            return self._named(settings.price)
        return self._for_model(spec)

    def of(self, spec: str | None) -> Price | None:
        found = self.charged_by(spec)
        return found[1] if found else None

    def tariff(self, logged_models: Iterable[str] = ()) -> Tariff:
        settings = self._settings
        found = self._named(settings.price) if settings.price else self._for_model(settings.reader)
        name, reader = found or (REFERENCE_MODEL, self._prices[REFERENCE_MODEL])
        own_chat = None if settings.chat_model_name == settings.reader else self.of(settings.chat_model_name)
        chat, embedder = own_chat or reader, self.of(settings.embedder) or FREE
        own = logged_models if settings.priced_by_log or not settings.price else ()
        known = {model: logged for model in sorted(own) if (logged := self._logged(model))}
        models = {model: price for model, (_, price) in known.items()}
        stand_ins = {model: kin for model, (kin, _) in known.items() if self._named(model) is None}
        if settings.no_cache:
            reader, chat = reader.without_cache(), chat.without_cache()
            models = {model: price.without_cache() for model, price in models.items()}
        return Tariff(
            name=name, reader=reader, chat=chat, embedder=embedder, models=models, stand_ins=stand_ins, anchored=True
        )

    def _logged(self, model: str) -> tuple[str, Price] | None:
        """A logged model's price or its nearest relative's. genai-prices adds what the pinned table leaves out."""
        if is_local(model) and model not in self._prices:
            return None
        if (found := self._named(model) or self._named(nearest(model) or "")) is None:
            return None
        name, price = found
        if name in self._own or name not in self._prices or (listed := listing(name)) is None:
            return found
        fuller = Price.model_validate(listed.fields)
        return name, price.model_copy(update={field: getattr(fuller, field) for field in _NOT_PINNED})

    def _for_model(self, name: str | None) -> tuple[str, Price] | None:
        spec = ModelSpec.parse(name or "")
        if spec.model in self._prices:
            return self._named(spec.model)
        if spec.provider in (None, "ollama"):
            return None
        return self._named(f"{spec.provider}:{spec.model}")

    def _named(self, name: str) -> tuple[str, Price] | None:
        if name in self._prices:
            return name, self._prices[name]
        if (listed := listing(name)) is None:
            return None
        return listed.name, self._prices.get(listed.name) or Price.model_validate(listed.fields)


def _pinned() -> dict[str, Price]:
    with as_file(files("memtrial").joinpath("datasets/prices.toml")) as path:
        return _read(path)


def _read(path: Path) -> dict[str, Price]:
    return {name: Price.checked(values, f"{path}, [{name}]") for name, values in read_toml(path).items()}
