"""One model call, from the bodies of its request and response as any provider, gateway or tracer writes them."""

import re
from dataclasses import dataclass, field
from typing import Any

from memtrial.logs.json_records import Record, decoded, fields_of, first
from memtrial.strategies.messages.arguments import canonical_json
from memtrial.strategies.messages.blocks import read_content

_SESSION_KEYS = (
    "conversation_id", "conversationId", "thread_id", "threadId", "session_id", "sessionId", "chat_id",
    "gen_ai.conversation.id", "session.id", "langfuse.session.id",
)  # fmt: skip
_LISTS = ("messages", "contents", "input", "prompt", "prompts", "args")
_ENVELOPES = ("body", "kwargs", "json", "data")
_SYSTEM = ("system", "instructions", "system_instruction", "systemInstruction")
_PARAMETERS = ("parameters", "input_schema", "parameters_json_schema", "parametersJsonSchema", "inputSchema")
_SPEAKER = re.compile(r"^(system|user|human|assistant|ai|tool): ", re.MULTILINE | re.IGNORECASE)


@dataclass
class Call:
    sent: list[Any] = field(default_factory=list)
    """The messages as written, with the system prompt first."""
    reply: list[Any] = field(default_factory=list)
    tools: list[Any] = field(default_factory=list)
    usage: object = None
    model: object = None
    time: object = None
    session: str = ""
    trace: str = ""
    """Another record of the same trace may name the session."""
    response_id: str = ""
    follows: str = ""
    """The response that it continues, where the provider holds the history."""
    whole: Record | None = None
    """The record, if it may as well be a whole dialogue. It is read as one unless another call continues it."""


def session_of(*holders: Record) -> str:
    names = (first(holder, *_SESSION_KEYS) for holder in holders)
    return next((str(name) for name in names if name is not None), "")


def counts(sent: object, received: object, cached: object = None, written: object = None) -> Record | None:
    """Usage in OpenAI's spelling. `sent` includes what was read from the cache or written to it."""
    details = {"cached_tokens": cached, "cache_write_tokens": written}
    return {"prompt_tokens": sent, "completion_tokens": received, "prompt_tokens_details": details} if sent else None


def call_of(request: object, response: object) -> Call:
    asked, answered = opened(request), opened(response)
    call = Call(_sent(asked), _reply(answered))
    body, result = fields_of(asked), fields_of(answered)
    # The Responses API repeats the instructions and tools in its response.
    holders = (body, fields_of(first(body, "config", "toolConfig")), result if "output" in result else {})
    if system := next(filter(None, (first(holder, *_SYSTEM) for holder in holders)), None):
        call.sent.insert(0, {"role": "system", "content": system_text(system)})
    call.tools = tools_of(next(filter(None, (first(holder, "tools", "functions") for holder in holders)), None))
    # Langfuse's LangChain handler lists the tool schemas among the messages.
    if schemas := [message["content"] for message in call.sent if _is_schema(message)]:
        call.tools = call.tools or tools_of(schemas)
        call.sent = [message for message in call.sent if not _is_schema(message)]
    call.usage = first(result, "usage", "usageMetadata", "usage_metadata")
    if isinstance(call.usage, dict) and result.get("service_tier"):
        call.usage = {"service_tier": result["service_tier"], **call.usage}
    call.model = first(result, "model", "modelVersion", "model_version") or first(body, "model", "modelId")
    call.time = first(result, "created", "created_at", "createTime")
    conversation = body.get("conversation")
    held = {"conversation_id": conversation.get("id") if isinstance(conversation, dict) else None}
    call.session = session_of(body, fields_of(body.get("metadata")), held)
    call.response_id = str(result.get("id") or "")
    call.follows = str(body.get("previous_response_id") or result.get("previous_response_id") or "")
    return call


def opened(body: object) -> Any:
    """The body, out of the string or the envelope that a gateway put it in."""
    value = decoded(body)
    if isinstance(value, dict) and not value.keys() & {"role", "lc", "type"} and not first(value, *_LISTS):
        inner = decoded(first(value, *_ENVELOPES))
        if isinstance(inner, dict):
            return opened(inner)
    return value


def system_text(written: Any) -> str:
    """Of a system prompt that stands apart from the messages."""
    if isinstance(written, dict):
        written = written.get("parts", [written])
    if isinstance(written, list):
        written = [first(part, "text", "content") or "" if isinstance(part, dict) else part for part in written]
    return read_content(written).text


def tools_of(written: object) -> list[Record]:
    """The same schemas for the same tools, in any provider's spelling."""
    tools = decoded(written)
    return [
        {"name": one.get("name"), "description": one.get("description"), "parameters": _parameters(one)}
        for tool in map(fields_of, tools if isinstance(tools, list) else [])
        for one in first(tool, "function_declarations", "functionDeclarations")
        or [fields_of(first(tool, "function", "toolSpec")) or tool]
        if one and "cachePoint" not in one
    ]


def tool_schemas(written: object) -> str:
    """As a dialogue holds them. ShareGPT may describe its tools in prose."""
    if isinstance(written, str) and not isinstance(decoded(written), list):
        return read_content(written).text
    return read_content(canonical_json(schemas)).text if (schemas := tools_of(written)) else ""


def _parameters(tool: Record) -> object:
    schema = decoded(next((tool[key] for key in _PARAMETERS if tool.get(key) is not None), None))
    # Bedrock wraps it.
    return decoded(schema["json"]) if isinstance(schema, dict) and schema.keys() == {"json"} else schema


def _is_schema(message: Any) -> bool:
    if not isinstance(message, dict) or message.get("role") != "tool" or message.get("tool_call_id"):
        return False
    content = message.get("content")
    return isinstance(content, dict) and ("function" in content or content.keys() >= {"name", "description"})


def _sent(request: Any) -> list[Any]:
    if isinstance(request, dict):
        return [_message(request, "user")] if "role" in request else _sent(decoded(first(request, *_LISTS)))
    if isinstance(request, str):
        pieces = _SPEAKER.split(request)
        if len(pieces) > 1 and not pieces[0]:
            return [{"role": role, "content": text} for role, text in zip(pieces[1::2], pieces[2::2], strict=True)]
        return [{"role": "user", "content": request}]
    if not isinstance(request, list):
        return []
    # LangChain sends a batch of one prompt.
    if len(request) == 1 and isinstance(request[0], list):
        return _sent(request[0])
    return [_message(message, "user") for message in request]


def _reply(response: Any) -> list[Any]:
    if isinstance(response, str):
        return [_message(response, "assistant")] if response else []
    if isinstance(response, list):
        return [message for item in response for message in _reply(item)]
    if not isinstance(response, dict) or response.get("error"):
        return []
    if choices := first(response, "choices", "candidates", "generations"):
        return _reply(choices[0])
    if isinstance(inner := response.get("message") or response.get("content"), dict):
        return _reply(inner)
    if response.keys() & {"role", "lc", "parts", "content", "tool_calls", "call_id"}:
        return [_message(response, "assistant")]
    if messages := response.get("messages"):
        return _reply(messages[-1])
    return _reply(first(response, "output", "text", "completion"))


def _message(written: Any, role: str) -> Any:
    """`role` is that of a message that names none."""
    if isinstance(written, str):
        return {"role": role, "content": written}
    if not isinstance(written, dict):
        return written
    if "lc" in written and "kwargs" in written:
        return written
    return written if written.keys() & {"role", "type", "from"} else {"role": role, **written}
