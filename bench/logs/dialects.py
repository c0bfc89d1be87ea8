"""Messages that only files hold, rewritten with Anthropic's blocks so that a codec reads them.

These are the typed parts of OpenTelemetry GenAI and of the Vercel AI SDK, LlamaIndex's blocks, and chat apps' exports.
"""

from itertools import groupby
from typing import Any

from memtrial.logs.json_records import Record, first

_NEVER_SENT = ("step-start", "source", "data-")
_CALL_AND_RESULT = ("tool-call", "tool-result")


def has_parts(raw: Record) -> bool:
    """Whether what it says is in typed parts or in LlamaIndex's blocks, and not in a content that a codec knows."""
    if "role" not in raw:
        return False
    if isinstance(parts := raw.get("parts"), list) and parts:
        # Version 4 of Vercel's SDK repeats the text as `content`, without the calls.
        return not raw.get("content") or "tool-invocation" in kinds(parts)
    if isinstance(raw.get("blocks"), list) and not first(raw, "content", "text"):
        return True
    return not kinds(raw.get("content")).isdisjoint(_CALL_AND_RESULT)


def kinds(content: object) -> set[str]:
    blocks = content if isinstance(content, list) else []
    return {str(block.get("type")) for block in blocks if isinstance(block, dict)}


def content_of(raw: Record, written: Any) -> Any:
    """All that the model saw of a message whose text field holds `written`."""
    if has_parts(raw):
        written = _blocks(first(raw, "parts", "content", "blocks") or [])
    elif not written and isinstance(raw.get("text"), str) and "content" in raw:
        written = raw["text"]
    elif isinstance(written, list):
        # A type may be written as an enum's name.
        written = [{**block, "type": "text"} if kinds([block]) & {"TEXT", "Text"} else block for block in written]
    files = raw["attachments"] if isinstance(raw.get("attachments"), list) else []
    pasted = [
        _text(file["extracted_content"]) for file in files if isinstance(file, dict) and file.get("extracted_content")
    ]
    return [*pasted, *(written if isinstance(written, list) else [written])] if pasted else written


def steps(message: Record) -> list[Record]:
    """A reply that holds its calls' results is several messages, as it was when a provider got it."""
    if message["role"] == "user" or "tool_result" not in kinds(message["content"]):
        return [message]
    split, rest = [], message
    for are_results, blocks in groupby(message["content"], lambda block: "tool_result" in kinds([block])):
        split.append({**({"role": "user"} if are_results else rest), "content": list(blocks)})
        rest = rest if are_results else {"role": message["role"]}
    return split


def _blocks(parts: list[Any]) -> list[Any]:
    blocks: list[Any] = []
    results: list[Record] = []
    for part in parts:
        tool = part["toolInvocation"] if "tool-invocation" in kinds([part]) else part
        if isinstance(tool, dict) and tool.keys() >= {"state", "toolCallId"}:
            # A UI message keeps a call and its result in one part. Calls that stand together are parallel.
            name = tool.get("toolName") or tool["type"].removeprefix("tool-")
            blocks.append(_call(tool["toolCallId"], name, first(tool, "input", "args")))
            if answers := [tool[key] for key in ("output", "result", "errorText") if key in tool]:
                results.append(_result(tool["toolCallId"], next((a for a in answers if a is not None), None)))
        else:
            blocks += [*results, _block(part) if isinstance(part, dict) else part]
            results = []
    return [block for block in (*blocks, *results) if block is not None]


def _block(part: Record) -> Record | None:
    call_id = first(part, "toolCallId", "tool_call_id", "id")
    match kind := str(first(part, "type", "block_type")):
        case "text":
            return _text(first(part, "text", "content"))
        case "reasoning" | "thinking":
            words = first(part, "text", "content", "reasoning", "thinking")
            return {"type": "thinking", "thinking": words, "signature": part.get("signature")}
        case "tool_call" | "tool-call":
            arguments = first(part, "arguments", "input", "args", "tool_kwargs")
            return _call(call_id, first(part, "name", "toolName", "tool_name"), arguments)
        case "tool_call_response" | "tool-result":
            output = next((part[key] for key in ("response", "result", "output") if part.get(key) is not None), None)
            is_wrapped = isinstance(output, dict) and output.keys() == {"type", "value"}
            return _result(call_id, output["value"] if output and is_wrapped else output)
        case "blob" | "uri" | "file" | "binary" | "image" | "audio" | "video" | "document":
            mime_type = first(part, "mime_type", "mediaType", "mimeType", "media_type", "modality") or kind
            return {"type": "media", "mime_type": mime_type, "filename": first(part, "filename", "title")}
    return None if kind == "cache" or kind.startswith(_NEVER_SENT) else part


def _text(words: object) -> Record:
    return {"type": "text", "text": words}


def _call(call_id: object, name: object, arguments: object) -> Record:
    return {"type": "tool_use", "id": call_id, "name": name, "input": arguments}


def _result(call_id: object, content: object) -> Record:
    return {"type": "tool_result", "tool_use_id": call_id, "content": content}
