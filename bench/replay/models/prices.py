"""A model's price, and where a run finds it: the user's file, the pinned table, and then genai-prices."""

import re
from datetime import UTC, date, datetime
from decimal import Decimal
from functools import cache
from importlib.resources import as_file, files
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from pydantic import (
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
)

from memtrial.schema.settings import ModelSpec, Settings, Strict, read_toml
from memtrial.strategies.errors import MemtrialError

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice, Provider, TieredPrices

_CLAUDE_MINIMUMS = ((r"(opus|fable|mythos)-5|-5-5", 512), (r"opus-4-7", 2048), (r"opus-4-[56]|haiku-4-5", 4096))
_FIELDS = ("input", "output", "cache_read", "cache_write")
_HOSTS = {"bedrock": "aws", "bedrock_converse": "aws", "azure_openai": "azure", "xai": "x-ai", "mistralai": "mistral"}
_BEDROCK_ID = re.compile(r"([a-z-]+\.)?(anthropic|amazon|meta|mistral|openai|qwen|deepseek)\.")
REFERENCE_MODEL = "gpt-4.1-mini"
"""Prices a run in which neither the log's model nor the reader is in the table."""


def cache_rules(model: str, *, writes: bool) -> dict[str, Any]:
    """A `Price`'s cache fields. `writes` is whether the model's list has a price for writing to the cache."""
    name = model.lower().replace(".", "-")
    if "claude" in name:
        minimum = next((tokens for pattern, tokens in _CLAUDE_MINIMUMS if re.search(pattern, name)), 1024)
        return {"cache_rule": "breakpoints", "cache_minimum": minimum, "cache_minutes": 5}
    if "deepseek" in name:
        return {"cache_rule": "units", "cache_minimum": 64, "cache_block": 64, "cache_minutes": 120}
    if "gemini" in name:
        # Google gives no lifetime for its implicit cache, so the shortest of the others' is assumed.
        return {"cache_minimum": 2048 if "gemini-2" in name else 4096, "cache_minutes": 5}
    if "gpt" in name and writes:
        # From GPT-5.6, OpenAI charges for writes and keeps them longer.
        return {"cache_minimum": 1024, "cache_minutes": 30}
    return {"cache_minimum": 1024, "cache_block": 128, "cache_minutes": 5}


class Listing(NamedTuple):
    name: str
    """The model's id, after its host's if that is not its maker. Looking it up finds the same listing."""
    fields: dict[str, Any]
    """Of a `Price`."""


@cache
def listing(spelling: str) -> Listing | None:
    if (found := _find(spelling.strip().lower())) is None:
        return None
    provider, model = found
    prices = _dearest_today(model)
    if prices.input_mtok is None:
        return None
    names = (name for name in (model.id, f"{provider.id}/{model.id}") if _find(name.lower()) == found)
    return Listing(next(names, spelling), _fields(prices) | cache_rules(model.id, writes=bool(prices.cache_write_mtok)))


def _find(spelling: str) -> "tuple[Provider, ModelInfo] | None":
    """Tries `HOST/MODEL` or `HOST:MODEL`, then the maker's own list, and then the same without the first part."""
    # The import takes most of a second.
    from genai_prices.data import providers
    from genai_prices.data_snapshot import DataSnapshot

    snapshot = DataSnapshot(providers, from_auto_update=False)
    first, *rest = re.split(r"[/:]", spelling, maxsplit=1)
    attempts: list[tuple[str | None, str]] = [(_HOSTS.get(first, first), model) for model in rest]
    if _BEDROCK_ID.match(spelling):
        attempts.append(("aws", spelling))
    if "/" not in spelling:
        attempts.append((None, spelling))
    for host, model in attempts:
        try:
            return snapshot.find_provider_model(model, None, host, None)
        except LookupError:
            continue
    return _find(rest[0]) if rest else None


def _dearest_today(model: "ModelInfo") -> "ModelPrice":
    """No off-peak discount is assumed, so that a bill doesn't depend on the hour at which it is worked out."""
    now = datetime.now(UTC)
    hourly = (model.get_prices(now.replace(hour=hour, minute=45)) for hour in range(24))
    return max(hourly, key=lambda prices: _rate(prices.input_mtok or Decimal(0), 0))


