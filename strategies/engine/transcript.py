"""A caller's messages as turns, decoded once and kept in step, and the way back from a prompt to messages."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress, count, islice, pairwise, takewhile
from operator import attrgetter, ne
from typing import Any

from memtrial.strategies.engine.changes import snapshot, unedited_start
from memtrial.strategies.engine.outgoing import Outgoing, Sent
from memtrial.strategies.errors import MemtrialError
from memtrial.strategies.messages.actions import action_text, as_step
from memtrial.strategies.messages.cache_marks import is_cached_for_an_hour
from memtrial.strategies.messages.codecs import codec_of, sendable
from memtrial.strategies.messages.message import Codec, Edit, Message, Part
from memtrial.strategies.messages.openai_responses import gather, is_item
from memtrial.strategies.messages.turn import Turn


@dataclass(slots=True, eq=False)
class _Entry:
    """One of the caller's messages."""

    codec: Codec
    message: Message
    turns: list[Turn]
    first: int
    """The position of its first turn that is not among the opening's."""


_Invalid = dict[int, dict[Hashable, Edit]]


class Transcript:
    def __init__(self, *, actions_in_text: bool = False, strict: bool = False) -> None:
        self._actions_in_text = actions_in_text
        self._strict = strict
        self.turns: list[Turn] = []
        """Without the system messages that open the list."""
        self.thinking: dict[int, str] = {}
        """The text of signed thinking, by the position of its turn."""
        self.characters = 0
        self._opening: list[Turn] = []
        self._entries: list[_Entry] = []
        self._states: list[object] = []
        self._index_of: dict[str, int] = {}
        """By a turn's id, its message's index."""
        self._citations: dict[int, _Entry] = {}
        """The messages that cite, or can be cited."""
        self._first_thinking: int | None = None
        """A placeholder is made like this message, as some providers ask for its fields in every reply."""
        self._first_hour_mark: int | None = None
        self._invalid: _Invalid = {}
        self._outgoing = Outgoing()
        self._was_edited = False
        """Since the last prompt. An edit may leave a message's turns as they were."""

    @property
    def cache_minutes(self) -> float | None:
        return None if self._first_hour_mark is None else 60

    def follow(self, given: Sequence[Any]) -> Sequence[Any]:
        """Decode what is new or changed. Returns the messages: the list itself, unless it has items to gather."""
        messages, same = given, unedited_start(self._states, given)
        # An item never equals a snapshot, as those are taken of gathered messages.
        if any(map(is_item, islice(given, same, None))):
            messages = gather(given)
            same = unedited_start(self._states, messages)
        self._was_edited |= same < len(self._entries)
        # A reply becomes a call only once its output follows, so the last message is always looked at again.
        start = max(0, same - 1) if self._actions_in_text else same
        self._forget_from(start)
        for index in range(start, len(messages)):
            self._append(messages[index])
            self._states.append(snapshot(messages[index]))
        return messages

    def messages_for(self, prompt: list[Turn], messages: Sequence[Any], thinking_from: int) -> list[Any]:
        """The prompt in the caller's format. Signed thinking is left out before the position `thinking_from`."""
        prompt = [*self._opening, *prompt]
        invalid = self._invalid_parts(prompt, thinking_from)
        outgoing = self._outgoing
        before, self._invalid = outgoing.begin(prompt, afresh=self._was_edited or invalid != self._invalid), invalid
        self._was_edited = False
        first = outgoing.turns
        indices = list(map(self._index_of.get, map(attrgetter("id"), prompt[first:])))
        starts = [*compress(count(first), map(ne, indices, [-1, *indices])), len(prompt)]
        for start, end in pairwise(starts):
            if (index := indices[start - first]) is None:
                for position in range(start, end):
                    outgoing.add(position + 1, -1, None)
                continue
            inputs, sent = (self._entries[index], invalid.get(index, {}), prompt[start:end]), before.get(index)
            if sent is None or not sent.holds_for(inputs):
                sent = Sent.of(inputs, _rewritten(messages[index], *inputs))
            outgoing.add(end, index, sent)
        return outgoing.messages(messages, partial(self._made, messages))

    def _made(self, messages: Sequence[Any], turn: Turn) -> Any:
        """A note or a placeholder."""
        like = self._first_thinking if self._first_thinking is not None else -1
        return self._entries[like].codec.make(turn.role, turn.text, messages[like])

    def _invalid_parts(self, prompt: list[Turn], thinking_from: int) -> _Invalid:
        """By message: what depends on something that this prompt lacks."""
        invalid: _Invalid = {}
        for index in (self._index_of[self.turns[p].id] for p in self.thinking if p < thinking_from):
            invalid[index] = {part.place: Edit.DROP for part in self._entries[index].message.parts if part.signed}
        shown, lost = {turn.id: turn for turn in prompt} if self._citations else {}, set[str]()
        for index, entry in self._citations.items():
            for turn, parts in zip(entry.turns, entry.message.by_turn(), strict=True):
                if shown.get(turn.id) != turn:
                    lost.update(source for part in parts for source in part.sources)
                uncited = {part.place: Edit.UNCITE for part in parts if lost.intersection(part.cites)}
                invalid[index] = invalid.get(index, {}) | uncited
        return invalid

    def _forget_from(self, index: int) -> None:
        if index == len(self._entries):
            return
        first = self._entries[index].first
        self.characters -= sum(_characters(entry.turns) for entry in self._entries[index:])
        self.thinking = {position: text for position, text in self.thinking.items() if position < first}
        self._citations = {earlier: entry for earlier, entry in self._citations.items() if earlier < index}
        self._opening = [turn for turn in self._opening if self._index_of[turn.id] < index]
        if self._first_thinking is not None and self._first_thinking >= index:
            self._first_thinking = None
        if self._first_hour_mark is not None and self._first_hour_mark >= index:
            self._first_hour_mark = None
        del self.turns[first:], self._entries[index:], self._states[index:]

    def _append(self, given: Any) -> None:
        index, first = len(self._entries), len(self.turns)
        try:
            codec = codec_of(given)
        except MemtrialError as error:
            raise MemtrialError(f"messages[{index}]: {error}") from None
        message = codec.decode(given)
        turns = message.turns(first)
        if self._strict and turns[0].time is None and message.fields.get("timestamp") is not None:
            raise MemtrialError(f"messages[{index}] has a timestamp that can't be read as a time")
        opening = [] if self.turns else list(takewhile(lambda turn: turn.role == "system", turns))
        if opening:
            opening = [replace(turn, id=f"s{number}") for number, turn in enumerate(opening, len(self._opening))]
            turns = [*opening, *message.turns(-len(opening))[len(opening) :]]
            self._opening += opening
        entry = _Entry(codec, message, turns, first)
        self._entries.append(entry)
        self._index_of.update((turn.id, index) for turn in turns)
        self.characters += _characters(turns)
        if any(part.signed for part in message.parts):
            self.thinking[first] = turns[-1].thinking
        if self._first_thinking is None and any(part.kind == "thinking" for part in message.parts):
            self._first_thinking = index
        if self._first_hour_mark is None and is_cached_for_an_hour(given):
            self._first_hour_mark = index
        if any(part.sources or part.cites for part in message.parts):
            self._citations[index] = entry
        may_be_output = self._actions_in_text and self.turns and len(turns) == 1
        if may_be_output and (step := as_step(self._entries[-2].turns[-1], turns[0])):
            self.turns[-1:] = step
        else:
            self.turns += turns[len(opening) :]


