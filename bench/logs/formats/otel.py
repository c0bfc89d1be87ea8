"""OpenTelemetry spans: a batch in OTLP's JSON, or one span as the Python SDK prints it."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from memtrial.logs.calls.attributes import is_model_call, span_call
from memtrial.logs.calls.call import Fields, first, session_of
from memtrial.logs.dialogues import DialogueReader, Record
from memtrial.schema.dialogue import Case


def recognises(record: Record) -> bool:
    return bool(record.keys() & {"resourceSpans", "resource_spans"}) or record.keys() >= {"context", "attributes"}


def read(record: Record, reader: DialogueReader) -> Iterator[Case]:
    for trace, time, attributes in _spans(record):
        reader.calls.name_trace(trace, session_of(attributes))
        if is_model_call(attributes):
            call = span_call(attributes)
            call.trace, call.time = trace, time
            reader.calls.add(call, reader)
    yield from ()


def _spans(record: Record) -> Iterator[tuple[str, object, Fields]]:
    if "context" in record:
        yield str(record["context"]["trace_id"]), record.get("start_time"), record["attributes"] or {}
    for resource in first(record, "resourceSpans", "resource_spans") or ():
        for scope in first(resource, "scopeSpans", "scope_spans") or ():
            for span in scope.get("spans", ()):
                nanoseconds = int(first(span, "startTimeUnixNano", "start_time_unix_nano") or 0)
                time = datetime.fromtimestamp(nanoseconds / 1e9, UTC).isoformat() if 0 < nanoseconds < 2**64 else None
                yield str(first(span, "traceId", "trace_id") or ""), time, _pairs(span.get("attributes", []))


def _pairs(written: list[Fields]) -> Fields:
    return {pair["key"]: _value(pair.get("value") or {}) for pair in written}


def _value(typed: Fields) -> Any:
    kind, value = next(iter(typed.items()), ("", None))
    if kind.startswith("array"):
        return [_value(item) for item in typed[kind].get("values", ())]
    return _pairs(typed[kind].get("values", [])) if kind.startswith("kvlist") else value
