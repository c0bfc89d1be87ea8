"""Any strategy as the memory of a langchain-classic chain."""

from typing import Any

from langchain_core.embeddings import Embeddings
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, get_buffer_string
from pydantic import PrivateAttr

from memtrial.strategies.adapters.threads import ThreadConversation
from memtrial.strategies.engine.config import Config
from memtrial.strategies.errors import MemtrialError
from memtrial.strategies.text.tokenizers import TokenCounter

try:
    from langchain_classic.base_memory import BaseMemory
except ImportError as error:
    raise MemtrialError("ChainMemory needs langchain-classic: pip install langchain-classic") from error


class ChainMemory(BaseMemory):
    """One conversation. It takes `MemoryMiddleware`'s arguments, and the keys that classic memories have."""

    memory_key: str = "history"
    input_key: str | None = None
    output_key: str | None = None
    return_messages: bool = False

    _config: Config = PrivateAttr()
    _conversation: ThreadConversation = PrivateAttr()
    _messages: list[AnyMessage] = PrivateAttr()

    def __init__(
        self,
        strategy: str = "compact",
        budget: int | None = None,
        *,
        tokenizer: str | TokenCounter | None = None,
        embedder: str | Embeddings | None = None,
        chat_model: BaseChatModel | None = None,
        **keys: Any,
    ) -> None:
        super().__init__(**keys)
        self._config = Config(strategy, budget, tokenizer=tokenizer, embedder=embedder, chat_model=chat_model)
        self.clear()

    @property
    def memory_variables(self) -> list[str]:
        return [self.memory_key]

    def load_memory_variables(self, inputs: dict[str, Any]) -> dict[str, Any]:
        question = HumanMessage(self._text(inputs, self.input_key, "input") if inputs else "")
        recalled = self._conversation.prepare([*self._messages, question])[:-1]
        return {self.memory_key: recalled if self.return_messages else get_buffer_string(recalled)}

    def save_context(self, inputs: dict[str, Any], outputs: dict[str, str]) -> None:
        asked, answered = self._text(inputs, self.input_key, "input"), self._text(outputs, self.output_key, "output")
        self._messages += [HumanMessage(asked), AIMessage(answered)]

    def clear(self) -> None:
        self._messages = []
        self._conversation = ThreadConversation(self._config)

    def _text(self, values: dict[str, Any], key: str | None, side: str) -> str:
        names = [key] if key else [name for name in values if name not in (self.memory_key, "stop")]
        if len(names) != 1 or names[0] not in values:
            raise MemtrialError(f"set {side}_key to the one of {', '.join(values)} that holds the {side}")
        return str(values[names[0]])
