"""Examining a store, and choosing what to delete. Looking at a record here doesn't count as using it."""

import re
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import median
from typing import NamedTuple

from langchain_core.language_models import BaseChatModel

from memtrial.strategies.engine.services import KIND_FIELD
from memtrial.strategies.errors import MemtrialError
from memtrial.strategies.messages.arguments import canonical_json
from memtrial.strategies.stores.records import Records
from memtrial.strategies.stores.rows import ITEMS, SET_ASIDE, Row, scan
from memtrial.strategies.stores.sealing import Damaged, Namespace, Value

_PINGS = 21
Judge = BaseChatModel | Callable[[str], str]
_PROMPT = """An assistant stored this about a user. Could it be of use in a later conversation?
Reply with KEEP or DELETE alone.

{value}"""
_LONGEST_SHOWN = 2000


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


class Doomed(NamedTuple):
    namespace: Namespace
    key: str
    reason: str
    bytes: int


def clean_up(
    records: Records,
    namespace: Namespace,
    idle_days: float | None,
    max_bytes: int | None,
    judge: Judge | None,
    dry_run: bool,
    all_items: bool,
) -> list[Doomed]:
    if (idle_days or 0) < 0 or (max_bytes or 0) < 0:
        raise MemtrialError("idle_days and max_bytes cannot be negative")
    now, doomed, kept = time.time(), list[tuple[Row, Doomed]](), list[tuple[Row, Doomed]]()
    for row in scan(records.backend, records.sealer.prefix(namespace)):
        try:
            record = records.sealer.unseal(row)
        except Damaged:
            continue
        if row.expired(now):
            reason = "expired"
        elif not all_items and KIND_FIELD not in record.value:
            continue
        elif idle_days is not None and now - row.accessed > idle_days * 86_400:
            reason = "idle"
        else:
            reason = "judged worthless" if judge is not None and _rejects(judge, record.value) else ""
        entry = Doomed(record.namespace, record.key, reason or "over the size", len(row.data))
        (doomed if reason else kept).append((row._replace(data=b""), entry))
    excess = 0 if max_bytes is None else sum(entry.bytes for _, entry in kept) - max_bytes
    for row, entry in sorted(kept, key=lambda pair: pair[0].accessed):
        if excess <= 0:
            break
        excess -= entry.bytes
        doomed.append((row, entry))
    if not dry_run:
        # By revision: a record that was written or used meanwhile stays.
        records.backend.remove([(row.id, row.revision) for row, _ in doomed])
        left = records.backend.get([row.id for row, _ in doomed])
        doomed = [pair for pair, survivor in zip(doomed, left, strict=True) if survivor is None]
    return sorted(entry for _, entry in doomed)


def _rejects(judge: Judge, value: Value) -> bool:
    """Only a plain "delete" deletes. A judge that raises ends the clean-up before anything has gone."""
    readable = {name: held for name, held in value.items() if name != "vector"}
    prompt = _PROMPT.format(value=canonical_json(readable)[:_LONGEST_SHOWN])
    reply = judge.invoke(prompt).text if isinstance(judge, BaseChatModel) else judge(prompt)
    return bool(re.fullmatch(r"\W*delete\W*", reply, re.IGNORECASE))
