"""One thread's latest prompt, message by message. Each call changes it only from where it leaves the call before."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter

from memtrial.strategies.engine.changes import changed_items, common_length
from memtrial.strategies.engine.history import Fragment
from memtrial.strategies.engine.order import END
from memtrial.strategies.engine.packing import Context
from memtrial.strategies.engine.positions import Positions
from memtrial.strategies.engine.prompt import made_up
from memtrial.strategies.messages.turn import Turn

Key = tuple[int | str, Fragment | None]
"""A turn's position or a made-up message's role, and the text that stands there if it is not the turn's own."""


class Layout:
    def __init__(self) -> None:
        self.keys: list[Key] = []
        self.turns: list[Turn] = []
        """As they are shown."""
        self.positions: list[int] = []
        """A made-up message has that of the turn that it precedes."""
        self.shared = 0
        """How many leading messages are those of the prompt before."""
        self.rewritten = False
        """Whether a message of the prompt before was changed or dropped."""
        self._context, self._sent = Context(), Positions()

    @property
    def shortened(self) -> int:
        """The length up to the last stub or excerpt."""
        excerpts = self._context.excerpts
        return bisect_left(self.positions, max(excerpts) + 1) if excerpts else 0

    def follow(
        self, turns: Sequence[Turn], context: Context, current: range, unchanged: int, *, notes_apart: bool = False
    ) -> None:
        """Lays out the prompt that ends with the `current` turns. Those before `unchanged` are as they were."""
        runs = [*Positions.of(context.turns).runs, *(range(at, at + 1) for at in context.pinned), current]
        sent = Positions(sorted(runs, key=attrgetter("start")))
        # One call's end is history at the next.
        bridges = {current.start if after == END else after: gap for after, gap in context.bridges.items()}
        context = replace(context, bridges=bridges) if bridges else context
        start = min([unchanged, *self._changes(context, sent)])
        after_notes = next((position for position in self._sent if position >= context.notes_at), start)
        if context.notes != self._context.notes or (context.notes and start <= after_notes):
            start = 0
        notes = [] if start else context.notes
        cut, intact = bisect_left(self.positions, start), bisect_left(self.positions, unchanged)
        positions = [position for run in sent.runs for position in range(max(start, run.start), run.stop)]
        keys: list[Key] = list(zip(positions, map(context.excerpts.get, positions), strict=True))
        # A turn that is shortened as before stays the same object, which is quick to recognise.
        known = dict(zip(self.keys[cut:intact], self.turns[cut:intact], strict=True)) if context.excerpts else {}
        shown = [
            turns[position]
            if fragment is None
            else known.get((position, fragment)) or fragment.in_place_of(turns[position])
            for position, (_, fragment) in zip(positions, keys, strict=True)
        ]
        if notes_apart:
            added = [(0, Turn("", "user", note.text), note.tokens) for note in notes]
        else:
            later = {after: gap for after, gap in bridges.items() if after >= start or not start}
            added = made_up(replace(context, bridges=later, notes=notes), positions) if later or notes else []
        for index, turn, tokens in reversed(added):
            keys.insert(index, (turn.role, Fragment(turn.text, tokens)))
            shown.insert(index, turn)
            positions.insert(index, positions[index] if index < len(positions) else current.start)
        self.shared = cut + common_length(self.keys[cut:intact], keys)
        self.rewritten = self.shared < len(self.keys)
        self.keys[cut:], self.turns[cut:], self.positions[cut:] = keys, shown, positions
        self._context, self._sent = context, sent

    def _changes(self, context: Context, sent: Positions) -> list[int]:
        """Positions at which the new prompt differs from the last, the first among them."""
        old, same = self._context, self._sent.shared_with(sent)
        changes = [own[same] for own in (self._sent, sent) if same < len(own)]
        if old.excerpts is not context.excerpts and old.excerpts != context.excerpts:
            changes += [*changed_items(old.excerpts, context.excerpts), *old.excerpts.keys() - context.excerpts.keys()]
        return [*changes, *changed_items(old.bridges, context.bridges), *old.bridges.keys() - context.bridges.keys()]
