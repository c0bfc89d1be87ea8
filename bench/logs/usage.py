"""What the provider counted for a call, in each provider's and framework's spelling."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from memtrial.logs.json_records import Record, parse
from memtrial.schema.dialogue import Notes, Usage

_USAGE_KEYS = ("usage_metadata", "usageMetadata", "usage", "token_usage")
_HOLDERS = ("response_metadata", "response", "raw_response", "raw_data", "raw", "extra", "metadata")
USAGE_FIELDS = (*_USAGE_KEYS, "response_metadata", "response", "raw_response")
_MODEL_KEYS = ("model", "model_name", "modelVersion", "model_version")


def read_usage(message: Record, notes: Notes) -> Usage | None:
    holders = list(_holders(message))
    written = [holder[key] for holder in holders for key in _USAGE_KEYS if holder.get(key)]
    for fields in written:
        try:
            usage = _usage(parse(fields) if isinstance(fields, str) else fields)
        except (ValueError, OverflowError):
            continue
        models = (holder.get(key) for holder in holders for key in _MODEL_KEYS)
        return replace(usage, model=next((name for name in models if name and isinstance(name, str)), None))
    if written:
        notes["usage records with no readable count of input tokens left out"] += 1
    return None


def _holders(fields: Record) -> Iterator[Record]:
    yield fields
    for key in _HOLDERS:
        if isinstance(fields.get(key), dict):
            yield from _holders(fields[key])


def _usage(fields: object) -> Usage:
    if not isinstance(fields, dict):
        raise ValueError("no object")
    usage = (
        _gemini(fields)
        or _bedrock(fields)
        or _openai_chat(fields)
        or _anthropic(fields)
        or _responses_or_langchain(fields)
    )
    # Clients write zeros where the provider said nothing.
    if usage is None or not usage.input_tokens:
        raise ValueError("no input tokens")
    if (usage.cached_tokens or 0) > usage.input_tokens:
        raise ValueError("more cached tokens than input tokens")
    return usage


def _gemini(fields: Record) -> Usage | None:
    if (prompt := _count(fields, "promptTokenCount", "prompt_token_count")) is None:
        return None
    # Gemini leaves out a count of zero, and counts thoughts beside the reply.
    reply = _count(fields, "candidatesTokenCount", "candidates_token_count") or 0
    thoughts = _count(fields, "thoughtsTokenCount", "thoughts_token_count") or 0
    return Usage(prompt, reply + thoughts, _count(fields, "cachedContentTokenCount", "cached_content_token_count") or 0)


def _bedrock(fields: Record) -> Usage | None:
    """Its `inputTokens` leave out the cache, as Anthropic's do."""
    if (rest := _count(fields, "inputTokens")) is None:
        return None
    cached, written = _count(fields, "cacheReadInputTokens"), _count(fields, "cacheWriteInputTokens")
    return Usage(rest + (cached or 0) + (written or 0), _count(fields, "outputTokens"), cached, written)


def _openai_chat(fields: Record) -> Usage | None:
    if (prompt := _count(fields, "prompt_tokens")) is None:
        return None
    # Gateways add Anthropic's names to this shape.
    cached = _count(fields, "prompt_tokens_details.cached_tokens", "cache_read_input_tokens")
    written = _count(fields, "prompt_tokens_details.cache_write_tokens", "cache_creation_input_tokens")
    return Usage(prompt, _count(fields, "completion_tokens"), cached, written)


def _anthropic(fields: Record) -> Usage | None:
    """Its `input_tokens` leave out what was read from the cache or written to it."""
    cached, written = _count(fields, "cache_read_input_tokens"), _count(fields, "cache_creation_input_tokens")
    if (rest := _count(fields, "input_tokens")) is None or (cached is None and written is None):
        return None
    return Usage(rest + (cached or 0) + (written or 0), _count(fields, "output_tokens"), cached, written)


def _responses_or_langchain(fields: Record) -> Usage | None:
    if (prompt := _count(fields, "input_tokens", "request_tokens")) is None:
        return None
    cached = _count(fields, "input_tokens_details.cached_tokens", "input_token_details.cache_read")
    written = _count(fields, "input_tokens_details.cache_write_tokens", "input_token_details.cache_creation")
    if cached is None:  # Pydantic AI's names, as are `request_tokens` and `response_tokens`
        cached = _count(fields, "cache_read_tokens")
        written = written if written is not None else _count(fields, "cache_write_tokens")
    # langchain-anthropic moves the writes under their lifetimes.
    by_lifetime = sum(
        _count(fields, f"input_token_details.ephemeral_{life}_input_tokens") or 0 for life in ("5m", "1h")
    )
    return Usage(prompt, _count(fields, "output_tokens", "response_tokens"), cached, by_lifetime or written)


def _count(fields: Record, *paths: str) -> int | None:
    """The number at the first path that has one."""
    for path in paths:
        value: Any = fields
        for key in path.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        if value is not None:
            if not (number := float(str(value))).is_integer() or number < 0:
                raise ValueError(f"{path} is no count")
            return int(number)
    return None
