"""Lists of typed parts: OpenTelemetry GenAI's messages, and the Vercel AI SDK's UI and model messages."""

from typing import Any

from memtrial.logs.shapes.blocks import Raw, call, first_of, is_kind, result, text, thinking

_NEVER_SENT = ("step-start", "source", "data-")


def recognises(raw: Raw) -> bool:
    if "role" not in raw:
        return False
    if isinstance(parts := raw.get("parts"), list) and parts:
        # Version 4 of the SDK repeats the text as `content`, without the calls.
        return not raw.get("content") or any(is_kind(part, "tool-invocation") for part in parts)
    content = raw.get("content")
    return isinstance(content, list) and any(is_kind(p, "tool-call") or is_kind(p, "tool-result") for p in content)


def rewrite(raw: Raw) -> list[Raw]:
    blocks: list[Raw] = []
    results: list[Raw] = []
    for part in raw.get("parts") or raw["content"]:
        asked, answer = _ui_tool(part)
        if asked is None:
            # Calls that stand together are parallel, and their results follow the last.
            blocks += results + _blocks(part)
            results = []
        else:
            blocks.append(asked)
            results += [answer] if answer else []
    return [{**raw, "content": blocks + results}]


def _ui_tool(part: Any) -> tuple[Raw | None, Raw | None]:
    """A UI message keeps a call and its result in one part."""
    if is_kind(part, "tool-invocation"):
        part = part["toolInvocation"]
    if not isinstance(part, dict) or not part.keys() >= {"state", "toolCallId"}:
        return None, None
    name = part.get("toolName") or part["type"].removeprefix("tool-")
    asked = call(part["toolCallId"], name, first_of(part, "input", "args"))
    if not part.keys() & {"output", "result", "errorText"}:
        return asked, None
    return asked, result(part["toolCallId"], first_of(part, "output", "result", "errorText"))


def _blocks(part: Any) -> list[Raw]:
    if not isinstance(part, dict):
        return [text(part)]
    kind, call_id = str(part.get("type")), first_of(part, "toolCallId", "tool_call_id", "id")
    if kind.startswith(_NEVER_SENT):
        return []
    if kind == "text":
        return [text(first_of(part, "text", "content"))]
    if kind in ("reasoning", "thinking"):
        return [thinking(first_of(part, "text", "content", "reasoning", "thinking"), part.get("signature"))]
    if kind in ("tool_call", "tool-call"):
        return [call(call_id, first_of(part, "name", "toolName"), first_of(part, "arguments", "input", "args"))]
    if kind in ("tool_call_response", "tool-result"):
        return [result(call_id, _unwrapped(first_of(part, "response", "result", "output")))]
    if kind in ("blob", "uri", "file", "binary"):
        mime_type = first_of(part, "mime_type", "mediaType", "mimeType", "media_type", "modality")
        return [{"type": "media", "mime_type": mime_type, "filename": part.get("filename")}]
    return [part]


def _unwrapped(output: object) -> object:
    return output["value"] if isinstance(output, dict) and output.keys() == {"type", "value"} else output
