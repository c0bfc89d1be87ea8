"""The chat model that strategies and labellers call. The run folder keeps each reply, so none is paid for twice."""

from memtrial.folder.database import Database, digest
from memtrial.models.local_reader import LocalReader
from memtrial.models.reader import Reader
from memtrial.settings import Settings
from memtrial.strategies import Turn
from memtrial.strategies.core.services import Completion
from memtrial.strategies.models.tokenizers import load_tokenizer


class Models:
    """Each model of a run, loaded once, when first needed."""

    def __init__(self, settings: Settings, replies: Database) -> None:
        self.settings = settings
        self.replies = replies
        self._loaded: dict[str, Reader] = {}

    def get(self, name: str) -> Reader:
        if name not in self._loaded:
            self._loaded[name] = LocalReader(name)
        return self._loaded[name]

    def chat(self) -> "KeptChat | None":
        name = self.settings.chat_model_name
        return KeptChat(self, name) if name else None


class KeptChat:
    def __init__(self, models: Models, name: str) -> None:
        self._models = models
        self._name = name

    def complete(self, prompt: str, max_tokens: int) -> Completion:
        key = digest([self._name, prompt, max_tokens])
        if (completion := self._models.replies.get("completion", key, Completion)) is not None:
            return completion
        reply = self._models.get(self._name).read([Turn("prompt", "user", prompt)], "", max_tokens)
        if reply.status != "ok":
            raise RuntimeError(reply.error or "the prompt overflows the chat model's window")
        count = load_tokenizer(self._models.settings.tokenizer_name)
        completion = Completion(
            reply.text, reply.input_tokens or count(prompt), reply.output_tokens or count(reply.text)
        )
        self._models.replies.put("completion", {key: completion})
        return completion
