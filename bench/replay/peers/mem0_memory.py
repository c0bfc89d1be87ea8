"""Mem0's open-source `Memory`, held in this process, on the run's models."""

import atexit
import shutil
import tempfile
import warnings
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec
from typing import Annotated, Any

from pydantic import Field

from memtrial.replay.peers.environment import offline
from memtrial.replay.peers.peer import MAKE_PEERS, MeteredChatModel, MeteredEmbeddings, optional
from memtrial.strategies import Note, OutsideMemory, Query, Selection, Services, Turn, Whole
from memtrial.strategies.text.embedders import Embedder

_USER = "memtrial"


@cache
def _library() -> Any:
    """Mem0 reads its variables as it is imported, and writes to its folder at once."""
    folder = tempfile.mkdtemp(prefix="memtrial-mem0-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    # Each instance would warn that it has no server's indexes.
    warnings.filterwarnings("ignore", "Payload indexes have no effect")
    with offline(MEM0_DIR=folder):
        library = optional("mem0.memory.main", MAKE_PEERS)
    if not find_spec("en_core_web_sm"):
        # It would download spaCy's model and install it. Without one, it matches stems and finds no entities.
        spacy: Any = optional("mem0.utils.spacy_models", MAKE_PEERS)
        spacy._load_failed_full = spacy._load_failed_lemma = True
    return library


@cache
def _keyword_encoder() -> Any:
    """The BM25 that Mem0 asks fastembed for. It has no weights, so with stop words at hand it needs no download."""
    folder = tempfile.gettempdir()
    stopwords = set(optional("bm25s.stopwords", MAKE_PEERS).STOPWORDS_EN_PLUS)
    return optional("fastembed", MAKE_PEERS).SparseTextEmbedding(
        "Qdrant/bm25", cache_dir=folder, specific_model_path=folder, stopwords=stopwords
    )


def _dimensions(embedder: Embedder) -> int:
    return len(embedder.embed_query("dimensions"))


class _Embedder:
    """Mem0's LangChain bridge embeds every text as a query, which would handicap an asymmetric model."""

    def __init__(self, services: Services) -> None:
        self._models = MeteredEmbeddings(services)

    def embed(self, text: str, memory_action: str | None = None) -> list[float]:
        return self._models.embed_query(text) if memory_action == "search" else self._models.embed_documents([text])[0]

    def embed_batch(self, texts: list[str], memory_action: str | None = None) -> list[list[float]]:
        return [self.embed(text, memory_action) for text in texts]


class Mem0(OutsideMemory):
    """Mem0's `Memory` on an in-memory Qdrant, with keyword search. It stores turns whole, unless it extracts facts."""

    def __init__(
        self,
        services: Services,
        extract: Annotated[bool, Field(description="Extract facts with `--chat-model`")] = False,
        k: Annotated[int, Field(gt=0, description="The most memories that a search returns")] = 100,
        recent: Annotated[int, Field(ge=0, description="The newest turns to send whole, before its memories")] = 0,
        reply: Annotated[int, Field(gt=0, description="The most tokens of an extraction's reply")] = 2000,
    ) -> None:
        if extract:
            services.require_chat()
        library = _library()
        self._client = optional("qdrant_client", MAKE_PEERS).QdrantClient(":memory:")
        store = {
            "client": self._client,
            "path": ":memory:",
            "embedding_model_dims": services.once_for_the_embedder(_dimensions),
        }
        chat = MeteredChatModel(services=services, reply_tokens=reply)
        self._memory = library.Memory.from_config(
            {
                "vector_store": {"provider": "qdrant", "config": store},
                "embedder": {"provider": "langchain", "config": {"model": MeteredEmbeddings(services)}},
                "llm": {"provider": "langchain", "config": {"model": chat}},
                "history_db_path": ":memory:",
            }
        )
        self._memory.embedding_model = _Embedder(services)
        self._memory.vector_store._bm25_encoder = _keyword_encoder()
        self._extract, self._k, self._recent = extract, k, recent
        self._turn_ids: list[str] = []
        self._sources: dict[str, list[str]] = {}

    def add(self, turn: Turn) -> None:
        self._turn_ids.append(turn.id)
        if not turn.content.strip():
            return
        # Its extraction passes over any other role, and so would never see a tool's result.
        message = {"role": "assistant" if turn.role == "assistant" else "user", "content": turn.content}
        for changed in self._memory.add([message], user_id=_USER, infer=self._extract)["results"]:
            self._sources.setdefault(changed["id"], []).append(turn.id)

    def search(self, query: Query) -> Iterator[Selection]:
        newest = self._turn_ids[::-1][: self._recent]
        yield from map(Whole, newest)
        if not query.search_text.strip():
            return
        for found in self._memory.search(query.search_text, filters={"user_id": _USER}, top_k=self._k)["results"]:
            sources = self._sources.get(found["id"], [])
            if self._extract or set(sources).isdisjoint(newest):
                yield Note(found["memory"], sources=sources)

    def close(self) -> None:
        self._memory.close()
        self._client.close()
