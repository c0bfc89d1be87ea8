"""`--max-cost`: a request is sent only if the most that it can cost still fits."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from threading import Lock

from memtrial.replay.models.prices import Price
from memtrial.replay.models.reader import Request
from memtrial.strategies.engine.services import turn_tokens
from memtrial.strategies.text.tokenizers import TokenCounter

_TOKENIZER_MARGIN = 1.5  # The server's tokenizer and template may count more than ours, which is often a stand-in.
_TEMPLATE_TOKENS = 40


class CostLimit(BaseException):
    """Not an `Exception`, so that no strategy mistakes it for a failed model call and goes on."""


@dataclass
class Charge:
    usage: tuple[int | None, int | None, int | None] = (None, None, None)
    """Input, cached and output tokens."""
    refused: bool = False


class SpendingLimit:
    def __init__(self, limit: float | None) -> None:
        self.limit = limit
        self.spent = 0.0
        self._lock = Lock()

    def require(self, dollars: float) -> None:
        if self.limit is not None and self.spent + dollars > self.limit:
            raise CostLimit

    def hold(self, dollars: float) -> None:
        with self._lock:
            self.require(dollars)
            self.spent += dollars

    def settle(self, held: float, cost: float) -> None:
        with self._lock:
            self.spent += cost - held


@dataclass(frozen=True)
class Account:
    """One model's access to the spending limit."""

    spending: SpendingLimit
    price: Price
    count_tokens: TokenCounter

    def at_most(self, prompt_tokens: float, max_tokens: int) -> float:
        prompt = prompt_tokens * _TOKENIZER_MARGIN + _TEMPLATE_TOKENS
        return self.price.at(prompt).dollars(prompt, max_tokens, cached=0)

    @contextmanager
    def paying(self, request: Request) -> Iterator[Charge]:
        """Holds the worst case during the request. Without usage from the server, that is what it cost."""
        bill = Charge()
        if self.spending.limit is None:
            yield bill
            return
        prompt = sum(turn_tokens(turn, self.count_tokens) for turn in request.messages) + self.count_tokens(
            request.tools
        )
        self.spending.hold(held := self.at_most(prompt, request.max_tokens))
        try:
            yield bill
        finally:
            used, cached, output = bill.usage
            if bill.refused:
                self.spending.settle(held, 0)
            elif used is not None and output is not None:
                self.spending.settle(held, self.price.at(used).dollars(used, output, cached or 0))
