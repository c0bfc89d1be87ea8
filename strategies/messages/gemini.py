"""Gemini's `Content`, in camel or snake case: its parts have no type, and are known by the field that is set."""

from collections.abc import Mapping
from typing import Any

from memtrial.strategies.messages import blocks, openai_chat
from memtrial.strategies.messages.blocks import Block, as_dict
from memtrial.strategies.messages.message import Edit, Edits, Message, Part, combined
from memtrial.strategies.messages.turn import PLACEHOLDER, Role

_RESULT_KEYS = ("functionResponse", "function_response")
_SIGNATURE_KEYS = ("thoughtSignature", "thought_signature")


def recognises(message: Any) -> bool:
    fields = as_dict(message)
    if not isinstance(fields, Mapping) or not isinstance(fields.get("parts"), list) or fields.get("content"):
        return False
    return not any(isinstance(part, Mapping) and part.keys() & {"type", "part_kind"} for part in fields["parts"])


def decode(message: Any) -> Message:
    fields = as_dict(message)
    # The API takes a content without a role as the user's.
    role = openai_chat.role_of(fields.get("role") or "user")
    parts = blocks.read_blocks(fields["parts"], _read_part)
    parts = openai_chat.as_standing(parts) if role == "system" else parts
    return Message(message, "user" if role == "tool" else role, parts, fields)


def rewrite(message: Any, edits: Edits) -> dict[str, Any]:
    fields = as_dict(message)
    return {**fields, "parts": blocks.edit_blocks(fields["parts"], edits, _edit_part) or [{"text": PLACEHOLDER}]}


def make(role: Role, text: str, like: Any) -> dict[str, Any]:
    return {"role": "model" if role == "assistant" else "user", "parts": [{"text": text}]}


def _read_part(part: Block) -> Part:
    # Without ids, a response names the function that it answers.
    if asked := _first(part, "functionCall", "function_call"):
        return blocks.call_part(_first(asked, "id", "name"), asked.get("name"), asked.get("args"))
    if answer := _first(part, *_RESULT_KEYS):
        response = answer.get("response")
        said = blocks.read_content(response[key] if (key := _wrapper(response)) else response)
        whole = combined("result", [said, *blocks.read_blocks(answer.get("parts"), _read_part)])
        failed = isinstance(response, Mapping) and bool(response.get("error"))
        return whole._replace(answers=str(_first(answer, "id", "name") or ""), failed=failed)
    if file := _first(part, "inlineData", "inline_data", "fileData", "file_data"):
        return blocks.read_block({"type": "media", **file})
    if part.get("text") is not None:
        return Part("thinking", unread=part["text"]) if part.get("thought") else Part("text", part["text"])
    return blocks.opaque_part(part)


def _edit_part(part: Block, change: str | Edit) -> Block:
    if key := next((key for key in _RESULT_KEYS if part.get(key)), None):
        answer = {name: value for name, value in part[key].items() if name != "parts"}
        response = answer.get("response") or {}
        under = _wrapper(response) or ("error" if "error" in response else "output")
        return {**part, key: {**answer, "response": {under: change}}}
    kept = part if part.get("text") is not None else {key: part[key] for key in _SIGNATURE_KEYS if key in part}
    return {**{key: value for key, value in kept.items() if key != "thought"}, "text": change}


def _wrapper(response: object) -> str | None:
    """A response must be an object, so clients wrap a tool's text in one."""
    if not isinstance(response, Mapping) or len(response) != 1:
        return None
    return next((key for key in ("result", "output", "content", "error") if isinstance(response.get(key), str)), None)


def _first(fields: Block, *keys: str) -> Any:
    return next((fields[key] for key in keys if fields.get(key) is not None), None)
