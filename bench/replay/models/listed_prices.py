"""A model's rates as genai-prices lists them, with its provider's rules for the prompt cache."""

import re
from datetime import UTC, datetime
from decimal import Decimal
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice, Provider, TieredPrices

_CLAUDE_MINIMUMS = ((r"(opus|fable|mythos)-5|-5-5", 512), (r"opus-4-7", 2048), (r"opus-4-[56]|haiku-4-5", 4096))
_FIELDS = ("input", "output", "cache_read", "cache_write", "cache_write_1h")
_KEPT_FOR_A_DAY = re.compile(r"gpt-(4-1|5|5-codex|5-[1-4](-codex.*|-chat.*)?|5-5.*)$")
"""OpenAI's models with extended retention, which is their default."""
_HOSTS = {"bedrock": "aws", "bedrock_converse": "aws", "azure_openai": "azure", "xai": "x-ai", "mistralai": "mistral"}
_OTHER_RATES = {
    "audio_input": "input_audio_mtok",
    "audio_output": "output_audio_mtok",
    "web_searches": "web_searches_kcount",
}
_TIER_KEYS = ("service_tier", "speed", "processing")
_MAKERS = {"claude": "anthropic", "gpt": "openai", "gemini": "google"}
_OF_A_MAKER = re.compile(rf"\b({'|'.join(_MAKERS)})-[a-z0-9.-]+")
_RELEASE = re.compile(r"-(\d{4}.*|v\d+|preview.*|latest|exp.*)$")
_BEDROCK_ID = re.compile(r"([a-z-]+\.)?(anthropic|amazon|meta|mistral|openai|qwen|deepseek)\.")


def _cache_rules(model: str, *, writes: bool) -> dict[str, Any]:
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
    return {"cache_minimum": 1024, "cache_block": 128, "cache_minutes": 24 * 60 if _KEPT_FOR_A_DAY.search(name) else 5}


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
    rules = _cache_rules(model.id, writes=bool(prices.cache_write_mtok))
    service_tiers = {
        tier: _fields(_dearest_today(model, {key: tier})) | rules
        for variant in model.price_variants or ()
        for key, tier in variant.when.items()
        if key in _TIER_KEYS and tier != "default"
    }
    return Listing(next(names, spelling), _fields(prices) | rules | {"service_tiers": service_tiers})


@cache
def nearest(spelling: str) -> str | None:
    """The listed model whose name differs only in its version: the newest that is no newer, or else the oldest."""
    from genai_prices.data import providers

    if not (named := _OF_A_MAKER.search(spelling.lower())):
        return None
    family, version = _family_and_version(named[0])
    models = (model.id for provider in providers if provider.id == _MAKERS[named[1]] for model in provider.models)
    kin = sorted((own[1], name) for name in models if (own := _family_and_version(name))[0] == family and own[1])
    if not (kin and version):
        return None
    return max((pair for pair in kin if pair[0] <= version), default=kin[0])[1]


def _family_and_version(name: str) -> tuple[list[str], list[int]]:
    parts = re.split(r"[.-]", _RELEASE.sub("", name))
    return [part for part in parts if not part.isdigit()], [int(part) for part in parts if part.isdigit()]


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


def _dearest_today(model: "ModelInfo", context: dict[str, str] | None = None) -> "ModelPrice":
    """No off-peak discount is assumed, so that a bill doesn't depend on the hour at which it is worked out."""
    now = datetime.now(UTC)
    hourly = (model.get_prices(now.replace(hour=hour, minute=45), context) for hour in range(24))
    return max(hourly, key=lambda prices: _rate(prices.input_mtok or Decimal(0), 0))


def _fields(prices: "ModelPrice") -> dict[str, Any]:
    rates = {name: rate for name in _FIELDS if (rate := getattr(prices, f"{name}_mtok")) is not None}
    starts = sorted({tier.start for rate in rates.values() if not isinstance(rate, Decimal) for tier in rate.tiers})

    def at(prompt: int) -> dict[str, Any]:
        return {name: _rate(rate, prompt) for name, rate in rates.items()}

    others = {name: _rate(rate, 0) for name, key in _OTHER_RATES.items() if (rate := getattr(prices, key)) is not None}
    return at(0) | others | {"tiers": [at(start + 1) | {"above": start} for start in starts], "source": "genai-prices"}


def _rate(rate: "Decimal | TieredPrices", prompt: int) -> float:
    if isinstance(rate, Decimal):
        return float(rate)
    return float(next((tier.price for tier in reversed(rate.tiers) if prompt > tier.start), rate.base))
