"""Anthropic's Messages: a role with content, whose blocks also hold the calls and their results."""

from collections.abc import Iterator, Mapping
from typing import Any

from memtrial.strategies.messages import blocks, openai_chat
from memtrial.strategies.messages.blocks import Block, as_dict
from memtrial.strategies.messages.message import Edit, Edits, Message, Part

CACHE_KEY = "cache_control"
_MARKABLE = ("text", "tool_result", "image", "document")


def recognises(message: Any) -> bool:
    """One without tool traffic reads the same as a chat message."""
    fields = as_dict(message)
    content = fields.get("content") if isinstance(fields, Mapping) and "role" in fields else None
    return isinstance(content, list | tuple) and any(map(_is_tool_traffic, map(as_dict, content)))


def decode(message: Any) -> Message:
    return openai_chat.decode(message, read_tool)


def rewrite(message: Any, edits: Edits) -> dict[str, Any]:
    return openai_chat.rewrite(message, edits, edit_block)


make = openai_chat.make


def read_tool(block: Block) -> Part | None:
    if block.get("type") == "tool_use":
        return blocks.call_part(block.get("id"), block.get("name"), block.get("input"), block.get("caller"))
    if block.get("type") == "tool_result":
        return blocks.result_part(block.get("tool_use_id"), block.get("content"), failed=block.get("is_error"))
    return None


def edit_block(block: Block, change: str | Edit) -> Block:
    return {**block, "content": change} if block.get("type") == "tool_result" else blocks.edit_text(block, change)


def cache_lives(node: Any) -> Iterator[str]:
    """Of the marks on blocks, and on the blocks inside them. Arguments and schemas are not searched."""
    node = as_dict(node)
    if isinstance(node, list | tuple):
        for item in node:
            yield from cache_lives(item)
    elif isinstance(node, Mapping):
        if isinstance(node.get(CACHE_KEY), Mapping):
            yield node[CACHE_KEY].get("ttl", "5m")
        yield from cache_lives(node.get("content"))


def with_cache_mark(content: Any, life: str) -> list[Any] | None:
    """None if it has a mark at its end already, or no block that takes one."""
    marked = [{"type": "text", "text": content}] if isinstance(content, str) else list(content or ())
    for index in reversed(range(len(marked))):
        block = as_dict(marked[index])
        if not isinstance(block, Mapping) or block.get("type") not in _MARKABLE:
            continue
        if any(cache_lives(block)):
            return None
        if block["type"] != "text" or str(block.get("text") or "").strip():
            marked[index] = {**block, CACHE_KEY: {"type": "ephemeral", "ttl": life}}
            return marked
    return None


def _is_tool_traffic(block: object) -> bool:
    return isinstance(block, Mapping) and block.get("type") in ("tool_use", "tool_result")
