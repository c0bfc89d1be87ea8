"""From a URL to a backend whose every fault is a message without the password."""

import pkgutil
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar
from urllib.parse import unquote

from memtrial.strategies.errors import MemtrialError, first_line
from memtrial.strategies.stores.rows import PAGE, Database, Removal, Row, Swap

T = TypeVar("T")
R = TypeVar("R")

_DRIVERS = {
    ("memory", "sqlite"): "sqlite:SQLite",
    ("postgresql", "postgres"): "postgres:Postgres",
    ("mongodb", "mongodb+srv"): "mongodb:MongoDB",
    ("redis", "rediss"): "redis:Redis",
}
_CREDENTIALS = re.compile(r"(?<=://)(?!/).*(?=@)|(?<=\?).+", re.DOTALL)


def shown(url: str) -> str:
    """The URL without its user, password and options."""
    return _CREDENTIALS.sub("…", url) if "://" in url else "the store"


class Connection:
    def __init__(self, url: str, name: str) -> None:
        self.url = url
        scheme, marked, rest = url.partition("://")
        driver = next((driver for schemes, driver in _DRIVERS.items() if marked and scheme.lower() in schemes), None)
        if driver is None:
            raise MemtrialError(
                "a store's URL starts with memory://, sqlite:///, postgresql://, mongodb:// or redis://"
            )
        try:
            database = pkgutil.resolve_name(f"memtrial.strategies.stores.backends.{driver}")
        except ImportError as error:
            extra = driver.partition(":")[0]
            raise MemtrialError(f"{scheme}:// needs {error.name}: install memtrial's extra [{extra}]") from None
        self._errors = (*database.errors, ValueError)
        with self._reported():
            self.database: Database = database(f"{scheme.lower()}://{rest}", name)

    def get(self, ids: Sequence[str]) -> list[Row | None]:
        return self._paged(self.database.get, ids)

    def page(self, after: str, before: str, term: str | None) -> list[Row]:
        with self._reported():
            return self.database.page(after, before, term)

    def swap(self, swaps: Sequence[Swap]) -> list[bool]:
        return self._paged(self.database.swap, swaps)

    def remove(self, removals: Sequence[Removal]) -> None:
        self._paged(self.database.remove, removals)

    def _paged(self, call: Callable[[Sequence[T]], list[R] | None], items: Sequence[T]) -> list[R]:
        with self._reported():
            return [
                result for start in range(0, len(items), PAGE) for result in call(items[start : start + PAGE]) or ()
            ]

    @contextmanager
    def _reported(self) -> Iterator[None]:
        try:
            yield
        except self._errors as error:
            cause = str(error)
            # A client that misreads a URL quotes its pieces.
            for hidden in _CREDENTIALS.findall(self.url):
                secret = hidden.partition("=" if f"?{hidden}" in self.url else ":")[2]
                for piece in sorted({secret, unquote(secret), *re.split(r"[/@:?&=#]", secret)}, key=len, reverse=True):
                    cause = cause.replace(piece, "…") if len(piece) > 2 else cause
            cause = first_line(Exception(cause)).removeprefix("Exception: ")
            raise MemtrialError(f"cannot use the store {shown(self.url)} ({type(error).__name__}: {cause})") from None
