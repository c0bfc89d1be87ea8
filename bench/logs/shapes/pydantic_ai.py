"""Pydantic AI's `ModelRequest` and `ModelResponse`. One request holds the system prompt, results and a user's words."""

from typing import Any

from memtrial.logs.shapes.blocks import STANDING, Raw, call, result, text, thinking


def recognises(raw: Raw) -> bool:
    return raw.get("kind") in ("request", "response") and isinstance(raw.get("parts"), list)


def rewrite(raw: Raw) -> list[Raw]:
    if raw["kind"] == "response":
        return [{**raw, "role": "assistant", "content": [_reply_block(part) for part in raw["parts"]]}]
    instructions = (
        [{"role": "system", "content": raw["instructions"], STANDING: True}] if raw.get("instructions") else []
    )
    return [*instructions, *({"timestamp": part.get("timestamp"), **_request_part(part)} for part in raw["parts"])]


def _request_part(part: Raw) -> Raw:
    content = part.get("content")
    if part.get("tool_name"):
        return {"role": "user", "content": [result(part.get("tool_call_id"), content)]}
    if part["part_kind"] == "user-prompt" and isinstance(content, list):
        content = [_user_block(item) for item in content]
    return {"role": "system" if part["part_kind"] == "system-prompt" else "user", "content": content}


def _user_block(item: Any) -> Raw:
    if not isinstance(item, dict):
        return text(item)
    if "url" in item or "data" in item:
        return {"type": "media", "mime_type": item.get("media_type") or item.get("kind")}
    return text(item.get("content"))


def _reply_block(part: Raw) -> Raw:
    match part["part_kind"]:
        case "text":
            return text(part["content"])
        case "tool-call":
            return call(part.get("tool_call_id"), part["tool_name"], part.get("args"))
        case "thinking":
            return thinking(part.get("content"), part.get("signature"))
        case "file":
            return _user_block(part["content"])
    return {"type": "server_tool_part", "value": [part.get(key) for key in ("tool_name", "args", "content")]}