def _fields(prices: "ModelPrice") -> dict[str, Any]:
    rates = {name: rate for name in _FIELDS if (rate := getattr(prices, f"{name}_mtok")) is not None}
    starts = sorted({tier.start for rate in rates.values() if not isinstance(rate, Decimal) for tier in rate.tiers})

    def at(prompt: int) -> dict[str, Any]:
        return {name: _rate(rate, prompt) for name, rate in rates.items()}

    return at(0) | {"tiers": [at(start + 1) | {"above": start} for start in starts], "source": "genai-prices"}


def _rate(rate: "Decimal | TieredPrices", prompt: int) -> float:
    if isinstance(rate, Decimal):
        return float(rate)
    return float(next((tier.price for tier in reversed(rate.tiers) if prompt > tier.start), rate.base))


class Tier(Strict):
    """The rates of a whole request whose prompt is longer than `above` tokens. One left out stays as it was."""

    above: NonNegativeInt
    input: NonNegativeFloat | None = None
    output: NonNegativeFloat | None = None
    cache_read: NonNegativeFloat | None = None
    cache_write: NonNegativeFloat | None = None


class Price(Strict):
    """US dollars for a million tokens."""

    input: NonNegativeFloat
    output: NonNegativeFloat = 0
    cache_read: NonNegativeFloat | None = None
    cache_write: NonNegativeFloat | None = None
    cache_minimum: NonNegativeInt = 0
    cache_block: PositiveInt = 1
    cache_minutes: PositiveFloat | None = None
    cache_rule: Literal["prefix", "breakpoints", "units"] = "prefix"
    """What can be read: any prefix that was sent, one that ended at a breakpoint, or a whole persisted unit."""
    dated: date | None = None
    source: str = ""
    tiers: tuple[Tier, ...] = ()

    def at(self, prompt: float) -> "Price":
        """The price of a request with a prompt of this many tokens."""
        rates: dict[str, Any] = {}
        for tier in sorted(self.tiers, key=lambda tier: tier.above):
            if prompt > tier.above:
                rates |= tier.model_dump(exclude={"above"}, exclude_none=True)
        return self.model_copy(update=rates) if rates else self

    def without_cache(self) -> "Price":
        uncached = {"cache_read": None, "cache_write": None}
        tiers = tuple(tier.model_copy(update=uncached) for tier in self.tiers)
        return self.model_copy(update={**uncached, "tiers": tiers})

    def cacheable(self, shared_prefix: int, minutes_since: float = 0) -> int:
        expired = self.cache_minutes is not None and minutes_since > self.cache_minutes
        if self.cache_read is None or expired or shared_prefix < self.cache_minimum:
            return 0
        return shared_prefix // self.cache_block * self.cache_block

    def dollars(self, prompt: float, output: float = 0, cached: float | None = None) -> float:
        """At the base rates: for one request, call `at` first.

        With `cached` given, caching is on: the rest of a long enough prompt is written to the cache.
        """
        writes = cached is not None and self.cache_write is not None and prompt >= self.cache_minimum
        fresh = self.cache_write if writes and self.cache_write is not None else self.input
        read = self.input if self.cache_read is None else self.cache_read
        return ((prompt - (cached or 0)) * fresh + (cached or 0) * read + output * self.output) / 1e6


FREE = Price(input=0)


class Tariff(Strict):
    """The prices that one run's money is reckoned in."""

    name: str
    reader: Price
    chat: Price
    embedder: Price


class PriceTable:
    def __init__(self, settings: Settings) -> None:
        self._prices = _pinned() | (_read(Path(settings.prices)) if settings.prices else {})
        self._settings = settings
        if settings.price and self._named(settings.price) is None:
            raise MemtrialError(
                f"no price for {settings.price!r}: name a model that genai-prices lists, such as gemini-2.5-pro, "
                f"or one of {', '.join(self._prices)}, or add it with --prices"
            )

    def name_of(self, model: str) -> str | None:
        """The `--price` name of a model as a log spells it, such as "google/gemini-3-pro-preview"."""
        found = self._named(model)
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

    def tariff(self) -> Tariff:
        settings = self._settings
        found = self._named(settings.price) if settings.price else self._for_model(settings.reader)
        name, reader = found or (REFERENCE_MODEL, self._prices[REFERENCE_MODEL])
        own_chat = None if settings.chat_model_name == settings.reader else self.of(settings.chat_model_name)
        chat, embedder = own_chat or reader, self.of(settings.embedder) or FREE
        if settings.no_cache:
            reader, chat = reader.without_cache(), chat.without_cache()
        return Tariff(name=name, reader=reader, chat=chat, embedder=embedder)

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
