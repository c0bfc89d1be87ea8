"""The models that a strategy may use, metered so that their use is charged to it."""

import sys
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol, TypeVar, cast

from cachetools import LRUCache

from memtrial.strategies.errors import MemtrialError
from memtrial.strategies.messages.turn import Turn
from memtrial.strategies.text.embedders import Embedder, Vectors
from memtrial.strategies.text.limits import embeddable
from memtrial.strategies.text.tokenizers import TokenCounter

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel
    from langgraph.store.base import BaseStore

KIND_FIELD = "memtrial"
"""Marks the items that memtrial's strategies write. Its stores always index it."""
NO_THREAD = "no thread"
"""The thread label of all a user's calls that have no thread id."""
Address = tuple[tuple[str, ...], str]
"""An item's namespace and key."""
T = TypeVar("T")
MESSAGE_OVERHEAD = 4
LINE_OVERHEAD = 1
ATTACHMENT_TOKENS = 765
"""A 1024 × 1024 image at OpenAI's high detail. Bytes say nothing of what a model is charged."""
MODEL_USE = ("llm_calls", "llm_failures", "llm_input_tokens", "llm_output_tokens", "embed_calls", "embed_tokens")
_CHARGEABLE = (*MODEL_USE, "cache_hits", "cache_misses")
_FINISHED = frozenset({"stop", "end_turn", "stop_sequence", "eos", "eos_token", "end", "complete", "completed"})
_FOR_EMBEDDERS: LRUCache[object, tuple[object, object]] = LRUCache(16)
_LOCK = threading.Lock()


@dataclass(frozen=True)
class LongTerm:
    store: "BaseStore"
    user: str = "user"
    thread: str = "thread"
    embedder: str = ""
    """Stored beside vectors, so that those of two models are never compared."""
    quoted: set[Address] = field(default_factory=set, compare=False, repr=False)
    """What the memory has quoted. Any part of it may hold that text, so it is rebuilt once one of these is deleted."""
    withheld: set[str] = field(default_factory=set, compare=False, repr=False)
    """The digests of the thread's turns that are not this user's to keep, as other people speak in it."""
    checkpointed: bool = False
    """Whether a checkpointer holds the thread too."""


def private_long_term() -> LongTerm:
    """A store in memory that is shared with nobody."""
    from langgraph.store.memory import InMemoryStore

    return LongTerm(InMemoryStore())


def date_prefix(turn: Turn) -> str:
    """Empty for tool traffic, which must stay well-formed, and for a turn without a time."""
    if turn.time is None or turn.role not in ("user", "assistant") or turn.tool_calls:
        return ""
    return f"[{turn.time.date().isoformat()}] "


def date_tokens(turn: Turn, count_tokens: Callable[[str], int]) -> int:
    """Charged whether or not the date is shown, which depends on what else is recalled."""
    prefix = date_prefix(turn)
    return count_tokens(prefix) if prefix else 0


def turn_tokens(turn: Turn, count_tokens: TokenCounter, *, dates: bool = False) -> int:
    overhead = LINE_OVERHEAD if turn.speaker else MESSAGE_OVERHEAD
    if dates:
        overhead += date_tokens(turn, count_tokens)
    opaque = count_tokens(turn.opaque) if turn.opaque else 0
    return count_tokens(turn.content) + opaque + overhead + ATTACHMENT_TOKENS * turn.attachments + turn.encrypted_tokens


@dataclass(frozen=True, slots=True)
class Completion:
    text: str
    input_tokens: int
    output_tokens: int
    unfinished: str = ""
    """Why the reply stopped, if the model did not end it: a refusal, a filter or a limit."""


def unfinished(reasons: Iterable[object]) -> str:
    """Those of a provider's reasons for a reply's end that are not known to mean a whole reply."""
    words = (word for reason in reasons if reason for word in str(reason).lower().split())
    return " ".join(word for word in words if word.rpartition(".")[2] not in _FINISHED)


class Chat(Protocol):
    def complete(self, prompt: str, max_tokens: int) -> Completion: ...


class LangChainChat:
    """The reply's length is the model's own setting: providers have no common name for it."""

    def __init__(self, model: "BaseChatModel", count_tokens: TokenCounter) -> None:
        self._model = model
        self._count_tokens = count_tokens

    def complete(self, prompt: str, max_tokens: int) -> Completion:
        # The tag keeps a summary out of the tokens that LangGraph streams to the user.
        reply = self._model.invoke(prompt, config={"tags": ["nostream"]})
        text = str(reply.text)  # LangChain's subclass of str is not for storing.
        # Providers name the end differently: finish_reason, stop_reason, stopReason, done_reason, status.
        ends = [end for key, end in reply.response_metadata.items() if key.lower().endswith(("reason", "status"))]
        blocks = [block.get("type") for block in reply.content if isinstance(block, dict)]
        cause = "refusal" if reply.additional_kwargs.get("refusal") or "refusal" in blocks else unfinished(ends)
        if usage := reply.usage_metadata:
            return Completion(text, usage["input_tokens"], usage["output_tokens"], cause)
        return Completion(text, self._count_tokens(prompt), self._count_tokens(text), cause)


