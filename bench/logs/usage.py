"""What the provider counted for a call, in each provider's, framework's and tracer's spelling."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Literal, NamedTuple

from memtrial.logs.json_records import Record, fields_of, parse
from memtrial.schema.dialogue import Notes, Usage

_USAGE_KEYS = ("usage_metadata", "usageMetadata", "usage", "token_usage", "tokenUsage")
_HOLDERS = ("response_metadata", "response", "raw_response", "raw_data", "raw", "extra", "metadata")
USAGE_FIELDS = (*_USAGE_KEYS, "response_metadata", "response", "raw_response")
_MODEL_KEYS = ("model", "model_name", "modelVersion", "model_version")
_TOTAL = "total_tokens totalTokens total llm.token_count.total gen_ai.usage.total_tokens llm.usage.total_tokens"


class _Spelling(NamedTuple):
    """Each count's names, between spaces. A dot leads into an object, and `+` joins counts that add up."""

    sent: str
    reply: str
    cached: str = ""
    written: str = ""
    hour: str = ""
    reasoning: str = ""
    cache: Literal["inside", "beside", "either"] = "inside"
    """Whether `sent` includes what was read and written. With `either`, it depends on the provider behind it."""
    sign: str = ""
    """Names of which one must be there, where `sent` alone does not tell the spelling."""
    thoughts: str = ""
    """Reasoning that is always counted beside the reply."""
    tool_use: str = ""
    """Input that the provider's own tools added to the prompt."""


_GEMINI = _Spelling(
    "promptTokenCount prompt_token_count",
    "candidatesTokenCount candidates_token_count",
    "cachedContentTokenCount cached_content_token_count",
    thoughts="thoughtsTokenCount thoughts_token_count",
    tool_use="toolUsePromptTokenCount tool_use_prompt_token_count",
)
_BEDROCK_CACHE = "cacheReadInputTokens cacheReadInputTokenCount", "cacheWriteInputTokens cacheWriteInputTokenCount"
_ANTHROPIC_CACHE = "cache_read_input_tokens", "cache_creation_input_tokens", "cache_creation.ephemeral_1h_input_tokens"
_SPELLINGS = {
    "Gemini": _GEMINI,
    "Bedrock": _Spelling(
        "inputTokens", "outputTokens", *_BEDROCK_CACHE, "cacheDetails.1h", "", "beside", " ".join(_BEDROCK_CACHE)
    ),
    "Vercel AI SDK, Cline, LangChain.js": _Spelling(
        "inputTokens.total inputTokens promptTokens",
        "outputTokens.total outputTokens completionTokens",
        "inputTokenDetails.cacheReadTokens inputTokens.cacheRead cachedInputTokens cacheReadTokens",
        "inputTokenDetails.cacheWriteTokens inputTokens.cacheWrite cacheWriteTokens",
        "raw.cache_creation.ephemeral_1h_input_tokens",
        "outputTokenDetails.reasoningTokens outputTokens.reasoning reasoningTokens",
        "either",
    ),
    # Gateways add Anthropic's names to this shape.
    "OpenAI Chat Completions, DeepSeek, xAI, LiteLLM": _Spelling(
        "prompt_tokens",
        "completion_tokens",
        "prompt_tokens_details.cached_tokens cache_read_input_tokens prompt_cache_hit_tokens cached_tokens "
        "cached_prompt_text_tokens",
        "prompt_tokens_details.cache_write_tokens prompt_tokens_details.cache_creation_tokens "
        "cache_creation_input_tokens",
        "prompt_tokens_details.cache_creation_token_details.ephemeral_1h_input_tokens "
        "cache_creation.ephemeral_1h_input_tokens",
        "completion_tokens_details.reasoning_tokens reasoning_tokens",
    ),
    "Anthropic": _Spelling(
        "input_tokens",
        "output_tokens",
        *_ANTHROPIC_CACHE,
        "output_tokens_details.thinking_tokens",
        "beside",
        " ".join(_ANTHROPIC_CACHE),
    ),
    "OpenAI Responses, Codex, LangChain, Pydantic AI": _Spelling(
        "input_tokens request_tokens",
        "output_tokens response_tokens",
        "input_tokens_details.cached_tokens input_token_details.cached_tokens input_token_details.cache_read "
        "cached_input_tokens cache_read_tokens details.cached_tokens details.cache_read_input_tokens",
        "input_tokens_details.cache_write_tokens input_token_details.cache_creation "
        "input_token_details.ephemeral_5m_input_tokens+input_token_details.ephemeral_1h_input_tokens "
        "cache_write_input_tokens cache_write_tokens details.cache_creation_input_tokens",
        "input_token_details.ephemeral_1h_input_tokens cache_write_1h_tokens",
        "output_tokens_details.reasoning_tokens output_token_details.reasoning reasoning_output_tokens "
        "output_reasoning_tokens details.reasoning_tokens details.thoughts_tokens details.thinking_tokens",
    ),
    "pi": _Spelling("input", "output", "cacheRead", "cacheWrite", "cacheWrite1h", "reasoning", "beside", "cacheRead"),
    "OpenCode": _Spelling("input", "output", "cache.read", "cache.write", "", "reasoning", "beside", "cache.read"),
    "Gemini CLI": _Spelling("input", "output", "cached", sign="cached", thoughts="thoughts", tool_use="tool"),
    "OpenInference": _Spelling(
        "llm.token_count.prompt",
        "llm.token_count.completion",
        "llm.token_count.prompt_details.cache_read",
        "llm.token_count.prompt_details.cache_write",
        reasoning="llm.token_count.completion_details.reasoning",
        cache="either",
    ),
    "OpenTelemetry": _Spelling(
        "gen_ai.usage.input_tokens gen_ai.usage.prompt_tokens",
        "gen_ai.usage.output_tokens gen_ai.usage.completion_tokens",
        "gen_ai.usage.cache_read.input_tokens gen_ai.usage.cache_read_input_tokens gen_ai.usage.input_tokens.cached "
        "gen_ai.usage.details.cache_read_tokens gen_ai.usage.details.cache_read_input_tokens",
        "gen_ai.usage.cache_creation.input_tokens gen_ai.usage.cache_write.input_tokens "
        "gen_ai.usage.cache_creation_input_tokens gen_ai.usage.input_tokens.cache_write "
        "gen_ai.usage.details.cache_write_tokens gen_ai.usage.details.cache_creation_input_tokens",
        reasoning="gen_ai.usage.reasoning.output_tokens gen_ai.usage.reasoning_tokens "
        "gen_ai.usage.output_tokens.reasoning gen_ai.usage.details.reasoning_tokens",
        cache="either",
    ),
    "Cohere": _Spelling("tokens.input_tokens", "tokens.output_tokens", "cached_tokens"),
}
_OTHER_COUNTS = {
    "half_day_write_tokens": "input_tokens_details.cache_write_tokens_details.ttl_12h_tokens "
    "prompt_tokens_details.cache_write_tokens_details.ttl_12h_tokens",
    "audio_input_tokens": "prompt_tokens_details.audio_tokens input_token_details.audio_tokens "
    "input_token_details.audio input_audio_tokens promptTokensDetails.AUDIO prompt_tokens_details.AUDIO "
    "llm.token_count.prompt_details.audio",
    "audio_output_tokens": "completion_tokens_details.audio_tokens output_token_details.audio_tokens "
    "output_token_details.audio output_audio_tokens candidatesTokensDetails.AUDIO candidates_tokens_details.AUDIO "
    "llm.token_count.completion_details.audio",
    "web_searches": "server_tool_use.web_search_requests prompt_tokens_details.web_search_requests",
}
_KNOWN = {
    name
    for names in (*(names for own in _SPELLINGS.values() for names in own), *_OTHER_COUNTS.values(), _TOTAL)
    for name in re.split(r"[ +]", names)
}
_NO_CHARGE = re.compile(
    r"cost|price|time|duration|latency|per_second|_ms$|^(raw|billed_units|details)\.|^requests$|^tool_calls$"
    r"|(text|image|video|document|prediction|cache_miss|no_?cache)(_?tokens)?$|ephemeral_5m|ttl_30m|\.5m$|web_fetch"
    r"|\.(priority|flex)$|^gen_ai\.(?!usage)|^llm\.(?!token_count)",
    re.IGNORECASE,
)
"""Numbers that are no counts, parts of a count that are paid at its rate, and copies of the known counts."""
_PASSES = ("message", "fallback_message", "compaction", "advisor_message")
_STANDARD_TIERS = ("standard", "default", "auto", "on_demand", "standard_only")


