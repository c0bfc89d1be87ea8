"""A message's content, as a string or as any provider's blocks, reduced to text and a count of attachments."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

_INLINE_FILE = re.compile(r"data:[\w.+-]+/[\w.+-]+;base64,[A-Za-z0-9+/=]{64,}")
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")
_ATTACHMENT_KINDS = ("image", "file", "document", "audio", "video")
_CAPTION_KEYS = ("caption", "alt", "alt_text", "title", "transcript", "filename")
_TOOL_BLOCKS = ("tool_use", "tool_call", "tool_result")
_UNSEEN_BLOCKS = ("thinking", "redacted_thinking", "reasoning")


@dataclass
class Content:
    text: str = ""
    attachments: int = 0
    left_out: list[str] = field(default_factory=list)
    """The types of blocks that a later request would not send again."""


def canonical_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def read_content(content: object) -> Content:
    read = Content()
    is_blocks = isinstance(content, list) and all(isinstance(block, str) or _is_block(block) for block in content)
    blocks: Any = content if is_blocks else [content]
    text = "\n".join(filter(None, (_block_text(block, read) for block in blocks)))
    text, inline = _INLINE_FILE.subn("[file]", text)
    read.attachments += inline
    # Half of an emoji, left by a cut, is not text that a tokenizer accepts.
    read.text = (text if text.isascii() else _LONE_SURROGATE.sub("\ufffd", text)).replace("\r\n", "\n").strip()
    return read


def _is_block(block: object) -> bool:
    """A tool's result may be a list of records that merely have a `type`."""
    if not isinstance(block, dict):
        return False
    kind = str(block.get("type") or block.get("content_type") or "")
    known = (*_ATTACHMENT_KINDS, "text", "refusal", "tool_", "thinking", "reasoning")
    return any(word in kind for word in known) or block.keys() == {"text"}


def _block_text(block: Any, read: Content) -> str:
    if block is None or isinstance(block, str):
        return block or ""
    if not _is_block(block):
        return canonical_json(block)
    kind = str(block.get("type") or block.get("content_type") or "text")
    nested = [block, *(value for value in block.values() if isinstance(value, dict))]
    if kind in _TOOL_BLOCKS:
        return ""
    if kind not in _UNSEEN_BLOCKS and isinstance(text := block.get("text") or block.get("refusal"), str):
        return text
    if plain := next((part["data"] for part in nested if part.get("type") == "text" and part.get("data")), None):
        return str(plain)
    if noun := next((noun for noun in _ATTACHMENT_KINDS if noun in kind), None):
        read.attachments += 1
        caption = next((part[key] for key in _CAPTION_KEYS for part in nested if part.get(key)), None)
        noun = noun.replace("document", "file")
        return f"[{noun}: {caption}]" if caption else f"[{noun}]"
    if "text" not in kind:
        read.left_out.append(kind)
    return ""
