"""LlamaIndex's `ChatMessage`: `blocks` or `content`, with calls and a result's id among `additional_kwargs`."""

from memtrial.logs.shapes.blocks import Raw, call, text, thinking


def recognises(raw: Raw) -> bool:
    if "role" not in raw or "type" in raw:
        return False
    extra = raw.get("additional_kwargs")
    has_tools = isinstance(extra, dict) and bool(extra.keys() & {"tool_calls", "tool_call_id"})
    return has_tools or (isinstance(raw.get("blocks"), list) and not raw.get("content") and not raw.get("text"))


def rewrite(raw: Raw) -> list[Raw]:
    extra = raw.get("additional_kwargs") or {}
    tools = {key: raw.get(key) or extra.get(key) for key in ("tool_calls", "tool_call_id")}
    return [{**raw, **tools, "content": raw.get("content") or [_block(block) for block in raw.get("blocks") or []]}]


def _block(block: Raw) -> Raw:
    match kind := block.get("block_type"):
        case "text":
            return text(block["text"])
        case "tool_call":
            return call(block.get("tool_call_id"), block["tool_name"], block.get("tool_kwargs"))
        case "thinking":
            return thinking(block.get("content"))
        case "cache":
            return text("")
        case "image" | "audio" | "video" | "document":
            return {"type": "media", "mime_type": kind, "title": block.get("title")}
    return {"type": "server_tool_part", "value": block}
