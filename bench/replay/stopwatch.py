"""A memory's own time: what it computes and what it waits for, without the time that other processes take from it."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean

from memtrial.schema.records import Work

_SCHEDULER = Path("/proc/thread-self/schedstat")
_FOR_THREADS = 4
"""Other threads queue for a core too, unseen. So this many times their CPU time is not counted as waiting."""


class Stopwatch:
    def __init__(self) -> None:
        self._calls: list[Work] = []
        self._elapsed = self._taken = 0.0

    @contextmanager
    def call(self) -> Iterator[None]:
        began, computed = time.perf_counter(), time.thread_time()
        reference_ms = _reference_ms()
        # The reference never waits, so on any system the rest of its time went to other processes.
        self._taken += time.perf_counter() - began - (time.thread_time() - computed)
        queued, sleeps = _queued_seconds(), _sleeps()
        process, cpu, started = time.process_time(), time.thread_time(), time.perf_counter()
        yield
        elapsed, cpu = time.perf_counter() - started, time.thread_time() - cpu
        waited, queued = 0.0, _queued_seconds() - queued
        # A call that never slept has waited for no server and no thread, whatever a hypervisor took from it.
        if sleeps is None or _sleeps() != sleeps:
            threads = max(0.0, time.process_time() - process - cpu)
            waited = max(0.0, elapsed - cpu - queued - threads * _FOR_THREADS)
            cpu += threads
        self._taken += queued
        self._elapsed += time.perf_counter() - began - waited
        self._calls.append(Work(cpu * 1000, waited * 1000, reference_ms))

    @property
    def first(self) -> Work:
        return self._calls[0]

    @property
    def mean(self) -> Work:
        return Work(
            fmean(call.cpu_ms for call in self._calls),
            fmean(call.wait_ms for call in self._calls),
            fmean(call.reference_ms for call in self._calls),
            max(0.0, self._taken / self._elapsed) if self._elapsed else 0.0,
        )


def _reference_ms() -> float:
    """The median of five runs of a fixed computation: how fast the machine is at this moment.

    Each is so short that few are interrupted.
    """
    times = []
    for _ in range(5):
        started = time.perf_counter()
        sorted(str(number * 7919 % 1009) for number in range(1000))
        times.append(time.perf_counter() - started)
    return sorted(times)[2] * 1000


def _queued_seconds() -> float:
    """How long this thread has been ready to run with no core free. Only Linux tells."""
    try:
        return int(_SCHEDULER.read_bytes().split()[1]) / 1e9
    except OSError:
        return 0.0


def _sleeps() -> int | None:
    """How often this thread, or outside Linux this process, has given up its core. Windows doesn't tell."""
    if sys.platform == "win32":
        return None
    import resource

    return resource.getrusage(getattr(resource, "RUSAGE_THREAD", resource.RUSAGE_SELF)).ru_nvcsw
