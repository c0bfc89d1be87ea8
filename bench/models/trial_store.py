"""The store that a run lends to its strategies. Each memory is a new user, whose items are deleted afterwards."""

import uuid
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from typing import TYPE_CHECKING

from memtrial.strategies.core.long_term import LongTerm

if TYPE_CHECKING:
    from memtrial.strategies.stores.store import Store


class TrialStore:
    def __init__(self, urls: tuple[str, ...]) -> None:
        self._urls = urls
        self._stack = ExitStack()
        self._store: Store | None = None
        self._users: list[str] = []
        self._lock = Lock()
        if urls:
            self._opened()

    def new_user(self) -> LongTerm:
        with self._lock:
            self._users.append(f"trial-{uuid.uuid4().hex}")
            return LongTerm(self._opened(), self._users[-1])

    def clear(self) -> None:
        while self._users:
            self._opened().clear((self._users.pop(),))

    def close(self) -> None:
        with self._stack:
            self.clear()

    def _opened(self) -> "Store":
        from memtrial.strategies.stores.opening import open_store

        if self._store is None:
            urls = self._urls or [f"sqlite:///{Path(self._stack.enter_context(TemporaryDirectory()), 'store.db')}"]
            # A table of its own, so that a run never touches the memories of an agent on the same server.
            self._store = self._stack.enter_context(open_store(urls, name="memtrial_trials"))
        return self._store
