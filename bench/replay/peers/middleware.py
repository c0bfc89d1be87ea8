"""Any agent middleware as a peer: it runs in a real `create_agent`, whose model only notes what it is sent."""

from collections.abc import Sequence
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

_REPLY = "memtrial-reply"


class _Listener(BaseChatModel):
    heard: list[BaseMessage] | None = None

    @property
    def _llm_type(self) -> str:
        return "memtrial"

    def bind_tools(self, *_: Any, **__: Any) -> "_Listener":
        return self

    def _generate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        self.heard = messages
        return ChatResult(generations=[ChatGeneration(message=AIMessage("", id=_REPLY))])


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


class MiddlewarePeer(Peer):
    stateful = True

    def __init__(self, middleware: AgentMiddleware[Any, Any, Any], services: Services, system: str) -> None:
        self._model = _Listener()
        self._agent = create_agent(
            self._model, middleware=[middleware], system_prompt=system or None, checkpointer=InMemorySaver()
        )
        self._config: Any = {"configurable": {"thread_id": str(id(self))}, "callbacks": [_Meter(services)]}
        self._given = 0
        self._last_request: list[str] = []

    def send(self, system: Messages, history: Messages, current: Messages) -> Sequence[BaseMessage]:
        # The last question comes again as history if it is part of the dialogue, with its real reply.
        new = [message.model_copy() for message in (*history[self._given :], *current)]
        kept = {message.id for message in new}
        removals = [RemoveMessage(name) for name in self._last_request if name not in kept]
        self._model.heard, self._given = None, len(history)
        given: Any = {"messages": [*removals, *new]}
        state = self._agent.invoke(given, self._config, durability="exit")
        passing = {_REPLY, *(message.id for message in current)}
        self._last_request = [message.id for message in state["messages"] if message.id in passing]
        if self._model.heard is None:
            raise MemtrialError("the middleware did not call the agent's model")
        return self._model.heard
