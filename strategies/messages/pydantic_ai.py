"""Pydantic AI's requests and responses, as objects or as JSON. One request may hold instructions, results and words."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from memtrial.strategies.messages import blocks
from memtrial.strategies.messages.blocks import Block
from memtrial.strategies.messages.message import Edit, Edits, Message, Part, combined
from memtrial.strategies.messages.turn import PLACEHOLDER, Role, Rules

_BIND_THINKING = ("anthropic", "bedrock")
_FILES = ("binary", "image-url", "audio-url", "video-url", "document-url", "uploaded-file")
_STANDING = Rules(standing=True, whole=True)


def recognises(message: Any) -> bool:
    fields = message if isinstance(message, Mapping) else getattr(message, "__dict__", {})
    return fields.get("kind") in ("request", "response") and isinstance(fields.get("parts"), list | tuple)


def decode(message: Any) -> Message:
    fields = message if isinstance(message, Mapping) else _adapter().dump_python([message], mode="json")[0]
    is_reply = fields["kind"] == "response"
    read = _reply_part if is_reply else _request_part
    parts = [read(part)._replace(place=place) for place, part in enumerate(fields["parts"])]
    times = (holder.get("timestamp") for holder in ([fields] if is_reply else [*fields["parts"], fields]))
    return Message(
        message, "assistant" if is_reply else "user", parts, {**fields, "timestamp": next(filter(None, times), None)}
    )


def rewrite(message: Any, edits: Edits) -> Any:
    from pydantic_ai.messages import FilePart, TextPart, ThinkingPart

    if isinstance(message, Mapping):
        return _adapter().dump_python([rewrite(_adapter().validate_python([message])[0], edits)], mode="json")[0]
    parts = []
    for place, part in enumerate(message.parts):
        if isinstance(change := edits.get(place), str):
            parts.append(
                TextPart(change) if isinstance(part, FilePart | ThinkingPart) else replace(part, content=change)
            )
        elif change is not Edit.DROP:
            parts.append(part)
    return replace(message, parts=parts or [TextPart(PLACEHOLDER)])


def make(role: Role, text: str, like: Any) -> Any:
    from pydantic_ai.messages import ModelRequest, ModelResponse, TextPart, UserPromptPart

    made = ModelResponse([TextPart(text)]) if role == "assistant" else ModelRequest([UserPromptPart(text)])
    return _adapter().dump_python([made], mode="json")[0] if isinstance(like, Mapping) else made


def _adapter() -> Any:
    from pydantic_ai.messages import ModelMessagesTypeAdapter

    return ModelMessagesTypeAdapter


def _request_part(part: Block) -> Part:
    kind, content = part["part_kind"], part.get("content")
    if part.get("tool_name"):
        result = _content(content)._replace(kind="result", answers=str(part.get("tool_call_id") or ""))
        result = result._replace(failed=kind != "tool-return" or part.get("outcome", "success") != "success")
        # The framework's own tools, such as its search for tools, have typed results.
        return result._replace(rules=_STANDING) if part.get("tool_kind") else result
    if kind == "system-prompt":
        return _content(content)._replace(role="system", rules=Rules(standing=True))
    if kind == "user-prompt":
        return _content(content, are_texts=True)
    if kind.startswith("retry"):
        return _content(content)._replace(rules=blocks.WHOLE)
    # The rest are the framework's own, such as a change of tools.
    return _unknown(part)._replace(role="system", rules=_STANDING)


def _reply_part(part: Block) -> Part:
    match part["part_kind"]:
        case "text" | "file":
            return _content(part["content"])
        case "tool-call":
            return blocks.call_part(part.get("tool_call_id"), part["tool_name"], part.get("args"))
        case "thinking":
            binds = part.get("provider_name") in _BIND_THINKING
            own = {"signature": part.get("signature")} if binds else {"id": part.get("id")}
            return blocks.read_block({"type": "thinking", "thinking": part.get("content"), **own})
    return _unknown(part)


def _unknown(part: Block) -> Part:
    said = {key: part.get(key) for key in ("tool_name", "tool_call_id", "args", "content", "provider_details")}
    return blocks.opaque_part({"type": part["part_kind"], **said})


def _content(content: Any, *, are_texts: bool = False) -> Part:
    items = content if isinstance(content, list) else [content]
    if not (are_texts or any(map(_is_file, items))):
        return blocks.read_content(content)
    return combined("text", [_item(item) for item in items])


def _item(item: Any) -> Part:
    if _is_file(item):
        return blocks.read_block({"type": "media", "mime_type": item.get("media_type") or item["kind"]})
    is_wrapped = isinstance(item, Mapping) and item.get("kind") in ("text-content", "cache-point")
    return blocks.read_content(item.get("content") if is_wrapped else item)


def _is_file(item: object) -> bool:
    return isinstance(item, Mapping) and item.get("kind") in _FILES
