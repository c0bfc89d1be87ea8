"""Agents without tool calling: a reply holds its command in a fenced block, and a user message holds the output."""

import json
import re
from dataclasses import replace

from memtrial.strategies.messages.arguments import canonical_json
from memtrial.strategies.messages.turn import ToolCall, Turn

_FENCED = re.compile(r"^```([\w+-]*)[ \t]*\n(.*?)\n```", re.MULTILINE | re.DOTALL)
_SHELLS = ("bash", "sh", "shell")
_UNNAMED = "run"


def as_step(reply: Turn, output: Turn) -> tuple[Turn, Turn] | None:
    """The two messages as a call and its result, or None if the reply holds no command."""
    if reply.role != "assistant" or reply.tool_calls or output.role != "user":
        return None
    if not (fenced := list(_FENCED.finditer(reply.text))):
        return None
    # A reply may quote code before it acts.
    block = ([block for block in fenced if block[1] in _SHELLS] or fenced)[-1]
    call = ToolCall(f"call_{reply.id}", block[1] or _UNNAMED, canonical_json({"command": block[2]}))
    prose = (reply.text[: block.start()] + reply.text[block.end() :]).strip()
    return replace(reply, text=prose, tool_calls=(call,)), replace(output, role="tool", tool_call_id=call.id)


def action_text(call: Turn) -> str:
    """A call that `as_step` made, as its agent writes it."""
    [action] = call.tool_calls
    language = "" if action.name == _UNNAMED else action.name
    return f"{call.text}\n\n```{language}\n{json.loads(action.arguments)['command']}\n```".lstrip()
