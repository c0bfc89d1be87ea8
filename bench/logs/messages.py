"""A log's messages: their columns and role names put into a shape that a codec decodes, and what stands around them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeVar

from memtrial.logs import dialects
from memtrial.logs.columns import Columns, plain_name
from memtrial.logs.json_records import Record, first, parse
from memtrial.logs.limits import BadRecord, check_length, check_size
from memtrial.logs.usage import read_usage
from memtrial.schema.dialogue import Notes, Usage
from memtrial.schema.settings import Settings
from memtrial.strategies.messages import codecs, gemini, langchain, pydantic_ai
from memtrial.strategies.messages.blocks import read_content
from memtrial.strategies.messages.message import Message
from memtrial.strategies.messages.openai_responses import Items, gather, is_item
from memtrial.strategies.messages.turn import APPLICATION_TAGS, Role, Rules, Turn
from memtrial.strategies.text.words import fold

_ROLE_NAMES: dict[Role, str] = {
    "user": "user human customer client visitor usr humanmessage 用户 客户 顾客 买家 访客 人类",
    "assistant": "assistant ai gpt chatgpt bot chatbot agent model function_call aimessage aimessagechunk "
    "助手 助理 客服 机器人 坐席 智能助手 ai助手",
    "system": "system developer systemmessage 系统",
    "tool": "tool function observation function_response toolmessage functionmessage 工具 函数",
}
_INSTEAD_OF_TEXT = frozenset({"refusal", "audio", "function_call", "output_config"})
_TAG_HOLDERS = ("tags", "metadata", "additional_kwargs")
_ITEM_TYPES = (
    *("reasoning", "compaction", "web_search_call", "file_search_call", "code_interpreter_call", "mcp_call"),
    *("image_generation_call", "tool_search_call", "tool_search_output", "local_shell_call_output"),
    *("mcp_list_tools", "mcp_approval_request", "mcp_approval_response", "function_call", "function_call_output"),
)
_ROLE_KEYS = {"openai": "role", "anthropic": "role", "sharegpt": "from"}

T = TypeVar("T")


@dataclass
class Entry:
    """A turn, with what only a log knows about it. Its id and time are set when its dialogue is whole."""

    turn: Turn
    id: str | None = None
    time: object = None
    """As it was written."""
    topic: str | None = None
    usage: Usage | None = field(default=None, compare=False)
    is_empty: bool = False
    """It holds at most reasoning, which is not sent again if it led to nothing."""
    joins: Literal["previous", "next"] | None = None
    """For a piece of a reply: the assistant's message that it is one with."""
    reply: str | None = None
    """The id that the pieces of one reply share."""
    restated: bool = False
    """Instructions that are written again with every request, but sent once."""


def system_entry(text: str, *, restated: bool = False) -> Entry:
    return Entry(Turn("", "system", text, rules=Rules(standing=True)), restated=restated)


