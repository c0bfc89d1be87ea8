"""A whole agent from `create_agent` as a peer: its middleware runs, and its model and tools never do.

LangChain has no public way to add middleware to an agent that is already made. So a copy of its graph gets a model
node whose last step, the one that calls whichever model the middleware chose, only notes the request.
"""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from copy import copy
from inspect import getclosurevars
from types import CellType, FunctionType
from typing import Any

from langchain.agents.middleware import ModelRequest, ModelResponse
from langchain.agents.structured_output import ToolStrategy
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.memory import InMemoryStore
from langgraph.types import interrupt

from memtrial.logs.calls.bodies import tool_schemas
from memtrial.replay.peers.middleware import REPLY, GraphPeer
from memtrial.strategies import Services
from memtrial.strategies.errors import MemtrialError


class _Refused(BaseException):
    """Not an `Exception`, so that no middleware retries the call or goes on without it."""


class _Guard(BaseCallbackHandler):
    def on_chat_model_start(self, *_: Any, **__: Any) -> None:
        raise _Refused("the agent's own model, which a replay never does: give it a model object of its own")


_GUARDS = [_Guard()]


class _ToolGuard(BaseCallbackHandler):
    def on_tool_start(self, serialized: dict[str, Any], *_: Any, **__: Any) -> None:
        raise _Refused(f"the tool {serialized.get('name')}, which a replay never does")


class AgentPeer(GraphPeer):
    def __init__(self, agent: Any, services: Services) -> None:
        try:
            step = copy(agent.nodes["model"].bound)
            self._model = getclosurevars(step.func).nonlocals["model"]
            step.func = _with_variable(step.func, "_execute_model_sync", self._note)
            step.afunc = _with_variable(step.afunc, "_execute_model_async", self._anote)
        except (AttributeError, KeyError, TypeError, ValueError):
            raise MemtrialError(
                "this graph is not from create_agent, or this version of LangChain builds agents in a way that "
                "memtrial doesn't know. Name its middleware instead, with --system and --tools"
            ) from None
        replayed = {
            "nodes": {**agent.nodes, "model": agent.nodes["model"].copy({"bound": step})},
            "checkpointer": InMemorySaver(),
            "store": None if agent.store is None else InMemoryStore(),
            "cache": None,
            "interrupt_before_nodes": ["tools"] * ("tools" in agent.nodes),
            "interrupt_after_nodes": [],
        }
        super().__init__(agent.copy(replayed), services)
        self._config["callbacks"].append(_ToolGuard())
        self._request: ModelRequest[Any] | None = None
        self._is_async = False
        self._answered_in: object = None
        self._context = None
        with suppress(Exception):  # A context with required fields can't be made up.
            self._context = agent.context_schema()

    @property
    def has_system_prompt(self) -> bool:
        return bool(self._request and self._request.system_message)

    @property
    def schemas(self) -> str:
        """The tools of the last request, and the schema of a structured reply, as a dialogue holds them."""
        assert self._request
        wanted = self._request.response_format
        replies = wanted.schema_specs if isinstance(wanted, ToolStrategy) else [wanted] if wanted else []
        tools: list[Any] = [*self._request.tools, *(getattr(reply, "schema", reply) for reply in replies)]
        return tool_schemas([tool if isinstance(tool, dict) else convert_to_openai_tool(tool) for tool in tools])

    def _invoke(self, given: Any) -> Any:
        options = {"context": self._context, "durability": "exit"}
        with self._model_guarded():
            if not self._is_async:
                try:
                    return self._agent.invoke(given, self._config, **options)
                except (NotImplementedError, TypeError) as error:
                    # This is how LangChain and LangGraph say that a hook is only async.
                    if "synchronous" not in str(error).lower():
                        raise
                    self._is_async = True
            return asyncio.run(self._agent.ainvoke(given, self._config, **options))

    @contextmanager
    def _model_guarded(self) -> Iterator[None]:
        """A middleware may hold the agent's model, or take it from the request, and call it directly."""
        model = getattr(self._model, "bound", self._model)
        callbacks, model.callbacks = getattr(model, "callbacks", None), _GUARDS
        try:
            yield
        except _Refused as refused:
            raise MemtrialError(f"a middleware called {refused}") from None
        finally:
            # Under --concurrency, the thread that set the guard is the one to take it off.
            if callbacks is not _GUARDS:
                model.callbacks = callbacks

    def _note(self, request: ModelRequest[Any]) -> ModelResponse[Any]:
        step = request.runtime.execution_info and request.runtime.execution_info.task_id
        if self.heard is not None and step != self._answered_in:
            interrupt("The agent asks again after the empty reply, and would never stop.")
        self._request, self._answered_in = request, step
        self.heard = [*filter(None, [request.system_message]), *request.messages]
        return ModelResponse([AIMessage("", id=REPLY)])

    async def _anote(self, request: ModelRequest[Any]) -> ModelResponse[Any]:
        return self._note(request)


def _with_variable(function: Any, name: str, value: object) -> Callable[..., Any]:
    """A copy of a closure in which one variable has another value."""
    cells = list(function.__closure__)
    cells[function.__code__.co_freevars.index(name)] = CellType(value)
    return FunctionType(function.__code__, function.__globals__, closure=tuple(cells))
