"""What a backend holds, and the little that it must be able to do."""

import secrets
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple, Protocol

PAGE = 500
TIMEOUT_SECONDS = 3
"""With a client's own delays, a server that is down is reported within five seconds."""
ITEMS, SET_ASIDE = "item/", "aside/"
_AFTER_EVERY_ID = "\x7f"


class Row(NamedTuple):
    id: str
    """Printable ASCII, so that every database sorts it alike."""
    revision: str
    data: bytes
    terms: tuple[str, ...] = ()
    """Digests of the indexed fields' values."""
    accessed: float = 0.0
    expires: float | None = None

    def expired(self, now: float) -> bool:
        return self.expires is not None and self.expires <= now


Swap = tuple[str | None, Row]
"""The revision that the row replaces (None if there must be none), and the row."""
Removal = tuple[str, str | None]
"""An id, and the revision that it must still have (None for any)."""


class Backend(Protocol):
    def get(self, ids: Sequence[str]) -> list[Row | None]: ...

    def page(self, after: str, before: str, term: str | None) -> list[Row]:
        """The first `PAGE` rows between two ids, in order; with a term, only those that have it."""

    def swap(self, swaps: Sequence[Swap]) -> list[bool]:
        """Compare and set, atomically for each row."""

    def remove(self, removals: Sequence[Removal]) -> None: ...


class Database(Backend, Protocol):
    errors: tuple[type[Exception], ...]

    def drop(self) -> None: ...

    def close(self) -> None: ...


def new_revision() -> str:
    return secrets.token_hex(8)


def scan(backend: Backend, prefix: str, terms: Collection[str] | None = None) -> Iterator[Row]:
    """Each row under the prefix; with terms, each that has any of them."""
    seen: set[str] = set()
    for term in [None] if terms is None else terms:
        after = prefix
        while True:
            rows = backend.page(after, prefix + _AFTER_EVERY_ID, term)
            yield from (row for row in rows if row.id not in seen)
            if terms is not None:
                seen.update(row.id for row in rows)
            if len(rows) < PAGE:
                break
            after = rows[-1].id