class MessageReader:
    def __init__(self, settings: Settings, notes: Notes) -> None:
        self.columns = Columns(settings.columns)
        self._notes = notes
        self._format = settings.format
        self._topic = settings.topic and plain_name(settings.topic)
        self._roles = {name: role for role, names in _ROLE_NAMES.items() for name in names.split()}
        self._roles |= {fold(name).strip(): role for name, role in settings.roles.items()}

    def flat(self, raw: object) -> Record | None:
        """The message with LangChain's envelope removed, or None if this is no message."""
        if not isinstance(raw, dict):
            return None
        if has_own_shape(raw):
            return raw
        if langchain.recognises(raw):
            return without_envelope(raw) if self._format in (None, "langchain") else None
        required = "type" if self._format == "langchain" else _ROLE_KEYS.get(self._format or "")
        return raw if "role" in self.columns.keys(raw) and (required is None or required in raw) else None

    def has_content(self, raw: object) -> bool:
        """Whether it is a message, and more than a record with a role, as a list of accounts has."""
        if (flat := self.flat(raw)) is None:
            return False
        said = self.columns.keys(flat).keys() & {"text", "tool_calls"} or flat.keys() & _INSTEAD_OF_TEXT
        return bool(said) or has_own_shape(flat)

    def role_of(self, written: object) -> Role | None:
        return self._roles.get(fold(str(written)).strip())

    def labels(self, flat: Record) -> tuple[dict[str, str], str | None]:
        """The application's tags, and the topic. The topic is a label, so it is never among the tags."""
        holders = [flat, *(flat[name] for name in _TAG_HOLDERS if isinstance(flat.get(name), dict))]
        found = {plain_name(str(key)): value for holder in holders for key, value in holder.items()}
        topic = text_of(found.pop(self._topic, None)) if self._topic else None
        return {name: text for name in APPLICATION_TAGS if (text := text_of(found.get(name)))}, topic

    def read(self, raw: object) -> list[Entry]:
        """One or more, as a message may hold several results."""
        if isinstance(raw, dict) and _is_known_item(raw):
            raw = Items([raw])
        flat = (
            {key: value for item in reversed(raw) for key, value in item.items()}
            if type(raw) is Items
            else self.flat(raw)
        )
        if flat is None:
            raise BadRecord(f"not a message with a role: {raw!r:.80}")
        keys = self.columns.keys(flat)
        values = {name: flat[key] for name, key in keys.items() if flat[key] not in (None, "")}
        is_decodable = type(raw) is Items or pydantic_ai.recognises(raw)
        messages = [codecs.decode(one) for one in ([raw] if is_decodable else self._for_a_codec(raw, flat, values))]
        entries = self._entries(messages, flat, keys, values)
        if pydantic_ai.recognises(raw) and (instructions := text_of(flat.get("instructions"))):
            entries.insert(0, system_entry(instructions, restated=True))
        if flat.get("from") == "function_call":
            entries[0].joins = "previous"
        elif type(raw) is Items and len(raw) == 1:
            # With one item a line, a reply's other items come apart from it.
            entries[0].joins = "previous" if entries[0].turn.tool_calls else "next"
        return entries

    def _for_a_codec(self, raw: Any, flat: Record, values: Record) -> list[Record]:
        if _is_gemini(flat):
            return [{**flat, "role": self._role(flat.get("role") or "user")}]
        role, content = self._role(values.get("role", "")), dialects.content_of(flat, values.get("text"))
        extra = flat["additional_kwargs"] if isinstance(flat.get("additional_kwargs"), dict) else {}
        calls = _listed(values.get("tool_calls") or extra.get("tool_calls") or flat.get("function_call"))
        if fold(str(values["role"])).strip() == "function_call":
            calls, content = calls + _listed(content), None
        elif not (content or calls or self.has_content(raw)):
            raise BadRecord(f"no text field, only {', '.join(flat):.200}: name it with --column text=NAME")
        call_id = text_of(values.get("tool_call_id") or extra.get("tool_call_id"))
        message = {**flat, "role": role, "content": content, "tool_call_id": call_id, "tool_calls": calls}
        message = {key: value for key, value in message.items() if key not in ("parts", "function_call", "type")}
        kinds = dialects.kinds(content)
        if not (extra or flat is not raw or "tool_call" in kinds or (calls and "tool_use" in kinds)):
            return dialects.steps(message)
        # LangChain's codec knows that `tool_calls` repeats the content's calls. It finds OpenAI's among the extras.
        own = calls if all("args" in call for call in calls) else []
        more = {
            "tool_calls": own,
            "additional_kwargs": {**message, **extra, "tool_calls": calls, "function_call": None},
        }
        return [
            {"type": role, "data": {**step, **(more if "tool_calls" in step else {})}}
            for step in dialects.steps(message)
        ]

    def _role(self, written: object) -> Role:
        if role := self.role_of(written):
            return role
        name = fold(str(written)).strip()[:40]
        raise BadRecord(f"unknown role {name!r}: say what it is, as in --role '{name}=user'")

    def _entries(self, messages: list[Message], flat: Record, keys: dict[str, str], values: Record) -> list[Entry]:
        tags, topic = self.labels(flat)
        # A column called "name" may already serve as something else, and an item's name is its tool's.
        is_named = "name" not in (self._topic, *keys.values()) and type(messages[0].original) is not Items
        fields = {**tags, "visit": text_of(values.get("visit")), "name": is_named and text_of(flat.get("name"))}
        time, name = values.get("time"), text_of(values.get("id"))
        if "date" in values and keys["date"] != keys["time"] and len(str(time or "")) <= len("12:00:00 pm"):
            time = f"{values['date']} {time or ''}"
        entries: list[Entry] = []
        for message in messages:
            # The file's own clock reads the time, as its other dates say which of 01/02 is the month.
            stamp = message.fields["timestamp"] if pydantic_ai.recognises(flat) else time
            for turn, parts in zip(replace(message, fields=fields).turns(), message.by_turn(), strict=True):
                says = turn.text or any(part.kind not in ("text", "thinking") for part in parts)
                entries.append(
                    Entry(_checked(turn), name and f"{name}/{len(entries)}", stamp, topic, is_empty=not says)
                )
        # Of several replies in one message, the usage is their sum, and belongs to none.
        if len(replies := [entry for entry in entries if entry.turn.role == "assistant"]) == 1:
            replies[0].usage = read_usage(flat, self._notes)
        return entries


