"""The untimed pass: every arm at every probe."""

from collections.abc import Callable

from memtrial.corpora.dialogue import Case, Dialogue
from memtrial.folder.database import Database
from memtrial.folder.manifest import Arm, Manifest
from memtrial.folder.records import Record, Sizes
from memtrial.replay.lineup import Lineup
from memtrial.replay.player import StrategyFailure, blamed_on
from memtrial.strategies.core.services import MESSAGE_OVERHEAD, TokenCounter, turn_tokens


def replay_all(lineup: Lineup, database: Database, manifest: Manifest, advance: Callable[[], None]) -> None:
    for key, case in database.cases():
        lineup.toolkit.embedder.expect([turn.content for turn in case.dialogue.turns])
        if not database.has(manifest.sizes_series, key):
            database.put(manifest.sizes_series, {key: measure_sizes(case.dialogue, lineup.toolkit.count_tokens)})
        for arm in lineup.arms:
            if database.has(arm.series, key):
                manifest.reused += 1
            elif arm.error is None:
                try:
                    database.put(arm.series, {key: replay(lineup, arm, case)})
                except StrategyFailure as failure:
                    arm.error = str(failure)
            advance()
        lineup.toolkit.models.store.clear()


def replay(lineup: Lineup, arm: Arm, case: Case) -> list[Record]:
    records, player = [], None
    for probe in case.dialogue.probes:
        with blamed_on(probe):
            player = player or lineup.start(arm, case)
            records.append(player.record(probe))
    return records


def measure_sizes(dialogue: Dialogue, count_tokens: TokenCounter) -> Sizes:
    preamble = sum(count_tokens(text) + MESSAGE_OVERHEAD for text in (dialogue.system, dialogue.tools) if text)
    return Sizes(
        [turn_tokens(turn, count_tokens) for turn in dialogue.turns],
        [preamble + sum(turn_tokens(turn, count_tokens) for turn in probe.current) for probe in dialogue.probes],
        preamble,
    )
