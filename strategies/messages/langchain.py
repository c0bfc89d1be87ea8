"""LangChain's messages, as objects or as the dicts that it stores. Their content may hold any provider's blocks."""

from collections.abc import Mapping
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage

from memtrial.strategies.messages import anthropic, bedrock, blocks, openai_chat, openai_responses
from memtrial.strategies.messages.arguments import as_object
from memtrial.strategies.messages.blocks import Block
from memtrial.strategies.messages.message import Edits, Message, Part
from memtrial.strategies.messages.turn import Role, Turn

_ENVELOPES = ("data", "kwargs")
_STANDARD_CALLS = ("tool_call", "invalid_tool_call", "tool_call_chunk")


def recognises(message: Any) -> bool:
    if isinstance(message, BaseMessage):
        return True
    return (
        isinstance(message, Mapping) and "type" in message and "role" not in message and "content" in _fields(message)
    )


def decode(message: Any) -> Message:
    fields = _fields(message)
    extra = {**(fields.get("additional_kwargs") or {}), **({"name": fields["name"]} if fields.get("name") else {})}
    role = _role(message)
    if role == "tool":
        call_id = fields.get("tool_call_id") or fields.get("name")
        result = blocks.result_part(call_id, fields["content"], failed=fields.get("status") == "error")
        # Such a result is sent as an item of its own kind, which takes no text.
        is_typed = str(extra.get("type")).endswith("_output")
        rules = blocks.WHOLE if is_typed else result.rules
        return Message(message, role, [result._replace(place=0, rules=rules)], extra)
    parts = _with_listed_calls(
        [*blocks.read_blocks(fields["content"], _read_tool), *openai_chat.side_parts(extra)], fields
    )
    if str((fields.get("response_metadata") or {}).get("model_provider")).startswith("google"):
        # Gemini signs its thinking too, but binds it to nothing.
        parts = [part._replace(signed=False) for part in parts]
    return Message(message, role, openai_chat.as_instruction(parts, extra) if role == "system" else parts, extra)


def rewrite(message: Any, edits: Edits) -> Any:
    fields = _fields(message)
    update: dict[str, Any] = {}
    if fields["content"]:
        content = (
            edits[0] if _role(message) == "tool" else blocks.edit_blocks(fields["content"], edits, anthropic.edit_block)
        )
        update["content"] = blocks.as_content(content, has_calls=bool(fields.get("tool_calls")))
    if "additional_kwargs" in fields:
        update["additional_kwargs"] = openai_chat.with_side_edits(fields["additional_kwargs"], edits)
    if isinstance(message, BaseMessage):
        return message.model_copy(update=update)
    envelope = next((key for key in _ENVELOPES if key in message), None)
    return {**message, **({envelope: {**fields, **update}} if envelope else update)}


def make(role: Role, text: str, like: Any) -> BaseMessage:
    if role != "assistant":
        return HumanMessage(text)
    needs_reasoning = openai_chat.REASONING in getattr(like, "additional_kwargs", ())
    return AIMessage(text, additional_kwargs={openai_chat.REASONING: ""} if needs_reasoning else {})


def to_message(turn: Turn) -> AnyMessage:
    stamps = {"timestamp": turn.time and turn.time.isoformat(), "visit": turn.visit}
    fields: dict[str, Any] = {
        "id": turn.id,
        "content": f"{turn.speaker}: {turn.text}" if turn.speaker else turn.text,
        "additional_kwargs": {**turn.tags, **{name: value for name, value in stamps.items() if value}},
    }
    if turn.role == "tool":
        return ToolMessage(**fields, tool_call_id=turn.tool_call_id)
    if turn.role == "assistant":
        calls = [{"id": call.id, "name": call.name, "args": as_object(call.arguments)} for call in turn.tool_calls]
        return AIMessage(**fields, tool_calls=calls)
    return SystemMessage(**fields) if turn.role == "system" else HumanMessage(**fields)


def _fields(message: Any) -> Mapping[str, Any]:
    if isinstance(message, BaseMessage):
        return vars(message)
    fields: Mapping[str, Any] = next(
        (message[key] for key in _ENVELOPES if isinstance(message.get(key), Mapping)), message
    )
    return fields


def _role(message: Any) -> Role:
    fields = _fields(message)
    written = fields.get("role") or fields.get("type") or message["type"]
    if written == "constructor":
        written = message["id"][-1]
    return openai_chat.role_of(str(written).removesuffix("Chunk").removesuffix("Message"))


def _read_tool(block: Block) -> Part | None:
    if block.get("type") in _STANDARD_CALLS:
        return blocks.call_part(block.get("id"), block.get("name"), block.get("args"))
    return anthropic.read_tool(block) or openai_responses.read_tool(block) or bedrock.read_tool(block)


def _with_listed_calls(parts: list[Part], fields: Mapping[str, Any]) -> list[Part]:
    """`tool_calls` repeats the content's calls, and is what is sent. A malformed call has its result too."""
    listed = [*(fields.get("tool_calls") or ()), *(fields.get("invalid_tool_calls") or ())]
    if not listed:
        raw = {
            key: value
            for key, value in (fields.get("additional_kwargs") or {}).items()
            if key.endswith(("_calls", "_call"))
        }
        return (
            [*parts, *openai_chat.decode({"role": "assistant", **raw}).parts]
            if raw and not any(part.call for part in parts)
            else parts
        )
    rules = {part.call.id: part.rules for part in parts if part.call}
    calls = [blocks.call_part(call.get("id"), call.get("name"), call.get("args")) for call in listed]
    ids = {str(call.get("id") or "") for call in listed}
    others = [part for part in parts if not (part.call and part.call.id in ids)]
    return [*others, *(part._replace(rules=rules.get(part.call.id, part.rules)) for part in calls if part.call)]
