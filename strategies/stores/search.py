"""Which items a search gives: by filter, and by meaning."""

import operator
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
from cachetools import LRUCache
from langgraph.store.base import get_text_at_path

from memtrial.strategies.errors import MemtrialError
from memtrial.strategies.stores.sealing import Record
from memtrial.strategies.text.embedders import Embedder, Vectors, default_embedder, load_embedder
from memtrial.strategies.text.language import language_of
from memtrial.strategies.text.words import fold, holds, terms

_ORDERS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}
_KNOWN = "$eq, $ne, $gt, $gte, $lt, $lte, $in, $nin and $exists on a field; $and, $or and $text beside fields"
Indexed = set[tuple[str, object]]
_VECTORS_HELD = 10_000


class Filter(NamedTuple):
    matches: Callable[[Any], bool]
    needs: Indexed | None = None
    """Fields with values, of which every match has one. None if no index can help."""


def parse(conditions: Any, indexed: Collection[str], path: str = "") -> Filter:
    if not isinstance(conditions, Mapping) or not all(isinstance(name, str) for name in conditions):
        raise MemtrialError(f"a filter maps field names to conditions, and {conditions!r:.100} does not")
    return _all([_condition(name, wanted, indexed, path) for name, wanted in conditions.items()])


def index_entries(value: Any, fields: Collection[str]) -> Indexed:
    return {(field, _plain(held)) for field in fields for held in _at(value, field) if _is_scalar(held)}


def text_of(value: Any, fields: Collection[str] | None = None) -> str:
    """The strings and numbers of a value, or of some of its fields."""
    if fields is not None and "$" not in fields:
        paths = (field.replace("[*]", "") for field in fields)
        value = [held for path in paths for held in _at(value, path) if not isinstance(held, list)]
    if isinstance(value, dict | list):
        return "\n".join(filter(None, map(text_of, value.values() if isinstance(value, dict) else value)))
    return "" if value is None or isinstance(value, bool) else str(value)


def text_to_embed(value: Any, paths: Collection[str] | None) -> str:
    """What `put`'s index paths select. A path that a filter can follow reads as in `$text`, as stored vectors do."""
    if paths is None or "$" in paths:
        return text_of(value)
    texts = []
    for path in paths:
        plain = not path or any(True for _ in _at(value, path.replace("[*]", "")))
        texts += [text_of(value, [path])] if plain else get_text_at_path(value, path)
    return "\n".join(filter(None, texts))


def _condition(name: str, wanted: Any, indexed: Collection[str], path: str) -> Filter:
    if name in ("$and", "$or"):
        if not isinstance(wanted, list | tuple) or not wanted:
            raise MemtrialError(f"{name} takes a list of one or more filters")
        return (_all if name == "$and" else _any)([parse(part, indexed, path) for part in wanted])
    if name == "$text":
        return _has_words(wanted.get("$search") if isinstance(wanted, Mapping) else wanted, path)
    if name.startswith("$"):
        return _comparison(name, wanted, indexed, path)
    path = f"{path}.{name}" if path else name
    if isinstance(wanted, Mapping) and wanted:
        return parse(wanted, indexed, path)
    return _comparison("$eq", wanted, indexed, path)


def _comparison(name: str, wanted: Any, indexed: Collection[str], path: str) -> Filter:
    if not path or name not in (*_ORDERS, "$eq", "$ne", "$in", "$nin", "$exists"):
        raise MemtrialError(f"a filter cannot have {name} there: it takes {_KNOWN}")
    if name == "$exists":
        return Filter(lambda value: any(True for _ in _at(value, path)) == bool(wanted))
    if name in _ORDERS:
        if not _kind(wanted):
            raise MemtrialError(f"{name} compares with a number or a string, not {wanted!r:.100}")
        order = _ORDERS[name]
        return Filter(lambda value: any(_kind(h) == _kind(wanted) and order(h, wanted) for h in _at(value, path)))
    if name in ("$in", "$nin") and not isinstance(wanted, list | tuple):
        raise MemtrialError(f"{name} takes a list")
    choices = wanted if name in ("$in", "$nin") else [wanted]
    plain = list(map(_plain, choices))
    if name in ("$ne", "$nin"):
        return Filter(lambda value: not any(_plain(held) in plain for held in _at(value, path)))
    needs = {(path, choice) for choice in plain} if path in indexed and all(map(_is_scalar, choices)) else None
    return Filter(lambda value: any(_plain(held) in plain for held in _at(value, path)), needs)


