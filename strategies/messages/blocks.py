"""Content blocks, in the shapes that formats share. A block of any other shape is opaque: it is weighed, and kept."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from pydantic import BaseModel

from memtrial.strategies.messages.arguments import canonical_arguments, canonical_json
from memtrial.strategies.messages.message import Edit, Edits, Part, combined
from memtrial.strategies.messages.turn import NO_RULES, PLACEHOLDER, Rules, ToolCall

Block = Mapping[str, Any]
ToolReader = Callable[[Block], Part | None]
"""Finds a format's own calls and results."""
WHOLE = Rules(whole=True)

_TEXT_KINDS = ("text", "input_text", "output_text", "refusal", "text-plain")
_MEDIA = ("image", "screenshot", "file", "document", "audio", "video", "media", "inline_data", "inlineData")
_UNTYPED = ("text", "json", "cachePoint", "toolUse", "toolResult", "reasoningContent", "searchResult", *_MEDIA)
_STANDING = (
    *("compaction", "configuration_update", "tool_reference", "tool_search_tool_result"),
    *("tool_addition", "tool_removal", "toolAddition", "toolRemoval"),
)
_SOURCES = ("document", "search_result", "searchResult")
_CAPTION_KEYS = ("caption", "alt", "alt_text", "title", "transcript", "filename", "displayName", "display_name")
_PAYLOAD_KEYS = frozenset({"text", "source", "base64", "data", "url", "image_url", "file", "file_id", "input_audio"})
_UNBILLED_KEYS = frozenset({"type", "id", "index", "status", "cache_control", "fingerprint"})
_SEALS = ("signature", "redacted")
_RESOURCE_IDS = ("container_id", "file_id", "video_id")
"""Many items may use one of these without needing each other."""
_ENCRYPTED_CHARACTERS_A_TOKEN = 5
"""Base64 takes four characters for three bytes, and a token about four bytes."""
_NUMBERED = "numbered sources"
"""Documents and search results are cited by their place among all of a request's."""


def as_dict(given: Any) -> Any:
    """An SDK's object as the dict that it stands for."""
    if not isinstance(given, BaseModel):
        return given
    # A type that is newer than the SDK comes in the class of another, of which Pydantic would warn.
    return given.model_dump(exclude_none=True, by_alias=True, warnings=False)


def kind_of(block: Block) -> str:
    """Bedrock's and Gemini's blocks have no type, and are known by their key."""
    return str(block.get("type") or block.get("content_type") or next(iter(block), ""))


def read_blocks(content: Any, read_tool: ToolReader = lambda _: None) -> list[Part]:
    """A message's content. Each part's place is its block's index."""
    if content is None:
        return []
    if not isinstance(content, list | tuple):
        return (
            [read_content(content)._replace(place=0)]
            if not isinstance(content, str)
            else [Part("text", content, place=0)]
        )
    parts = []
    for place, block in enumerate(map(as_dict, content)):
        if isinstance(block, Mapping) and kind_of(block) == "non_standard":
            block = block.get("value")
        if not isinstance(block, Mapping):
            parts.append(Part("text", "" if block is None else str(block), place=place))
        elif "cachePoint" not in block:
            parts.append((read_tool(block) or read_block(block))._replace(place=place))
    return parts


def read_content(content: Any) -> Part:
    """All of it as one part. A tool may return any value, such as records that merely have a `type`."""
    if content is None or isinstance(content, str):
        return combined("text", [Part("text", content or "")])
    listed = [as_dict(item) for item in content] if isinstance(content, list | tuple) else [as_dict(content)]
    if _are_blocks(listed):
        return combined("text", read_blocks(listed))
    return combined("text", [Part("text", canonical_json(content))])


def result_part(call_id: object, content: Any, *, failed: object = False) -> Part:
    return read_content(content)._replace(kind="result", answers=str(call_id or ""), failed=bool(failed))


