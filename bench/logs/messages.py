"""One message in OpenAI's, Anthropic's, LangChain's or ShareGPT's shape, one of `shapes`, or a table's row."""

import json
from dataclasses import dataclass, field
from typing import Any

from memtrial.logs.columns import Columns, plain_name
from memtrial.logs.json_records import parse
from memtrial.logs.limits import MESSAGE_CHARACTERS, BadRecord
from memtrial.logs.shapes import beside
from memtrial.logs.shapes.blocks import JOINS, REPLY, STANDING, steps, with_lower_case_types
from memtrial.logs.shapes.registry import shape_of
from memtrial.logs.usage import read_usage
from memtrial.schema.dialogue import Notes, Usage
from memtrial.schema.settings import Settings
from memtrial.strategies import ToolCall
from memtrial.strategies.messages.arguments import canonical_json
from memtrial.strategies.messages.blocks import read_blocks, read_content
from memtrial.strategies.messages.turn import APPLICATION_TAGS, Role, name_tag
from memtrial.strategies.text.words import fold

_ROLE_NAMES: dict[Role, str] = {
    "user": "user human customer client visitor usr humanmessage 用户 客户 顾客 买家 访客 人类",
    "assistant": "assistant ai gpt chatgpt bot chatbot agent model function_call aimessage aimessagechunk "
    "助手 助理 客服 机器人 坐席 智能助手 ai助手",
    "system": "system developer systemmessage 系统",
    "tool": "tool function observation function_response toolmessage functionmessage 工具 函数",
}
_INSTEAD_OF_TEXT = frozenset({"refusal", "audio", "function_call"})
_TAG_HOLDERS = ("tags", "metadata", "additional_kwargs")

Raw = dict[str, Any]


@dataclass
class Message:
    role: Role
    text: str = ""
    calls: list[ToolCall] = field(default_factory=list)
    call_id: str | None = None
    attachments: int = 0
    id: str | None = None
    time: object = None
    """As it was written."""
    visit: str | None = None
    tags: dict[str, str] = field(default_factory=dict)
    topic: str | None = None
    usage: Usage | None = field(default=None, compare=False)
    opaque: str = ""
    joins: str | None = None
    """For a piece of a reply: `previous` or `next`, the assistant's message that it is one with."""
    reply: str | None = None
    """The id that the pieces of one reply share."""
    standing: bool = False
    """Instructions that are written again with every request, but sent once."""


