"""MemPalace in this process, on the run's embedder: its way of filing a live conversation, and its hybrid search."""

import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cache
from types import ModuleType, SimpleNamespace
from typing import Annotated, Any
from unittest.mock import patch

from pydantic import Field

from memtrial.replay.peers.environment import offline
from memtrial.replay.peers.peer import MAKE_PEERS, MeteredEmbeddings, optional
from memtrial.strategies import Note, OutsideMemory, Query, Selection, Services, Turn, Whole
from memtrial.strategies.errors import MemtrialError

_BACKEND = "sqlite_exact"
"""Its own store with exact search. The default, Chroma, only approximates the same ranking."""


@cache
def _library(module: str) -> ModuleType:
    # Its import takes PYTHONPATH's folders out of `sys.path`, and reads its settings from the home folder.
    with patch.object(sys, "path", list(sys.path)), offline(MEMPALACE_CONFIG_DIR=os.devnull):
        return optional(f"mempalace.{module}", MAKE_PEERS)


class MemPalace(OutsideMemory):
    """MemPalace on its exact SQLite store, in a temporary folder. Each turn is filed as it is, in a drawer."""

    def __init__(
        self,
        services: Services,
        k: Annotated[int, Field(gt=0, description="The most drawers that a search returns")] = 100,
        recent: Annotated[int, Field(ge=0, description="The newest turns to send whole, before its drawers")] = 0,
        union: Annotated[bool, Field(description="Keywords find drawers too, and don't only rank them")] = False,
    ) -> None:
        self._palace, self._miner, self._searcher = map(_library, ("palace", "convo_miner", "searcher"))
        self._models = MeteredEmbeddings(services)
        self._k, self._recent, self._candidates = k, recent, "union" if union else "vector"
        self._turn_ids: list[str] = []
        self._folder = tempfile.TemporaryDirectory(prefix="memtrial-mempalace-")
        with self._confined():
            self._drawers = self._palace.get_collection(self._folder.name)

    @contextmanager
    def _confined(self, vector: Sequence[float] = ()) -> Iterator[None]:
        """It takes no embedder as an argument, and would keep a lock file in the home folder for each palace."""

        def embed(input: list[str]) -> Any:
            return [vector] * len(input)

        embedder = SimpleNamespace(embed_query=embed, embed_documents=embed)
        with (
            offline(MEMPALACE_CONFIG_DIR=self._folder.name, MEMPALACE_BACKEND_EXPLICIT=_BACKEND),
            patch.object(_library("embedding"), "configured_embedding_function", lambda: embedder),
            patch.object(self._palace, "mine_palace_lock", nullcontext),
        ):
            yield

    def add(self, turn: Turn) -> None:
        self._turn_ids.append(turn.id)
        if turn.content.strip():
            with self._confined(self._models.embed_documents([turn.content])[0]):
                self._miner.file_conversation_exchange(
                    self._drawers, wing="chat", room="chat", text=turn.content, source_file=turn.id, agent="memtrial"
                )

    def search(self, query: Query) -> Iterator[Selection]:
        newest = self._turn_ids[::-1][: self._recent]
        yield from map(Whole, newest)
        if not query.search_text.strip():
            return
        with self._confined(self._models.embed_query(query.search_text)):
            found = self._searcher.search_memories(
                query.search_text, self._folder.name, n_results=self._k, candidate_strategy=self._candidates
            )
        if "error" in found:
            raise MemtrialError(f"MemPalace failed to search: {found['error']}")
        for drawer in found["results"]:
            if drawer["source_path"] not in newest:
                yield Note(drawer["text"], sources=drawer["source_path"])

    def close(self) -> None:
        _library("backends").get_backend(_BACKEND).close_palace(self._folder.name)
        self._folder.cleanup()
