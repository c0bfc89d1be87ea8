"""The untimed pass: every arm at every probe."""

from collections import Counter, deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import NamedTuple

import msgspec

from memtrial.replay.arms import Arms
from memtrial.replay.folder.database import Database
from memtrial.replay.models.prices import PriceTable
from memtrial.replay.peers.attribution import preamble_tokens
from memtrial.replay.player import StrategyFailure, replay
from memtrial.replay.workers import Workers, work
from memtrial.schema.dialogue import Case
from memtrial.schema.manifest import Arm, Manifest
from memtrial.schema.record_packing import encode_records
from memtrial.schema.records import Sizes
from memtrial.strategies.engine.services import turn_tokens
from memtrial.strategies.text.limits import embeddable
from memtrial.strategies.text.tokenizers import TokenCounter

_QUEUED_PER_WORKER = 16


class _Due(NamedTuple):
    arm: Arm
    key: str
    case: Case
    sent: Future[bytes | StrategyFailure | None] | None


def replay_all(
    arms: Arms, database: Database, manifest: Manifest, workers: Workers | None, advance: Callable[[], None]
) -> None:
    """Results are taken in the order of a serial run, so that the same failure is the first.

    The manifest's tariff gains the price of each model that the calls name, and its `preamble` is filled in.
    """
    queue: deque[_Due] = deque()
    models: set[str] = set()
    portable = arms.portable() if workers else set()
    preambles = Counter[str]()

    def finish(arm: Arm, key: str, case: Case, sent: Future[bytes | StrategyFailure | None] | None) -> None:
        outcome = workers.result(sent) if workers and sent else None
        if outcome is None and arm.error is None:
            portable.discard(arm.spec)
            outcome = _replay_here(arms, arm, case)
        if isinstance(outcome, StrategyFailure):
            arm.error = arm.error or str(outcome)
        elif outcome is not None:
            database.put(arm.series, {key: msgspec.Raw(outcome)})
        advance()

    for key, case in database.cases():
        models.update(probe.model for probe in case.dialogue.probes if probe.model)
        for system, calls in Counter(map(case.dialogue.system_at, case.dialogue.probes)).items():
            preambles["system_tokens"] += calls * preamble_tokens(system, arms.shared.count_tokens)
            preambles["schema_tokens"] += calls * preamble_tokens(case.dialogue.tools, arms.shared.count_tokens)
        if not database.has(manifest.sizes_series, key):
            database.put(
                manifest.sizes_series,
                {key: measure_sizes(case, arms.shared.count_tokens, dates=arms.shared.settings.dates)},
            )
        encoded = msgspec.json.encode(case) if portable else b""
        for arm in arms.all:
            if database.has(arm.series, key):
                manifest.reused += 1
                advance()
                continue
            away = workers if arm.spec in portable and arm.error is None else None
            queue.append(_Due(arm, key, case, away.executor.submit(work, arms.unit(arm, encoded)) if away else None))
            if len(queue) > (workers.count * _QUEUED_PER_WORKER if workers else 0):
                finish(*queue.popleft())
    while queue:
        finish(*queue.popleft())
    manifest.preamble = {part: tokens / manifest.corpus.probes for part, tokens in preambles.items()}
    manifest.tariff = PriceTable(arms.shared.settings).tariff(models).model_dump(mode="json")


def _replay_here(arms: Arms, arm: Arm, case: Case) -> bytes | StrategyFailure:
    arms.shared.embedder.expect([embeddable(turn.content) for turn in case.dialogue.turns])
    try:
        return encode_records(replay(lambda: arms.start(arm, case), case))
    except StrategyFailure as failure:
        return failure
    finally:
        arms.shared.models.store.clear()


def measure_sizes(case: Case, count_tokens: TokenCounter, *, dates: bool = False) -> Sizes:
    dialogue = case.dialogue

    def preamble(system: str) -> int:
        return preamble_tokens(system, count_tokens) + preamble_tokens(dialogue.tools, count_tokens)

    return Sizes(
        [turn_tokens(turn, count_tokens, dates=dates) for turn in dialogue.turns],
        [
            preamble(dialogue.system_at(probe))
            + sum(turn_tokens(turn, count_tokens) for turn in probe.as_sent(dates=dates))
            for probe in dialogue.probes
        ],
        preamble(dialogue.system),
        {position: count_tokens(turn.thinking) for position, turn in enumerate(dialogue.turns) if turn.thinking},
    )
