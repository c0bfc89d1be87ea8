"""How much of a very long text is worked on. A thread must outlive a 5 MB result."""

from dataclasses import replace

from memtrial.strategies.messages.arguments import canonical_json, with_strings
from memtrial.strategies.messages.turn import ToolCall, Turn

LONGEST_READ = 200_000
"""Characters. Of a longer text, strategies read the opening, and the tokens are counted on samples."""
OPENING = 20_000
_LONGEST_EMBEDDED = 2_000
"""Characters: past the default embedders' windows, and inside 8,192 tokens in any script."""


def embeddable(text: str) -> str:
    return text[:_LONGEST_EMBEDDED]


def readable(turn: Turn) -> Turn:
    """The turn as a strategy is given it. What is cut off becomes opaque, and so still counts."""
    if len(turn.text) <= LONGEST_READ and all(len(call.arguments) <= LONGEST_READ for call in turn.tool_calls):
        return turn
    text, rest, calls = turn.text, [turn.opaque], list[ToolCall]()
    if len(text) > LONGEST_READ:
        text, rest = f"{text[:OPENING]}\n…", [*rest, text[OPENING:]]
    for call in turn.tool_calls:
        if len(call.arguments) > LONGEST_READ:
            rest.append(call.arguments[OPENING:])
            calls.append(replace(call, arguments=_opening_arguments(call.arguments)))
        else:
            calls.append(call)
    return replace(turn, text=text, tool_calls=tuple(calls), opaque="".join(rest))


def _opening_arguments(arguments: str) -> str:
    short = with_strings(arguments, lambda text: text[:OPENING])
    return short if len(short) <= LONGEST_READ else canonical_json({"input": arguments[:OPENING]})
