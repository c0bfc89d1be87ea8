"""`open_store`: the parts of a store, put together."""

import re
import secrets
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import msgspec
from langchain_core.embeddings import Embeddings
from msgspec.structs import replace

from memtrial.strategies.engine.services import KIND_FIELD
from memtrial.strategies.errors import MemtrialError
from memtrial.strategies.stores.backends.sqlite import file_of
from memtrial.strategies.stores.connection import Connection, shown
from memtrial.strategies.stores.records import Records
from memtrial.strategies.stores.rows import Backend, Row, RowCache, Shards, new_revision
from memtrial.strategies.stores.sealing import KEY_VARIABLE, Cipher, Codec, Keys, Sealer
from memtrial.strategies.stores.search import Meaning
from memtrial.strategies.stores.store import Store
from memtrial.strategies.text.embedders import named_embedder

FORMAT = 1
_ID = "layout"
_MOST_VERSIONS = 10  # Of the largest values, more would pass MongoDB's limit for a document.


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


@contextmanager
def open_store(
    url: str | Sequence[str] = "sqlite:///memtrial.db",
    *,
    fields: Sequence[str] = (),
    embedder: str | Embeddings | None = None,
    versions: int = 5,
    cache: int = 0,
    key: Keys = None,
    codec: Codec = "json",
    user_depth: int | None = None,
    name: str = "memtrial",
    create: bool = True,
) -> Iterator[Store]:
    """A LangGraph `BaseStore` on memory://, sqlite:///PATH, postgresql://, mongodb:// or redis://.

    Several URLs are shards, split by the first `user_depth` labels (1). `fields` are indexed. With an `embedder`,
    vectors are stored as items are written. `cache` is how many items to hold in this process. `key` is a Fernet key
    or a list, newest first; it defaults to MEMTRIAL_STORE_KEY. `name` is the table, collection or key prefix.
    With `create=False`, a store that doesn't exist is an error.

    The list of shards and its order can't change later. A new field is applied to existing items at once, so close
    other writers first. Without an `embedder`, each search embeds the items with the default model for the query's
    language. The cache doesn't see other processes' writes. `versions` is how many values an item keeps, up to 10.
    Either `codec` can always be read. MEMTRIAL_STORE_KEY takes several keys, separated by commas.

    A namespace and key hold any text, up to 2,000 characters together when percent-encoded. A value is a JSON object of
    up to 1 MB. `ttl` is in minutes, and a read renews it unless `refresh_ttl=False`. The whole value is embedded,
    unless `put` gives `index=False` or paths such as `a.b`, `a[0].t`, `a[*].t` or `{x,y}`. Only a write embeds it.

    `search` returns every match by namespace and key or, with a `query`, the ten closest in meaning. A filter uses
    `$eq`, `$ne`, `$gt`, `$gte`, `$lt`, `$lte`, `$in`, `$nin`, `$exists` or `$text` (all its words, stemmed) on a field
    or dotted path, combined with `$and` or `$or`. A value also matches a member of a list. Numbers compare only with
    numbers, and strings with strings.
    """
    urls = [url] if isinstance(url, str) else list(url)
    fields = tuple(sorted({KIND_FIELD, *([fields] if isinstance(fields, str) else fields)}))
    for fine, rule in (
        (urls and len(set(urls) - {"memory://"}) == len(urls) - urls.count("memory://"), "give each URL once"),
        (1 <= versions <= _MOST_VERSIONS, f"versions is from 1 to {_MOST_VERSIONS}"),
        (cache >= 0, "cache cannot be negative"),
        (codec in ("json", "msgpack"), "codec is json or msgpack"),
        (user_depth is None or user_depth > 0, "user_depth is at least 1"),
        (re.fullmatch(r"memtrial(_[a-z0-9_]{1,40})?", name), "name is memtrial, or memtrial_ and a-z, 0-9 or _"),
    ):
        if not fine:
            raise MemtrialError(f"open_store: {rule}")
    cipher = Cipher.of(key)
    with ExitStack() as stack:
        shards = []
        for address in urls:
            if not create and address.startswith("sqlite:///") and not file_of(address).exists():
                raise MemtrialError(f"there is no store at {address}")
            shards.append(Connection(address, name))
            stack.callback(shards[-1].database.close)
        layout = agree(shards, user_depth, fields, cipher, create)
        backend: Backend = shards[0] if len(shards) == 1 else Shards(shards, layout.user_depth)
        fields = tuple(sorted({*fields, *layout.fields}))
        records = Records(RowCache(backend, cache) if cache else backend, Sealer(codec, cipher, layout.secret), fields)
        if fields != layout.fields:
            records.reseal()
            amend(shards[0], fields=fields)

        def rewrap_secret() -> None:
            if not cipher or not layout.secret:
                raise MemtrialError("this store is not encrypted")
            amend(shards[0], secret=cipher.encrypt(cipher.decrypt(layout.secret)))

        yield Store(
            records, Meaning(*(named_embedder(embedder) if embedder else (None, None))), versions, rewrap_secret
        )
