"""Which thread a call of the middleware belongs to, and the conversations that it keeps between calls."""

import re
import warnings
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from threading import Lock
from typing import Any, NamedTuple

from langchain_core.messages import AnyMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.config import get_config
from langgraph.constants import CONFIG_KEY_CHECKPOINTER
from langgraph.runtime import Runtime

from memtrial.strategies.engine import thinking
from memtrial.strategies.engine.config import Config
from memtrial.strategies.engine.conversation import Conversation
from memtrial.strategies.engine.services import NO_THREAD, LongTerm
from memtrial.strategies.engine.thread_memory import Replies
from memtrial.strategies.errors import MemtrialError

_NOT_SHARED = (
    "this strategy will remember nothing across threads: give create_agent a store=, and each call a user_id in its "
    "context or in config['configurable']"
)


class ThreadConversation(Conversation):
    """An adapter's conversation: one of many on the same set-up, with a checkpoint and a store behind it."""

    def __init__(self, config: Config, long_term: LongTerm | None = None, thread: str | None = None) -> None:
        self._open(config, long_term, thread)

    @property
    def replies(self) -> Replies:
        """All that a rebuild of this memory would ask the chat model again."""
        return self._planner.memory.replies

    @property
    def last_call(self) -> thinking.LastCall | None:
        return self._planner.prompts.thinking.last_call

    @last_call.setter
    def last_call(self, call: thinking.LastCall | None) -> None:
        self._planner.prompts.thinking.last_call = call

    @property
    def characters(self) -> int:
        return self._transcript.characters

    def breakpoints(self) -> list[int]:
        """For the prompt that was just prepared."""
        with self._preparing:
            return self._marked_exchanges()

    def _marked(self, sent: list[Any]) -> list[Any]:
        """An adapter marks the finished request."""
        return sent

    def learn(self, replies: Replies) -> None:
        """Take in a checkpoint's replies: another process may have served this thread."""
        self._planner.memory.replies = {**self._planner.memory.replies, **replies}

    def finish(self, messages: Sequence[Any]) -> None:
        """Observe the last exchange too, which no model call follows."""
        with self._preparing:
            if self._read(messages) is not None:
                self._planner.from_the_memory(partial(self._planner.memory.observe, list(self._transcript.turns)))


class Thread(NamedTuple):
    id: str | None
    history: str
    """Tells apart the histories under one id, or under none."""
    user: str | None
    long_term: LongTerm | None


@dataclass
class CachedThread:
    thread: Thread
    conversation: ThreadConversation
    checkpointer: BaseCheckpointSaver[Any] | None
    characters: int = 0


class ThreadCache:
    """The most recently used, within a count and a size of text. The newest is cached whatever its size."""

    def __init__(self, max_threads: int, max_characters: int) -> None:
        for name, limit in (("max_threads", max_threads), ("max_characters", max_characters)):
            if limit < 1:
                raise MemtrialError(f"{name} must be at least 1")
        self._max_threads = max_threads
        self._max_characters = max_characters
        self._threads: OrderedDict[Thread, CachedThread] = OrderedDict()
        self._characters = 0
        self._lock = Lock()

    def get(self, thread: Thread) -> CachedThread | None:
        with self._lock:
            if thread in self._threads:
                self._threads.move_to_end(thread)
            return self._threads.get(thread)

    def add(self, cached: CachedThread) -> None:
        with self._lock:
            self._remove(cached.thread)
            self._threads[cached.thread] = cached
            self._shrink()

    def measure(self, cached: CachedThread) -> None:
        """After a call, which may have made it larger."""
        characters = cached.conversation.characters
        with self._lock:
            if self._threads.get(cached.thread) is cached:
                self._characters += characters - cached.characters
                cached.characters = characters
                self._shrink()

    def all(self) -> list[CachedThread]:
        with self._lock:
            return list(self._threads.values())

    def drop(self, doomed: Callable[[Thread], bool]) -> None:
        with self._lock:
            for thread in list(filter(doomed, self._threads)):
                self._remove(thread)

    def _shrink(self) -> None:
        while len(self._threads) > self._max_threads or (
            len(self._threads) > 1 and self._characters > self._max_characters
        ):
            self._remove(next(iter(self._threads)))

    def _remove(self, thread: Thread) -> None:
        if cached := self._threads.pop(thread, None):
            self._characters -= cached.characters


def thread_of(messages: Sequence[AnyMessage], runtime: Runtime[Any], config: Config) -> Thread:
    given, name = _configurable(), thread_id()
    if name is None:
        history = str(messages[0].id) if messages else ""
    else:
        # The graph nodes that this agent runs inside, without their task ids. A sub-agent inherits the thread id.
        history = re.sub(r":[^|]*", "", str(given.get("checkpoint_ns", "")).rpartition("|")[0])
    context, store = getattr(runtime, "context", None), getattr(runtime, "store", None)
    user = context.get("user_id") if isinstance(context, Mapping) else getattr(context, "user_id", None)
    user = id_text(given.get("user_id") if user is None else user)
    if not config.uses_long_term:
        return Thread(name, history, user, None)
    if store is None or not user:
        warnings.warn(_NOT_SHARED, stacklevel=1)
        return Thread(name, history, user, None)
    checkpointed = name is not None and current_checkpoint()[0] is not None
    place = LongTerm(store, user, name or NO_THREAD, config.embedder_and_name[1], checkpointed=checkpointed)
    return Thread(name, history, user, place)


def current_checkpoint() -> tuple[BaseCheckpointSaver[Any] | None, RunnableConfig]:
    """The running agent's checkpointer, and the address of the checkpoint that this step began from."""
    given = _configurable()
    saver, graph = given.get(CONFIG_KEY_CHECKPOINTER), str(given.get("checkpoint_ns", "")).rpartition("|")[0]
    step = given.get("checkpoint_map", {}).get(graph)
    address: RunnableConfig = {
        "configurable": {"thread_id": thread_id(), "checkpoint_ns": graph, "checkpoint_id": step}
    }
    return saver if isinstance(saver, BaseCheckpointSaver) else None, address


def thread_id() -> str | None:
    return id_text(_configurable().get("thread_id"))


def id_text(name: object) -> str | None:
    return None if name is None else str(name)


def _configurable() -> Mapping[str, Any]:
    try:
        return get_config().get("configurable") or {}
    except RuntimeError:  # The hook was called outside a graph.
        return {}