def _rewritten(own: Any, entry: _Entry, invalid: dict[Hashable, Edit], shown: list[Turn]) -> Any:
    """None if the caller's own message can go."""
    edits = invalid | _edits(entry, shown)
    copy = sendable(entry.codec.rewrite(own, edits) if edits else own)
    return None if copy is own else copy


def _edits(entry: _Entry, shown: list[Turn]) -> dict[Hashable, str | Edit]:
    """What makes the message hold only these of its turns, as they are shown."""
    edits: dict[Hashable, str | Edit] = {}
    if shown == entry.turns:
        return edits
    by_id = {turn.id: turn for turn in shown}
    for turn, parts in zip(entry.turns, entry.message.by_turn(), strict=True):
        if (new := by_id.get(turn.id)) is None:
            edits |= {part.place: Edit.DROP for part in parts}
        elif (text := _text_in_place_of(turn, new)) is not None:
            edits |= {part.place: Edit.DROP for part in parts if part.kind != "call"}
            if text and (holder := _text_holder(parts)):
                edits[holder.place] = text
    return edits


def _text_in_place_of(turn: Turn, shown: Turn) -> str | None:
    """None if it is shown whole."""
    if shown.tool_calls and not turn.tool_calls:  # Its text holds a command, which was read as a call.
        is_whole = shown == (as_step(turn, Turn("", "user", "")) or [None])[0]
        return None if is_whole else action_text(shown)
    is_whole = (shown.text, shown.opaque, shown.attachments) == (turn.text, turn.opaque, turn.attachments)
    return None if is_whole else shown.text


def _text_holder(parts: list[Part]) -> Part | None:
    holders = (part for kind in ("result", "text", "attachment") for part in parts if part.kind == kind)
    return next(holders, None)


def _characters(turns: list[Turn]) -> int:
    return sum(len(turn.content) + len(turn.opaque) for turn in turns)
