"""The models and the store of a run, and the services that it lends to its strategies."""

import uuid
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from typing import TYPE_CHECKING, Protocol

import msgspec

from memtrial.replay.models.embedding_cache import CachedEmbedder
from memtrial.replay.models.endpoints import LangChainReader, OpenAIReader, RemoteEmbedder
from memtrial.replay.models.local_reader import LocalReader
from memtrial.replay.models.prices import FREE, PriceTable
from memtrial.replay.models.reader import Reader, Reply, Request, stamped
from memtrial.replay.models.spending import Account, SpendingLimit
from memtrial.schema.manifest import digest
from memtrial.schema.settings import ModelSpec, Settings, cache_folder
from memtrial.strategies import Services, Turn
from memtrial.strategies.engine.services import Chat, Completion, LongTerm, unfinished
from memtrial.strategies.errors import MemtrialError
from memtrial.strategies.text.embedders import Embedder, default_embedder, load_embedder
from memtrial.strategies.text.tokenizers import load_tokenizer

if TYPE_CHECKING:
    from memtrial.strategies.stores.store import Store


class TrialStore:
    def __init__(self, urls: Sequence[str]) -> None:
        self._urls = urls
        self._stack = ExitStack()
        self._store: Store | None = None
        self._users: list[str] = []
        self._lock = Lock()
        if urls:
            self._opened()

    def new_user(self) -> LongTerm:
        with self._lock:
            self._users.append(f"trial-{uuid.uuid4().hex}")
            return LongTerm(self._opened(), self._users[-1])

    def clear(self) -> None:
        while self._users:
            self._opened().clear((self._users.pop(),))

    def close(self) -> None:
        with self._stack:
            self.clear()

    def _opened(self) -> "Store":
        from memtrial.strategies.stores.opening import open_store

        if self._store is None:
            urls = self._urls or [f"sqlite:///{Path(self._stack.enter_context(TemporaryDirectory()), 'store.db')}"]
            # A table of its own, so that a run never touches the memories of an agent on the same server.
            self._store = self._stack.enter_context(open_store(urls, name="memtrial_trials"))
        return self._store


class ReplyStore(Protocol):
    def get(self, series: str, key: str, kind: type[Reply]) -> Reply | None: ...

    def put(self, series: str, records: Mapping[str, object]) -> None: ...


class Models:
    """Each model is loaded, or its endpoint checked, when first needed."""

    def __init__(self, settings: Settings, replies: ReplyStore, spending: SpendingLimit | None = None) -> None:
        self.settings = settings
        self._prices = PriceTable(settings)
        self.spending = spending or SpendingLimit(settings.max_cost)
        self._replies = replies
        self._readers: dict[str, Reader] = {}
        self._embedders: dict[str, Embedder] = {}
        for name in filter(None, (settings.reader, settings.chat_model, settings.embedder, settings.judge)):
            if settings.max_cost is not None and self.spec(name).provider and self._prices.of(name) is None:
                raise MemtrialError(f"--max-cost needs a price for {name}: add it with --prices, or use --price")
        self.store = TrialStore(settings.store)

    def spec(self, name: str) -> ModelSpec:
        return ModelSpec.parse(name, self.settings.base_url)

    def account(self, name: str) -> Account:
        price = self._prices.of(name) if self.spec(name).provider else None
        return Account(self.spending, price or FREE, load_tokenizer(self.settings.tokenizer_name))

    def get(self, name: str) -> Reader:
        if name not in self._readers:
            reuses = self.settings.mode == "conversational"
            if (spec := self.spec(name)).provider is None:
                self._readers[name] = LocalReader(name, max(self.settings.concurrency, default=1) * reuses)
            else:
                given = spec, self.account(name), self.settings.timeout
                remote = OpenAIReader(*given) if spec.provider == "openai" else LangChainReader(*given, caches=reuses)
                remote.check()
                self._readers[name] = remote
        return self._readers[name]

    def embedder(self, name: str) -> Embedder:
        if (spec := self.spec(name)).provider is None:
            return load_embedder(name)
        return self._embedders.setdefault(name, RemoteEmbedder(spec, self.account(name), self.settings.timeout))

    def ask(self, name: str, messages: Sequence[Turn], max_tokens: int, tools: str = "") -> Reply:
        """A reply whose text matters and whose timing doesn't. Only a failure is asked for again."""
        key = digest([stamped(str(self.spec(name))), list(map(_as_asked, messages)), tools, max_tokens])
        if (reply := self._replies.get("reply", key, Reply)) is None:
            reply = self.get(name).read(Request(messages, tools, max_tokens))
            if reply.status != "failed":
                self._replies.put("reply", {key: reply})
        return reply

    def chat(self) -> Chat | None:
        name = self.settings.chat_model_name
        return _KeptChat(self, name) if name else None


def _as_asked(turn: Turn) -> msgspec.Raw:
    """What a reader is sent of the turn. Stored replies are found by it."""
    fields = msgspec.to_builtins(turn, order="deterministic")
    for name in ("opaque", "encrypted_tokens", "rules", "thinking", "failed"):
        del fields[name]
    return msgspec.Raw(msgspec.json.encode(fields))


class _KeptChat:
    def __init__(self, models: Models, name: str) -> None:
        self._models = models
        self._name = name

    def complete(self, prompt: str, max_tokens: int) -> Completion:
        reply = self._models.ask(self._name, [Turn("prompt", "user", prompt)], max_tokens)
        if reply.status != "ok":
            raise RuntimeError(reply.error or "the prompt overflows the chat model's window")
        count = load_tokenizer(self._models.settings.tokenizer_name)
        tokens = reply.input_tokens or count(prompt), reply.output_tokens or count(reply.text)
        return Completion(reply.text, *tokens, unfinished([reply.end_reason]))


class RunServices:
    def __init__(self, models: Models, language: str) -> None:
        self.models = models
        self.settings = settings = models.settings
        embedder = str(models.spec(settings.embedder or default_embedder(language)))
        self.names = {
            "tokenizer": settings.tokenizer_name,
            "embedder": embedder,
            "chat_model": settings.chat_model_name and str(models.spec(settings.chat_model_name)),
        }
        self.stamps = {role: name and stamped(name) for role, name in self.names.items()}
        self.count_tokens = load_tokenizer(settings.tokenizer_name)
        self.embedder = CachedEmbedder(embedder, models.embedder, cache_folder())

    @property
    def reader(self) -> Reader | None:
        return None if self.settings.reader == "none" else self.models.get(self.settings.reader)

    def services(self, budget: int | None) -> Services:
        models = self.count_tokens, self.embedder, self.models.chat()
        return Services(
            *models,
            budget=budget,
            seed=self.settings.seed,
            long_term=self.models.store.new_user,
            dates=self.settings.dates,
        )
