"""The one configuration that a `Conversation` and every adapter take."""

import inspect
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import cached_property, wraps
from numbers import Real
from typing import TYPE_CHECKING, Concatenate, ParamSpec, TypeVar, get_args

from memtrial.strategies.engine.core import ConversationCore, Per
from memtrial.strategies.engine.history import History
from memtrial.strategies.engine.registry import Blueprint, resolve
from memtrial.strategies.engine.reporting import OnCall, Reporter
from memtrial.strategies.engine.services import Chat, LangChainChat, LongTerm, Services
from memtrial.strategies.errors import MemtrialError
from memtrial.strategies.messages.cache_marks import Ttl
from memtrial.strategies.text.embedders import MINILM_INT8, Embedder, named_embedder
from memtrial.strategies.text.tokenizers import ESTIMATE, TokenCounter, bounded, load_tokenizer
from memtrial.strategies.timeouts import within

if TYPE_CHECKING:
    from langchain_core.embeddings import Embeddings
    from langchain_core.language_models import BaseChatModel

Arguments = ParamSpec("Arguments")
Made = TypeVar("Made")
Owner = TypeVar("Owner")


@dataclass(frozen=True, eq=False)
class Config:
    """A strategy with its budget and models, checked once and shared by all threads."""

    strategy: str = "compact"
    """A SPEC, as in `memtrial run`."""
    budget: int | None = None
    """Its memory tokens. Instructions, the user's message that is being worked on and the newest step are outside."""
    _: KW_ONLY
    per: Per = "call"
    """With "turn", all of a running tool loop is outside the budget too."""
    tokenizer: str | TokenCounter | None = None
    embedder: "str | Embeddings | None" = None
    chat_model: "BaseChatModel | None" = None
    """For strategies that call a model."""
    actions_in_text: bool = False
    """For an agent that writes its command in a fenced block and gets the output as a user's message."""
    strict: bool = False
    """Wait for a slow memory, and raise if it fails. Otherwise the call gets all that fits its budget."""
    timeout: float | None = 10.0
    keep_thinking: bool = False
    """Send signed thinking even after a cut."""
    cache: Ttl | None = None
    """Place cache breakpoints of this life."""
    dates: bool = False
    """Begin a recalled message with the date of its `timestamp`, where that changes."""
    on_call: OnCall | None = None
    shadow: bool = False
    """Run the memory and report, but send the whole history."""

    def __post_init__(self) -> None:
        if self.budget is not None and (not isinstance(self.budget, int) or self.budget < 1):
            raise MemtrialError(f"budget must be a positive number of tokens, not {self.budget!r}")
        if self.per not in get_args(Per):
            raise MemtrialError(f'per must be "call" or "turn", not {self.per!r}')
        if self.cache is not None and self.cache not in get_args(Ttl):
            raise MemtrialError(f'cache must be "5m", "1h" or None, not {self.cache!r}')
        if self.timeout is not None and not self.timeout > 0:
            raise MemtrialError(f"timeout must be a positive number of seconds, or None, not {self.timeout!r}")
        if self.on_call is not None and (not callable(self.on_call) or inspect.iscoroutinefunction(self.on_call)):
            raise MemtrialError(f"on_call must be a function of one CallReport, and not async: {self.on_call!r}")
        if callable(self.tokenizer):
            _require_a_count(self.tokenizer)
        # A bad SPEC or tokenizer fails here, and not at an agent's first call.
        _ = self._trial

    @cached_property
    def blueprint(self) -> Blueprint:
        return resolve(self.strategy)

    @cached_property
    def memory_budget(self) -> int | None:
        return self.blueprint.budget_under(self.budget)

    @cached_property
    def count_tokens(self) -> TokenCounter:
        return bounded(self.tokenizer) if callable(self.tokenizer) else load_tokenizer(self.tokenizer or ESTIMATE)

    @cached_property
    def embedder_and_name(self) -> tuple[Embedder, str]:
        return named_embedder(self.embedder or MINILM_INT8)

    @cached_property
    def chat(self) -> Chat | None:
        return None if self.chat_model is None else LangChainChat(self.chat_model, self.count_tokens)

    @cached_property
    def reporter(self) -> Reporter:
        return Reporter(self.strategy, self.on_call, shadow=self.shadow)

    @cached_property
    def has_plugins(self) -> bool:
        return any(not part.factory.__module__.startswith("memtrial.") for part in self.blueprint.walk())

    @property
    def time_limit(self) -> float | None:
        return None if self.strict else self.timeout

    def in_time(self, work: Callable[[], Made], of: str = "the store") -> Made:
        """Raises `TimeoutError` past the time limit. A memory that hangs holds up no memory of another kind."""
        return within(self.time_limit, work, (of, self.strategy, self.embedder_and_name[1], self.timeout))

    @property
    def uses_long_term(self) -> bool:
        return self._trial.services.uses_long_term

    @property
    def offers_fetch(self) -> bool:
        return self._trial.offers_fetch and not self.shadow

    def start(
        self,
        history: History,
        embedder: Embedder,
        chat: Chat | None,
        long_term: LongTerm | None,
        cache_minutes: float | None = None,
    ) -> ConversationCore:
        place, budget = (lambda: long_term) if long_term else None, self.memory_budget
        services = Services(
            self.count_tokens,
            embedder,
            chat,
            budget=budget,
            long_term=place,
            dates=self.dates,
            cache_minutes=60 if self.cache == "1h" else cache_minutes,
        )
        return ConversationCore(self.blueprint.build(services), services, history)

    @cached_property
    def _trial(self) -> ConversationCore:
        return self.start(History(self.count_tokens), self.embedder_and_name[0], self.chat, None)


def takes_arguments_of(
    config: Callable[Arguments, Made],
) -> Callable[[Callable[[Owner, Made], None]], Callable[Concatenate[Owner, Arguments], None]]:
    """For an `__init__` that is given a configuration. Its callers, their editors and `help` see the fields."""

    def decorate(start: Callable[[Owner, Made], None]) -> Callable[Concatenate[Owner, Arguments], None]:
        @wraps(start)
        def init(owner: Owner, /, *positional: Arguments.args, **named: Arguments.kwargs) -> None:
            start(owner, config(*positional, **named))

        vars(init)["__signature__"] = inspect.signature(vars(config)["__init__"])
        return init

    return decorate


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
