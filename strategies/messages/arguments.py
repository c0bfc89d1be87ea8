"""The texts inside a call's JSON arguments."""

import json
from collections.abc import Callable
from typing import Any

from memtrial.strategies.messages.message import valid_text
from memtrial.strategies.messages.turn import Turn


def canonical_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def canonical_arguments(given: object) -> str:
    """One spelling for arguments that came as JSON text or as an object, so that every format counts the same."""
    if not isinstance(given, str):
        return valid_text(canonical_json({} if given is None else given))
    try:
        return valid_text(canonical_json(json.loads(given or "{}")))
    except (ValueError, RecursionError):
        return valid_text(given)


def as_object(arguments: str) -> dict[str, Any]:
    try:
        parsed = json.loads(arguments)
    except (ValueError, RecursionError):
        parsed = arguments
    return parsed if isinstance(parsed, dict) else {"input": parsed}


def with_strings(arguments: str, change: Callable[[str], str]) -> str:
    """The arguments with each string value changed. They stay valid JSON if they were."""

    def changed(node: Any) -> Any:
        if isinstance(node, dict):
            return {key: changed(value) for key, value in node.items()}
        if isinstance(node, list):
            return [changed(value) for value in node]
        return change(node) if isinstance(node, str) else node

    try:
        return canonical_json(changed(json.loads(arguments)))
    except (ValueError, RecursionError):
        return change(arguments)


def strings(arguments: str) -> list[str]:
    def within(node: Any) -> list[str]:
        if isinstance(node, dict | list):
            return [text for value in (node.values() if isinstance(node, dict) else node) for text in within(value)]
        return [node] if isinstance(node, str) else []

    try:
        return within(json.loads(arguments))
    except (ValueError, RecursionError):
        return [arguments]


def plain_text(turn: Turn) -> str:
    """The turn's text and its calls' string arguments, free of JSON's escapes."""
    return "\n".join([turn.text, *(text for call in turn.tool_calls for text in strings(call.arguments))])
