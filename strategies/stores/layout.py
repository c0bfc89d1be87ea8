"""The row that says what a store is: its format, shards, indexed fields and encryption."""

import secrets
from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from memtrial.strategies.core.errors import MemtrialError
from memtrial.strategies.stores.connection import Connection, shown
from memtrial.strategies.stores.encryption import KEY_VARIABLE, Cipher
from memtrial.strategies.stores.rows import Row, new_revision

FORMAT = 1
_ID = "layout"


class Layout(msgspec.Struct, frozen=True):
    format: int
    store: str
    shard: int
    shards: int
    user_depth: int
    fields: tuple[str, ...]
    secret: bytes | None
    """Blinds ids and terms. It is encrypted, and outlives a rotation of the key."""
    complete: bool = False
    """Every shard has been given its layout."""


def agree(
    shards: Sequence[Connection], user_depth: int | None, fields: tuple[str, ...], cipher: Cipher | None, create: bool
) -> Layout:
    """The first shard's layout, made if the store is new. Any other way to open the store is refused."""
    if all(_read(shard) is None for shard in reversed(shards)):
        if not create:
            raise MemtrialError(f"there is no store at {shown(shards[0].url)}")
        secret = cipher.encrypt(secrets.token_bytes(32)) if cipher else None
        _write(shards[0], Layout(FORMAT, secrets.token_hex(8), 0, len(shards), user_depth or 1, fields, secret))
    layout = _read(shards[0])
    for number, shard in enumerate(shards):
        if layout and not layout.complete and (layout.shard, layout.shards) == (0, len(shards)):
            _write(shard, replace(layout, shard=number, secret=None))
        own = _read(shard)
        if not layout or not own or (own.store, own.shard, own.shards) != (layout.store, number, len(shards)):
            what = f"shard {own.shard + 1} of {own.shards} of the store {own.store}" if own else "empty"
            raise MemtrialError(f"{shown(shard.url)} is {what}: give the shards that it was made with, in their order")
    assert layout
    if user_depth not in (None, layout.user_depth):
        raise MemtrialError(f"this store was made with user_depth={layout.user_depth}")
    if layout.secret and not cipher:
        raise MemtrialError(f"{shown(shards[0].url)} is encrypted: give its key, or set {KEY_VARIABLE}")
    if cipher and not layout.secret:
        raise MemtrialError(f"{shown(shards[0].url)} was made without a key: copy its items to a new store to encrypt")
    return layout if layout.complete else amend(shards[0], complete=True)


def amend(first_shard: Connection, **changes: object) -> Layout:
    while True:
        (row,) = first_shard.get([_ID])
        assert row
        layout = replace(_decode(first_shard, row), **changes)
        if _write(first_shard, layout, row.revision):
            return layout


def _read(shard: Connection) -> Layout | None:
    (row,) = shard.get([_ID])
    return _decode(shard, row) if row else None


def _decode(shard: Connection, row: Row) -> Layout:
    try:
        if (found := msgspec.json.decode(row.data)["format"]) > FORMAT:
            raise MemtrialError(f"{shown(shard.url)} has format {found}, from a newer memtrial")
        return msgspec.json.decode(row.data, type=Layout)
    except (ValueError, LookupError, TypeError):
        raise MemtrialError(f"the row {_ID!r} of {shown(shard.url)} is damaged: restore it from a backup") from None


def _write(shard: Connection, layout: Layout, replaces: str | None = None) -> bool:
    return shard.swap([(replaces, Row(_ID, new_revision(), msgspec.json.encode(layout)))])[0]