def call_part(call_id: object, name: object, arguments: object, caller: object = None) -> Part:
    """`caller` names the program that made the call, if one did."""
    call = ToolCall(str(call_id or ""), str(name or ""), canonical_arguments(arguments))
    return Part("call", call=call, rules=Rules(needs=needs) if (needs := _ids(caller)) else NO_RULES)


def read_block(block: Block) -> Part:
    kind = kind_of(block)
    if kind in ("thinking", "redacted_thinking", "reasoning", "reasoning_content", "reasoningContent"):
        return _thinking(block, kind)
    if kind == "json" and "json" in block:
        return Part("text", canonical_json(block["json"]))
    if kind in _TEXT_KINDS and isinstance(text := block.get("text", block.get("refusal", "")), str | None):
        if text or kind != "text-plain":
            return Part("text", text or "", cites=cited(block.get("citations")))
    elif kind in _SOURCES:
        return _source(block, kind)
    if _is_media(kind):
        return _attachment(block, kind)
    return opaque_part(block)


def opaque_part(block: Block) -> Part:
    """It goes out as it came, with whatever shares its ids."""
    kind, nested = kind_of(block), list(_nested(block))
    own = block[kind] if len(block) == 1 and isinstance(block.get(kind), Mapping) else block
    standing = kind in _STANDING or "tools" in block
    rules = Rules(standing, True, _ids(own), _ids(block.get("caller")))
    if kind == "image_generation_call":
        return Part("opaque", "[image]", attachments=1, rules=rules)
    encrypted = sum(len(str(value)) for node in nested for key, value in node.items() if key.startswith("encrypted"))
    sources = [str(node["url"]) for node in nested if "url" in node]
    sources += [_NUMBERED] * any(kind_of(node) in _SOURCES for node in nested)
    return Part(
        "opaque",
        unread=billed_text(block),
        attachments=sum(map(_holds_media, nested)),
        encrypted_tokens=encrypted // _ENCRYPTED_CHARACTERS_A_TOKEN,
        rules=rules,
        sources=tuple(sources),
    )


def cited(citations: object) -> tuple[str, ...]:
    if not isinstance(citations, list):
        return ()
    urls = ([str(node["url"]) for node in _nested(as_dict(citation)) if node.get("url")] for citation in citations)
    return tuple(name for found in urls for name in found or [_NUMBERED])


def billed_text(node: object) -> str:
    """The values in a block of any shape, without its ids, signatures, ciphers and images."""
    if isinstance(node, Mapping):
        node = [] if _holds_media(node) else [value for key, value in node.items() if _is_billed(str(key))]
    if isinstance(node, list | tuple):
        return "\n".join(filter(None, map(billed_text, node)))
    return "" if node is None else str(node)


def edit_blocks(content: Any, edits: Edits, edit: Callable[[Block, str | Edit], Any] | None = None) -> Any:
    """Content that `read_blocks` read."""
    if not isinstance(content, list | tuple):
        new = edits.get(0, content)
        return "" if isinstance(new, Edit) else new
    edited = []
    for place, block in enumerate(content):
        change = edits.get(place)
        if change is None:
            edited.append(block)
        elif change is not Edit.DROP:
            edited.append(change if isinstance(block, str) else (edit or edit_text)(as_dict(block), change))
    return edited


def edit_text(block: Block, change: str | Edit) -> Block:
    """A text block keeps its other fields, except those that point into its old text."""
    kept = {key: value for key, value in block.items() if key != "citations"}
    if isinstance(change, Edit):
        return kept
    if (kind := kind_of(block)) not in _TEXT_KINDS[:-1]:
        # Chat Completions has an `input_audio` too, which holds its data under that key.
        return {"type": "input_text" if kind.startswith("input_") and kind not in block else "text", "text": change}
    emptied: dict[str, Any] = {key: [] for key in ("annotations", "logprobs") if key in block}
    return {**kept, **emptied, "refusal" if "refusal" in block else "text": change}


