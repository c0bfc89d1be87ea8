"""Gemini's `Content`, in camel or snake case: its parts have no type, and are known by the field that is set."""

from typing import Any

from memtrial.logs.shapes.blocks import Raw, call, first_of, result, text, thinking


def recognises(raw: Raw) -> bool:
    parts = raw.get("parts")
    if not isinstance(parts, list) or raw.get("content") or raw.get("text"):
        return False
    return not any(isinstance(part, dict) and part.keys() & {"type", "part_kind"} for part in parts)


def rewrite(raw: Raw) -> list[Raw]:
    # The API takes a content without a role as the user's.
    return [{**raw, "role": raw.get("role") or "user", "content": [_block(part) for part in raw["parts"]]}]


def _block(part: Any) -> Raw:
    if not isinstance(part, dict):
        return text(part)
    # Without ids, a response names the function that it answers.
    if asked := first_of(part, "functionCall", "function_call"):
        return call(first_of(asked, "id", "name"), asked.get("name"), asked.get("args"))
    if answer := first_of(part, "functionResponse", "function_response"):
        return result(first_of(answer, "id", "name"), _unwrapped(answer.get("response")))
    if file := first_of(part, "inlineData", "inline_data", "fileData", "file_data"):
        name = first_of(file, "displayName", "display_name")
        return {"type": "media", "mime_type": first_of(file, "mimeType", "mime_type"), "filename": name}
    if part.get("text") is not None:
        signature = first_of(part, "thoughtSignature", "thought_signature")
        return thinking(part["text"], signature) if part.get("thought") else text(part["text"])
    return {"type": "server_tool_part", "value": {key: part[key] for key in part if "ignature" not in key}}


def _unwrapped(response: object) -> object:
    """A response must be an object, so clients wrap a tool's text in one."""
    if isinstance(response, dict) and len(response) == 1:
        wrapped = first_of(response, "result", "output", "content")
        return wrapped if isinstance(wrapped, str) else response
    return response
