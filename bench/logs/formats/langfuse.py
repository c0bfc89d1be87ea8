"""A Langfuse trace with its observations, or one observation of an export. A generation is a model call."""

from memtrial.logs.calls.bodies import Call, call_of, counts, session_of, tools_of
from memtrial.logs.dialogues import DialogueReader, Format
from memtrial.logs.formats.otel import span_call, span_tools
from memtrial.logs.json_records import Record, fields_of, first

_CACHED = ("input_cache_read", "input_cached_tokens", "cache_read_input_tokens")
_WRITTEN = ("input_cache_creation", "cache_creation_input_tokens")
_REASONING = ("output_reasoning", "output_reasoning_tokens")
_INCLUDED = ("prompt_details.cache_read", "prompt_details.cache_write")
_COUNTS = ("input", "output", "total", *_CACHED, *_WRITTEN, *_REASONING, *_INCLUDED)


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
    try:
        details = {name: float(value) for name, value in details.items() if name in _COUNTS and value is not None}
    except (TypeError, ValueError):
        # Left as it is, so that it is counted among the usage that can't be read.
        return details
    cached = first(details, *_CACHED)
    written = first(details, *_WRITTEN)
    sent, received = details.get("input") or 0, details.get("output")
    if details.get("total") != sent + (received or 0):
        sent += (cached or 0) + (written or 0)
        if received is not None:
            received += first(details, *_REASONING) or 0
    cached = details.get("prompt_details.cache_read", cached)
    return counts(sent, received, cached, details.get("prompt_details.cache_write", written))


FORMAT = Format(recognises, read)
