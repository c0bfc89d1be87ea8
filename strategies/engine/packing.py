"""From a strategy's selections to the context that the model sees."""

import sys
from bisect import bisect_left, insort
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise, starmap

from memtrial.strategies.engine.history import Fragment, History, must_be_first
from memtrial.strategies.engine.order import END, NOTES, START, Gap, Order
from memtrial.strategies.engine.positions import Positions
from memtrial.strategies.engine.selection import Excerpt, Note, Recent, Selection, Stub, Whole
from memtrial.strategies.engine.services import MESSAGE_OVERHEAD
from memtrial.strategies.errors import SelectionError
from memtrial.strategies.messages.turn import Turn

NOTE_SEPARATOR = "\n\n"
MISFITS_ALLOWED = 16
"""Packing passes over this many selections that don't fit, then stops, so a lazy ranking is never drained."""


@dataclass(frozen=True, slots=True)
class Context:
    """The memory part of a prompt. Turns are named by their position in the history."""

    tokens: int = 0
    turns: Sequence[int] = field(default_factory=list)
    excerpts: dict[int, Fragment] = field(default_factory=dict)
    """Those of `turns` that are not whole."""
    notes: list[Fragment] = field(default_factory=list)
    cut: list[int] = field(default_factory=list)
    """Selected, but over the budget."""
    filled: bool = False
    """The budget was full before the selections ran out."""
    pinned: list[int] = field(default_factory=list)
    """Sent whole, outside the budget, and so not among `turns`: instructions, and the task of a running loop."""
    bridges: dict[int, Gap] = field(default_factory=dict)
    """The marks of gaps, by the position that they precede, `NOTES` or `END`. Their tokens are among `tokens`."""
    tool_tokens: int = 0
    """Of the schema of a tool that the memory adds. They lead the prompt, outside the budget."""
    notes_at: int = 0
    """The position that the notes precede."""


def pack(
    history: History,
    selections: Iterable[Selection],
    budget: int | None,
    pinned: Sequence[int] = (),
    follows: Turn | None = None,
    needed: Sequence[int] = (),
) -> Context:
    """Take selections in order while they fit, each once, and restore time order.

    A turn goes with its companions, such as a call with its results. Any of them that isn't selected, or doesn't fit,
    goes as a stub. So do the `needed` turns, which always go. With `follows`, the turn that begins the end of the
    prompt, the roles are put in an order that every provider takes.
    """
    room = sys.maxsize if budget is None else budget
    order = Order(history, follows) if follows else None
    if isinstance(selections, Recent) and (context := _unbroken_end(history, selections, room, pinned, needed, order)):
        return context
    packer = _Packer(history, room, pinned, order)
    for position in needed:
        packer.require(position)
    misfits = 0
    if follows and not history.turns and must_be_first(follows):
        selections = ()
    for selection in selections:
        if not packer.add(selection):
            misfits += 1
            if misfits > MISFITS_ALLOWED:
                break
    return packer.context(filled=misfits > MISFITS_ALLOWED)


def _unbroken_end(
    history: History, recent: Recent, room: int, pinned: Sequence[int], needed: Sequence[int], order: Order | None
) -> Context | None:
    end = len(history.turns)
    start = end - len(recent)
    if not recent or history.positions.get(recent.oldest.turn_id) != start or history.turns[start].role == "tool":
        return None
    reached = (other for position, tied in history.ties.items() if position >= start for other in tied)
    if {position for position in (*needed, *reached) if position < start}.difference(pinned):
        return None
    free = {position for position in pinned if position >= start}
    bridges = _bridges(order, [START, *(position for position in pinned if position < start), start])
    tokens = history.tokens_before[end] - history.tokens_before[start] - sum(history.tokens[p] for p in free)
    tokens += sum(bridge.tokens for bridge in bridges.values())
    stubs, saved = history.stubs_from(start, list(recent.stubs.values()))
    tokens -= saved - sum(history.tokens[p] - stubs.pop(p).tokens for p in free if p in stubs)
    if tokens > room or any(position >= start and position not in free for position in history.unpaired):
        return None
    turns = Positions(range(before + 1, after) for before, after in pairwise([start - 1, *sorted(free), end]))
    return Context(tokens, turns, stubs, pinned=list(pinned), bridges=bridges)


def _bridges(order: Order | None, sequence: Sequence[int]) -> dict[int, Gap]:
    return {after: found for before, after in pairwise(sequence) if order and (found := order.gap(before, after))}


