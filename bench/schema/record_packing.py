"""A dialogue's records as they are stored: each as its difference from the one before.

Successive prompts are nearly the same, so storing each in full would grow with the square of the calls.
"""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from itertools import compress, count
from operator import is_not, ne
from typing import TypeVar

import msgspec

from memtrial.schema.records import Record
from memtrial.strategies import Turn
from memtrial.strategies.engine.history import Fragment
from memtrial.strategies.engine.order import Gap

T = TypeVar("T", bound=Hashable)

Edit = list[int | tuple[int, int]]
"""A list of numbers, in pieces: a number, or the start and length of a slice of the list before."""


class _Step(msgspec.Struct, array_like=True):
    rest: Record
    """The record with its long fields emptied."""
    turns: Edit
    cut: Edit
    notes: Edit
    new_excerpts: dict[int, int]
    dropped_excerpts: list[int]
    sent: Edit | None
    """A negative number -n stands for the nth of `messages`."""
    new_bridges: dict[int, Gap] = {}
    dropped_bridges: list[int] = []


class PackedRecords(msgspec.Struct):
    fragments: list[Fragment]
    """Each excerpt, stub and note once. Steps name them by their index."""
    messages: list[Turn]
    steps: list[_Step]


def encode_records(records: Iterable[Record]) -> bytes:
    fragments: dict[Fragment, int] = {}
    messages: dict[Turn, int] = {}
    steps = []
    turns: list[int] = []
    cut: list[int] = []
    notes: list[int] = []
    sent: list[int] = []
    excerpts: dict[int, Fragment] = {}
    bridges: dict[int, Gap] = {}
    for record in records:
        context = record.context
        new_notes = [_number(fragments, note) for note in context.notes]
        new_sent = [m if isinstance(m, int) else -1 - _number(messages, m) for m in record.sent or ()]
        changed = _changed(excerpts, context.excerpts)
        new_excerpts = {position: _number(fragments, fragment) for position, fragment in changed.items()}
        emptied = replace(context, turns=[], excerpts={}, notes=[], cut=[], bridges={})
        steps.append(
            _Step(
                rest=replace(record, context=emptied, sent=None),
                turns=_edit(turns, context.turns),
                cut=_edit(cut, context.cut),
                notes=_edit(notes, new_notes),
                new_excerpts=new_excerpts,
                dropped_excerpts=sorted(excerpts.keys() - context.excerpts.keys()),
                sent=None if record.sent is None else _edit(sent, new_sent),
                new_bridges=_changed(bridges, context.bridges),
                dropped_bridges=sorted(bridges.keys() - context.bridges.keys()),
            )
        )
        turns, cut, notes, sent, excerpts = context.turns, context.cut, new_notes, new_sent, context.excerpts
        bridges = context.bridges
    return msgspec.json.encode(PackedRecords(list(fragments), list(messages), steps))


def decode_records(data: bytes) -> list[Record]:
    """Version 1 of the database stored a plain list."""
    packed: PackedRecords | list[Record] = msgspec.json.decode(data, type=PackedRecords | list[Record])
    if isinstance(packed, list):
        return packed
    records = []
    turns: list[int] = []
    cut: list[int] = []
    notes: list[int] = []
    sent: list[int] = []
    excerpts: dict[int, Fragment] = {}
    bridges: dict[int, Gap] = {}
    for step in packed.steps:
        turns, cut, notes = _edited(turns, step.turns), _edited(cut, step.cut), _edited(notes, step.notes)
        sent = _edited(sent, step.sent or [])
        excerpts = excerpts | {position: packed.fragments[number] for position, number in step.new_excerpts.items()}
        for position in step.dropped_excerpts:
            del excerpts[position]
        bridges = bridges | step.new_bridges
        for position in step.dropped_bridges:
            del bridges[position]
        note_fragments = [packed.fragments[number] for number in notes]
        context = replace(
            step.rest.context, turns=turns, excerpts=excerpts, notes=note_fragments, cut=cut, bridges=bridges
        )
        messages: list[int | Turn] = [number if number >= 0 else packed.messages[-1 - number] for number in sent]
        records.append(replace(step.rest, context=context, sent=None if step.sent is None else messages))
    return records


def common_length(first: Sequence[object], second: Sequence[object]) -> int:
    """How many leading items are equal."""
    shorter = min(len(first), len(second))
    if first[:shorter] == second[:shorter]:
        return shorter
    return next(compress(count(), map(ne, first, second)), shorter)


def _changed(old: dict[int, T], new: dict[int, T]) -> dict[int, T]:
    """Most values are the very objects of the step before, and those are passed over without a Python loop."""
    others = compress(new, map(is_not, new.values(), map(old.get, new)))
    return {key: new[key] for key in others if new[key] != old.get(key)}


def _number(table: dict[T, int], item: T) -> int:
    return table.setdefault(item, len(table))


def _edit(old: list[int], new: list[int]) -> Edit:
    if new[: len(old)] == old:
        return [(0, len(old)), *new[len(old) :]] if old else [*new]
    # Reversed, so that a repeated number is found at its first place.
    places = dict(zip(reversed(old), reversed(range(len(old))), strict=True))
    edit: Edit = []
    done = 0
    while done < len(new):
        if (start := places.get(new[done])) is None:
            edit.append(new[done])
            done += 1
        else:
            length = common_length(old[start:], new[done:])
            edit.append((start, length))
            done += length
    return edit


def _edited(old: list[int], edit: Edit) -> list[int]:
    new = []
    for piece in edit:
        if isinstance(piece, int):
            new.append(piece)
        else:
            start, length = piece
            new += old[start : start + length]
    return new
