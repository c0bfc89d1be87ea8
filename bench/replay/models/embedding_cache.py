"""Embeddings kept on disk between runs. Strategies are charged for every text all the same."""

import hashlib
import sqlite3
from collections.abc import Callable, Sequence
from pathlib import Path
from threading import Lock

import numpy as np

from memtrial.replay.models.reader import stamped
from memtrial.strategies.text.embedders import Embedder, Vectors

FILE_NAME = "embeddings-v1.sqlite"
_BATCH = 64


class CachedEmbedder:
    def __init__(self, name: str, load: Callable[[str], Embedder], folder: Path) -> None:
        self.enabled = True
        """Off while the clock runs, so that timings include the embedding."""
        self._name = name
        self._stamp = self.source = stamped(name)
        self._load = load
        self._expected: Sequence[str] = ()
        self._recent: dict[tuple[str, str], Vectors] = {}
        self._lock = Lock()
        self._is_warm = False
        folder.mkdir(parents=True, exist_ok=True)
        self._database = sqlite3.connect(folder / FILE_NAME, timeout=60, check_same_thread=False)
        self._database.executescript(
            "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL;"
            "CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB NOT NULL)"
        )

    def expect(self, texts: Sequence[str]) -> None:
        """Name the next dialogue's turns. The first miss embeds them in batches; no miss loads no model."""
        if texts != self._expected:
            self._recent.clear()
        self._expected = texts

    def warm_up(self) -> None:
        """Load the model if a strategy uses it: the cache may have answered every call so far."""
        if self._recent and not self._is_warm:
            self._load(self._name).embed_query("Warm up.")
            self._is_warm = True

    def close(self) -> None:
        self._database.close()

    def embed(self, texts: Sequence[str]) -> Vectors:
        if not self.enabled:
            return self._load(self._name).embed(texts)
        with self._lock:
            if missing := [text for text in texts if self._find("turn", text) is None]:
                # A strategy that embeds only openings would never ask for the much longer ones.
                longest = 2 * max(map(len, missing))
                missing += [t for t in self._expected if len(t) <= longest and self._find("turn", t) is None]
                missing = list(dict.fromkeys(missing))
                # Stored batch by batch, so a stop loses little and a paid embedding is not bought twice.
                for start in range(0, len(missing), _BATCH):
                    batch = missing[start : start + _BATCH]
                    self._keep("turn", batch, self._load(self._name).embed(batch))
            return np.array([self._recent["turn", text] for text in texts], dtype=np.float32)

    def embed_query(self, text: str) -> Vectors:
        if not self.enabled:
            return self._load(self._name).embed_query(text)
        with self._lock:
            if self._find("query", text) is None:
                self._keep("query", [text], self._load(self._name).embed_query(text)[None])
            return self._recent["query", text].copy()

    def _key(self, kind: str, text: str) -> bytes:
        return hashlib.sha256(f"{self._stamp}\0{kind}\0{text}".encode()).digest()

    def _find(self, kind: str, text: str) -> Vectors | None:
        if (kind, text) not in self._recent:
            row = self._database.execute("SELECT vector FROM vectors WHERE key=?", (self._key(kind, text),)).fetchone()
            if row is None:
                return None
            self._recent[kind, text] = np.frombuffer(row[0], dtype=np.float32)
        return self._recent[kind, text]

    def _keep(self, kind: str, texts: Sequence[str], vectors: Vectors) -> None:
        self._recent.update(((kind, text), vector) for text, vector in zip(texts, vectors, strict=True))
        with self._database:
            self._database.executemany(
                "INSERT OR IGNORE INTO vectors VALUES (?, ?)",
                [(self._key(kind, text), vector.tobytes()) for text, vector in zip(texts, vectors, strict=True)],
            )