def read_usage(message: Record, notes: Notes) -> Usage | None:
    written = [holder[key] for holder in _holders(message) for key in _USAGE_KEYS if holder.get(key)]
    for counted in written:
        try:
            usage = _usage(fields := fields_of(parse(counted) if isinstance(counted, str) else counted))
        except (ValueError, OverflowError):
            continue
        notes.update(f"calls have an unknown usage field that is left out: {name:.60}" for name in _unknown(fields))
        return replace(usage, model=_model(message), service_tier=_service_tier(fields, *_holders(message)))
    if written:
        notes["usage records with no readable count of input tokens left out"] += 1
    return only_model(message)


def only_model(record: Record) -> Usage | None:
    """A call with no count is still priced as its model."""
    return Usage(0, model=model) if (model := _model(record)) else None


def _service_tier(*holders: Record) -> str | None:
    tiers = (holder.get(key) for holder in holders for key in ("speed", "service_tier"))
    return next((tier for tier in tiers if tier and isinstance(tier, str) and tier not in _STANDARD_TIERS), None)


def _unknown(fields: Record) -> Iterator[str]:
    for name, value in _flattened(fields):
        if name not in _KNOWN and value and type(value) in (int, float) and not _NO_CHARGE.search(name):
            yield name
    yield from (f"iterations.{own.get('type')}" for own in _passes(fields) if own.get("type") not in _PASSES)


def _passes(fields: Record) -> list[Record]:
    passes = fields.get("iterations")
    return [own for own in passes if isinstance(own, dict)] if isinstance(passes, list) else []


