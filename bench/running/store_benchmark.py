"""What a backend and each feature cost. It writes only to tables of its own, and drops them."""

import asyncio
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from random import Random
from statistics import median
from typing import Any

from cryptography.fernet import Fernet
from langgraph.store.base import PutOp

from memtrial.schema.table import Table, count
from memtrial.strategies.stores.connection import Connection
from memtrial.strategies.stores.opening import open_store
from memtrial.strategies.stores.store import Store

EACH_USER, BATCH, ROUNDS, USERS_AT_ONCE = 10, 100, 200, 16
_VARIANTS: dict[str, dict[str, Any]] = {
    "": {},
    ", encrypted": {"key": Fernet.generate_key()},
    ", msgpack": {"codec": "msgpack"},
}

Figures = dict[str, float]


def measure(url: str, largest: int) -> Figures:
    """Medians, by the name of the table's row."""
    with ExitStack() as stack:
        stores = {label: stack.enter_context(_scratch(url, **options)) for label, options in _VARIANTS.items()}
        default, cached = stores[""], stack.enter_context(_scratch(url, cache=ROUNDS))
        figures = _interleaved({f"Write{label}, µs": partial(_write, store) for label, store in stores.items()})
        cached.batch(map(_memory, range(ROUNDS)))
        for number in range(ROUNDS):
            _read(cached, number)
        readers = {**stores, ", cached": cached}
        figures |= _interleaved({f"Read{label}, µs": partial(_read, store) for label, store in readers.items()})
        for label, store in stores.items():
            figures[f"Item{label}, bytes"] = store.health().bytes.total() / ROUNDS
        figures |= _batching(default) | _parallel_loading(default)
    with _scratch(url) as store:
        return figures | _growth(store, largest)


def table(by_backend: Mapping[str, Figures]) -> Table:
    def cell(name: str, value: float) -> str:
        return f"{value:.1f}×" if "speed-up" in name else count(value)

    names = next(iter(by_backend.values()))
    rows = [[name, *(cell(name, figures[name]) for figures in by_backend.values())] for name in names]
    note = f"Medians. A user has {EACH_USER} memories, and one field is indexed. Variants are timed in turn."
    return Table("Store benchmark", ["", *by_backend], rows, [note])


@contextmanager
def _scratch(url: str, **options: Any) -> Iterator[Store]:
    name = f"memtrial_bench_{uuid.uuid4().hex[:12]}"
    with closing(Connection(url, name).database) as database:
        try:
            with open_store(url, **{"name": name, "fields": ["order"], "key": (), **options}) as store:
                yield store
        finally:
            database.drop()


def _memory(number: int) -> PutOp:
    text = f"Order {number} is to be left with the neighbour at number {number % 97}, and not before the afternoon."
    value = {"text": text, "order": number, "tags": ["delivery", "preference"], "weight": number / 7}
    return PutOp((f"user-{number // EACH_USER}",), str(number), value)


def _write(store: Store, number: int) -> None:
    store.batch([_memory(number)])


def _read(store: Store, number: int) -> None:
    store.get((f"user-{number // EACH_USER}",), str(number))


def _interleaved(tasks: Mapping[str, Callable[[int], object]], rounds: int = ROUNDS) -> Figures:
    times, draw = defaultdict(list), Random(0)
    for number in range(rounds):
        for name in draw.sample(list(tasks), len(tasks)):
            started = time.perf_counter()
            tasks[name](number)
            times[name].append((time.perf_counter() - started) * 1e6)
    return {name: median(times[name]) for name in tasks}


def _batching(store: Store) -> Figures:
    def fresh(first: int) -> Sequence[PutOp]:
        return [_memory(ROUNDS + first * BATCH + offset) for offset in range(BATCH)]

    tasks: dict[str, Callable[[int], object]] = {
        "single": lambda number: [store.batch([op]) for op in fresh(2 * number)],
        "batched": lambda number: store.batch(fresh(2 * number + 1)),
    }
    times = _interleaved(tasks, 7)
    batched = {f"Write in a batch of {BATCH}, µs": times["batched"] / BATCH}
    return batched | {"Batching, speed-up": times["single"] / times["batched"]}


def _parallel_loading(store: Store) -> Figures:
    users = [(f"user-{number}",) for number in range(USERS_AT_ONCE)]

    async def in_turn() -> object:
        return [await store.asearch(user) for user in users]

    async def at_once() -> object:
        return await asyncio.gather(*map(store.asearch, users))

    with asyncio.Runner() as loop:
        times = _interleaved({"in turn": lambda _: loop.run(in_turn()), "at once": lambda _: loop.run(at_once())}, 15)
    return {f"Loading {USERS_AT_ONCE} users in parallel, speed-up": times["in turn"] / times["at once"]}


def _growth(store: Store, largest: int) -> Figures:
    def load(size: int, number: int) -> object:
        return store.search((f"user-{number * 7919 % size // EACH_USER}",))

    def find(size: int, number: int) -> object:
        return store.search((), filter={"order": number * 7919 % size})

    figures, held = Figures(), 0
    for size in sorted({min(size, largest) for size in (1000, 10_000, 100_000, largest)}):
        for start in range(held, size, 1000):
            store.batch(map(_memory, range(start, min(start + 1000, size))))
        held = size
        tasks = {
            f"Load a user, with {size:,} memories stored, µs": load,
            f"Find by field, with {size:,} stored, µs": find,
        }
        figures |= _interleaved({name: partial(task, size) for name, task in tasks.items()}, 50)
    return dict(sorted(figures.items(), key=lambda figure: figure[0].startswith("Find")))
