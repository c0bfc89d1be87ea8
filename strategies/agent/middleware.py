"""Any strategy as middleware for `create_agent`."""

import asyncio
from collections.abc import Awaitable, Callable
from threading import Lock
from typing import Annotated, Any, NotRequired

from cachetools import LRUCache
from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse
from langchain.agents.middleware.types import ExtendedModelResponse, PrivateStateAttr
from langchain_core.embeddings import Embeddings
from langchain_core.language_models import BaseChatModel
from langgraph.config import get_config
from langgraph.types import Command

from memtrial.strategies.agent.conversation import Conversation, Recipe, Replies, Request
from memtrial.strategies.core.errors import MemtrialError
from memtrial.strategies.core.memory import recall_async
from memtrial.strategies.core.services import TokenCounter

STATE_VERSION = 1

Response = ModelResponse[Any] | ExtendedModelResponse[Any]


class MemoryState(AgentState[Any]):
    memtrial: NotRequired[Annotated[dict[str, Any], PrivateStateAttr]]


class MemoryMiddleware(AgentMiddleware[Any, Any, Any]):
    """Sends the model what the strategy recalls, and leaves the checkpointed history whole.

    `strategy` is a SPEC and `budget` its memory tokens, as in `memtrial run`. `tokenizer` is a name or a function from
    text to a count; `embedder` a name or LangChain `Embeddings`. `chat_model` serves strategies that call a model.
    The memories of `max_threads` threads are held; any other is rebuilt from its messages.
    """

    state_schema = MemoryState

    def __init__(
        self,
        strategy: str = "fusion",
        budget: int | None = None,
        *,
        tokenizer: str | TokenCounter | None = None,
        embedder: str | Embeddings | None = None,
        chat_model: BaseChatModel | None = None,
        max_threads: int = 1000,
    ) -> None:
        if max_threads < 1:
            raise MemtrialError("max_threads must be at least 1")
        self._recipe = Recipe(strategy, budget, tokenizer, embedder, chat_model)
        self._idle: LRUCache[object, Conversation] = LRUCache(max_threads)
        self._lock = Lock()

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> Response:
        thread, split = _thread_of(request), Request.of(request.messages)
        conversation = self._take(thread, split, _stored(request))
        messages = conversation.prompt(split, conversation.memory.recall(split.query))
        replies = self._give_back(thread, conversation)
        return _storing(replies, request, handler(request.override(messages=messages)))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> Response:
        thread, split = _thread_of(request), Request.of(request.messages)
        conversation = await asyncio.to_thread(self._take, thread, split, _stored(request))
        selections = await recall_async(conversation.memory, split.query)
        messages = await asyncio.to_thread(conversation.prompt, split, selections)
        replies = self._give_back(thread, conversation)
        return _storing(replies, request, await handler(request.override(messages=messages)))

    def _take(self, thread: object, request: Request, replies: Replies) -> Conversation:
        # A memory in use is out of the cache. So no two calls share one, and one that raises is never seen again.
        with self._lock:
            held = self._idle.pop(thread, None)
        return (held or Conversation(self._recipe, replies)).following(request, replies)

    def _give_back(self, thread: object, conversation: Conversation) -> Replies:
        replies = conversation.replies
        with self._lock:
            self._idle[thread] = conversation
        return replies


def _thread_of(request: ModelRequest[Any]) -> object:
    thread_id = get_config().get("configurable", {}).get("thread_id")
    return thread_id if thread_id is not None else ("first message", request.messages[0].id if request.messages else "")


def _stored(request: ModelRequest[Any]) -> Replies:
    stored: Any = request.state.get("memtrial") or {"version": STATE_VERSION, "replies": {}}
    if stored["version"] > STATE_VERSION:
        raise MemtrialError(f"this thread's checkpoint has memtrial state {stored['version']}, from a newer release")
    return dict(stored["replies"])


def _storing(replies: Replies, request: ModelRequest[Any], response: ModelResponse[Any]) -> Response:
    if replies == _stored(request):
        return response
    return ExtendedModelResponse(response, Command(update={"memtrial": {"version": STATE_VERSION, "replies": replies}}))
