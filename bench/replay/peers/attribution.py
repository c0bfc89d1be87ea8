"""Where a peer's output came from: turns by id or exact text, and notes for the rest."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from memtrial.strategies import Turn
from memtrial.strategies.engine.history import Fragment, History
from memtrial.strategies.engine.packing import Context
from memtrial.strategies.engine.services import MESSAGE_OVERHEAD, turn_tokens
from memtrial.strategies.messages.arguments import as_object
from memtrial.strategies.text.pieces import pieces_in, render_excerpt
from memtrial.strategies.text.tokenizers import TokenCounter

_LABEL = re.compile(r"\A\w{1,12}:\s*")


@dataclass
class Attribution:
    sent: list[int | Turn] = field(default_factory=list)
    """The messages in their order: a whole turn's position, or else the message itself."""
    positions: list[int] = field(default_factory=list)
    excerpts: dict[int, Fragment] = field(default_factory=dict)
    notes: list[Fragment] = field(default_factory=list)
    memory_tokens: int = 0
    fixed_tokens: int = 0
    has_question: bool = False
    pinned: list[int] = field(default_factory=list)
    newest: dict[str, Fragment | None] = field(default_factory=dict)
    """By id, the current turns that were sent: None if whole, or else what was left."""

    def note_newest_step(self, current: Sequence[Turn], positions: range) -> None:
        """A current turn that was cut or dropped is an excerpt, so the cache holds it as it was sent."""
        for position, turn in zip(positions, current, strict=False):
            if (left := self.newest.get(turn.id, Fragment("", 0))) is not None:
                self.excerpts[position] = left

    @property
    def context(self) -> Context:
        turns = [position for position in dict.fromkeys(self.positions) if position not in self.pinned]
        return Context(self.memory_tokens, turns, self.excerpts, self.notes, pinned=self.pinned)


