"""Another library's memory as a strategy, whether its methods are plain or async."""

import asyncio
import inspect
import threading
from abc import abstractmethod
from collections.abc import AsyncIterable, Awaitable, Iterable
from functools import cache
from typing import TypeVar

from memtrial.strategies.engine.selection import Selection
from memtrial.strategies.engine.strategy import Query, Strategy
from memtrial.strategies.errors import SelectionError
from memtrial.strategies.messages.turn import Turn

T = TypeVar("T")

_STARTING = threading.Lock()


class OutsideMemory(Strategy):
    """Wraps another library's memory. Any of `add`, `search` and `close` may be `async def`."""

    @abstractmethod
    def add(self, turn: Turn) -> Awaitable[None] | None:
        """Hand the dialogue's next turn to the library."""

    @abstractmethod
    def search(self, query: Query) -> Awaitable[Iterable[Selection]] | Iterable[Selection]:
        """What the library finds, best first: usually notes that name their source turns."""

    def close(self) -> Awaitable[None] | None:
        """Release what the library holds. A run calls it once, when it is done with the dialogue."""
        return None

    def observe(self, turn: Turn) -> None:
        """Call `add`, and wait for it if it is async."""
        _result_of(self.add(turn))

    def recall(self, query: Query) -> Iterable[Selection]:
        """Call `search`, and wait for it if it is async."""
        found: object = _result_of(self.search(query))
        if isinstance(found, AsyncIterable):
            return _result_of(_listed(found))
        if not isinstance(found, Iterable) or isinstance(found, str):
            raise SelectionError(f"search gave a {type(found).__name__}, not a list of notes")
        return found


def close_memory(memory: object) -> None:
    """Close an outside memory and wait for it. Any other strategy holds nothing to release."""
    if not isinstance(memory, OutsideMemory) or not inspect.isawaitable(closing := memory.close()):
        return
    loop, thread = _background()
    closed = asyncio.run_coroutine_threadsafe(_awaited(closing), loop)
    # The garbage collector may call this on the loop's own thread, which cannot wait for itself.
    if threading.current_thread() is not thread:
        closed.result()


def _result_of(value: Awaitable[T] | T) -> T:
    if isinstance(value, Awaitable):
        return asyncio.run_coroutine_threadsafe(_awaited(value), _background()[0]).result()
    return value


async def _listed(found: AsyncIterable[T]) -> list[T]:
    return [selection async for selection in found]


async def _awaited(value: Awaitable[T]) -> T:
    try:
        return await value
    except SystemExit as error:
        # It would stop the loop, and leave every caller waiting.
        raise RuntimeError(f"the memory called exit({error.code!r})") from error


def _background() -> tuple[asyncio.AbstractEventLoop, threading.Thread]:
    """One loop for all calls, as async clients are bound to theirs. Its own thread serves callers inside a loop."""
    with _STARTING:
        return _started_loop()


@cache
def _started_loop() -> tuple[asyncio.AbstractEventLoop, threading.Thread]:
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, name="memtrial-outside", daemon=True)
    thread.start()
    return loop, thread
