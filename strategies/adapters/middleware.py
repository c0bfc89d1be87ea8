"""Any strategy as middleware for `create_agent`."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, cast
from weakref import WeakKeyDictionary

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain.agents.middleware.types import ExtendedModelResponse
from langchain.tools import ToolRuntime
from langchain_core.messages import AnyMessage
from langchain_core.tools import BaseTool, StructuredTool
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.runtime import Runtime
from langgraph.store.base import BaseStore
from langgraph.types import Command

from memtrial.strategies.adapters.anthropic_cache import with_breakpoints
from memtrial.strategies.adapters.authors import note_authors, withheld
from memtrial.strategies.adapters.checkpoint import (
    UNKNOWN,
    Authors,
    MemoryState,
    Saved,
    SeenMessages,
    is_newer,
    readable_turns,
    saved_in,
)
from memtrial.strategies.adapters.edits import follow_edits
from memtrial.strategies.adapters.forgetting import Checkpoints
from memtrial.strategies.adapters.model_settings import has_unbound_thinking, server_side_setting
from memtrial.strategies.adapters.refusals import refuse_server_history, refuse_shifted_ids
from memtrial.strategies.adapters.threads import (
    CachedThread,
    ThreadCache,
    ThreadConversation,
    current_checkpoint,
    id_text,
    thread_id,
    thread_of,
)
from memtrial.strategies.builtin.long_term.places import (
    delete_memories,
    delete_turns,
    find_memories,
    has_other_speakers,
    quotes_are_stored,
    restate,
    thread_name,
)
from memtrial.strategies.engine import fetch
from memtrial.strategies.engine.config import Config, takes_arguments_of
from memtrial.strategies.engine.services import NO_THREAD, LongTerm
from memtrial.strategies.engine.thinking import LastCall
from memtrial.strategies.engine.transcript import Transcript
from memtrial.strategies.errors import MemtrialError, first_line

_log = logging.getLogger(__name__)
Response = ModelResponse[Any] | ExtendedModelResponse[Any]
Checkpointer = BaseCheckpointSaver[Any] | Literal[False] | None
_CHECKPOINTERS = WeakKeyDictionary[object, BaseCheckpointSaver[Any]]()
"""By a store, or a middleware that has none: the checkpointer of its latest call."""


@dataclass(frozen=True, eq=False, kw_only=True)
class MiddlewareConfig(Config):
    max_threads: int = 1000
    max_characters: int = 50_000_000


class MemoryMiddleware(AgentMiddleware[Any, Any, Any]):
    """Sends the model what the strategy recalls, and leaves the checkpointed history whole.

    It takes `Conversation`'s arguments. A `ChatAnthropic` request gets cache breakpoints if it already caches, or with
    `cache`. The memories of `max_threads` threads, with `max_characters` of text in all, are held; any other is
    rebuilt from its messages.
    """

    state_schema = MemoryState

    @takes_arguments_of(MiddlewareConfig)
    def __init__(self, config: MiddlewareConfig) -> None:
        self._config = config
        self._threads = ThreadCache(config.max_threads, config.max_characters)
        self.tools = [fetch_tool(actions_in_text=config.actions_in_text)] if config.offers_fetch else []

    def forget(
        self,
        store: BaseStore | None = None,
        *,
        user: str | int | None = None,
        thread: str | int | None = None,
        checkpointer: Checkpointer = None,
    ) -> None:
        """Forget a user, a thread or one thread of a user: in the store, the checkpoints and every later prompt.

        The checkpointer is the agent's own by default, and False leaves the checkpoints alone.
        """
        self._forget(store, user, thread, checkpointer, None)

    async def aforget(
        self,
        store: BaseStore | None = None,
        *,
        user: str | int | None = None,
        thread: str | int | None = None,
        checkpointer: Checkpointer = None,
    ) -> None:
        """`forget`, without blocking the event loop."""
        await asyncio.to_thread(self._forget, store, user, thread, checkpointer, asyncio.get_running_loop())

    def before_agent(self, state: Any, runtime: Runtime[Any]) -> dict[str, Any] | None:
        """Notes who is speaking. What was edited or removed since the last run leaves the store."""
        thread = thread_of(state["messages"], runtime, self._config)
        update = self._follow_edits(state, runtime, starting=True) if self._config.uses_long_term else {}
        if thread.user or state.get("memtrial_authors"):
            # If the store can't say who else is here, only the last message is taken for this user's.
            unknown = {str(message.id): UNKNOWN for message in state["messages"][:-1] if message.type == "human"}
            authors = Authors(by_message=unknown)
            with self._surviving("earlier messages of this run's input are not stored"):
                authors = (known := Authors.of(state)).with_messages(unknown | known.by_message)
                note = partial(note_authors, state, thread)
                authors = self._config.in_time(note) if thread.long_term else note()
            update["memtrial_authors"] = authors.model_dump()
        return update or None

    async def abefore_agent(self, state: Any, runtime: Runtime[Any]) -> dict[str, Any] | None:
        if self._config.uses_long_term:
            return await asyncio.to_thread(self.before_agent, state, runtime)
        return self.before_agent(state, runtime)

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> Response:
        refuse_server_history(self._config, server_side_setting(request.model, request.model_settings))
        refuse_shifted_ids(self._config, request.messages, request.state)
        update: dict[str, Any] = {}
        with self._or_uncut():
            cached, saved = self._resume(request.messages, request.state, request.runtime)
            request = self._sending(request, cached, self._expecting(request, cached).prepare(request.messages))
            update = self._to_save(cached, saved, request.state)
        return _with(update, handler(request))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> Response:
        refuse_server_history(self._config, server_side_setting(request.model, request.model_settings))
        refuse_shifted_ids(self._config, request.messages, request.state)
        update: dict[str, Any] = {}
        with self._or_uncut():
            given = request.messages, request.state, request.runtime
            reads_the_store = self._config.uses_long_term
            cached, saved = await asyncio.to_thread(self._resume, *given) if reads_the_store else self._resume(*given)
            request = self._sending(request, cached, await self._expecting(request, cached).aprepare(request.messages))
            update = self._to_save(cached, saved, request.state)
        return _with(update, await handler(request))

    def after_agent(self, state: Any, runtime: Runtime[Any]) -> dict[str, Any] | None:
        """A thread's last exchange is followed by no model call, and would otherwise never reach the store."""
        if not self._config.uses_long_term:
            return None
        update = self._follow_edits(state, runtime, starting=False)
        with self._surviving("the last exchange is stored with the next one"):
            cached, saved = self._resume(state["messages"], state, runtime, recalling=False)
            cached.conversation.finish(state["messages"])
            update |= self._to_save(cached, saved, state)
        return update or None

    async def aafter_agent(self, state: Any, runtime: Runtime[Any]) -> dict[str, Any] | None:
        return await asyncio.to_thread(self.after_agent, state, runtime) if self._config.uses_long_term else None

    def _expecting(self, request: ModelRequest[Any], cached: CachedThread) -> ThreadConversation:
        """The thread's conversation, told what the request says of thinking."""
        cached.conversation.unbound_thinking = has_unbound_thinking(request.model, request.model_settings)
        return cached.conversation

    def _sending(
        self, request: ModelRequest[Any], cached: CachedThread, messages: list[AnyMessage]
    ) -> ModelRequest[Any]:
        if self._config.shadow:
            return request.override(messages=messages)
        model = with_breakpoints(request.model, cached.conversation.breakpoints, self._config.cache)
        return request.override(messages=messages, model=model)

    def _forget(
        self,
        store: BaseStore | None,
        user: str | int | None,
        thread: str | int | None,
        checkpointer: Checkpointer,
        loop: asyncio.AbstractEventLoop | None,
    ) -> None:
        if (user is None and thread is None) or "" in (user, thread):
            raise MemtrialError("forget needs a user=, a thread= or both")
        if store is None and self._config.uses_long_term:
            raise MemtrialError("this strategy keeps memories in a store: give forget the agent's store")
        who, which = id_text(user), id_text(thread)
        memories = [] if store is None else find_memories(store, who, which)
        held = [own for own in self._threads.all() if who in (None, own.thread.user) and which in (None, own.thread.id)]
        seen = [_CHECKPOINTERS.get(self), _CHECKPOINTERS.get(store or self), *(own.checkpointer for own in held)]
        given: Sequence[Checkpointer] = seen if checkpointer is None else [checkpointer]
        savers = {id(saver): Checkpoints(saver, loop) for saver in given if saver}
        if checkpointer is None and not savers and any(memory.value.get("checkpointed") for memory in memories):
            raise MemtrialError(
                "a checkpointer holds these messages too, and nothing was deleted: give forget the agent's "
                "checkpointer, or checkpointer=False to leave them there"
            )
        filed: dict[str, list[Mapping[str, Any]]] = {own.thread.id: [] for own in held if own.thread.id is not None}
        for memory in memories:
            filed.setdefault(thread_name(cast(BaseStore, store), memory), []).append(memory.value)
        # The checkpoints go first: if that fails, the memories still say which threads to try again.
        for checkpoints in savers.values():
            if user is None:
                checkpoints.delete(str(thread))
                continue
            theirs = (filed.keys() | checkpoints.threads_of(user)) - {NO_THREAD}
            for name in theirs if which is None else [which]:
                shared = store is not None and has_other_speakers(store, name, str(user))
                checkpoints.take_out(str(user), name, filed.get(name, ()), is_theirs=name in theirs, is_shared=shared)
        if store is not None:
            delete_memories(store, memories, who, which)
        # Their other threads may hold quotations, and other people's memories of the same threads their messages.
        users, names = {own.thread.user for own in held} - {None}, {*filed, which} - {None}
        self._threads.drop(lambda own: own.user in users or own.id in names)

    def _resume(
        self, messages: Sequence[AnyMessage], state: Mapping[str, Any], runtime: Runtime[Any], *, recalling: bool = True
    ) -> tuple[CachedThread, Saved | None]:
        """The thread's conversation, and its checkpointed state if that can be read."""
        thread, saved = thread_of(messages, runtime, self._config), None
        cached, saver = self._threads.get(thread), current_checkpoint()[0]
        if saver:
            _CHECKPOINTERS[thread.long_term.store if thread.long_term else self] = saver
        if cached is None or (recalling and self._may_hold_forgotten_text(cached.thread.long_term)):
            cached = CachedThread(thread, ThreadConversation(self._config, thread.long_term, thread.id), saver)
            self._threads.add(cached)
        if place := cached.thread.long_term:
            in_text = self._config.actions_in_text
            others = withheld(state["messages"], Authors.of(state), place.user, actions_in_text=in_text)
            place.withheld.update(others)
            place.withheld.intersection_update(others)
        with self._surviving("the checkpoint's summaries are made again"):
            saved = saved_in(state)
            cached.conversation.learn(saved.replies)
            if saved.last_call is not None:
                cached.conversation.last_call = cast(LastCall, saved.last_call)
        return cached, saved

    def _to_save(self, cached: CachedThread, saved: Saved | None, state: Mapping[str, Any]) -> dict[str, Any]:
        self._threads.measure(cached)
        last_call = cached.conversation.last_call
        now = Saved(replies=dict(cached.conversation.replies), last_call=dict(last_call) if last_call else None)
        return {} if now == saved or is_newer(state) else now.as_update()

    def _may_hold_forgotten_text(self, place: LongTerm | None) -> bool:
        if place is None or not place.quoted:
            return False
        with self._surviving("the thread's memory is rebuilt"):
            return not self._config.in_time(partial(quotes_are_stored, place))
        return True

    def _follow_edits(self, state: Mapping[str, Any], runtime: Runtime[Any], *, starting: bool) -> dict[str, Any]:
        seen = SeenMessages()
        with self._surviving("edits since the last run stay in the store"):
            seen = SeenMessages.model_validate(state.get("memtrial_seen") or {})
        with self._surviving("edits reach the store at a later call"):
            messages = state["messages"]
            thread = thread_of(messages, runtime, self._config)
            place, how = thread.long_term, {"nested": bool(thread.history), "starting": starting}
            seen = self._config.in_time(
                partial(follow_edits, seen, state, actions_in_text=self._config.actions_in_text, **how)
            )
            if place and seen.to_delete:
                for author in {place.user, *Authors.of(state).speakers}:
                    self._config.in_time(partial(delete_turns, replace(place, user=author), set(seen.to_delete)))
                seen = seen.model_copy(update={"to_delete": []})
            said = readable_turns(messages[-1]) if starting and messages else []
            if place and said and said[-1].role == "user":
                self._config.in_time(partial(restate, place, said[-1]))
        return {"memtrial_seen": seen.model_dump()}

    @contextmanager
    def _or_uncut(self) -> Iterator[None]:
        started = time.perf_counter()
        with self._surviving("the messages are sent uncut"):
            try:
                yield
            except Exception as error:
                if not self._config.strict:
                    self._config.reporter.report(thread_id(), time.perf_counter() - started, first_line(error), (0, 0))
                raise

    @contextmanager
    def _surviving(self, consequence: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if self._config.strict:
                raise
            _log.warning("The memory failed, so %s: %s", consequence, first_line(error))


def _with(update: dict[str, Any], response: ModelResponse[Any]) -> Response:
    return ExtendedModelResponse(response, Command(update=update)) if update else response


def fetch_tool(*, actions_in_text: bool) -> BaseTool:
    """It reads the thread's own state, so any process can answer, and no other thread's text is within reach."""

    def run(runtime: ToolRuntime[Any, Any], id: object = None, pattern: object = None, **_: object) -> str:
        transcript = Transcript(actions_in_text=actions_in_text)
        transcript.follow(runtime.state["messages"])
        return fetch.fetch(transcript.turns, id, pattern)

    return StructuredTool(name=fetch.NAME, description=fetch.DESCRIPTION, args_schema=fetch.PARAMETERS, func=run)