class Attributor:
    def __init__(self, history: History) -> None:
        self._history = history
        self._by_first_line: dict[str, list[int]] = {}
        self._indexed = 0
        self._judged: dict[int, tuple[Turn, bool, Fragment | None]] = {}

    def attribute(
        self, messages: Sequence[Turn], system: str, current: Sequence[Turn], pinned: Sequence[int] = ()
    ) -> Attribution:
        for position in range(self._indexed, len(self._history.turns)):
            first_line = _lines(self._history.turns[position].content)[0]
            self._by_first_line.setdefault(first_line, []).append(position)
        self._indexed = len(self._history.turns)
        found, unseen = Attribution(), list(current)
        # Newest first: of two turns with the same text, the later one is the likelier source.
        for message in reversed(messages):
            if own := self._of_current(message, unseen, found):
                unseen.remove(own)
                found.newest[own.id] = None if _says_the_same(own, message) else self._left_of(own, message)
                found.has_question |= own is current[0] and (
                    own.text.strip() in message.text or _is_condensed(own, message)
                )
            if own or (message.role == "system" and message.text == system):
                found.fixed_tokens += turn_tokens(message, self._history.count_tokens)
                found.sent.append(message)
            else:
                self._add_memory(message, found)
        for listed in (found.sent, found.positions, found.notes):
            listed.reverse()
        # What every strategy sends outside the budget is no part of a peer's memory either.
        found.pinned = [position for position in pinned if position in found.sent]
        pinned_tokens = sum(self._history.tokens[position] for position in found.pinned)
        found.memory_tokens -= pinned_tokens
        found.fixed_tokens += pinned_tokens
        if tasks := [position for position in pinned if self._history.turns[position].role == "user"]:
            found.has_question &= tasks[-1] in found.positions
        return found

    def _of_current(self, message: Turn, unseen: list[Turn], found: Attribution) -> Turn | None:
        if not unseen:
            return None
        by_id = next((turn for turn in unseen if turn.id == message.id), None)
        if by_id or message.id in self._history.positions or found.positions:
            return by_id
        return next(
            (turn for turn in reversed(unseen) if turn.role == message.role and _says_the_same(turn, message)), None
        )

    def _add_memory(self, message: Turn, found: Attribution) -> None:
        history = self._history
        if (position := history.positions.get(message.id)) is not None:
            whole, left = self._judge(position, message)
            if whole or left:
                found.positions.append(position)
                found.sent.append(message if left else position)
                found.memory_tokens += left.tokens if left else history.tokens[position]
                if left:
                    found.excerpts[position] = left
                return
        tokens = turn_tokens(message, history.count_tokens)
        sources, rest = self._quoted(message.content, found.positions)
        quoted = sum(history.tokens[source] for source in sources)
        whole = len(sources) == 1 and _says_the_same(history.turns[sources[0]], message)
        extra = 0 if whole else max(tokens - quoted, history.count_tokens(rest))
        found.sent.append(sources[0] if whole else message)
        found.positions += reversed(sources)
        found.notes += [Fragment(rest, extra)] * bool(extra)
        found.memory_tokens += quoted + extra

    def _judge(self, position: int, message: Turn) -> tuple[bool, Fragment | None]:
        """Whether the turn is whole, and what is left if it is shortened. The same message comes call after call."""
        known = self._judged.get(position)
        if known is None or known[0] is not message:
            turn = self._history.turns[position]
            whole = _says_the_same(turn, message)
            left = self._left_of(turn, message) if not whole and _is_shortened(turn, message) else None
            known = self._judged[position] = message, whole, left
        return known[1:]

    def _left_of(self, turn: Turn, message: Turn) -> Fragment:
        arguments = tuple(call.arguments for call in message.tool_calls)
        same_calls = arguments and len(arguments) == len(turn.tool_calls)
        return Fragment(
            message.text, turn_tokens(message, self._history.count_tokens), arguments if same_calls else None
        )

    def _quoted(self, text: str, later: list[int]) -> tuple[list[int], str]:
        """The turns that the text holds as whole lines, bare or after a label such as "Human: ", and what remains."""
        lines, sources, rest, index = _lines(text), list[int](), [], 0
        while index < len(lines):
            bare = _LABEL.sub("", lines[index])
            candidates = [
                (position, len(own))
                for first in dict.fromkeys((lines[index], bare))
                for position in self._by_first_line.get(first, ())
                if first
                and (own := _lines(self._history.turns[position].content))[1:] == lines[index + 1 : index + len(own)]
            ]
            if candidates:
                follows = sources[-1] + 1 if sources else None
                position, length = max(candidates, key=lambda c: (c[0] == follows, not later or c[0] < later[-1], c))
                sources.append(position)
            else:
                rest += [lines[index]] * bool(bare.strip())
                length = 1
            index += length
        return sources, "\n".join(rest)


def preamble_tokens(text: str, count_tokens: TokenCounter) -> int:
    """The size of a system prompt or of the tool schemas."""
    return count_tokens(text) + MESSAGE_OVERHEAD if text else 0


def _lines(text: str) -> list[str]:
    """Peers may trim the space around a message, which changes nothing that it says."""
    return [line.strip() for line in text.split("\n") if line.strip()] or [""]


def _says_the_same(turn: Turn, message: Turn) -> bool:
    return replace(turn, tool_calls=()).content.strip() == message.text and _calls(turn) == _calls(message)


def _calls(turn: Turn) -> list[tuple[str, object]]:
    return [(call.id, as_object(call.arguments)) for call in turn.tool_calls]


def _is_condensed(turn: Turn, message: Turn) -> bool:
    """Whether it lost only white space and repeated lines, and so still asks what it asked."""
    if len(message.text) >= len(turn.text):
        return False
    dense = "".join(message.text.split())
    return all("".join(line.split()) in dense for line in _lines(turn.text))


def _is_shortened(turn: Turn, message: Turn) -> bool:
    """A changed call or result keeps its place in the prompt, which decides what a cache can reuse."""
    if message.tool_calls or message.role == turn.role == "tool" or _is_condensed(turn, message):
        return True
    return render_excerpt(turn.text, pieces_in(turn.text, message.text)) == message.text
