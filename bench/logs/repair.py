"""From a log's messages to turns that a provider would accept. Every repair is counted."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from memtrial.logs.limits import DIALOGUE_TURNS, BadRecord
from memtrial.logs.messages import Message
from memtrial.logs.replies import joined
from memtrial.schema.dialogue import Dialogue, Notes, Usage
from memtrial.strategies import ToolCall, Turn
from memtrial.strategies.messages.times import Clock


def check_length(messages: int) -> None:
    if messages > DIALOGUE_TURNS:
        raise BadRecord(f"a dialogue has more than {DIALOGUE_TURNS:,} messages, which is the limit")


def repaired(
    name: str, messages: Sequence[Message], tools: str, clock: Clock, notes: Notes
) -> tuple[Dialogue, list[tuple[str, ...]], dict[int, Usage]]:
    """The dialogue, without probes yet, and its topics and usage by position."""
    kept = list(_paired(list(_without_blanks_and_copies(joined(messages), notes)), notes))
    start = next((number for number, message in enumerate(kept) if message.role != "system"), len(kept))
    system, kept = "\n\n".join(message.text for message in kept[:start]), kept[start:]
    for message in kept:
        clock.learn(message.time)
    turns: list[Turn] = []
    topics: list[tuple[str, ...]] = []
    for number, message in enumerate(kept):
        time = clock.read(message.time)
        if time is None and turns and (time := turns[-1].time):
            notes["messages without a time were given the time of the one before"] += 1
        calls = tuple(message.calls)
        turn = Turn(f"t{number}", message.role, message.text, None, time, message.visit, calls, message.call_id)
        turns.append(replace(turn, tags=message.tags, attachments=message.attachments, opaque=message.opaque))
        topics.append((message.topic.casefold(),) if message.topic else topics[-1] if topics else ())
    if any(a.time and b.time and a.time > b.time for a, b in pairwise(turns)):
        notes["dialogues with unsorted times were kept in their written order"] += 1
    usage = {position: message.usage for position, message in enumerate(kept) if message.usage}
    return Dialogue(name, tuple(turns), (), system, tools), topics, usage


def _without_blanks_and_copies(messages: Sequence[Message], notes: Notes) -> Iterator[Message]:
    by_id: dict[str, Message] = {}
    for message in messages:
        if not (
            message.text or message.calls or message.attachments or message.opaque.strip() or message.role == "tool"
        ):
            notes["empty messages left out"] += 1
        elif message.id and by_id.get(message.id) == message:
            notes["exact copies of a message left out"] += 1
        else:
            by_id[message.id or ""] = message
            yield message


def _paired(messages: list[Message], notes: Notes) -> Iterator[Message]:
    """Each call directly followed by its result, under an id that no other call has."""
    position = 0
    while position < len(messages):
        start, first = position, messages[position]
        if not first.calls and first.role != "tool":
            position += 1
            yield first
            continue
        calls = list(first.calls)
        position += bool(calls)
        # Some formats write parallel calls as one message each.
        while position < len(messages) and messages[position].calls and not messages[position].text:
            calls += messages[position].calls
            first = replace(first, usage=first.usage or messages[position].usage)
            first.opaque += messages[position].opaque
            position += 1
        results = []
        while position < len(messages) and messages[position].role == "tool":
            results.append(messages[position])
            position += 1
        asking = first if first.calls else Message("assistant", time=first.time, visit=first.visit, topic=first.topic)
        yield from _exchange(asking, calls, results, f"call_{start}", notes)


def _exchange(
    asking: Message, calls: list[ToolCall], results: list[Message], prefix: str, notes: Notes
) -> Iterator[Message]:
    named = {result.call_id for result in results}
    answered = []
    for number, result in enumerate(results):
        by_id = (call for call in calls if call.id == result.call_id)
        by_order = (call for call in calls if not call.id or (not result.call_id and call.id not in named))
        if call := next(by_id, None) or next(by_order, None):
            calls.remove(call)
        else:
            notes["tool results with no call were given a placeholder call"] += 1
        answered.append(replace(call or ToolCall("", "tool"), id=f"{prefix}_{number}"))
    notes["tool calls with no result were kept as text"] += len(calls)
    text = Turn("", "assistant", asking.text, tool_calls=tuple(calls)).content
    yield replace(asking, text=text, calls=answered)
    yield from (replace(result, call_id=call.id) for result, call in zip(results, answered, strict=True))
