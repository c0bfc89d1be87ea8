"""The models of one run, each loaded when first needed."""

from functools import cached_property

from memtrial import defaults
from memtrial.folder.database import Database, digest
from memtrial.models.embedding_cache import CachedEmbedder
from memtrial.models.local_reader import LocalReader
from memtrial.models.reader import Reader
from memtrial.paths import cache_folder
from memtrial.settings import Settings
from memtrial.strategies import Services, Turn
from memtrial.strategies.core.services import Completion, TokenCounter
from memtrial.strategies.models.embedders import DEFAULT_EMBEDDERS, load_embedder
from memtrial.strategies.models.tokenizers import load_tokenizer


def tokenizer_name(settings: Settings) -> str:
    return settings.tokenizer or (defaults.READER if settings.reader == "none" else settings.reader)


def chat_model_name(settings: Settings) -> str | None:
    return settings.chat_model or (None if settings.reader == "none" else settings.reader)


class Toolkit:
    def __init__(self, settings: Settings, language: str, database: Database) -> None:
        self.settings = settings
        self.names = {
            "tokenizer": tokenizer_name(settings),
            "embedder": settings.embedder or DEFAULT_EMBEDDERS[language],
            "chat_model": chat_model_name(settings),
        }
        self.count_tokens: TokenCounter = load_tokenizer(tokenizer_name(settings))
        self.embedder = CachedEmbedder(str(self.names["embedder"]), load_embedder, cache_folder())
        self._database = database
        self._models: dict[str, Reader] = {}

    @cached_property
    def reader(self) -> Reader | None:
        return None if self.settings.reader == "none" else self._model(self.settings.reader)

    def services(self, budget: int | None) -> Services:
        chat = self if self.names["chat_model"] else None
        return Services(self.count_tokens, self.embedder, chat, budget=budget, seed=self.settings.seed)

    def complete(self, prompt: str, max_tokens: int) -> Completion:
        """A strategy's own model call. The run keeps it, so that it is made once however often it is charged."""
        name = str(self.names["chat_model"])
        key = digest([name, prompt, max_tokens])
        if (completion := self._database.get("completion", key, Completion)) is not None:
            return completion
        reply = self._model(name).read([Turn("prompt", "user", prompt)], "", max_tokens)
        if reply.status != "ok":
            raise RuntimeError(reply.error or "the prompt overflows the chat model's window")
        completion = Completion(
            reply.text,
            reply.input_tokens or self.count_tokens(prompt),
            reply.output_tokens or self.count_tokens(reply.text),
        )
        self._database.put("completion", {key: completion})
        return completion

    def _model(self, name: str) -> Reader:
        if name not in self._models:
            self._models[name] = LocalReader(name)
        return self._models[name]
