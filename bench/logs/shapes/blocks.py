"""The blocks into which every shape is rewritten, and a message cut where it holds more than one speaker."""

from collections.abc import Iterator
from typing import Any

from memtrial.logs.usage import USAGE_FIELDS

Raw = dict[str, Any]

JOINS = "memtrial_joins"
"""On a piece of a reply: `previous` or `next`, the assistant's message that it is one with."""
REPLY = "memtrial_reply"
"""On a piece of a reply: the id that all its pieces share."""
STANDING = "memtrial_standing"
"""On instructions that are written again with every request, but sent once."""


def text(words: object) -> Raw:
    return {"type": "text", "text": words}


def call(call_id: object, name: object, arguments: object) -> Raw:
    return {"type": "tool_use", "id": call_id, "name": name, "input": arguments}


def result(call_id: object, content: object) -> Raw:
    return {"type": "tool_result", "tool_use_id": call_id, "content": content}


def thinking(words: object, signature: object = None) -> Raw:
    return {"type": "thinking", "thinking": words, "signature": signature}


def first_of(fields: Raw, *keys: str) -> Any:
    return next((fields[key] for key in keys if fields.get(key) is not None), None)


def is_kind(block: object, kind: str) -> bool:
    return isinstance(block, dict) and block.get("type") == kind


def with_lower_case_types(content: object) -> object:
    """A text block's type may be written as an enum's name: `TEXT`."""
    if not isinstance(content, list):
        return content
    return [{**block, "type": "text"} if _is_text(block) else block for block in content]


def _is_text(block: object) -> bool:
    return isinstance(block, dict) and block.keys() == {"type", "text"} and str(block["type"]).lower() == "text"


def steps(message: Raw, key: str) -> Iterator[Raw]:
    """A reply that holds its calls' results is several replies: each ends with its results."""
    runs: list[list[Any]] = [[]]
    for block in message[key]:
        if runs[-1] and is_kind(runs[-1][-1], "tool_result") and not is_kind(block, "tool_result"):
            runs.append([])
        runs[-1].append(block)
    if len(runs) == 1:
        yield message
        return
    # Usage and a copy of the text are for the whole message, so they belong to no one step.
    shared = {name: value for name, value in message.items() if name not in (*USAGE_FIELDS, "text", "tool_calls")}
    yield from ({**shared, key: run} for run in runs)
