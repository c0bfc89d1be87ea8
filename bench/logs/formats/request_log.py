"""A gateway's or an application's record of one request, with or without its response."""

from memtrial.logs.calls.bodies import call_of, counts, opened, session_of
from memtrial.logs.dialogues import DialogueReader, Format
from memtrial.logs.json_records import Record, decoded, fields_of, first

_REQUEST = ("request", "request_body", "requestBody", "proxy_server_request", "body")
_RESPONSE = ("response", "response_body", "responseBody", "completion")
_TIME = ("timestamp", "time", "ts", "start_time", "startTime", "created_at", "createdAt", "created")


def recognises(record: Record) -> bool:
    return _nested(record) is not None or _has_response(record) or _may_be_request(record)


def read(record: Record, reader: DialogueReader) -> None:
    response = first(record, *_RESPONSE) or (record if "choices" in record else None)
    call = call_of(_nested(record) or record, response)
    call.session = session_of(record, fields_of(record.get("metadata"))) or call.session
    call.usage = call.usage or decoded(record.get("usage")) or _spend(record)
    call.model = call.model or record.get("model")
    if _nested(record) is None and not _has_response(record):
        call.whole = record
    call.time = first(record, *_TIME) or first(fields_of(record.get("request")), *_TIME) or call.time
    reader.add_call(call)


def _spend(row: Record) -> object:
    """A row of LiteLLM's spend log has the provider's usage in its metadata, and two of the counts as columns."""
    whole = fields_of(row.get("metadata")).get("usage_object")
    return whole or counts(row.get("prompt_tokens"), row.get("completion_tokens"))


def _nested(record: Record) -> Record | None:
    body = opened(first(record, *_REQUEST))
    is_request = isinstance(body, dict) and body.keys() & {"messages", "contents", "input", "prompt"}
    return body if is_request else None


def _has_response(record: Record) -> bool:
    if not (first(record, "messages", "contents") or (record.get("model") and record.get("input"))):
        return False
    response = first(record, *_RESPONSE)
    return "choices" in record or bool(fields_of(response)) or (bool(response) and not _ends_with_reply(record))


def _may_be_request(record: Record) -> bool:
    """A bare list of messages is a request only if other records turn out to repeat it."""
    messages = record.get("messages")
    if not isinstance(messages, list) or not messages or not all(isinstance(m, dict) and "role" in m for m in messages):
        return False
    if session_of(record, fields_of(record.get("metadata"))):
        return True
    return not _ends_with_reply(record) and ("model" in record or not record.keys() & {"id", "uuid", "dialogue_id"})


def _ends_with_reply(record: Record) -> bool:
    messages = decoded(first(record, "messages", "contents"))
    return isinstance(messages, list) and fields_of(messages[-1]).get("role") in ("assistant", "model")


FORMAT = Format(recognises, read)