class MessageReader:
    def __init__(self, settings: Settings, notes: Notes) -> None:
        self.columns = Columns(settings.columns)
        self._notes = notes
        self._format = settings.format
        self._topic = settings.topic and plain_name(settings.topic)
        self._roles = {name: role for role, names in _ROLE_NAMES.items() for name in names.split()}
        self._roles |= {fold(name).strip(): role for name, role in settings.roles.items()}

    def flat(self, raw: object) -> Raw | None:
        """The message with LangChain's envelope removed, or None if this is no message."""
        if not isinstance(raw, dict):
            return None
        if shape_of(raw):
            return raw
        inner = raw.get("data") or raw.get("kwargs") or raw
        if "role" not in raw and isinstance(inner, dict) and "content" in inner and "type" in raw:
            if self._format not in (None, "langchain"):
                return None
            extra = inner.get("additional_kwargs") or {}
            stamps = {key: extra[key] for key in ("timestamp", "visit", "function_call", "audio") if key in extra}
            calls = inner.get("tool_calls") or extra.get("tool_calls")
            return {
                **stamps,
                **inner,
                "tool_calls": calls,
                "role": inner.get("role") or inner.get("type") or raw["type"],
            }
        required = {"openai": "role", "anthropic": "role", "sharegpt": "from", "langchain": "type"}.get(
            self._format or ""
        )
        return raw if "role" in self.columns.keys(raw) and (required is None or required in raw) else None

    def read(self, raw: object) -> list[Message]:
        """Usually one message, but Anthropic puts tool results inside a user's."""
        if (flat := self.flat(raw)) is None:
            raise BadRecord(f"not a message with a role: {raw!r:.80}")
        messages = []
        for chat in shape.rewrite(flat) if (shape := shape_of(flat)) else [flat]:
            keys = self.columns.keys(chat)
            is_reply = self.role_of(chat.get(keys.get("role", ""))) == "assistant"
            has_blocks = isinstance(chat.get(keys.get("text", "")), list)
            for step in steps(chat, keys["text"]) if is_reply and has_blocks else [chat]:
                messages += self._read_chat(step)
        return messages or [Message("user")]

    def is_shaped(self, raw: Raw) -> bool:
        return shape_of(raw) is not None

    def has_content(self, flat: Raw | None) -> bool:
        """Whether it is more than a record with a role, as a list of accounts has."""
        if flat is None:
            return False
        said = self.columns.keys(flat).keys() & {"text", "tool_calls"} or flat.keys() & _INSTEAD_OF_TEXT
        return bool(said) or self.is_shaped(flat)

    def role_of(self, written: object) -> Role | None:
        return self._roles.get(fold(str(written)).strip())

    def _read_chat(self, flat: Raw) -> list[Message]:
        keys = self.columns.keys(flat)
        values = {name: flat[key] for name, key in keys.items() if flat[key] not in (None, "")}
        written = fold(str(values.get("role", ""))).strip()
        if written not in self._roles:
            raise BadRecord(f"unknown role {written[:40]!r}: say what it is, as in --role '{written[:40]}=user'")
        written_calls = [values.get("tool_calls") or flat.get("function_call")]
        calls = _calls(written_calls[0])
        if written == "function_call":
            written_calls.append(values.pop("text", None))
            calls += _calls(written_calls[-1])
        elif "text" not in keys and not calls and not flat.keys() & {"refusal", "audio"}:
            raise BadRecord(f"no text field, only {', '.join(flat):.200}: name it with --column text=NAME")
        if "date" in values and keys["date"] != keys["time"] and len(str(values.get("time", ""))) <= len("12:00:00 pm"):
            values["time"] = f"{values['date']} {values.get('time', '')}"
        content = with_lower_case_types(beside.with_text(values.get("text", flat.get("refusal")), flat))
        blocks = [block for block in content if isinstance(block, dict)] if isinstance(content, list) else []
        # LangChain repeats Anthropic's tool_use blocks in tool_calls.
        if not calls:
            written_calls.append([block for block in blocks if block.get("type") in ("tool_use", "tool_call")])
            calls = _calls(written_calls[-1])

        results = [block for block in blocks if block.get("type") == "tool_result"]
        messages = [self._with_content("tool", block.get("content"), block.get("tool_use_id")) for block in results]
        own = self._with_content(self._roles[written], content, values.get("tool_call_id"))
        own.calls, own.id = calls if own.role == "assistant" else [], _text_of(values.get("id"))
        if own.role == "assistant":
            own.usage = read_usage(flat, self._notes)
        if own.calls:
            # Data URIs, which are taken out of the arguments.
            own.opaque += read_content(canonical_json(written_calls)).unread
        elif not own.text and blocks and all(part.kind == "thinking" for part in read_blocks(blocks)):
            # Reasoning that led to nothing is not sent again.
            own.opaque = ""
        own.joins = "previous" if flat.get("from") == "function_call" else flat.get(JOINS)
        own.reply, own.standing = _text_of(flat.get(REPLY)), bool(flat.get(STANDING))
        if own.calls and results:
            messages.insert(0, own)
        elif own.text or own.attachments or own.opaque or not results:
            messages.append(own)
        tags, topic = self.labels(flat)
        # A column called "name" may already serve as something else.
        name = None if "name" in (self._topic, *keys.values()) else _text_of(flat.get("name"))
        for message in messages:
            message.time, message.visit = values.get("time"), _text_of(values.get("visit"))
            message.tags, message.topic = tags | name_tag(message.role, name), topic
        return messages

    def labels(self, flat: Raw) -> tuple[dict[str, str], str | None]:
        """The application's tags, and the topic. The topic is a label, so it is never among the tags."""
        holders = [flat, *(flat[name] for name in _TAG_HOLDERS if isinstance(flat.get(name), dict))]
        found = {plain_name(str(key)): value for holder in holders for key, value in holder.items()}
        topic = _text_of(found.pop(self._topic, None)) if self._topic else None
        return {name: text for name in APPLICATION_TAGS if (text := _text_of(found.get(name)))}, topic

    def _with_content(self, role: Role, content: object, call_id: object) -> Message:
        read = read_content(content)
        if len(read.text) > MESSAGE_CHARACTERS:
            raise BadRecord(f"a message has {len(read.text):,} characters; the limit is {MESSAGE_CHARACTERS:,}")
        return Message(role, read.text, call_id=_text_of(call_id), attachments=read.attachments, opaque=read.unread)


def _text_of(value: object) -> str | None:
    text = ", ".join(map(str, value)) if isinstance(value, list) else "" if value is None else str(value)
    return read_content(text).text or None


def _calls(written: object) -> list[ToolCall]:
    if isinstance(written, str) and isinstance(written := parse(written), BadRecord):
        raise BadRecord(f"a tool call is {written}")
    calls = []
    listed: list[Any] = written if isinstance(written, list) else [written] if written else []
    for call in listed:
        function = call.get("function") or call if isinstance(call, dict) else None
        if not isinstance(function, dict) or not function.get("name"):
            raise BadRecord(f"a tool call has no name: {call!r:.80}")
        arguments: Any = next((function[key] for key in ("arguments", "args", "input") if function.get(key)), {})
        if isinstance(arguments, str) and not isinstance(parsed := parse(arguments), BadRecord):
            arguments = parsed
        text = read_content(arguments if isinstance(arguments, str) else canonical_json(arguments)).text
        if len(text) > MESSAGE_CHARACTERS:
            raise BadRecord(f"a tool call has {len(text):,} characters; the limit is {MESSAGE_CHARACTERS:,}")
        calls.append(ToolCall(_text_of(call.get("id")) or "", str(_text_of(function["name"])), text))
    return calls


def tool_schemas(written: object) -> str:
    """The same text for the same tools, in OpenAI's, Anthropic's, Gemini's or ShareGPT's spelling."""
    tools = parse(written) if isinstance(written, str) and written.strip() else written
    if not isinstance(tools, list):
        return read_content(written).text if isinstance(written, str) else ""
    declared = [
        one
        for tool in tools
        if isinstance(tool, dict)
        for one in tool.get("functionDeclarations") or tool.get("function_declarations") or [tool]
    ]
    functions = [tool.get("function") or tool for tool in declared if isinstance(tool, dict)]
    schemas = [
        {
            "name": f.get("name"),
            "description": f.get("description"),
            "parameters": f.get("parameters", f.get("input_schema", f.get("parametersJsonSchema"))),
        }
        for f in functions
        if isinstance(f, dict)
    ]
    return read_content(json.dumps(schemas, ensure_ascii=False, default=str)).text if schemas else ""
