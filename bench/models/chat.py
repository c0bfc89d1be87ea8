"""The models of a run. The run folder keeps what they answer, so that nothing is paid for twice."""

from collections.abc import Mapping, Sequence
from typing import Protocol

import msgspec

from memtrial.models.endpoints import LangChainReader, OpenAIReader, RemoteEmbedder
from memtrial.models.local_files import stamped
from memtrial.models.local_reader import LocalReader
from memtrial.models.prices import FREE, PriceTable
from memtrial.models.reader import Reader, Reply, Request
from memtrial.models.spending import Account, SpendingLimit
from memtrial.models.trial_store import TrialStore
from memtrial.schema.digest import digest
from memtrial.schema.model_spec import ModelSpec
from memtrial.schema.settings import Settings
from memtrial.strategies import Turn
from memtrial.strategies.core.errors import MemtrialError
from memtrial.strategies.core.services import Chat, Completion, Embedder
from memtrial.strategies.models.embedders import load_embedder
from memtrial.strategies.models.tokenizers import load_tokenizer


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
    """No reader is sent `opaque`, and stored replies have keys without it."""
    fields = msgspec.to_builtins(turn, order="deterministic")
    del fields["opaque"]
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
        return Completion(reply.text, reply.input_tokens or count(prompt), reply.output_tokens or count(reply.text))
