"""OpenTelemetry spans, in OTLP's JSON or as the Python SDK prints them, in the GenAI convention or OpenInference's."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from memtrial.logs.calls.bodies import Call, call_of, session_of, system_text, tools_of
from memtrial.logs.dialogues import DialogueReader, Format
from memtrial.logs.json_records import Record, decoded, fields_of, first

_OPERATIONS = ("chat", "text_completion", "generate_content")
_USAGE = ("llm.token_count.", "llm.usage.", "gen_ai.usage.")


def is_model_call(attributes: Record) -> bool:
    if kind := attributes.get("openinference.span.kind"):
        return bool(kind == "LLM")
    if operation := attributes.get("gen_ai.operation.name"):
        return operation in _OPERATIONS
    return any(key.startswith(("gen_ai.input.messages", "gen_ai.prompt", "llm.input_messages")) for key in attributes)


def span_call(attributes: Record) -> Call:
    # The bodies are whole, where the flattened messages are cut at the SDK's limit of attributes.
    call = call_of(attributes.get("input.value"), attributes.get("output.value"))
    flattened = _flattened(attributes, "llm.input_messages.") or _flattened(attributes, "gen_ai.prompt.")
    listed = call_of(first(attributes, "gen_ai.input.messages", "gen_ai.prompt"), None).sent or flattened
    if len(listed) > len(call.sent) or not fields_of(attributes.get("input.value")).keys() & {"model", "contents"}:
        call.sent = listed or call.sent
    if system := decoded(attributes.get("gen_ai.system_instructions")):
        call.sent.insert(0, {"role": "system", "content": system_text(system)})
    call.reply = (
        call_of(None, first(attributes, "gen_ai.output.messages", "gen_ai.completion")).reply[:1]
        or (call.reply if call.usage else [])
        or _flattened(attributes, "llm.output_messages.")
        or _flattened(attributes, "gen_ai.completion.")[:1]
        or call.reply
    )
    call.tools = call.tools or span_tools(attributes)
    call.usage = call.usage or _usage(attributes)
    call.model = first(attributes, "gen_ai.response.model", "llm.model_name", "gen_ai.request.model") or call.model
    call.session = session_of(attributes, fields_of(attributes.get("metadata"))) or call.session
    return call


def span_tools(attributes: Record) -> list[Any]:
    pydantic_ai = fields_of(attributes.get("model_request_parameters"))
    return tools_of(
        attributes.get("gen_ai.tool.definitions")
        or [tool.get("tool.json_schema") for tool in _numbered(attributes, "llm.tools.")]
        or _numbered(attributes, "llm.request.functions.")
        or [*pydantic_ai.get("function_tools", ()), *pydantic_ai.get("output_tools", ())]
    )


def _usage(attributes: Record) -> Record | None:
    return {key: value for key, value in attributes.items() if key.startswith(_USAGE)} or None


def _numbered(attributes: Record, prefix: str) -> list[Record]:
    """The list that `PREFIX0.a`, `PREFIX1.a` and so on spell out."""
    items: dict[int, Record] = {}
    for key, value in attributes.items():
        if key.startswith(prefix):
            number, _, rest = key.removeprefix(prefix).partition(".")
            if number.isdecimal():
                items.setdefault(int(number), {})[rest.removeprefix("message.")] = value
    return [items[number] for number in sorted(items)]


def _flattened(attributes: Record, prefix: str) -> list[Record]:
    return [
        {
            "role": message.get("role", "assistant"),
            "content": message.get("content") or list(map(_block, _numbered(message, "contents."))) or "",
            "tool_call_id": message.get("tool_call_id"),
            "tool_calls": list(map(_tool_call, _numbered(message, "tool_calls."))),
        }
        for message in _numbered(attributes, prefix)
    ]


def _block(part: Record) -> Record:
    if part.get("message_content.type") == "image":
        return {"type": "image_url", "image_url": {"url": part.get("message_content.image.image.url", "")}}
    return {"type": "text", "text": part.get("message_content.text", "")}


def _tool_call(written: Record) -> Record:
    return {key.rpartition(".")[2]: value for key, value in written.items()}


def recognises(record: Record) -> bool:
    return bool(record.keys() & {"resourceSpans", "resource_spans"}) or record.keys() >= {"context", "attributes"}


def read(record: Record, reader: DialogueReader) -> None:
    for trace, time, attributes in _spans(record):
        reader.calls.name_trace(trace, session_of(attributes))
        if is_model_call(attributes):
            call = span_call(attributes)
            call.trace, call.time = trace, time
            reader.add_call(call)


def _spans(record: Record) -> Iterator[tuple[str, object, Record]]:
    if "context" in record:
        yield str(record["context"]["trace_id"]), record.get("start_time"), record["attributes"] or {}
    for resource in first(record, "resourceSpans", "resource_spans") or ():
        for scope in first(resource, "scopeSpans", "scope_spans") or ():
            for span in scope.get("spans", ()):
                nanoseconds = int(first(span, "startTimeUnixNano", "start_time_unix_nano") or 0)
                time = datetime.fromtimestamp(nanoseconds / 1e9, UTC).isoformat() if 0 < nanoseconds < 2**64 else None
                yield str(first(span, "traceId", "trace_id") or ""), time, _pairs(span.get("attributes", []))


def _pairs(written: list[Record]) -> Record:
    return {pair["key"]: _value(pair.get("value") or {}) for pair in written}


def _value(typed: Record) -> Any:
    kind, value = next(iter(typed.items()), ("", None))
    if kind.startswith("array"):
        return [_value(item) for item in typed[kind].get("values", ())]
    return _pairs(typed[kind].get("values", [])) if kind.startswith("kvlist") else value


FORMAT = Format(recognises, read)
