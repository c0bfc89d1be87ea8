"""A dialogue's records as they are stored: each as its difference from the one before.

Successive prompts are nearly the same, so storing each in full would grow with the square of the calls.
"""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from itertools import chain
from typing import TypeVar

import msgspec

from memtrial.schema.records import Record
from memtrial.strategies import Turn
from memtrial.strategies.engine.changes import changed_items, common_length
from memtrial.strategies.engine.history import Fragment
from memtrial.strategies.engine.order import Gap
from memtrial.strategies.engine.positions import Positions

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
    turns = cut = notes = sent = Positions()
    excerpts: dict[int, Fragment] = {}
    bridges: dict[int, Gap] = {}
    for record in records:
        context = record.context
        new_turns, new_cut = Positions.of(context.turns), Positions(context.cut)
        new_notes = Positions(_number(fragments, note) for note in context.notes)
        new_sent = Positions(m if isinstance(m, int) else -1 - _number(messages, m) for m in record.sent or ())
        changed = changed_items(excerpts, context.excerpts)
        new_excerpts = {position: _number(fragments, fragment) for position, fragment in changed.items()}
        emptied = replace(context, turns=[], excerpts={}, notes=[], cut=[], bridges={})
        steps.append(
            _Step(
                rest=replace(record, context=emptied, sent=None),
                turns=_edit(turns, new_turns),
                cut=_edit(cut, new_cut),
                notes=_edit(notes, new_notes),
                new_excerpts=new_excerpts,
                dropped_excerpts=sorted(excerpts.keys() - context.excerpts.keys()),
                sent=None if record.sent is None else _edit(sent, new_sent),
                new_bridges=changed_items(bridges, context.bridges),
                dropped_bridges=sorted(bridges.keys() - context.bridges.keys()),
            )
        )
        turns, cut, notes, sent, excerpts = new_turns, new_cut, new_notes, new_sent, context.excerpts
        bridges = context.bridges
    return msgspec.json.encode(PackedRecords(list(fragments), list(messages), steps))


def decode_records(data: bytes) -> list[Record]:
    """Version 1 of the database stored a plain list."""
    packed: PackedRecords | list[Record] = msgspec.json.decode(data, type=PackedRecords | list[Record])
    if isinstance(packed, list):
        return packed
    records = []
    turns = cut = notes = sent = Positions()
    excerpts: dict[int, Fragment] = {}
    bridges: dict[int, Gap] = {}
    for step in packed.steps:
        turns, cut, notes = _edited(turns, step.turns), _edited(cut, step.cut), _edited(notes, step.notes)
        sent = _edited(sent, step.sent or [])
        if step.new_excerpts or step.dropped_excerpts:
            excerpts = excerpts | {position: packed.fragments[n] for position, n in step.new_excerpts.items()}
        for position in step.dropped_excerpts:
            del excerpts[position]
        bridges = bridges | step.new_bridges
        for position in step.dropped_bridges:
            del bridges[position]
        note_fragments = [packed.fragments[number] for number in notes]
        context = replace(
            step.rest.context, turns=turns, excerpts=excerpts, notes=note_fragments, cut=list(cut), bridges=bridges
        )
        messages: list[int | Turn] = [number if number >= 0 else packed.messages[-1 - number] for number in sent]
        records.append(replace(step.rest, context=context, sent=None if step.sent is None else messages))
    return records


def _number(table: dict[T, int], item: T) -> int:
    return table.setdefault(item, len(table))


def _edit(old: Positions, new: Positions) -> Edit:
    done = old.shared_with(new)
    edit: Edit = [(0, done)] if done else []
    if done == len(old):
        return [*edit, *new[done:]]
    before, now = list(old), list(new)
    # Reversed, so that a repeated number is found at its first place.
    places = dict(zip(reversed(before), reversed(range(len(before))), strict=True))
    while done < len(now):
        start = places.get(now[done])
        length = 1 if start is None else common_length(before[start:], now[done:])
        edit.append(now[done] if start is None else (start, length))
        done += length
    return edit


def _edited(old: Positions, edit: Edit) -> Positions:
    parts = ([piece] if isinstance(piece, int) else old[piece[0] : sum(piece)].runs for piece in edit)
    return Positions(chain.from_iterable(parts))
