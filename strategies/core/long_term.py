"""Where a memory keeps what must outlast its thread."""

import weakref
from contextlib import ExitStack
from copy import copy
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from langgraph.store.base import BaseStore

KIND_FIELD = "memtrial"
"""Marks the items that memtrial's strategies write. Its stores always index it."""


@dataclass(frozen=True)
class LongTerm:
    store: "BaseStore"
    user: str = "user"
    thread: str = "thread"
    embedder: str = ""
    """Stored beside vectors, so that those of two models are never compared."""


def private_long_term() -> LongTerm:
    """A store in memory that is shared with nobody, and closed with the last reference to it."""
    from memtrial.strategies.stores.opening import open_store

    stack = ExitStack()
    # A copy, because the open context itself refers to the store.
    store = copy(stack.enter_context(open_store("memory://", key=())))
    weakref.finalize(store, stack.close)
    return LongTerm(store)
