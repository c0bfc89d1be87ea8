"""What keeps an agent answering when its memory fails or hangs."""

import contextvars
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from threading import Thread
from typing import TypeVar

from memtrial.strategies.buffer import Buffer
from memtrial.strategies.conversation.core import ConversationCore
from memtrial.strategies.core.packing import Context
from memtrial.strategies.core.services import Services, TokenCounter
from memtrial.strategies.core.turn import Turn
from memtrial.strategies.models.tokenizers import ESTIMATE, load_tokenizer
from memtrial.strategies.window import Window

T = TypeVar("T")


def in_background(work: Callable[[], T]) -> Future[T]:
    """On a thread of its own: in a pool, work that hangs would keep other threads' calls waiting, and the exit too."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    Thread(target=contextvars.copy_context().run, args=[run], name="memtrial", daemon=True).start()
    return future


def unfailing(count_tokens: TokenCounter) -> TokenCounter:
    def count(text: str) -> int:
        try:
            return count_tokens(text)
        except Exception:
            # It may be the tokenizer that failed.
            return load_tokenizer(ESTIMATE)(text)

    return count


def recent_context(turns: Sequence[Turn], end: int, count_tokens: TokenCounter, budget: int | None) -> Context:
    """As much as the budget allows, and all if there is none. It needs no model."""
    services = Services(unfailing(count_tokens), budget=budget)
    core = ConversationCore(Window(services) if budget else Buffer(services), services)
    for turn in turns[:end]:
        core.observe(turn)
    return core.context(turns[end:])
