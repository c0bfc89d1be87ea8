"""Replaying one strategy on one dialogue in another process, or on a Dask cluster."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, wait
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache
from typing import NoReturn, TypeVar

import msgspec

from memtrial.replay.folder import provenance
from memtrial.replay.models.embedding_cache import CachedEmbedder
from memtrial.replay.player import StrategyFailure, blueprint_of, replay, start_player
from memtrial.schema.dialogue import Case
from memtrial.schema.record_packing import encode_records
from memtrial.schema.settings import ModelSpec, Settings, cache_folder
from memtrial.strategies import Services
from memtrial.strategies.engine.registry import Blueprint
from memtrial.strategies.errors import MemtrialError, first_line
from memtrial.strategies.text.embedders import load_embedder
from memtrial.strategies.text.limits import embeddable
from memtrial.strategies.text.tokenizers import load_tokenizer

T = TypeVar("T")
_CONNECT_SECONDS = 10
_IDLE_SECONDS = 60  # After which a process ends, so that a killed run leaves none behind.


@dataclass(frozen=True)
class Unit:
    """It holds no key and no address of a store."""

    spec: str
    budget: int | None
    seed: int
    tokenizer: str
    embedder: str
    case: bytes
    code: dict[str, str]
    """What `code_of` gives in the run's own process."""
    dates: bool = False


class _NeedsTheRun(BaseException):
    """Keys, the spending limit and paid replies stay with the run. No strategy's `except Exception` may catch this."""


def _needs_the_run(*_: object) -> NoReturn:
    raise _NeedsTheRun


class _WorkerServices(Services):
    require_chat = long_term = _needs_the_run


def code_of(blueprint: Blueprint) -> dict[str, str]:
    source = {"memtrial's source": provenance.own_code(), "the strategy's source": provenance.plugin_code(blueprint)}
    return provenance.versions() | source


def work(unit: Unit) -> bytes | StrategyFailure | None:
    """The records as JSON, or None if the strategy needs a chat model, an endpoint or a store."""
    blueprint, code = _loaded(unit.spec)
    if differing := [name for name, found in code.items() if unit.code.get(name, found) != found]:
        raise MemtrialError(f"a worker differs from this installation in {', '.join(differing)}: install the same")
    case = msgspec.json.decode(unit.case, type=Case)
    load = _needs_the_run if ModelSpec.parse(unit.embedder).provider else load_embedder
    with closing(CachedEmbedder(unit.embedder, load, cache_folder())) as embedder:
        embedder.expect([embeddable(turn.content) for turn in case.dialogue.turns])
        services = _WorkerServices(
            load_tokenizer(unit.tokenizer), embedder, budget=unit.budget, seed=unit.seed, dates=unit.dates
        )
        try:
            return encode_records(replay(lambda: start_player(unit.spec, blueprint, services, case), case))
        except StrategyFailure as failure:
            return failure
        except _NeedsTheRun:
            return None


@cache
def _loaded(spec: str) -> tuple[Blueprint, dict[str, str]]:
    try:
        blueprint = blueprint_of(spec)
    except MemtrialError as error:
        raise MemtrialError(f"a worker cannot load {spec}: {error}") from None
    return blueprint, code_of(blueprint)


@dataclass(frozen=True)
class Workers:
    executor: Executor
    count: int
    require_one: Callable[[], None] = lambda: None

    def result(self, future: Future[T]) -> T:
        try:
            while not wait([future], timeout=1).done:
                self.require_one()
            return future.result()
        except MemtrialError:
            raise
        except Exception as error:
            raise MemtrialError(f"a worker failed ({first_line(error)}). Repeat the command to resume.") from None


def open_workers(settings: Settings) -> AbstractContextManager[Workers | None]:
    if settings.scheduler:
        return _cluster(settings.scheduler, settings.timeout)
    return _processes(settings.jobs) if settings.jobs > 1 else nullcontext()


@contextmanager
def _processes(count: int) -> Iterator[Workers]:
    # Unlike the standard library's pool, loky's neither forks a threaded process nor runs the user's script again.
    from loky import ProcessPoolExecutor

    executor = ProcessPoolExecutor(count, timeout=_IDLE_SECONDS, env={"OMP_NUM_THREADS": "1"})
    try:
        yield Workers(executor, count)
    finally:
        executor.shutdown(kill_workers=True)


@contextmanager
def _cluster(address: str, patience: float) -> Iterator[Workers]:
    try:
        from distributed import Client
    except ImportError:
        raise MemtrialError("--scheduler needs Dask: pip install 'memtrial[dask]'") from None
    try:
        client = Client(address, timeout=min(patience, _CONNECT_SECONDS), set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise MemtrialError(f"cannot reach a Dask scheduler at {address} ({first_line(error)})") from None

    def require_one() -> None:
        try:
            client.wait_for_workers(1, timeout=patience)
        except TimeoutError:
            raise MemtrialError(f"the Dask scheduler at {address} has had no worker for {patience:g} s") from None

    with client:
        require_one()
        yield Workers(client.get_executor(pure=False), sum(client.nthreads().values()), require_one)