def _has_words(words: Any, path: str) -> Filter:
    if not isinstance(words, str) or not words.strip():
        raise MemtrialError("$text takes the words to find")

    def matches(value: Any) -> bool:
        text = text_of(value, [path] if path else None)
        folded, stems = fold(text), set(terms(text))
        return all(
            holds(folded, word) or (word.isalpha() and bool(terms(word)) and stems.issuperset(terms(word)))
            for word in words.split()
        )

    return Filter(matches)


def _all(parts: list[Filter]) -> Filter:
    needs = min((part.needs for part in parts if part.needs is not None), key=len, default=None)
    return parts[0] if len(parts) == 1 else Filter(lambda value: all(part.matches(value) for part in parts), needs)


def _any(parts: list[Filter]) -> Filter:
    helped = all(part.needs is not None for part in parts)
    needs = {need for part in parts for need in part.needs or ()} if helped else None
    return Filter(lambda value: any(part.matches(value) for part in parts), needs)


def _at(value: Any, path: str) -> Iterator[Any]:
    """What a dotted path holds: for a list, the list and each member."""
    if isinstance(value, list):
        for member in value:
            yield from _at(member, path)
    elif isinstance(value, dict):
        first, _, rest = path.partition(".")
        if path in value:
            yield value[path]
            yield from value[path] if isinstance(value[path], list) else ()
        elif first in value:
            yield from _at(value[first], rest)


def _kind(value: object) -> str | None:
    return {int: "number", float: "number", str: "string"}.get(type(value))


def _is_scalar(value: object) -> bool:
    return value is None or isinstance(value, str | int | float)


def _plain(value: Any) -> Any:
    """A form in which 1 is 1.0 but not true."""
    if isinstance(value, bool):
        return (value,)
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return int(value) if isinstance(value, float) and value.is_integer() else value


class Meaning:
    def __init__(self, embedder: Embedder | None, name: str | None) -> None:
        self._embedder = embedder
        self._name = name
        self._held: LRUCache[tuple[str, str], Vectors] = LRUCache(_VECTORS_HELD)
        self._lock = Lock()

    def attach_vectors(self, records: Sequence[Record]) -> None:
        """Without a chosen embedder, a write loads no model, and a search embeds what it must."""
        if self._embedder and (wanted := [record for record in records if _text(record)]):
            for record, vector in zip(wanted, self._embedder.embed(list(map(_text, wanted))), strict=True):
                record.embedder, record.vector = self._name, vector.astype("<f2").tobytes()

    def scores(self, query: str, records: Sequence[Record]) -> list[float | None]:
        name = self._name or default_embedder(language_of([query]))
        embedder = self._embedder or load_embedder(name)
        texts = [None if record.embedder == name else _text(record) for record in records]
        with self._lock:
            vectors = {text: self._held[name, text] for text in texts if text and (name, text) in self._held}
        if missing := list(dict.fromkeys(text for text in texts if text and text not in vectors)):
            vectors.update(zip(missing, embedder.embed(missing), strict=True))
            with self._lock:
                self._held.update({(name, text): vectors[text] for text in missing})
        asked = embedder.embed_query(query)
        own = (
            np.frombuffer(record.vector or b"", "<f2") if text is None else vectors.get(text)
            for record, text in zip(records, texts, strict=True)
        )
        return [None if vector is None else float(vector @ asked) for vector in own]


def _text(record: Record) -> str:
    return text_to_embed(record.value, record.index)
