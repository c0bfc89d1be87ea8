"""The tool by which a model gets back what a stub left out."""

import json
from collections.abc import Sequence
from typing import Any

from memtrial.strategies.messages.arguments import as_object
from memtrial.strategies.messages.turn import Turn

NAME = "fetch_earlier"
DESCRIPTION = "Get the text of an earlier result or message that was shortened or left out."
PARAMETERS: dict[str, Any] = {
    "type": "object",
    "properties": {
        "id": {"type": "string", "description": "As in its brackets, such as t12"},
        "pattern": {"type": "string", "description": "Only lines near this plain text. Separate alternatives by |"},
    },
    "required": ["id"],
}
SCHEMA = json.dumps({"name": NAME, "description": DESCRIPTION, "parameters": PARAMETERS})

MOST_CHARACTERS = 20_000
_CONTEXT_LINES = 2
_LONGEST_LINE = 1000
_LONGEST_PATTERN = 500
_MOST_ALTERNATIVES = 16


def fetch(turns: Sequence[Turn], turn_id: object, pattern: object = None) -> str:
    """The arguments are a model's, so a mistake in them is answered in words.

    A pattern is plain text in any case, and no regular expression, so none can be malformed or slow.
    """
    wanted = str(turn_id).strip()
    turn = next((turn for turn in turns if turn.id in (wanted, f"t{wanted}")), None)
    if turn is None:
        return f"Error: nothing has the id {wanted[:40]!r}. Give the id in a stub's brackets, such as t12."
    text = _full_text(turn)
    if pattern is None or pattern == "":
        return _bounded(text, "Give a pattern to see other parts") or f"{turn.id} has no text."
    if not isinstance(pattern, str) or len(pattern) > _LONGEST_PATTERN or pattern.count("|") >= _MOST_ALTERNATIVES:
        return f"Error: a pattern is text of up to {_LONGEST_PATTERN} characters and {_MOST_ALTERNATIVES} alternatives."
    alternatives = [part.strip() for part in pattern.lower().replace("\n", "|").split("|") if part.strip()]
    if found := _matching(text.splitlines(), alternatives):
        return _bounded(found, "Give a narrower pattern")
    return f"No line of {turn.id} holds {pattern!r}. A pattern is plain text, not a regular expression."


def _full_text(turn: Turn) -> str:
    lines = [turn.text] if turn.text else []
    for call in turn.tool_calls:
        lines.append(f"Call of {call.name}")
        for name, value in as_object(call.arguments).items():
            lines.append(f"{name}: {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}")
    return "\n".join(lines)


def _matching(lines: list[str], alternatives: list[str]) -> str:
    """The matching lines and their neighbours, numbered from 1. It stops once they are more than can be shown."""
    shown: dict[int, str] = {}
    size = 0
    for number, line in enumerate(lines):
        lowered = line.lower()
        if places := [place for text in alternatives if (place := lowered.find(text)) >= 0]:
            for near in range(max(0, number - _CONTEXT_LINES), min(len(lines), number + _CONTEXT_LINES + 1)):
                if near not in shown:
                    shown[near] = _around(lines[near], 0)
                    size += len(shown[near]) + 1
            shown[number] = _around(line, min(places))
            if size > MOST_CHARACTERS:
                break
    return "\n".join(f"{number + 1}: {line}" for number, line in shown.items())


def _around(line: str, place: int) -> str:
    if len(line) <= _LONGEST_LINE:
        return line
    start = max(0, place - _LONGEST_LINE // 2)
    end = start + _LONGEST_LINE
    return ("…" if start else "") + line[start:end] + ("…" if end < len(line) else "")


def _bounded(text: str, advice: str) -> str:
    if len(text) <= MOST_CHARACTERS:
        return text
    return f"{text[:MOST_CHARACTERS]}\n[Cut at {MOST_CHARACTERS} characters. {advice}.]"
