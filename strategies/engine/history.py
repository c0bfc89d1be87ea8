"""The turns observed so far, with what packing needs to know about each."""

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, replace

from memtrial.strategies.engine.changes import identical_start
from memtrial.strategies.engine.selection import Stub
from memtrial.strategies.engine.services import turn_tokens
from memtrial.strategies.engine.stubs import stub_text
from memtrial.strategies.errors import MemtrialError, SelectionError
from memtrial.strategies.messages.turn import Role, ToolCall, Turn
from memtrial.strategies.text.limits import readable
from memtrial.strategies.text.pieces import pieces, render_excerpt
from memtrial.strategies.text.tokenizers import TokenCounter

_REMEMBERED_EXCERPTS = 2048


@dataclass(frozen=True, slots=True)
class Fragment:
    """The text of an excerpt, a stub or a note, and what it costs in the prompt."""

    text: str
    tokens: int
    arguments: tuple[str, ...] | None = None
    """For each of the turn's calls, if a peer or a stored run shortened them."""
    stub: bool = False
    sources: tuple[int, ...] = ()
    """The positions of the turns that a note says it came from."""

    def in_place_of(self, turn: Turn) -> Turn:
        if self.arguments is not None:
            pairs = zip(turn.tool_calls, self.arguments, strict=True)
            turn = replace(turn, tool_calls=tuple(replace(call, arguments=text) for call, text in pairs))
        return turn.shortened(self.text)


def stub_fragment(
    turn: Turn, tokens: int, stub: Stub, count_tokens: TokenCounter, *, dates: bool = False
) -> Fragment | None:
    """None if the turn, which has so many tokens, must stay whole or is no larger."""
    text = stub_text(readable(turn), tokens, stub)
    size = turn_tokens(turn.shortened(text), count_tokens, dates=dates)
    return Fragment(text, size, stub=True) if size < tokens and not turn.rules.whole else None


def must_be_first(turn: Turn) -> bool:
    return turn.rules.standing and turn.role != "system"


