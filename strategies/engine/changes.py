"""How much of a long list is as it was at the last call. These passes run in C, as they cover a whole thread."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, is_dataclass
from itertools import compress, count, islice
from operator import attrgetter, is_not, ne
from typing import TypeVar

from pydantic import BaseModel

T = TypeVar("T")


def identical_start(old: Sequence[object], new: Sequence[object]) -> int:
    """How many items, from the first on, are the very same objects in both."""
    return next(compress(count(), map(is_not, old, new)), min(len(old), len(new)))


def common_length(first: Sequence[object], second: Sequence[object]) -> int:
    """How many leading items are equal."""
    shorter = min(len(first), len(second))
    if first[:shorter] == second[:shorter]:
        return shorter
    return next(compress(count(), map(ne, first, second)), shorter)


def changed_items(old: dict[int, T], new: dict[int, T]) -> dict[int, T]:
    """Those of `new` that `old` lacks, or has with another value."""
    if old is new:
        return {}
    others = compress(new, map(is_not, new.values(), map(old.get, new)))
    return {key: new[key] for key in others if new[key] != old.get(key)}


def unedited_start(snapshots: list[object], messages: Iterable[object]) -> int:
    """How many messages, from the first on, still equal their snapshots."""
    listed = list(islice(messages, len(snapshots)))
    # A dict is its own state, so a thread of dicts needs this one pass.
    if snapshots == listed or snapshots == (states := _states(listed)):
        return len(listed)
    return next(compress(count(), map(ne, snapshots, states)), len(states))


def is_unedited(taken: object, message: object) -> bool:
    return taken == _state(message)


def snapshot(message: object) -> object:
    """A copy that a later edit in place won't reach. Strings are shared, so comparing with it is quick."""
    return _copy(_state(message))


def _states(messages: list[object]) -> list[object]:
    kinds = set(map(type, messages))
    if all(issubclass(kind, dict | list) for kind in kinds):
        return messages
    return list(map(attrgetter("__dict__") if all(issubclass(kind, BaseModel) for kind in kinds) else _state, messages))


def _state(message: object) -> object:
    return message if isinstance(message, (dict, list)) else getattr(message, "__dict__", message)


@dataclass(frozen=True, slots=True, eq=False)
class _Fields:
    """Equals an object that has these fields."""

    fields: object

    def __eq__(self, other: object) -> bool:
        return self.fields == getattr(other, "__dict__", None)

    __hash__ = object.__hash__


def _copy(node: object) -> object:
    if isinstance(node, dict):
        return {key: value if type(value) is str else _copy(value) for key, value in node.items()}
    if isinstance(node, list):
        return [_copy(value) for value in node]
    is_record = hasattr(node, "__dict__") and (isinstance(node, BaseModel) or is_dataclass(node))
    return _Fields(_copy(vars(node))) if is_record else node
