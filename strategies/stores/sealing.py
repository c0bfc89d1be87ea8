"""Between an item's record and its row: names to ids, the codec, encryption and the checksum."""

import hashlib
import json
import os
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, Literal
from urllib.parse import quote

import msgspec
from cryptography.fernet import Fernet, InvalidToken, MultiFernet

from memtrial.strategies.errors import MemtrialError
from memtrial.strategies.stores.rows import ITEMS, Row

KEY_VARIABLE = "MEMTRIAL_STORE_KEY"
Keys = str | bytes | Sequence[str | bytes] | None
Namespace = tuple[str, ...]
Value = dict[str, Any]
Codec = Literal["json", "msgpack"]
LONGEST_ID = 2000
LARGEST_VALUE = 1_000_000
_CHECKSUM = 16
_MARKS: dict[str, bytes] = {"json": b"j", "msgpack": b"m"}
_ENCODERS = {b"j": msgspec.json.encode, b"m": msgspec.msgpack.encode}


class Cipher:
    def __init__(self, keys: Sequence[str | bytes]) -> None:
        try:
            self._fernet = MultiFernet([Fernet(key) for key in keys])
        except (ValueError, TypeError):
            raise MemtrialError("a store's key must be a Fernet key: make one with Fernet.generate_key()") from None

    @classmethod
    def of(cls, keys: Keys) -> "Cipher | None":
        if keys is None:
            keys = os.environ.get(KEY_VARIABLE, "").replace(",", " ").split()
        listed = [keys] if isinstance(keys, str | bytes) else keys
        return cls(listed) if listed else None

    def encrypt(self, data: bytes) -> bytes:
        return self._fernet.encrypt(data)

    def decrypt(self, token: bytes) -> bytes:
        try:
            return self._fernet.decrypt(token)
        except InvalidToken:
            raise MemtrialError("wrong key: the store was encrypted with a key that was not given") from None


class Record(msgspec.Struct, omit_defaults=True):
    namespace: Namespace
    key: str
    created: float
    versions: list[tuple[float, Value]]
    """Newest first, each with its time."""
    ttl: float | None = None
    index: list[str] | None = None
    """The fields that a search by meaning reads: None for all, and empty for an item that it never ranks."""
    embedder: str | None = None
    vector: bytes | None = None

    @property
    def value(self) -> Value:
        return self.versions[0][1]


class Damaged(Exception):
    """A row that fails its checksum."""


_DECODERS = {b"j": msgspec.json.Decoder(Record).decode, b"m": msgspec.msgpack.Decoder(Record).decode}


def as_json(value: object) -> Value:
    """A copy of the value as JSON holds it, so that every codec gives the same back."""
    try:
        text = json.dumps(dict(value), allow_nan=False, ensure_ascii=False).encode()  # type: ignore[call-overload]
        if len(text) > LARGEST_VALUE:
            raise ValueError(f"it has {len(text):,} bytes, and the limit is {LARGEST_VALUE:,}")
        return msgspec.json.decode(text, type=Value)
    except (TypeError, ValueError, RecursionError) as error:
        raise MemtrialError(f"a stored value must be a JSON object: {error}") from None


class Sealer:
    def __init__(self, codec: Codec, cipher: Cipher | None, secret: bytes | None) -> None:
        self._mark = _MARKS[codec]
        self._cipher = cipher
        self._secret = cipher.decrypt(secret) if cipher and secret else b""
        self._name = lru_cache(4096)(self._escaped)

    def prefix(self, namespace: Iterable[str], area: str = ITEMS) -> str:
        if isinstance(namespace, str) or not all(isinstance(label, str) and label for label in namespace):
            raise MemtrialError(f"a namespace is a tuple of non-empty strings, not {namespace!r:.100}")
        return area + "".join(f"{self._name(label)}/" for label in namespace)

    def id(self, namespace: Namespace, key: str) -> str:
        if not namespace:
            raise MemtrialError("a namespace needs at least one label")
        if len(row_id := f"{self.prefix(namespace)}:{self._name(key)}") > LONGEST_ID:
            raise MemtrialError(f"a namespace and key may have {LONGEST_ID:,} characters when percent-encoded")
        return row_id

    def term(self, field: str, scalar: object) -> str:
        return self._digest(repr((field, scalar)))

    def seal(self, row_id: str, record: Record) -> bytes:
        try:
            body = _ENCODERS[self._mark](record)
        except (OverflowError, UnicodeError) as error:
            raise MemtrialError(f"cannot store {record.key!r:.100}: {error}") from None
        body = self._mark + (self._cipher.encrypt(body) if self._cipher else body)
        return _checksum(row_id, body) + body

    def unseal(self, row: Row) -> Record:
        body = row.data[_CHECKSUM:]
        # The checksum is of the ciphertext, so a wrong key is never taken for damage.
        if row.data[:_CHECKSUM] != _checksum(row.id, body):
            raise Damaged
        return _DECODERS[body[:1]](self._cipher.decrypt(body[1:]) if self._cipher else body[1:])

    def _escaped(self, name: str) -> str:
        return self._digest(name) if self._secret else quote(name, safe="", errors="surrogatepass")

    def _digest(self, text: str) -> str:
        return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=16, key=self._secret).hexdigest()


def _checksum(row_id: str, body: bytes) -> bytes:
    return hashlib.blake2b(row_id.encode() + b"\0" + body, digest_size=_CHECKSUM).digest()
