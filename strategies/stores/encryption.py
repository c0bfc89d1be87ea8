"""Fernet over a list of keys: the first encrypts, and any decrypts."""

import os
from collections.abc import Sequence

from cryptography.fernet import Fernet, InvalidToken, MultiFernet

from memtrial.strategies.core.errors import MemtrialError

KEY_VARIABLE = "MEMTRIAL_STORE_KEY"
Keys = str | bytes | Sequence[str | bytes] | None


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