class History:
    def __init__(self, count_tokens: TokenCounter, *, dates: bool = False) -> None:
        self.dates = dates
        self.count_tokens = count_tokens
        self.turns: list[Turn] = []
        self.tokens: list[int] = []
        self.tokens_before = [0]
        """For each position, and for the end."""
        self.positions: dict[str, int] = {}
        self.tool_groups: dict[int, list[int]] = {}
        """For each tool call or result, the positions of the call and all of its results."""
        self.unpaired: set[int] = set()
        """Calls that lack a result, and results that lack a call. Providers reject a prompt with either."""
        self.kinds: list[Role] = []
        """Each turn's role. A system turn has that of the turn before it, as the rules of order pass over it."""
        self.last_spoken = [-1]
        """For each position, and for the end: the latest turn before it that is no system message."""
        self.last_asked = [-1]
        """Likewise, the latest that is a user's."""
        self.ties: dict[int, set[int]] = {}
        """What a turn is never sent without, beyond the calls and results next to it."""
        self._standing: dict[object, int] = {}
        self._with_id: dict[str, int] = {}
        """For each id that a turn's rules name, the latest such turn."""
        self._callers: dict[str, int] = {}
        self._awaited: list[tuple[ToolCall, list[int]]] = []
        self._group: list[int] = []
        self._excerpts: dict[tuple[int, frozenset[str]], Fragment] = {}
        self._stubs: dict[tuple[int, bool], tuple[Stub, Fragment | None]] = {}
        self._last_stubs: tuple[int, list[Stub], dict[int, Fragment], int] = (0, [], {}, 0)

    def append(self, turn: Turn) -> None:
        if turn.id in self.positions:
            raise MemtrialError(f"two turns have the id {turn.id!r}")
        position = self.positions[turn.id] = len(self.turns)
        self.turns.append(turn)
        self.kinds.append(self.kinds[-1] if turn.role == "system" and self.kinds else turn.role)
        self.last_spoken.append(self.last_spoken[-1] if turn.role == "system" else position)
        self.last_asked.append(position if turn.role == "user" else self.last_asked[-1])
        self.tokens.append(turn_tokens(turn, self.count_tokens, dates=self.dates))
        self.tokens_before.append(self.tokens_before[-1] + self.tokens[-1])
        if turn.rules.standing:
            # An instruction that is given again replaces itself.
            is_text = turn.role == "system" and not (turn.rules.whole or turn.attachments or turn.opaque)
            self._standing[turn.text if is_text else position] = position
        self._tie(turn, position)
        self._pair(turn, position)

    @property
    def opening(self) -> int:
        """How many turns nothing may be put before: a provider's own summary must stay in the first message."""
        return max(self.tool_groups.get(0, [0])) + 1 if self.turns and must_be_first(self.turns[0]) else 0

    def always_sent(self, pinned: Sequence[int], current: Sequence[Turn]) -> tuple[list[int], list[int]]:
        """The turns that go whole, outside the budget, and the others that these or `current` can't go without."""
        whole = {*pinned, *self._standing.values()}
        needed = {position for turn in current for tied in self._tied_to(turn) for position in tied}
        own_calls = {name for turn in current for call in turn.tool_calls for name in (call.id, call.name)}
        late = (turn for turn in current if turn.role == "tool" and turn.tool_call_id not in own_calls)
        needed |= {awaited[1][0] for turn in late if (awaited := self._awaited_by(turn))}
        rest = self.companions(whole | needed) - whole
        whole |= {position for position in rest if self.turns[position].rules.whole or position in self.unpaired}
        return sorted(whole), sorted(rest - whole)

    def companions(self, positions: Iterable[int], sent: Container[int] = ()) -> set[int]:
        """These turns, and all that must be sent with them. Those that are `sent` have theirs already."""
        found, waiting = set[int](), list(positions)
        while waiting:
            if (position := waiting.pop()) not in found and position not in sent:
                found.add(position)
                waiting += [*self.tool_groups.get(position, ()), *self.ties.get(position, ())]
        return found

    def excerpt(self, position: int, parts: frozenset[str]) -> Fragment | None:
        """None if the turn goes whole. Remembered, as a summary selects the same ones again and again."""
        if known := self._excerpts.get((position, parts)):
            return known
        turn = readable(self.turns[position])
        available = frozenset(pieces(turn.text))
        if not parts <= available:
            raise SelectionError(f"an excerpt of turn {turn.id!r} is not made of its sentences, lines or records")
        if parts == available or turn.rules.whole:
            return None
        if len(self._excerpts) >= _REMEMBERED_EXCERPTS:
            self._excerpts.clear()
        text = render_excerpt(turn.text, parts)
        fragment = Fragment(
            text, turn_tokens(self.turns[position].shortened(text), self.count_tokens, dates=self.dates)
        )
        self._excerpts[position, parts] = fragment
        return fragment

    def stub(self, position: int, stub: Stub | None = None) -> Fragment | None:
        """None if the whole turn is no larger."""
        key, stub = (position, stub is None), stub or Stub(self.turns[position].id)
        known = self._stubs.get(key)
        if known is None or (known[0] is not stub and known[0] != stub):
            known = self._stubs[key] = (
                stub,
                stub_fragment(self.turns[position], self.tokens[position], stub, self.count_tokens, dates=self.dates),
            )
        return known[1]

    def stubs_from(self, start: int, stubs: list[Stub]) -> tuple[dict[int, Fragment], int]:
        """Those from this position on that shorten their turns, and the tokens that they save.

        A long loop has thousands, so only those are looked at that follow the first change since the last call.
        """
        last_start, last, fragments, saved = self._last_stubs
        same = identical_start(last, stubs) if start == last_start else 0
        fragments, saved = (dict(fragments), saved) if same else ({}, 0)
        for stub in last[same:] if same else ():
            if gone := fragments.pop(position := self.positions.get(stub.turn_id, -1), None):
                saved -= self.tokens[position] - gone.tokens
        for stub in stubs[same:]:
            position = self.positions.get(stub.turn_id, -1)
            if position >= start and (fragment := self.stub(position, stub)):
                fragments[position] = fragment
                saved += self.tokens[position] - fragment.tokens
        self._last_stubs = start, stubs, fragments, saved
        return dict(fragments), saved

    def _tied_to(self, turn: Turn) -> tuple[list[int], list[int]]:
        """The earlier turns that share an id with it, and those that it needs."""
        if not self._with_id and not turn.rules.ids:
            return [], []
        own = (*turn.rules.ids, *(call.id for call in turn.tool_calls))
        shared = [self._with_id[name] for name in own if name in self._with_id]
        shared += [self._callers[name] for name in turn.rules.ids if name in self._callers]
        return shared, [self._with_id[name] for name in turn.rules.needs if name in self._with_id]

    def _tie(self, turn: Turn, position: int) -> None:
        shared, needed = self._tied_to(turn)
        if shared or needed:
            self.ties[position] = {*shared, *needed}
        for earlier in shared:
            self.ties.setdefault(earlier, set()).add(position)
        self._with_id.update(dict.fromkeys(turn.rules.ids, position))
        self._callers.update((call.id, position) for call in turn.tool_calls)

    def _pair(self, turn: Turn, position: int) -> None:
        """A call or a result with ids of its own may have its other half where we can't see it, so it is kept."""
        if turn.role != "tool":
            self._group = group = [position]
            self._awaited += [(call, group) for call in turn.tool_calls]
            if not turn.tool_calls:
                return
        elif awaited := self._awaited_by(turn):
            self._awaited[:] = [other for other in self._awaited if other is not awaited]
            group = awaited[1]
            if group is not self._group:
                self.ties.setdefault(position, set()).add(group[0])
        elif turn.rules.ids or (self._group and self.turns[self._group[0]].rules.ids):
            group = self._group
        else:
            self.unpaired.add(position)
            return
        if turn.role == "tool":
            group.append(position)
        self.tool_groups[group[0]] = self.tool_groups[position] = group
        if not self.turns[group[0]].rules.ids and any(other is group for _, other in self._awaited):
            self.unpaired.add(position)
        else:
            self.unpaired.difference_update(group)

    def _awaited_by(self, result: Turn) -> tuple[ToolCall, list[int]] | None:
        """The latest call without a result that it answers. Gemini's results may give only the tool's name."""
        by_id = (awaited for awaited in reversed(self._awaited) if awaited[0].id == result.tool_call_id)
        by_name = (awaited for awaited in reversed(self._awaited) if awaited[0].name == result.tool_call_id)
        return next(by_id, None) or next(by_name, None)
