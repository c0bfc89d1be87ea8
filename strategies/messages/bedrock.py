"""Amazon Bedrock's Converse API: a role with content, whose blocks have one key and no type."""

from collections.abc import Iterator, Mapping
from typing import Any

from memtrial.strategies.messages import blocks, openai_chat
from memtrial.strategies.messages.blocks import Block
from memtrial.strategies.messages.message import Edit, Edits, Message, Part
from memtrial.strategies.messages.turn import PLACEHOLDER, Role


def recognises(message: Any) -> bool:
    if not isinstance(message, Mapping) or str(message.get("role")).lower() not in ("user", "assistant", "system"):
        return False
    content = message.get("content")
    return isinstance(content, list) and bool(content) and all(map(_is_block, content))


def decode(message: Any) -> Message:
    # The results of the provider's own tools stand in its reply.
    is_reply = openai_chat.role_of(message["role"]) == "assistant"
    return openai_chat.decode(message, lambda block: None if is_reply and "toolResult" in block else read_tool(block))


def rewrite(message: Any, edits: Edits) -> dict[str, Any]:
    content = blocks.edit_blocks(message["content"], edits, edit_block)
    is_empty = all("cachePoint" in block for block in content)
    return {**message, "content": [{"text": PLACEHOLDER}, *content] if is_empty else content}


def make(role: Role, text: str, like: Any) -> dict[str, Any]:
    return {"role": role, "content": [{"text": text}]}


def read_tool(block: Block) -> Part | None:
    if (asked := block.get("toolUse")) and asked.get("type") != "server_tool_use":
        return blocks.call_part(asked.get("toolUseId"), asked.get("name"), asked.get("input"))
    if answer := block.get("toolResult"):
        return blocks.result_part(
            answer.get("toolUseId"), answer.get("content"), failed=answer.get("status") == "error"
        )
    if citing := block.get("citationsContent"):
        return Part("text", _cited_text(citing), cites=blocks.cited(citing.get("citations")))
    if guarded := block.get("guardContent", {}).get("text"):
        # As plain text, it would pass the guardrail unread.
        return Part("text", guarded["text"], rules=blocks.WHOLE)
    return None


def edit_block(block: Block, change: str | Edit) -> Block:
    if "toolResult" in block:
        return {**block, "toolResult": {**block["toolResult"], "content": [{"text": change}]}}
    return {"text": _cited_text(block["citationsContent"]) if isinstance(change, Edit) else change}


def cache_lives(messages: Any) -> Iterator[str]:
    points = (block["cachePoint"] for message in messages for block in message["content"] if "cachePoint" in block)
    return (point.get("ttl", "5m") for point in points)


def with_cache_mark(content: Any, life: str) -> list[Any] | None:
    """Only some models take a `ttl`, so the default life goes unsaid."""
    point = {"type": "default", **({} if life == "5m" else {"ttl": life})}
    return None if "cachePoint" in content[-1] else [*content, {"cachePoint": point}]


def _cited_text(citing: Block) -> str:
    return "".join(piece.get("text", "") for piece in citing.get("content", ()))


def _is_block(block: object) -> bool:
    return isinstance(block, Mapping) and len(block) == 1 and "type" not in block
