"""A Langfuse trace with its observations, or one observation of an export. A generation is a model call."""

import re
from typing import Any

from memtrial.logs.calls.bodies import Call, call_of, session_of, tools_of
from memtrial.logs.dialogues import DialogueReader, Format
from memtrial.logs.formats.otel import span_call, span_tools
from memtrial.logs.json_records import Record, fields_of, first

_CACHED = ("input_cache_read", "input_cached_tokens", "cache_read_input_tokens")
_WRITTEN = ("input_cache_creation", "input_cache_write_tokens", "cache_creation_input_tokens")
_FOR_MINUTES = ("input_cache_creation_5m", "input_ephemeral_5m_input_tokens")
_FOR_AN_HOUR = ("input_cache_creation_1h", "input_ephemeral_1h_input_tokens")
_REASONING = ("output_reasoning", "output_reasoning_tokens")
_INCLUDED = ("prompt_details.cache_read", "prompt_details.cache_write", "completion_details.reasoning")
_COUNTS = ("input", "output", "total", *_CACHED, *_WRITTEN, *_FOR_MINUTES, *_FOR_AN_HOUR, *_REASONING, *_INCLUDED)
_REPEATS = ("promptTokens", "completionTokens", "totalTokens", "input_tokens", "output_tokens", "total_tokens")
_TIER = re.compile(r"(?<=put_)(priority|flex)(_|$)")
_KIND = re.compile(r"(in|out)put_(?!tokens$|cost)")


def recognises(record: Record) -> bool:
    return _is_observation(record) or _is_trace(record) or any(map(_is_entry, _page(record)[:1]))


def read(record: Record, reader: DialogueReader) -> None:
    for entry in _page(record) or [record]:
        if _is_observation(entry):
            _add(entry, reader)
            continue
        trace = entry.get("trace") or entry
        name = str(trace.get("id") or "")
        reader.calls.name_trace(name, session_of(trace))
        listed = entry.get("observations") or trace.get("observations") or []
        observations = [{"traceId": name, **own} for own in listed if isinstance(own, dict)]
        for observation in observations:
            _add(observation, reader)
        if not any(map(_is_generation, observations)):
            call = call_of(trace.get("input"), trace.get("output"))
            call.trace, call.time = name, trace.get("timestamp")
            reader.add_call(call)


def _page(record: Record) -> list[Record]:
    return record["data"] if isinstance(record.get("data"), list) else []


def _is_entry(record: object) -> bool:
    return isinstance(record, dict) and (_is_observation(record) or _is_trace(record))


def _is_trace(record: Record) -> bool:
    if "observations" in record and isinstance(record.get("trace"), dict):
        return True
    return record.keys() >= {"id", "input", "output"} and bool(record.keys() & {"htmlPath", "bookmarked"})


def _is_observation(record: Record) -> bool:
    return record.keys() >= {"type", "traceId", "startTime"} or record.keys() >= {"type", "trace_id", "start_time"}


def _is_generation(observation: Record) -> bool:
    return str(observation.get("type")).upper() == "GENERATION"


def _add(observation: Record, reader: DialogueReader) -> None:
    trace, metadata = str(first(observation, "traceId", "trace_id") or ""), fields_of(observation.get("metadata"))
    reader.calls.name_trace(trace, session_of(observation, metadata))
    if _is_generation(observation):
        call = _call(observation, fields_of(metadata.get("attributes")))
        call.sent = _with_results(call.sent, reader)
        call.tools = call.tools or tools_of(metadata.get("tools"))
        call.trace, call.time = trace, first(observation, "startTime", "start_time")
        reader.add_call(call)


def _call(observation: Record, attributes: Record) -> Call:
    call = call_of(observation.get("input"), observation.get("output"))
    if not call.sent:
        call = span_call(attributes)
    if observation.get("level") == "ERROR":
        call.reply = []
    call.tools = call.tools or span_tools(attributes)
    call.usage = call.usage or _usage(fields_of(first(observation, "usageDetails", "usage_details", "usage")))
    call.model = first(observation, "model", "providedModelName", "provided_model_name") or call.model
    return call


def _usage(details: Record) -> Record | None:
    """Langfuse takes the kinds of token that it names `input_…` out of `input`. Its total has them all."""
    written_as = {_TIER.sub("", name): value for name, value in details.items() if value is not None}
    tier = next((found[1] for name in details if (found := _TIER.search(name))), None)
    try:
        details = {name: float(value) for name, value in written_as.items() if name in _COUNTS or _KIND.match(name)}
    except (TypeError, ValueError):
        # Left as it is, so that it is counted among the usage that can't be read.
        return details
    cached, reasoning, hour = first(details, *_CACHED), first(details, *_REASONING), first(details, *_FOR_AN_HOUR)
    written = (first(details, *_FOR_MINUTES) or 0) + (hour or 0) or first(details, *_WRITTEN)
    sent, received = details.get("input") or 0, details.get("output")
    if details.get("total") != sent + (received or 0):
        others = {name: count for name, count in details.items() if name not in _COUNTS}
        sent += (cached or 0) + (written or 0) + sum(others[name] for name in others if name.startswith("input"))
        if received is not None:
            received += (reasoning or 0) + sum(others[name] for name in others if name.startswith("output"))
    usage = {
        # Passed on under Langfuse's name, so that each is reported as unknown.
        **{f"usageDetails.{name}": value for name, value in written_as.items() if name not in (*details, *_REPEATS)},
        "service_tier": tier,
        "input_audio_tokens": first(details, "input_audio", "input_audio_tokens"),
        "output_audio_tokens": first(details, "output_audio", "output_audio_tokens"),
        "input_tokens": sent,
        "output_tokens": received,
        "cache_read_tokens": details.get("prompt_details.cache_read", cached),
        "cache_write_tokens": details.get("prompt_details.cache_write", written),
        "cache_write_1h_tokens": hour,
        "output_reasoning_tokens": details.get("completion_details.reasoning", reasoning),
    }
    return usage if sent else None


def _with_results(sent: list[Any], reader: DialogueReader) -> list[Any]:
    """The handler for LangChain.js gives a result its tool's name as its role, and only results their extras."""
    mended = []
    for message in sent:
        role = message.get("role") if isinstance(message, dict) else None
        if role and "additional_kwargs" in message and not reader.messages.role_of(role):
            message = {**message, "role": "tool", "tool_call_id": message.get("tool_call_id") or role}
        mended.append(message)
    return mended


FORMAT = Format(recognises, read)