class Services:
    """One memory's access to models. A constructor receives it by having a parameter named `services`."""

    def __init__(
        self,
        count_tokens: TokenCounter,
        embedder: Embedder | None = None,
        chat: Chat | None = None,
        *,
        budget: int | None = None,
        seed: int = 0,
        long_term: Callable[[], LongTerm] | None = None,
        dates: bool = False,
        cache_minutes: float | None = None,
    ) -> None:
        self.count_tokens = count_tokens
        self.budget = budget
        self.seed = seed
        self.dates = dates
        self.cache_minutes = cache_minutes
        """How long the provider's cache lasts, where the thread says."""
        self._embedder = embedder
        self._chat = chat
        self._find_long_term = long_term or private_long_term
        self._long_term: LongTerm | None = None
        self._usage: Counter[str] = Counter()
        self._lock = threading.Lock()
        self._shared: tuple[str, bool, Vectors] | None = None
        self._sharing = threading.Lock()

    def turn_tokens(self, turn: Turn) -> int:
        """What the whole turn takes of the budget."""
        return turn_tokens(turn, self.count_tokens, dates=self.dates)

    def count_limit(self, chosen: int | None, default: int) -> int:
        """A limit that the user chose always holds; a budget lifts the default one."""
        if chosen is not None:
            return chosen
        return default if self.budget is None else sys.maxsize

    def embed(self, texts: Sequence[str]) -> Vectors:
        """One row of length one for each text."""
        if isinstance(texts, str):
            raise MemtrialError("embed takes a list of texts: give [text], or use embed_query")
        texts = [embeddable(text) for text in texts]
        return self._charged_embedder(texts).embed(texts)

    def embed_query(self, text: str) -> Vectors:
        """The vector to search by. Some embedders treat a query differently from what it should find."""
        text = embeddable(text)
        return self._charged_embedder([text]).embed_query(text)

    def shared_embedding(self, text: str, *, query: bool = False) -> Vectors:
        """One text's vector. When the parts of a memory ask for it in a row, it is computed and charged once."""
        with self._sharing:
            if self._shared is None or self._shared[:2] != (text, query):
                self._shared = text, query, self.embed_query(text) if query else self.embed([text])[0]
            return self._shared[2]

    def once_for_the_embedder(self, work: Callable[[Embedder], T]) -> T:
        """What depends on the embedder alone. A process works it out once, so no dialogue is charged for it."""
        if self._embedder is None:
            raise MemtrialError("this strategy needs an embedder")
        origin: object = self._embedder
        while (wrapped := getattr(origin, "source", None)) is not None and not isinstance(origin, str):
            origin = wrapped
        key = origin if isinstance(origin, str) else id(origin), work
        with _LOCK:
            known = _FOR_EMBEDDERS.get(key)
        if known is None:
            # The origin is held, so that its id is not given to another object.
            known = origin, work(self._embedder)
            with _LOCK:
                _FOR_EMBEDDERS[key] = known
        return cast(T, known[1])

    def complete(self, prompt: str, max_tokens: int = 256, *, whole: bool = False) -> str:
        """The chat model's reply to one user message. With `whole`, one that was refused or cut off raises."""
        chat = self.require_chat()
        self.charge(llm_calls=1)
        completion = chat.complete(prompt, max_tokens)
        self.charge(llm_input_tokens=completion.input_tokens, llm_output_tokens=completion.output_tokens)
        if whole and completion.unfinished:
            raise RuntimeError(f"the reply ended with {completion.unfinished!r}")
        return completion.text

    def long_term(self) -> LongTerm:
        """The store, user and thread for what must outlast this dialogue."""
        self._long_term = self._long_term or self._find_long_term()
        return self._long_term

    @property
    def uses_long_term(self) -> bool:
        """Whether the memory has asked for `long_term`."""
        return self._long_term is not None

    def require_chat(self) -> Chat:
        """The chat model, unmetered, or a `MemtrialError` that says how to give one."""
        if self._chat is None:
            raise MemtrialError("this strategy needs a chat model: pass --chat-model, or chat_model= in Python")
        return self._chat

    def charge(self, **amounts: int) -> None:
        """Add to the memory's own model use, as in `charge(llm_calls=1, llm_input_tokens=200)`."""
        for name, amount in amounts.items():
            if name not in _CHARGEABLE:
                warnings.warn(f"charge({name}=…) reaches no figure: use {', '.join(_CHARGEABLE)}", stacklevel=2)
            elif amount < 0:
                raise MemtrialError(f"charge({name}={amount}): a count can't be negative")
        with self._lock:
            self._usage.update(amounts)

    def take_usage(self) -> dict[str, int]:
        """All that was charged since the last call."""
        with self._lock:
            usage = dict(self._usage)
            self._usage.clear()
        return usage

    def _charged_embedder(self, texts: Sequence[str]) -> Embedder:
        if self._embedder is None:
            raise MemtrialError("this strategy needs an embedder")
        self.charge(embed_calls=1, embed_tokens=sum(map(self.count_tokens, texts)))
        return self._embedder
