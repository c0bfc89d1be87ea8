"""Which records to delete. Looking at a record here doesn't count as using it."""

import re
import time
from collections.abc import Callable
from typing import NamedTuple

from langchain_core.language_models import BaseChatModel

from memtrial.strategies.core.content import canonical_json
from memtrial.strategies.core.errors import MemtrialError
from memtrial.strategies.core.long_term import KIND_FIELD
from memtrial.strategies.stores.records import Records
from memtrial.strategies.stores.rows import Row, scan
from memtrial.strategies.stores.sealing import Damaged, Namespace, Value

Judge = BaseChatModel | Callable[[str], str]

_PROMPT = """An assistant stored this about a user. Could it be of use in a later conversation?
Reply with KEEP or DELETE alone.

{value}"""
_LONGEST_SHOWN = 2000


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
