"""The items of OpenAI's Responses API, where one reply is several items and a result has no role."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any, Literal

from memtrial.strategies.messages import blocks, openai_chat
from memtrial.strategies.messages.blocks import Block, as_dict
from memtrial.strategies.messages.message import Edit, Edits, Message, Part
from memtrial.strategies.messages.turn import FOR_THE_MEMORY, Role

_KNOWN_TOOLS = ("function", "custom_tool", "computer", "local_shell", "shell", "apply_patch")
_INSTRUCTIONS = ("compaction", "configuration_update", "additional_tools")
_LANGCHAIN_TYPES = frozenset(
    {"human", "user", "ai", "assistant", "system", "developer", "tool", "function", "chat", "constructor"}
    | {f"{name}MessageChunk" for name in ("Human", "AI", "System", "Tool", "Function", "Chat")}
)
"""Its messages have a type and no role too."""
Side = Literal["reply", "result", "instruction", "message"]


class Items(list[Any]):
    """Those that make up one message: a reply with its reasoning and calls, one result, or one instruction."""

    __slots__ = ()


def gather(messages: Sequence[Any]) -> Sequence[Any]:
    """The list with its items gathered into messages, or the list itself if it has none."""
    if not any(map(is_item, messages)):
        return messages
    gathered: list[Any] = []
    for side, run in groupby(messages, key=_side):
        items = list(run)
        if side == "reply" and any(map(is_item, items)):
            gathered.append(Items(items))
        else:
            gathered += (Items([item]) if is_item(item) else item for item in items)
    return gathered


def scatter(messages: Sequence[Any]) -> list[Any]:
    return [item for message in messages for item in (message if type(message) is Items else [message])]


def is_item(item: Any) -> bool:
    """Whether it is an item other than a message."""
    fields = item if type(item) is dict else _fields(item)
    # The SDK gives an item of a type that it doesn't know as a message whose role is None.
    if fields.get("role") is not None:
        return fields.get("type") in _INSTRUCTIONS
    if "type" not in fields:
        return len(fields) == 1 and "id" in fields
    return fields["type"] not in _LANGCHAIN_TYPES


def recognises(message: Any) -> bool:
    return type(message) is Items


def decode(message: Items) -> Message:
    items, parts = [as_dict(item) for item in message], list[Part]()
    for number, item in enumerate(items):
        sent = {key: value for key, value in item.items() if key not in FOR_THE_MEMORY}
        own = [read_tool(sent) or _read_other(sent)] if is_item(item) else blocks.read_blocks(item.get("content"))
        parts += (part._replace(place=(number, part.place)) for part in own)
    roles: dict[Side, Role] = {"result": "tool", "instruction": "system"}
    return Message(message, roles.get(_side(items[0]), "assistant"), parts, items[0])


def rewrite(message: Items, edits: Edits) -> Items:
    by_item: dict[int, dict[Any, str | Edit]] = {}
    for place, change in edits.items():
        assert isinstance(place, tuple)
        by_item.setdefault(place[0], {})[place[1]] = change
    edited = Items()
    for number, item in enumerate(message):
        if (own := by_item.get(number)) is None:
            edited.append(item)
        elif not is_item(item):
            if content := blocks.edit_blocks(as_dict(item)["content"], own):
                edited.append({**as_dict(item), "content": content})
        elif isinstance(text := own[None], str):
            edited.append({**as_dict(item), "output": _with_text(as_dict(item)["output"], text)})
    return edited


make = openai_chat.make


def read_tool(item: Block) -> Part | None:
    """Calls and results are known by their type's ending. Those of a kind that is new to us stay whole, as a pair."""
    kind = str(item.get("type"))
    tool, call_id = kind.removesuffix("_output").removesuffix("_call"), item.get("call_id")
    if _is_result(item):
        part = _result(call_id or item.get("id"), item.get("output"))
        is_plain = call_id or tool == "local_shell"
    elif kind.endswith("_call") and call_id and _is_run_by_the_client(item):
        arguments = next(
            (item[key] for key in ("arguments", "input", "action", "actions", "operation") if key in item), None
        )
        part = blocks.call_part(call_id, item.get("name") or tool, arguments, item.get("caller"))
        is_plain = not item.get("async")
    else:
        return None
    if is_plain and tool in _KNOWN_TOOLS:
        return part
    unknown = blocks.opaque_part(item)
    rules = replace(unknown.rules, ids=(*unknown.rules.ids, str(call_id or kind)))
    if tool in _KNOWN_TOOLS:
        return part._replace(rules=rules)
    call = part.call and replace(part.call, arguments="{}")
    return unknown._replace(kind=part.kind, call=call, answers=part.answers, rules=rules)


def _read_other(item: Block) -> Part:
    """Reasoning is the one item that a reply's other items depend on."""
    return blocks.read_block(item) if item.get("type") == "reasoning" else blocks.opaque_part(item)


def _result(call_id: object, output: Any) -> Part:
    if _is_shell_output(output):
        printed = [ran.get(stream) or "" for ran in output for stream in ("stdout", "stderr")]
        outcomes = [ran.get("outcome") or {} for ran in output]
        failed = any(outcome.get("exit_code") or outcome.get("type") == "timeout" for outcome in outcomes)
        return blocks.result_part(call_id, printed, failed=failed)
    part = blocks.result_part(call_id, output)
    return part._replace(rules=blocks.WHOLE) if isinstance(output, Mapping) else part


def _with_text(output: Any, text: str) -> Any:
    """A list stays one, as some items take nothing else. Each command of a shell keeps its outcome."""
    if _is_shell_output(output):
        return [{**ran, "stdout": "" if number else text, "stderr": ""} for number, ran in enumerate(output)]
    return [{"type": "input_text", "text": text}] if isinstance(output, list) else text


def _is_shell_output(output: Any) -> bool:
    return (
        isinstance(output, list)
        and bool(output)
        and all(isinstance(ran, Mapping) and "stdout" in ran for ran in output)
    )


def _is_result(item: Block) -> bool:
    return str(item.get("type")).endswith("_call_output") and _is_run_by_the_client(item)


def _is_run_by_the_client(item: Block) -> bool:
    """A search for tools is the provider's business, wherever it runs."""
    return item.get("execution") != "server" and item.get("type") != "tool_search_call"


def _fields(item: Any) -> Mapping[str, Any]:
    return item if isinstance(item, Mapping) else getattr(item, "__dict__", {})


def _side(item: Any) -> Side:
    fields = _fields(item)
    if not is_item(item):
        return "reply" if str(fields.get("role")).lower() == "assistant" else "message"
    return "instruction" if fields.get("type") in _INSTRUCTIONS else "result" if _is_result(fields) else "reply"
