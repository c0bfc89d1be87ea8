"""Any agent middleware as a peer: it runs in a real `create_agent`, whose model only notes what it is sent."""

import uuid
from collections.abc import Callable, Sequence
from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, RemoveMessage
from langchain_core.outputs import ChatGeneration, ChatResult, LLMResult
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver

from memtrial.replay.peers.peer import Messages, Peer, tokens_of
from memtrial.strategies import Services
from memtrial.strategies.engine.conversation import Conversation
from memtrial.strategies.errors import MemtrialError

REPLY = "memtrial-reply"


class _Listener(BaseChatModel):
    note: Callable[[list[BaseMessage]], None]

    @property
    def _llm_type(self) -> str:
        return "memtrial"

    def bind_tools(self, *_: Any, **__: Any) -> "_Listener":
        return self

    def _generate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        self.note(messages)
        return ChatResult(generations=[ChatGeneration(message=AIMessage("", id=REPLY))])


class _Meter(BaseCallbackHandler):
    """Charges the calls that the middleware makes to models of its own."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._inputs: dict[object, int] = {}

    def on_chat_model_start(self, serialized: dict[str, Any], messages: list[list[BaseMessage]], **call: Any) -> None:
        if (call.get("invocation_params") or {}).get("_type") != "memtrial":
            self._inputs[call["run_id"]] = tokens_of(self._services, messages[0])
            self._services.charge(llm_calls=1)

    def on_llm_end(self, response: LLMResult, **call: Any) -> None:
        if (counted := self._inputs.pop(call["run_id"], None)) is None:
            return
        reply = response.generations[0][0]
        usage = getattr(getattr(reply, "message", None), "usage_metadata", None) or {}
        self._services.charge(
            llm_input_tokens=usage.get("input_tokens", counted),
            llm_output_tokens=usage.get("output_tokens", self._services.count_tokens(reply.text)),
        )


class ConversationPeer(Peer):
    def __init__(self, conversation: Conversation, services: Services) -> None:
        self._prepare = RunnableLambda[Messages, Messages](conversation.prepare).with_config(
            callbacks=[_Meter(services)]
        )

    def send(self, system: Messages, history: Messages, current: Messages) -> Sequence[BaseMessage]:
        return self._prepare.invoke([*system, *history, *current])


class GraphPeer(Peer):
    """An agent's graph on one thread. Whatever stands in for its model sets `heard`."""

    stateful = True

    def __init__(self, agent: Any, services: Services) -> None:
        self._agent = agent
        self.heard: list[BaseMessage] | None = None
        self._config: Any = {"configurable": {"thread_id": uuid.uuid4().hex}, "callbacks": [_Meter(services)]}
        self._given = 0
        self._last_request: list[str] = []

    def send(self, system: Messages, history: Messages, current: Messages) -> Sequence[BaseMessage]:
        # The last question comes again as history if it is part of the dialogue, with its real reply.
        new = [message.model_copy() for message in (*history[self._given :], *current)]
        kept = {message.id for message in new}
        removals = [RemoveMessage(name) for name in self._last_request if name not in kept]
        self.heard, self._given = None, len(history)
        state = self._invoke({"messages": [*removals, *new]})
        passing = {REPLY, *(message.id for message in current)}
        self._last_request = [message.id for message in state["messages"] if message.id in passing]
        if self.heard is None:
            raise MemtrialError("the middleware did not call the agent's model")
        return self.heard

    def _invoke(self, given: Any) -> Any:
        return self._agent.invoke(given, self._config, durability="exit")


class MiddlewarePeer(GraphPeer):
    def __init__(self, middleware: AgentMiddleware[Any, Any, Any], services: Services, system: str) -> None:
        model = _Listener(note=lambda messages: setattr(self, "heard", messages))
        agent = create_agent(model, middleware=[middleware], system_prompt=system or None, checkpointer=InMemorySaver())
        super().__init__(agent, services)
