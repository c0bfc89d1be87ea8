"""From a log's messages to turns that a provider would accept. Every repair is counted."""

from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import replace
from itertools import pairwise

from memtrial.logs.limits import check_size
from memtrial.logs.messages import Entry
from memtrial.schema.dialogue import Notes
from memtrial.strategies import ToolCall, Turn
from memtrial.strategies.messages.message import joined_rules
from memtrial.strategies.messages.times import Clock
from memtrial.strategies.messages.turn import PLACEHOLDER


def repaired(entries: Sequence[Entry], clock: Clock, notes: Notes) -> tuple[str, list[Entry]]:
    """The system prompt, and the rest with each turn's id and time set."""
    kept = list(_paired(list(_without_blanks_and_copies(_whole_replies(entries), notes)), notes))
    # A provider's own summary, or a change of tools, is an instruction that is no text.
    start = next((n for n, e in enumerate(kept) if e.turn.role != "system" or e.turn.rules.whole), len(kept))
    system, kept = "\n\n".join(entry.turn.text for entry in kept[:start]), kept[start:]
    for entry in kept:
        clock.learn(entry.time)
    before = None
    for number, entry in enumerate(kept):
        if (time := clock.read(entry.time)) is None and before:
            notes["messages without a time were given the time of the one before"] += 1
        entry.turn = replace(entry.turn, id=f"t{number}", time=(before := time or before))
    if any(a.turn.time and b.turn.time and a.turn.time > b.turn.time for a, b in pairwise(kept)):
        notes["dialogues with unsorted times were kept in their written order"] += 1
    return system, kept


def _whole_replies(entries: Iterable[Entry]) -> list[Entry]:
    """A reply that a log writes in pieces is one message, as it was one model call."""
    whole: list[Entry] = []
    places: dict[str, int] = {}
    instructions = None
    for entry in entries:
        if entry.restated:
            if entry.turn.text == instructions:
                continue
            instructions = entry.turn.text
        if entry.turn.role == "user":
            places.clear()
        elif entry.turn.role == "assistant":
            follows = whole and whole[-1].turn.role == "assistant"
            if entry.reply in places:
                whole[places[entry.reply]] = _joined(whole[places[entry.reply]], entry)
                continue
            if follows and (entry.joins == "previous" or whole[-1].joins == "next"):
                whole[-1] = _joined(whole[-1], entry)
                continue
            if entry.reply:
                places[entry.reply] = len(whole)
        whole.append(entry)
    return whole


def _joined(first: Entry, piece: Entry) -> Entry:
    old, new = first.turn, piece.turn
    # A stream may write the reply so far again with each piece, and its last count is the whole reply's.
    is_stream = piece.reply and piece.reply == first.reply
    text = new.text if is_stream and new.text.startswith(old.text) else "\n".join(filter(None, (old.text, new.text)))
    check_size("message", text)
    turn = replace(
        old,
        text=text,
        tool_calls=(*old.tool_calls, *(c for c in new.tool_calls if not (is_stream and c.id and c in old.tool_calls))),
        attachments=old.attachments + new.attachments,
        opaque=old.opaque + new.opaque,
        encrypted_tokens=old.encrypted_tokens + new.encrypted_tokens,
        thinking=new.thinking if new.thinking.startswith(old.thinking) else old.thinking + new.thinking,
        rules=joined_rules((old.rules, new.rules)),
    )
    usage = (piece.usage or first.usage) if is_stream else (first.usage or piece.usage)
    is_empty = first.is_empty and piece.is_empty
    return replace(first, turn=turn, usage=usage, time=first.time or piece.time, is_empty=is_empty, joins=piece.joins)


def _without_blanks_and_copies(entries: Sequence[Entry], notes: Notes) -> Iterator[Entry]:
    by_id: dict[str | None, Entry] = {}
    for entry in entries:
        if entry.is_empty and entry.usage:
            # It was paid for, and no provider takes an empty message.
            yield replace(entry, turn=replace(entry.turn, text=PLACEHOLDER), is_empty=False)
        elif entry.is_empty:
            notes["empty messages left out"] += 1
        elif entry.id and by_id.get(entry.id) == entry:
            notes["exact copies of a message left out"] += 1
        else:
            by_id[entry.id] = entry
            yield entry


def _paired(entries: list[Entry], notes: Notes) -> Iterator[Entry]:
    """Each call directly followed by its result, under an id that no other call has."""
    tied = {name for entry in entries for name in (*entry.turn.rules.ids, *entry.turn.rules.needs)}
    position = 0
    while position < len(entries):
        start, asking = position, entries[position]
        if asking.turn.tool_calls:
            position += 1
        elif asking.turn.role == "tool" and not asking.turn.rules.ids:
            asking = Entry(Turn("", "assistant", "", visit=asking.turn.visit), time=asking.time, topic=asking.topic)
        else:
            position += 1
            yield asking
            continue
        # Some formats write parallel calls as one message each.
        while position < len(entries) and _is_parallel(asking, entries[position]):
            asking = _joined(asking, entries[position])
            position += 1
        results = []
        while position < len(entries) and entries[position].turn.role == "tool":
            results.append(entries[position])
            position += 1
        yield from _exchange(asking, results, f"call_{start}", tied, notes)


def _is_parallel(asking: Entry, entry: Entry) -> bool:
    is_another_call = asking.usage and entry.usage and asking.reply != entry.reply
    return bool(entry.turn.tool_calls) and not entry.turn.text and not is_another_call


def _exchange(asking: Entry, results: list[Entry], prefix: str, tied: Set[str], notes: Notes) -> Iterator[Entry]:
    """A call that other turns are tied to keeps its id. One with rules of its own may be answered anywhere."""
    waiting, answered = list(asking.turn.tool_calls), []
    named = {result.turn.tool_call_id for result in results}
    for number, result in enumerate(results):
        answers = result.turn.tool_call_id
        by_id = (call for call in waiting if call.id == answers)
        by_name = (call for call in waiting if call.name == answers and call.id not in named)
        by_order = (call for call in waiting if not call.id or (not answers and call.id not in named))
        if call := next(by_id, None) or next(by_name, None) or next(by_order, None):
            waiting.remove(call)
        elif result.turn.rules.ids:
            continue
        else:
            notes["tool results with no call were given a placeholder call"] += 1
            call = ToolCall("", "tool")
        answered.append(call if call.id in tied else replace(call, id=f"{prefix}_{number}"))
        result.turn = replace(result.turn, tool_call_id=answered[-1].id)
    if asking.turn.rules.ids:
        answered, waiting = [*answered, *waiting], []
    notes["tool calls with no result were kept as text"] += len(waiting)
    text = replace(asking.turn, tool_calls=tuple(waiting)).content
    yield replace(asking, turn=replace(asking.turn, text=text, tool_calls=tuple(answered)))
    yield from results