def _model(record: Record) -> str | None:
    models = (holder.get(key) for holder in _holders(record) for key in _MODEL_KEYS)
    return next((name for name in models if name and isinstance(name, str)), None)


def _holders(fields: Record) -> Iterator[Record]:
    yield fields
    for key in _HOLDERS:
        if isinstance(fields.get(key), dict):
            yield from _holders(fields[key])


def _usage(fields: Record) -> Usage:
    usage = _one_pass(fields)
    if passes := _passes(fields):
        usage = _with_passes(usage, passes)
    # Clients write zeros where the provider said nothing.
    if not usage.input_tokens:
        raise ValueError("no input tokens")
    if (usage.cached_tokens or 0) > usage.input_tokens:
        raise ValueError("more cached tokens than input tokens")
    return usage


def _one_pass(fields: Record) -> Usage:
    flat = dict(_flattened(fields))
    for spelling in _SPELLINGS.values():
        sent = _count(flat, spelling.sent)
        if sent is not None and (not spelling.sign or _count(flat, spelling.sign) is not None):
            return _spelt(flat, spelling, sent)
    raise ValueError("no input tokens")


def _spelt(flat: Record, spelling: _Spelling, sent: int) -> Usage:
    reply, reasoning = _count(flat, spelling.reply), _count(flat, spelling.reasoning)
    cached, written = _count(flat, spelling.cached), _count(flat, spelling.written)
    total, in_cache = _count(flat, _TOTAL), (cached or 0) + (written or 0)
    must_be_beside = in_cache > sent or total == sent + in_cache + (reply or 0)
    if spelling.cache == "beside" or (spelling.cache == "either" and must_be_beside):
        sent += in_cache
    if spelling.thoughts:
        # Gemini leaves out a count of zero.
        reasoning = _count(flat, spelling.thoughts)
        reply, cached = (reply or 0) + (reasoning or 0), cached or 0
    elif reasoning and reply is not None and (reasoning > reply or total == sent + reply + reasoning):
        # xAI counts reasoning beside the reply under OpenAI's names, and frameworks pass that on.
        reply += reasoning
    tool_use = _count(flat, spelling.tool_use) or 0
    hour = _count(flat, spelling.hour)
    usage = Usage(sent + tool_use, reply, cached, written, None, hour, reasoning, sent if tool_use else None)
    others: Record = {field: count for field, names in _OTHER_COUNTS.items() if (count := _count(flat, names))}
    return replace(usage, **others) if others else usage


def _with_passes(usage: Usage, passes: list[Record]) -> Usage:
    """Anthropic's counts add up a server tool's passes, and leave out those of compactions and advisors."""
    for advisor in (own for own in passes if own.get("type") == "advisor_message"):
        usage = usage.with_side_call("advisor", replace(_one_pass(advisor), model=_model(advisor)))
    for own in (_one_pass(own) for own in passes if own.get("type") == "compaction"):
        usage = replace(
            usage,
            input_tokens=usage.input_tokens + own.input_tokens,
            output_tokens=_sum(usage.output_tokens, own.output_tokens),
            cached_tokens=_sum(usage.cached_tokens, own.cached_tokens),
            cache_write_tokens=_sum(usage.cache_write_tokens, own.cache_write_tokens),
            hour_write_tokens=_sum(usage.hour_write_tokens, own.hour_write_tokens),
        )
    # The later passes also hold the server tool's results, which the request did not.
    prompt = next((_one_pass(own).input_tokens for own in passes if own.get("type") == "message"), None)
    return replace(usage, prompt_tokens=prompt) if prompt and prompt < usage.input_tokens else usage


def _sum(*counts: int | None) -> int | None:
    known = [count for count in counts if count is not None]
    return sum(known) if known else None


def _flattened(fields: Record, prefix: str = "") -> Iterator[tuple[str, object]]:
    for key, value in fields.items():
        # LangChain puts the name of OpenAI's service tier before a count's own.
        name = prefix + str(key).removeprefix("priority_").removeprefix("flex_")
        if isinstance(value, dict):
            yield from _flattened(value, f"{name}.")
        elif key == "cacheDetails" and isinstance(value, list):
            yield from ((f"{name}.{own.get('ttl')}", own.get("inputTokens")) for own in value if isinstance(own, dict))
        elif name.lower().endswith("details") and isinstance(value, list):
            for own in (own for own in value if isinstance(own, dict) and own.get("modality")):
                yield f"{name}.{own['modality']}", own.get("tokenCount") or own.get("token_count") or 0
        elif value is not None:
            yield name, value


def _count(flat: Record, names: str) -> int | None:
    """The first that is above zero, as a library may write a zero under one name and the count under another."""
    found = None
    for name in names.split():
        if values := [flat[term] for term in name.split("+") if term in flat]:
            numbers = [float(str(value)) for value in values]
            if not all(number.is_integer() and number >= 0 for number in numbers):
                raise ValueError(f"{name} is no count")
            if found := int(sum(numbers)):
                break
    return found
