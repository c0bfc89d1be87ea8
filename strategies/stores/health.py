"""What a store holds, and how much of it is sound."""

import time
from collections import Counter
from dataclasses import dataclass, field
from statistics import median

from memtrial.strategies.stores.records import Records
from memtrial.strategies.stores.rows import ITEMS, SET_ASIDE, scan
from memtrial.strategies.stores.sealing import Damaged, Namespace

_PINGS = 21


@dataclass
class Health:
    read_ms: float
    items: Counter[Namespace] = field(default_factory=Counter)
    bytes: Counter[Namespace] = field(default_factory=Counter)
    expired: int = 0
    damaged: list[str] = field(default_factory=list)
    set_aside: int = 0


def examine(records: Records, *, set_aside: bool = False) -> Health:
    """Reads every record, without counting as a use of it."""
    times = []
    for number in range(_PINGS):
        started = time.perf_counter()
        records.backend.get([records.sealer.id((f"ping-{number}",), "ping")])
        times.append((time.perf_counter() - started) * 1000)
    health, now = Health(median(times)), time.time()
    for row in scan(records.backend, ITEMS):
        try:
            namespace = records.sealer.unseal(row).namespace
        except Damaged:
            health.damaged.append(row.id)
            if set_aside:
                records.set_aside(row)
            continue
        health.expired += row.expired(now)
        if not row.expired(now):
            health.items[namespace] += 1
            health.bytes[namespace] += len(row.data)
    health.set_aside = sum(1 for _ in scan(records.backend, SET_ASIDE))
    return health
