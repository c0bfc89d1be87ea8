"""Work that may hang, and must not take its caller with it."""

import contextvars
from collections.abc import Callable
from concurrent.futures import Future, wait
from threading import Thread
from typing import TypeVar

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


def within(seconds: float | None, work: Callable[[], T]) -> T:
    """Raises `TimeoutError` if the work is late, and lets it go on in the background."""
    if seconds is None:
        return work()
    future = in_background(work)
    if not wait([future], seconds).done:
        raise TimeoutError(f"no answer in {seconds:g} s")
    return future.result()