def as_content(edited: Any, *, has_calls: bool) -> Any:
    """Text alone is a string, which every dialect takes. None takes a message that says nothing."""
    only = edited[0] if isinstance(edited, list) and len(edited) == 1 else None
    if isinstance(only, Mapping) and only.keys() == {"type", "text"} and only["type"] == "text":
        return only["text"]
    return edited or ("" if has_calls else PLACEHOLDER)


def _thinking(block: Block, kind: str) -> Part:
    seals = (value for node in _nested(block) for key, value in node.items() if key.startswith(_SEALS))
    signed = kind == "redacted_thinking" or any(seals)
    # OpenAI refuses an item's id without the reasoning that came with it.
    return Part("thinking", unread=billed_text(block), signed=signed, rules=WHOLE if block.get("id") else NO_RULES)


def _source(block: Block, kind: str) -> Part:
    """A document or a search result. It is read if it was given as text."""
    own = block if "type" in block else block[kind]
    source = own["source"] if isinstance(own.get("source"), Mapping) else own
    part = read_content(
        source.get("data") if source.get("type") == "text" else source.get("text") or source.get("content")
    )
    if not part.text and kind != "document":
        return opaque_part(block)
    # An attachment's title is in its text.
    described = billed_text([own.get("context"), own.get("title") if part.text else None])
    part = part if part.text else _attachment(block, kind)
    return part._replace(unread=part.unread + described, sources=(_NUMBERED,))


def _attachment(block: Block, kind: str) -> Part:
    nested = [block, *(value for value in block.values() if isinstance(value, Mapping))]
    described = " ".join([kind, *(str(part.get("mime_type") or part.get("mimeType") or "") for part in nested)])
    noun = next(
        (noun for noun in ("image", "audio", "video") if noun in described.replace("screenshot", "image")), "file"
    )
    caption = next((part[key] for key in _CAPTION_KEYS for part in nested if part.get(key)), None)
    return Part("attachment", f"[{noun}: {caption}]" if caption else f"[{noun}]", attachments=1)


def _is_media(kind: str) -> bool:
    return kind == "text-plain" or (
        any(noun in kind for noun in _MEDIA) and "_call" not in kind and "tool_" not in kind
    )


def _holds_media(node: Block) -> bool:
    return node.get("type") in ("base64", "input_image", "computer_screenshot") or "bytes" in node


def _is_billed(key: str) -> bool:
    return not (
        key in _UNBILLED_KEYS or key.startswith("encrypted") or key.lower().endswith("signature") or _is_id(key)
    )


def _is_id(key: str) -> bool:
    return key == "id" or key.endswith(("_id", "Id"))


def _ids(node: object) -> tuple[str, ...]:
    fields = node.items() if isinstance(node, Mapping) else ()
    return tuple(str(value) for key, value in fields if value and _is_id(str(key)) and key not in _RESOURCE_IDS)


def _nested(node: object) -> Iterator[Block]:
    if isinstance(node, Mapping):
        yield node
        node = list(node.values())
    if isinstance(node, list | tuple):
        for inner in node:
            yield from _nested(inner)


def _is_block(item: object) -> bool:
    if not isinstance(item, Mapping):
        return False
    kind = kind_of(item)
    if not (item.get("type") or item.get("content_type")):
        return (
            len(item) == 1
            and kind in _UNTYPED
            and (kind == "json" or isinstance(item[kind], str if kind == "text" else Mapping))
        )
    known = (*_MEDIA, "text", "refusal", "tool_", "_call", "thinking", "reasoning", "search_result", "non_standard")
    return any(word in kind for word in known)


def _are_blocks(items: Sequence[Any]) -> bool:
    if all(isinstance(item, str) or _is_block(item) for item in items):
        return True
    unmistakable = filter(_is_block, items)
    return any(item.keys() & _PAYLOAD_KEYS or kind_of(item) not in ("text", *_MEDIA) for item in unmistakable)