def read_list(listed: Sequence[Any], read: Callable[[Any], Iterable[T]]) -> list[T]:
    """What `read` makes of each message, where a reply's items are one. An error names the message's number."""
    check_length(len(listed))
    has_items = any(isinstance(raw, dict) and _is_known_item(raw) for raw in listed)
    found: list[T] = []
    number = 1
    for raw in gather(listed) if has_items else listed:
        try:
            found += read(raw)
        except BadRecord as error:
            raise BadRecord(f"message {number}: {error}") from None
        number += len(raw) if type(raw) is Items else 1
    return found


def has_own_shape(raw: Record) -> bool:
    """Whether it is a message although no column holds its text."""
    return _is_known_item(raw) or pydantic_ai.recognises(raw) or _is_gemini(raw) or dialects.has_parts(raw)


def without_envelope(raw: Record) -> Record:
    """The fields of a message that LangChain has stored, with its role and its time among them."""
    inner = next((raw[key] for key in ("data", "kwargs") if isinstance(raw.get(key), dict)), raw)
    extra = inner.get("additional_kwargs") or {}
    role = first(inner, "role", "type") or (raw["id"][-1] if "lc" in raw else raw["type"])
    return {
        **{key: extra[key] for key in ("timestamp", "visit", "function_call") if key in extra},
        **inner,
        "role": role,
    }


def text_of(value: object) -> str | None:
    if value is None:
        return None
    return read_content(", ".join(map(str, value)) if isinstance(value, list) else str(value)).text or None


def _is_gemini(raw: Record) -> bool:
    parts = raw.get("parts")
    return isinstance(parts, list) and gemini.recognises(raw) and not raw.get("text")


def _is_known_item(raw: Record) -> bool:
    """In a list any type is an item, but by itself a record with a type may be any event."""
    kind = str(raw.get("type"))
    is_paired = kind.endswith(("_call", "_call_output")) and "call_id" in raw
    return (is_paired or kind in _ITEM_TYPES) and is_item(raw)


def _listed(written: Any) -> list[Record]:
    """A table's cell holds the calls as JSON, and ShareGPT writes a single one bare."""
    if isinstance(written, str) and isinstance(written := parse(written), BadRecord):
        raise BadRecord(f"a tool call is {written}")
    calls = written if isinstance(written, list) else [written] if written else []
    if not all(isinstance(call, dict) for call in calls):
        raise BadRecord(f"a tool call has no name: {written!r:.80}")
    return calls


def _checked(turn: Turn) -> Turn:
    check_size("message", turn.text)
    for call in turn.tool_calls:
        check_size("tool call", call.arguments)
        if not call.name:
            raise BadRecord(f"a tool call has no name: {call.arguments:.80}")
    return replace(turn, tool_calls=()) if turn.tool_calls and turn.role != "assistant" else turn
