"""Work that may hang, and must not take its caller with it."""

import contextvars
import logging
import math
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future, wait
from contextlib import suppress
from pathlib import Path
from threading import Lock, Thread
from typing import Any, TypeVar

T = TypeVar("T")
STALL_SECONDS = 45
_SILENT_SECONDS = 3
_LATE_AT_ONCE = 16
_TRIES_FOR_A_DOUBLING = 4
_log = logging.getLogger(__name__)
_late: dict[Hashable, dict[Future[Any], float]] = {}
"""By its kind, the work that is still going on after its caller gave up, and since when."""
_stalled: dict[str, Future[Any]] = {}
"""The downloads that were given up, so that none is waited for twice."""
_lock = Lock()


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


def within(seconds: float | None, work: Callable[[], T], kind: Hashable = None) -> T:
    """Raises `TimeoutError` if the work is late, and lets it go on in the background.

    A thread can't be stopped. So while much work of this kind hangs, more is tried only now and then, ever more seldom.
    """
    if seconds is None:
        return work()
    with _lock:
        if late := _late.get(kind):
            doublings = math.log2(1 + (time.monotonic() - min(late.values())) / seconds)
            if len(late) >= _LATE_AT_ONCE + _TRIES_FOR_A_DOUBLING * doublings:
                raise TimeoutError(f"{len(late)} earlier calls still have no answer")
    future = in_background(work)
    if wait([future], seconds).done:
        return future.result()

    def forget(_: object) -> None:
        with _lock:
            del _late[kind][future]

    with _lock:
        _late.setdefault(kind, {})[future] = time.monotonic()
    future.add_done_callback(forget)
    raise TimeoutError(f"no answer in {seconds:g} s")


def downloading(what: str, work: Callable[[], T], folder: Path | None = None) -> T:
    """Says what it is waiting for. Raises `TimeoutError` once nothing has arrived in `folder` for `STALL_SECONDS`."""
    if what in _stalled and not _stalled[what].done():
        raise TimeoutError("the download has stalled")
    future, size, grew = in_background(work), None, time.monotonic()
    while not wait([future], min(_SILENT_SECONDS, STALL_SECONDS)).done:
        if size is None:
            _log.warning("Waiting for the download of %s", what)
            size = 0
        if (now := _bytes_in(folder)) != size:
            size, grew = now, time.monotonic()
        elif time.monotonic() - grew >= STALL_SECONDS:
            _stalled[what] = future
            raise TimeoutError(f"the download made no progress in {STALL_SECONDS:g} s")
    return future.result()


def _bytes_in(folder: Path | None) -> int:
    size = 0
    for path in folder.rglob("*") if folder else ():
        # A finished part is renamed.
        with suppress(FileNotFoundError):
            size += path.stat().st_size
    return size
