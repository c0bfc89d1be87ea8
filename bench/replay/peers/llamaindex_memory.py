"""LlamaIndex's `Memory`: a queue of recent messages, which overflows into a vector block."""

import re
from typing import Annotated, Any

from pydantic import Field

from memtrial.replay.peers.peer import MAKE_PEERS, allowance, optional
from memtrial.strategies import Note, OutsideMemory, Query, Selection, Services, Turn, Whole

_Embedding: Any = optional("llama_index.core.embeddings", MAKE_PEERS).BaseEmbedding
_SimpleStore: Any = optional("llama_index.core.vector_stores", MAKE_PEERS).SimpleVectorStore
_RETRIEVED = re.compile(r"<message role='\w+'>(.*?)</message>", re.DOTALL)


class MeteredEmbedding(_Embedding):  # type: ignore[misc]
    services: Any = Field(exclude=True)

    def _get_text_embedding(self, text: str) -> list[float]:
        return list(self.services.embed([text])[0].tolist())

    def _get_query_embedding(self, query: str) -> list[float]:
        return list(self.services.embed_query(query).tolist())

    async def _aget_query_embedding(self, query: str) -> list[float]:
        return self._get_query_embedding(query)


class TextStore(_SimpleStore):  # type: ignore[misc]
    """`SimpleVectorStore`, which returns only ids, with the nodes kept beside it."""

    stores_text: bool = True
    nodes: dict[str, Any] = Field(default_factory=dict)

    def add(self, nodes: list[Any], **options: Any) -> Any:
        self.nodes.update((node.node_id, node) for node in nodes)
        return super().add(nodes, **options)

    def query(self, query: Any, **options: Any) -> Any:
        found = super().query(query, **options)
        found.nodes = [self.nodes[node_id] for node_id in found.ids]
        return found


class LlamaIndex(OutsideMemory):
    """LlamaIndex's `Memory` with a `VectorMemoryBlock`. Its token limit is the budget."""

    def __init__(
        self,
        services: Services,
        history: Annotated[float, Field(gt=0, le=1, description="The budget's share for recent messages")] = 0.7,
        flush: Annotated[float, Field(gt=0, le=1, description="The budget's share that is stored as one batch")] = 0.1,
        k: Annotated[int | None, Field(gt=0, description="Batches to retrieve (2, or 40 under a budget)")] = None,
        window: Annotated[int, Field(gt=1, description="The newest messages that make up the search")] = 5,
    ) -> None:

        library = optional("llama_index.core.memory", MAKE_PEERS)
        self._message = optional("llama_index.core.llms", MAKE_PEERS).ChatMessage
        self._engine = optional("sqlalchemy.ext.asyncio", MAKE_PEERS).create_async_engine("sqlite+aiosqlite://")
        block = library.VectorMemoryBlock(
            vector_store=TextStore(),
            embed_model=MeteredEmbedding(services=services),
            similarity_top_k=k or (2 if services.budget is None else 40),
            retrieval_context_window=window,
        )
        self._memory = library.Memory.from_defaults(
            token_limit=allowance(services),
            chat_history_token_ratio=history,
            token_flush_size=max(1, round(flush * allowance(services))),
            tokenizer_fn=lambda text: range(services.count_tokens(text)),
            memory_blocks=[block],
            async_engine=self._engine,
        )
        self._turn_ids: list[str] = []
        self._by_words: dict[str, list[str]] = {}

    async def add(self, turn: Turn) -> None:
        self._turn_ids.append(turn.id)
        self._by_words.setdefault(_words(turn.content), []).append(turn.id)
        # It would merge what it retrieves into a system message of the history.
        role = "user" if turn.role == "system" else turn.role
        await self._memory.aput(self._message(role=role, content=turn.content))

    async def search(self, query: Query) -> list[Selection]:
        messages = await self._memory.aget(input=query.search_text)
        retrieved = [message.content or "" for message in messages if message.role == "system"]
        queued = self._turn_ids[::-1][: len(messages) - len(retrieved)]
        notes = [
            Note(found[0], sources=self._by_words.get(_words(found[1]), ()))
            for found in _RETRIEVED.finditer("\n".join(retrieved))
        ]
        return [*map(Whole, queued), *notes]

    async def close(self) -> None:
        await self._engine.dispose()


def _words(text: str) -> str:
    """Its template may change the space in a message."""
    return " ".join(text.split())
