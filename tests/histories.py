"""Generated agent histories, and each in the formats that callers have."""

import json
import random
from itertools import groupby

from memtrial.strategies import ToolCall, Turn
from memtrial.strategies.messages.codecs import turns_of
from memtrial.strategies.messages.langchain import to_message

WORDS = ["order", "A-17", "Paris", "remember", "error", "refund.", "the", "src/app.py", "订单", "地址。", "what?"]
RECORDS = '[{"id": "A-17", "city": "Paris"}, {"id": "B-2", "city": "Rome"}]'


def history(seed, exchanges=4, *, reminders=True):
    """Exchanges with loops of parallel calls, some with long arguments or results. It ends on a reply."""
    draw, turns = random.Random(seed), []

    def text(longest=12):
        return " ".join(draw.choices(WORDS, k=draw.randint(1, longest)))

    def add(role, said, **more):
        turns.append(Turn(f"t{len(turns)}", role, said, **more))

    for _ in range(draw.randint(1, exchanges)):
        add("user", text())
        for _ in range(draw.choice([0, 0, 1, 2, 5])):
            calls = tuple(
                ToolCall(f"call{len(turns):04}{n}", "lookup", _arguments(text(draw.choice([3, 3, 150]))))
                for n in range(draw.choice([1, 1, 2, 3]))
            )
            add("assistant", draw.choice(["", text()]), tool_calls=calls)
            for call in calls:
                add("tool", draw.choice([text(), text(300), RECORDS]), tool_call_id=call.id)
            if reminders and draw.random() < 0.1:
                add("user", "Keep your list current.")
        add("assistant", text())
    return turns


def _arguments(text):
    return json.dumps({"query": text}, ensure_ascii=False)


def call_ends(turns):
    """How many turns each model call had before it."""
    return [n for n, turn in enumerate(turns) if n and turn.role == "assistant"]


def langchain(turns):
    return [to_message(turn) for turn in turns]


def openai(turns):
    messages = []
    for turn in turns:
        messages.append({"role": turn.role, "content": turn.text or None})
        if turn.tool_calls:
            messages[-1]["tool_calls"] = [
                {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
                for call in turn.tool_calls
            ]
        if turn.role == "tool":
            messages[-1]["tool_call_id"] = turn.tool_call_id
    return messages


def anthropic(turns):
    return [
        {"role": "assistant" if replies else "user", "content": [block for turn in run for block in _blocks(turn)]}
        for replies, run in groupby(turns, key=lambda turn: turn.role == "assistant")
    ]


def _blocks(turn):
    if turn.role == "tool":
        return [{"type": "tool_result", "tool_use_id": turn.tool_call_id, "content": turn.text}]
    uses = [{"type": "tool_use", "id": c.id, "name": c.name, "input": json.loads(c.arguments)} for c in turn.tool_calls]
    return [{"type": "text", "text": turn.text}, *uses] if turn.text else uses


FORMATS = {"langchain": langchain, "openai": openai, "anthropic": anthropic}


def said(messages):
    """What a model reads of messages in any format, or of turns."""
    turns = [t for message in messages for t in ([message] if isinstance(message, Turn) else turns_of(message))]
    return [(turn.role, turn.text, turn.tool_calls, turn.tool_call_id) for turn in turns]
