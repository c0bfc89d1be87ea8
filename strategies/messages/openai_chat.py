"""OpenAI's Chat Completions, and any other message that is a role with content."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from memtrial.strategies.messages import blocks
from memtrial.strategies.messages.blocks import ToolReader, as_dict
from memtrial.strategies.messages.message import Edit, Edits, Message, Part
from memtrial.strategies.messages.turn import Role, Rules

ROLES: dict[str, Role] = {
    **{"user": "user", "human": "user", "system": "system", "developer": "system"},
    **{"tool": "tool", "function": "tool"},
}
REASONING = "reasoning_content"
"""DeepSeek asks for it in every assistant message of a request with tools."""
_SETTINGS = Rules(standing=True, whole=True)
_WHAT_IS_SAID = frozenset({"content", "tool_calls", "function_call", "refusal", "audio", "output_config", "tools"})


def recognises(message: Any) -> bool:
    fields = as_dict(message)
    return (
        isinstance(fields, Mapping) and "role" in fields and (len(fields) == 1 or bool(_WHAT_IS_SAID & fields.keys()))
    )


def decode(message: Any, read_tool: ToolReader = lambda _: None) -> Message:
    fields = as_dict(message)
    role = role_of(fields["role"])
    if role == "tool" and not _holds_its_ids(fields):
        call_id = fields.get("tool_call_id") or (fields.get("name") if fields["role"] == "function" else "")
        return Message(message, role, [blocks.result_part(call_id, fields.get("content"))._replace(place=0)], fields)
    parts = [*blocks.read_blocks(fields.get("content"), read_tool), *side_parts(fields)]
    for call in map(as_dict, fields.get("tool_calls") or ()):
        asked = call.get("function") or call.get("custom") or call
        arguments = next((asked[key] for key in ("arguments", "input", "args") if key in asked), None)
        parts.append(blocks.call_part(call.get("id"), asked.get("name"), arguments))
    if legacy := as_dict(fields.get("function_call")):
        parts.append(blocks.call_part(legacy["name"], legacy["name"], legacy.get("arguments")))
    return Message(message, role, as_instruction(parts, fields) if role == "system" else parts, fields)


def rewrite(message: Any, edits: Edits, edit: Any = None) -> dict[str, Any]:
    fields = with_side_edits(as_dict(message), edits)
    if fields.get("content"):
        is_result = role_of(fields["role"]) == "tool"
        content = edits[0] if is_result else blocks.edit_blocks(fields["content"], edits, edit)
        fields["content"] = blocks.as_content(content, has_calls=bool(fields.get("tool_calls")))
    return fields


def make(role: Role, text: str, like: Any) -> dict[str, Any]:
    needs_reasoning = role == "assistant" and isinstance(fields := as_dict(like), Mapping) and REASONING in fields
    return {"role": role, "content": text, **({REASONING: ""} if needs_reasoning else {})}


def role_of(written: object) -> Role:
    return ROLES.get(str(written).lower(), "assistant")


def as_instruction(parts: list[Part], fields: Mapping[str, Any]) -> list[Part]:
    """Claude shows the text of a system message with `clear_at` for one turn only. Its settings last."""
    if fields.get("output_config") or fields.get("tools"):
        return [*parts, Part("opaque", unread=blocks.billed_text(fields.get("tools")), rules=_SETTINGS)]
    return parts if fields.get("clear_at") == "next_user_message" else as_standing(parts)


def as_standing(parts: list[Part]) -> list[Part]:
    """An instruction holds for the rest of the thread."""
    marked = [part._replace(rules=replace(part.rules, standing=True)) for part in parts]
    return marked or [Part("opaque", rules=_SETTINGS)]


def side_parts(fields: Mapping[str, Any]) -> list[Part]:
    """What a reply has beside its content."""
    parts = []
    if isinstance(refusal := fields.get("refusal"), str) and refusal:
        read, unread = ("", refusal) if fields.get("content") else (refusal, "")
        parts.append(Part("text", read, unread, place="refusal"))
    if isinstance(audio := fields.get("audio"), Mapping) and not fields.get("content"):
        said = audio.get("transcript")
        parts.append(Part("opaque", said or "[audio]", attachments=0 if said else 1, rules=blocks.WHOLE))
    if REASONING in fields:
        parts.append(Part("thinking", unread=str(fields[REASONING] or ""), place=REASONING))
    return parts


def with_side_edits(fields: Mapping[str, Any], edits: Edits) -> dict[str, Any]:
    changed = {key: edits[key] for key in ("refusal", REASONING) if key in edits}
    return {**fields, **{key: "" if isinstance(new, Edit) else new for key, new in changed.items()}}


def _holds_its_ids(fields: Mapping[str, Any]) -> bool:
    """A tool's message in a dialect that names the calls inside its blocks. These are opaque, and tied by their ids."""
    content = fields.get("content")
    if fields.get("tool_call_id") or not isinstance(content, list):
        return False
    return any(part.rules.ids for part in blocks.read_blocks(content))
