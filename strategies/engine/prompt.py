"""The prompt: system prompt, notes, the packed turns in time order, and the current exchange."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import groupby
from operator import attrgetter, itemgetter

from memtrial.strategies.engine.order import END, NOTES
from memtrial.strategies.engine.packing import NOTE_SEPARATOR, Context
from memtrial.strategies.engine.services import date_prefix
from memtrial.strategies.messages.turn import PLACEHOLDER, Role, Turn
from memtrial.strategies.text.pieces import GAP

_GAP_LINE = Turn("gap", "user", GAP)


def assemble(
    system: str, turns: Sequence[Turn], context: Context, current: Sequence[Turn], *, dates: bool = False
) -> list[Turn]:
    """The messages to send. `current` is the end of the prompt, which is never cut.

    With `dates`, a recalled turn begins with its date where that changes.
    """
    positions = sorted([*context.turns, *context.pinned])
    recalled = list(map(turns.__getitem__, positions))
    for position in context.excerpts:
        recalled[bisect_left(positions, position)] = shown(turns, context, position)
    if dates:
        recalled = with_dates(recalled, {turns[position].id for position in context.pinned})
    for index, turn, _ in reversed(made_up(context, positions)):
        recalled.insert(index, turn)
    opening = [Turn("system", "system", system)] if system else []
    return [*opening, *with_transcripts_quoted(recalled), *current]


def made_up(context: Context, positions: Sequence[int]) -> list[tuple[int, Turn, int]]:
    """The notes and the marks of gaps in order, each with its index among these sent positions and its tokens."""

    def marks(after: int, index: int) -> list[tuple[int, Turn, int]]:
        if (gap := context.bridges.get(after)) is None:
            return []
        turns = [_placeholder(after, role) for role in gap.roles] or [_GAP_LINE]
        return [(index, turn, gap.tokens // len(turns)) for turn in turns]

    found = []
    if context.notes:
        # A note repeats what users wrote, so it doesn't get the system role's authority.
        note = Turn("notes", "user", NOTE_SEPARATOR.join(note.text for note in context.notes))
        index = bisect_left(positions, context.notes_at)
        found = [*marks(NOTES, index), (index, note, sum(note.tokens for note in context.notes))]
    for after in context.bridges.keys() - {NOTES}:
        found += marks(after, len(positions) if after == END else bisect_left(positions, after))
    return sorted(found, key=itemgetter(0))


def shown(turns: Sequence[Turn], context: Context, position: int) -> Turn:
    """A packed turn as the model sees it."""
    excerpt = context.excerpts.get(position)
    return turns[position] if excerpt is None else excerpt.in_place_of(turns[position])


@lru_cache(4096)
def _placeholder(after: int, role: Role) -> Turn:
    """The same object at each call, so that a prompt's unchanged start is quick to recognise."""
    return Turn(f"gap-{after}-{role}", role, PLACEHOLDER)


def with_transcripts_quoted(recalled: list[Turn]) -> list[Turn]:
    if not any(map(attrgetter("speaker"), recalled)):
        return recalled
    messages = []
    for quoted, run in groupby(recalled, key=lambda turn: bool(turn.speaker) or turn is _GAP_LINE):
        if quoted:
            messages.append(Turn("transcript", "user", "\n".join(turn.content for turn in run)))
        else:
            messages.extend(run)
    return messages


def with_dates(recalled: list[Turn], pinned: set[str]) -> list[Turn]:
    """Each date once, where it changes. A turn that must be sent exactly as it came leaves its date to the next."""
    dated, last = [], ""
    for turn in recalled:
        prefix = date_prefix(turn)
        if prefix in ("", last) or turn.id in pinned or turn.attachments or turn.opaque or turn.rules.whole:
            dated.append(turn)
        else:
            dated.append(replace(turn, text=prefix + turn.text))
            last = prefix
    return dated
