"""A strategy with its budget and models, checked once and shared by all threads."""

from numbers import Real
from typing import TYPE_CHECKING, get_args

from memtrial.strategies.conversation.cache_marks import Ttl
from memtrial.strategies.conversation.core import ConversationCore
from memtrial.strategies.conversation.reporting import OnCall, Reporter
from memtrial.strategies.core.errors import MemtrialError
from memtrial.strategies.core.history import History
from memtrial.strategies.core.long_term import LongTerm
from memtrial.strategies.core.loop import Per
from memtrial.strategies.core.registry import resolve
from memtrial.strategies.core.services import Chat, Embedder, Services, TokenCounter
from memtrial.strategies.models.embedders import MINILM_INT8
from memtrial.strategies.models.langchain import LangChainChat, named_embedder
from memtrial.strategies.models.tokenizers import ESTIMATE, bounded, load_tokenizer

if TYPE_CHECKING:
    from langchain_core.embeddings import Embeddings
    from langchain_core.language_models import BaseChatModel

DEFAULT_TIMEOUT = 10.0


def _require_a_count(tokenizer: TokenCounter) -> None:
    try:
        counted: object = tokenizer("word")
    except Exception:
        # It may be a service that is down for now, which costs a call its recall and no more.
        return
    if not isinstance(counted, Real):
        raise MemtrialError(
            f"tokenizer must return a count, not a {type(counted).__name__}: try lambda text: len(encode(text))"
        )


class MemorySetup:
    def __init__(
        self,
        strategy: str,
        budget: int | None,
        per: Per,
        tokenizer: str | TokenCounter | None,
        embedder: "str | Embeddings | None",
        chat_model: "BaseChatModel | None",
        *,
        actions_in_text: bool = False,
        strict: bool = False,
        timeout: float | None = DEFAULT_TIMEOUT,
        keep_thinking: bool = False,
        cache: Ttl | None = None,
        dates: bool = False,
        on_call: OnCall | None = None,
        shadow: bool = False,
    ) -> None:
        if budget is not None and (not isinstance(budget, int) or budget < 1):
            raise MemtrialError(f"budget must be a positive number of tokens, not {budget!r}")
        if per not in get_args(Per):
            raise MemtrialError(f'per must be "call" or "turn", not {per!r}')
        if cache is not None and cache not in get_args(Ttl):
            raise MemtrialError(f'cache must be "5m", "1h" or None, not {cache!r}')
        if timeout is not None and not timeout > 0:
            raise MemtrialError(f"timeout must be a positive number of seconds, or None, not {timeout!r}")
        if callable(tokenizer):
            _require_a_count(tokenizer)
        self.blueprint = resolve(strategy)
        self.budget = self.blueprint.budget_under(budget)
        self.per = per
        self.reporter = Reporter(strategy, on_call, shadow=shadow)
        self.shadow = shadow
        self.cache = cache
        self.strict = strict
        self.timeout = None if strict else timeout
        self.keep_thinking = keep_thinking
        self.has_plugins = any(not part.factory.__module__.startswith("memtrial.") for part in self.blueprint.walk())
        self.actions_in_text = actions_in_text
        self.count_tokens = bounded(tokenizer) if callable(tokenizer) else load_tokenizer(tokenizer or ESTIMATE)
        self.embedder, self.embedder_name = named_embedder(embedder or MINILM_INT8)
        self.embedder_follows_language = not embedder
        self.dates = dates
        self.chat = None if chat_model is None else LangChainChat(chat_model, self.count_tokens)
        trial = self.start(History(self.count_tokens), self.embedder, self.chat, None)
        self.uses_long_term = trial.services.uses_long_term
        self.offers_fetch = trial.offers_fetch and not shadow

    def start(
        self, history: History, embedder: Embedder, chat: Chat | None, long_term: LongTerm | None
    ) -> ConversationCore:
        place = (lambda: long_term) if long_term else None
        services = Services(self.count_tokens, embedder, chat, budget=self.budget, long_term=place, dates=self.dates)
        return ConversationCore(self.blueprint.build(services), services, history)
