"""Caches for what is worked out from a text, bounded by size as well as by number."""

from collections.abc import Callable
from functools import lru_cache, wraps
from threading import Lock
from typing import TypeVar

from cachetools import LRUCache

T = TypeVar("T")

_SHORT = 400
_SHORT_TEXTS = 8192
_LONG_CHARACTERS = 500_000
"""What is worked out takes up to twenty times the bytes of its text."""


def remembered(work: Callable[[str], T]) -> Callable[[str], T]:
    short = lru_cache(_SHORT_TEXTS)(work)
    long: LRUCache[str, tuple[T, int]] = LRUCache(_LONG_CHARACTERS, getsizeof=lambda entry: entry[1])
    lock = Lock()

    @wraps(work)
    def cached(text: str) -> T:
        if len(text) <= _SHORT:
            return short(text)
        with lock:
            entry = long.get(text)
        if entry is None:
            entry = work(text), len(text)
            if len(text) <= _LONG_CHARACTERS:
                with lock:
                    long[text] = entry
        return entry[0]

    return cached