class _Packer:
    def __init__(self, history: History, budget: int, pinned: Sequence[int], order: Order | None) -> None:
        self._history = history
        self._budget = budget
        self._pinned = frozenset(pinned)
        self._sent = set(pinned)
        self._order = order
        self._sequence = list(pinned)
        self._used = sum(bridge.tokens for bridge in _bridges(order, [START, *pinned, END]).values())
        self._tokens: dict[int, int] = {}
        self._wanted_whole: set[int] = set()
        self._parts: dict[int, frozenset[str]] = {}
        self._fragments: dict[int, Fragment] = {}
        self._notes: dict[str, Fragment] = {}
        self._cut: set[int] = set()

    def add(self, selection: Selection) -> bool:
        """Whether it fits as it was asked for."""
        if isinstance(selection, Note):
            return self._add_note(selection.text, tuple(map(self._position, selection.sources)))
        if not isinstance(selection, Whole | Excerpt | Stub):
            raise SelectionError(f"it selected a {type(selection).__name__}, not a Whole, an Excerpt, a Stub or a Note")
        position = self._position(selection.turn_id)
        if position in self._pinned or position in self._history.unpaired:
            return True
        if isinstance(selection, Whole):
            fits = self._add_whole(position)
        elif isinstance(selection, Excerpt):
            fits = self._add_excerpt(position, selection.parts)
        else:
            fits = self._add_stub(position, selection)
        if not fits:
            self._cut.add(position)
            if position in self._history.tool_groups and position not in self._tokens:
                self._place(position, self._history.stub(position))
        return fits

    def require(self, position: int) -> None:
        if position not in self._tokens:
            self._place(position, self._history.stub(position), budget=sys.maxsize)

    def context(self, *, filled: bool) -> Context:
        cut = sorted(position for position in self._cut if position not in self._tokens or position in self._fragments)
        notes, at = list(self._notes.values()), self._notes_index()
        gaps = _bridges(self._order, [START, *self._sequence[:at], *[NOTES] * bool(notes), *self._sequence[at:], END])
        turns, pinned, notes_at = sorted(self._tokens), sorted(self._pinned), self._history.opening if notes else 0
        return Context(self._used, turns, self._fragments, notes, cut, filled, pinned, gaps, notes_at=notes_at)

    def _notes_index(self) -> int:
        return bisect_left(self._sequence, self._history.opening)

    def _position(self, turn_id: str) -> int:
        try:
            return self._history.positions[turn_id]
        except (KeyError, TypeError):
            raise SelectionError(f"unknown turn {turn_id!r:.100}: no observed turn has that id") from None

    def _add_whole(self, position: int) -> bool:
        if not self._place(position, None):
            return False
        self._wanted_whole.add(position)
        return True

    def _add_excerpt(self, position: int, parts: Iterable[str]) -> bool:
        wanted = frozenset(parts).union(self._parts.get(position, ()))
        fragment = self._history.excerpt(position, wanted)
        if fragment is None or position in self._wanted_whole:
            return self._add_whole(position)
        if not self._place(position, fragment):
            return False
        self._parts[position] = wanted
        return True

    def _add_stub(self, position: int, stub: Stub) -> bool:
        fragment = self._history.stub(position, stub)
        return position in self._wanted_whole or position in self._parts or self._place(position, fragment)

    def _add_note(self, text: str, sources: tuple[int, ...]) -> bool:
        if not text.strip():
            return True
        if known := self._notes.get(text):
            self._notes[text] = replace(known, sources=tuple(sorted({*known.sources, *sources})))
            return True
        if self._notes:
            tokens = extra = self._history.count_tokens(NOTE_SEPARATOR + text)
        else:
            tokens = extra = self._history.count_tokens(text) + MESSAGE_OVERHEAD
            if self._order:
                at, cost = self._notes_index(), self._order.tokens
                before, after = [START, *self._sequence, END][at : at + 2]
                extra += cost(before, NOTES) + cost(NOTES, after) - cost(before, after)
        if self._used + extra > self._budget:
            return False
        self._used += extra
        self._notes[text] = Fragment(text, tokens, sources=sources)
        return True

    def _place(self, position: int, fragment: Fragment | None, budget: int | None = None) -> bool:
        """Put the turn in, whole or as the fragment, with stubs for its companions."""
        history, placed = self._history, self._tokens
        forms, new = {position: fragment}, [] if position in placed else [position]
        if new and (position in history.tool_groups or position in history.ties):
            new = sorted(history.companions(new, self._sent))
            forms = {member: history.stub(member) for member in new} | forms
        sizes = {member: form.tokens if form else history.tokens[member] for member, form in forms.items()}
        extra = sum(sizes.values()) - placed.get(position, 0) + self._bridging(new)
        if self._used + extra > (budget or self._budget):
            return False
        self._used += extra
        for member in new:
            insort(self._sequence, member)
        placed.update(sizes)
        self._sent.update(new)
        for member, form in forms.items():
            if form:
                self._fragments[member] = form
            else:
                self._fragments.pop(member, None)
        return True

    def _bridging(self, new: list[int]) -> int:
        """What the placeholders cost more, or less, once these turns stand among the others."""
        if self._order is None or not new:
            return 0
        first, last = bisect_left(self._sequence, new[0]), bisect_left(self._sequence, new[-1])
        follows_notes = self._notes and first == self._notes_index()
        before = NOTES if follows_notes else self._sequence[first - 1] if first else START
        after = self._sequence[last] if last < len(self._sequence) else END
        between = self._sequence[first:last]
        without, with_them = [before, *between, after], [before, *sorted(between + new), after]
        return sum(starmap(self._order.tokens, pairwise(with_them))) - sum(
            starmap(self._order.tokens, pairwise(without))
        )
