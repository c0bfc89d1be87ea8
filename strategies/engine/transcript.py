"""A caller's messages as turns, decoded once and kept in step, and the way back from a prompt to messages."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, is_dataclass, replace
from itertools import compress, count, pairwise, takewhile
from operator import attrgetter, ne
from typing import Any, NamedTuple

from pydantic import BaseModel

from memtrial.strategies.errors import MemtrialError
from memtrial.strategies.messages.actions import action_text, as_step
from memtrial.strategies.messages.cache_marks import is_cached_for_an_hour
from memtrial.strategies.messages.codecs import codec_of, sendable
from memtrial.strategies.messages.message import Codec, Edit, Message, Part
from memtrial.strategies.messages.turn import Turn


@dataclass(slots=True, eq=False)
class _Entry:
    """One of the caller's messages."""

    codec: Codec
    message: Message
    turns: list[Turn]
    first: int
    """The position of its first turn that is not among the opening's."""


class _Sent(NamedTuple):
    """How a message went out in the last prompt."""

    inputs: tuple[_Entry, list[Turn], dict[Hashable, Edit]]
    copy: Any
    """None if it was the caller's own."""
    state: object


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
        self._sent: dict[str, _Sent] = {}

    @property
    def cache_minutes(self) -> float | None:
        return None if self._first_hour_mark is None else 60

    def follow(self, messages: Sequence[Any]) -> None:
        """Decode what is new or changed."""
        states, known = list(map(_state, messages)), self._states
        same = len(known)
        if known != states[:same]:
            same = next(compress(count(), map(ne, known, states)), len(states))
        # A reply becomes a call only once its output follows, so the last message is always looked at again.
        start = max(0, same - 1) if self._actions_in_text else same
        self._forget_from(start)
        for index in range(start, len(messages)):
            self._append(messages[index])
            known.append(_snapshot(states[index]))

    def messages_for(self, prompt: list[Turn], messages: Sequence[Any], thinking_from: int) -> list[Any]:
        """The prompt in the caller's format. Signed thinking is left out before the position `thinking_from`."""
        prompt, encoded = [*self._opening, *prompt], list[Any]()
        indices = list(map(self._index_of.get, map(attrgetter("id"), prompt)))
        starts = [*compress(count(), map(ne, indices, [-1, *indices])), len(prompt)]
        invalid = self._invalid_parts(prompt, thinking_from)
        before, self._sent = self._sent, {}
        for start, end in pairwise(starts):
            index, shown = indices[start], prompt[start:end]
            if index is None:
                encoded += self._made(shown, messages)
                continue
            entry, own, sent = self._entries[index], messages[index], before.get(shown[0].id)
            inputs = entry, shown, invalid.get(index, {})
            # The caller may have changed what it got.
            if sent is None or sent.inputs != inputs or sent.state != _state(sent.copy):
                edits = inputs[2] | _edits(entry, shown)
                copy = sendable(entry.codec.rewrite(own, edits) if edits else own)
                sent = _Sent(inputs, None, None) if copy is own else _Sent(inputs, copy, _snapshot(_state(copy)))
            self._sent[shown[0].id] = sent
            encoded.append(own if sent.copy is None else sent.copy)
        return encoded

    def _made(self, turns: list[Turn], messages: Sequence[Any]) -> list[Any]:
        """Notes and placeholders."""
        like = self._first_thinking if self._first_thinking is not None else -1
        return [self._entries[like].codec.make(turn.role, turn.text, messages[like]) for turn in turns]

    def _invalid_parts(self, prompt: list[Turn], thinking_from: int) -> dict[int, dict[Hashable, Edit]]:
        """By message: what depends on something that this prompt lacks."""
        invalid: dict[int, dict[Hashable, Edit]] = {}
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


def _edits(entry: _Entry, shown: list[Turn]) -> dict[Hashable, str | Edit]:
    """What makes the message hold only these of its turns, as they are shown."""
    edits: dict[Hashable, str | Edit] = {}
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


def _state(message: object) -> object:
    return message if isinstance(message, dict | list) else getattr(message, "__dict__", message)


@dataclass(frozen=True, slots=True, eq=False)
class _Fields:
    """Equals an object that has these fields."""

    fields: object

    def __eq__(self, other: object) -> bool:
        return self.fields == getattr(other, "__dict__", None)

    __hash__ = object.__hash__


def _snapshot(node: object) -> object:
    """A copy that a later edit in place won't reach. Strings are shared, so comparing with it is quick."""
    if isinstance(node, dict):
        return {key: _snapshot(value) for key, value in node.items()}
    if isinstance(node, list):
        return [_snapshot(value) for value in node]
    is_record = hasattr(node, "__dict__") and (isinstance(node, BaseModel) or is_dataclass(node))
    return _Fields(_snapshot(vars(node))) if is_record else node
