"""What the harness asks of a peer, and the metered models that it lends to one."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from copy import deepcopy
from importlib import import_module
from types import ModuleType
from typing import Any

from langchain_core.embeddings import Embeddings
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AnyMessage, BaseMessage, get_buffer_string
from langchain_core.outputs import ChatGeneration, ChatResult

from memtrial.replay.peers.environment import offline
from memtrial.strategies import Services, Turn
from memtrial.strategies.engine.services import LINE_OVERHEAD, MESSAGE_OVERHEAD
from memtrial.strategies.errors import MemtrialError
from memtrial.strategies.messages.codecs import to_turn

Messages = Sequence[AnyMessage]
_THE_EXTRA = "install memtrial's extra, as in pip install '.[peers]'"
MAKE_PEERS = "run make peers in memtrial's folder"
DEFAULT_TOKENS = 1000
QUOTED = "memtrial_quoted"
"""Marks a transcript's line, which costs a peer what it costs any strategy."""


class Peer(ABC):
    stateful = False
    """Whether a request changes it. If so, it is asked at every user turn, as it would be in use."""

    @abstractmethod
    def send(self, system: Messages, history: Messages, current: Messages) -> Sequence[BaseMessage]:
        """The messages that the model would get. `history` only ever grows from one call to the next."""


def split_at_the_question(history: Messages, current: Messages) -> tuple[Messages, Messages]:
    """For a peer that knows only exchanges: a running loop belongs to the end of the prompt."""
    if current[0].type == "human":
        return history, current
    asked = next((n for n in reversed(range(len(history))) if history[n].type == "human"), 0)
    return history[:asked], [*history[asked:], *current]


def optional(module: str, remedy: str = _THE_EXTRA) -> ModuleType:
    with offline():
        return imported(module, remedy)


def imported(module: str, remedy: str) -> ModuleType:
    """For a caller that is `offline` already, and needs what the import puts into the environment."""
    try:
        return import_module(module)
    except ImportError:
        raise MemtrialError(f"it needs {module.partition('.')[0]}: {remedy}") from None


def tokens_of(services: Services, messages: Iterable[Any]) -> int:
    return sum(
        services.turn_tokens(to_turn(message, ""))
        - (MESSAGE_OVERHEAD - LINE_OVERHEAD) * (QUOTED in message.additional_kwargs)
        for message in messages
    )


class MessageReader:
    """`to_turn` for one dialogue. Prompts repeat their messages, and an unchanged message gives the same turn."""

    def __init__(self) -> None:
        self._read: dict[str | None, list[tuple[dict[str, Any], Turn]]] = {}

    def __call__(self, message: BaseMessage) -> Turn:
        versions, fields = self._read.setdefault(message.id, []), vars(message)
        for known, turn in versions:
            if known == fields:
                return turn
        # A copy, as a peer may change a message in place.
        versions[:] = [(deepcopy(fields), to_turn(message, message.id or "")), *versions[:1]]
        return versions[0][1]


class MessageCounter:
    """`tokens_of` for one dialogue. Middleware may count the whole history again after each edit, so it remembers."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._counted: dict[tuple[str | None, str], tuple[dict[str, Any], int]] = {}

    def __call__(self, messages: Iterable[Any]) -> int:
        return sum(map(self._tokens, messages))

    def _tokens(self, message: BaseMessage) -> int:
        key = message.id, str(message.content)
        if key not in self._counted or self._counted[key][0] != vars(message):
            self._counted[key] = deepcopy(vars(message)), tokens_of(self._services, [message])
        return self._counted[key][1]


class MeteredChatModel(BaseChatModel):
    services: Services
    reply_tokens: int = 256

    @property
    def _llm_type(self) -> str:
        return "memtrial"

    def _generate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        prompt = str(messages[0].text) if len(messages) == 1 else get_buffer_string(messages)
        return ChatResult(
            generations=[ChatGeneration(message=AIMessage(self.services.complete(prompt, self.reply_tokens)))]
        )

    def get_num_tokens_from_messages(self, messages: list[BaseMessage], *_: Any, **__: Any) -> int:
        return tokens_of(self.services, messages)


def summariser(services: Services, reply: int | None) -> MeteredChatModel:
    services.require_chat()
    return MeteredChatModel(services=services, reply_tokens=reply or min(256, allowance(services) // 4 + 1))


def allowance(services: Services) -> int:
    return services.budget or DEFAULT_TOKENS


class MeteredEmbeddings(Embeddings):
    def __init__(self, services: Services) -> None:
        self._services = services

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return list(self._services.embed(texts).tolist())

    def embed_query(self, text: str) -> list[float]:
        return list(self._services.embed_query(text).tolist())
