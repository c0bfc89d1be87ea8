"""The pass under load: several dialogues at once, each turn by turn, one strategy at a time."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from random import Random

from memtrial.corpora.dialogue import Case
from memtrial.folder.database import Database
from memtrial.folder.manifest import Arm, Manifest
from memtrial.folder.records import Load, Timing
from memtrial.replay.lineup import Lineup
from memtrial.replay.player import AnyPlayer, blamed_on
from memtrial.replay.timing import failure_ends, on_the_clock, time_request, timed_request, warm_up
from memtrial.scoring.totals import read_replayed
from memtrial.settings import Settings

TURNS = 4
"""Consecutive probes of each dialogue."""


@dataclass(frozen=True)
class Stretch:
    key: str
    case: Case
    numbers: range


def sample_stretches(database: Database, settings: Settings) -> list[Stretch]:
    """As many as the highest concurrency, and the same for every level. A small corpus's dialogues recur."""
    draw, size = Random(settings.seed), max(settings.concurrency, default=0)
    names = [name for name, probes in database.probe_counts() if probes]
    chosen = draw.sample(names, min(size, len(names)))
    stretches = []
    for key, case in filter(None, (database.case(chosen[n % len(chosen)]) for n in range(size))):
        start = draw.randrange(max(1, len(case.dialogue.probes) - TURNS + 1))
        stretches.append(Stretch(key, case, range(len(case.dialogue.probes))[start : start + TURNS]))
    return stretches


def load_all(lineup: Lineup, database: Database, manifest: Manifest, advance: Callable[[], None]) -> None:
    settings, warm = lineup.toolkit.settings, False
    stretches = sample_stretches(database, settings)
    for level in settings.concurrency:
        for arm in Random(f"{settings.seed}:{level}").sample(lineup.healthy, len(lineup.healthy)):
            if database.has(manifest.load_series, key := f"{level}:{arm.name}"):
                manifest.reused += 1
            else:
                _require_money(lineup, arm, stretches, database, manifest)
                if not warm:
                    warm_up(lineup)
                    warm = True
                with failure_ends(arm):
                    database.put(manifest.load_series, {key: _under_load(lineup, arm, stretches, level)})
            advance()


def _require_money(
    lineup: Lineup, arm: Arm, stretches: Sequence[Stretch], database: Database, manifest: Manifest
) -> None:
    # Half a level has no throughput and would be paid for again, so it starts only if all of it fits.
    models = lineup.toolkit.models
    account, dollars = models.account(models.settings.reader), 0.0
    for stretch in stretches:
        scores = read_replayed(manifest, database, arm, stretch.key, stretch.case).scores()
        dollars += sum(account.at_most(scores[n].prompt_tokens, models.settings.reply_tokens) for n in stretch.numbers)
    models.purse.require(dollars)


def _under_load(lineup: Lineup, arm: Arm, stretches: Sequence[Stretch], level: int) -> Load:
    players = []
    for stretch in stretches:
        with blamed_on(first := stretch.case.dialogue.probes[stretch.numbers[0]]):
            players.append(lineup.start(arm, stretch.case))
            players[-1].observe_until(first.at)
    with on_the_clock(lineup), ThreadPoolExecutor(level) as pool:
        started = time.perf_counter()
        played = list(pool.map(partial(_play, lineup, arm), players, stretches))
        seconds = time.perf_counter() - started
    return Load(arm.name, level, seconds, [timing for timings in played for timing in timings])


def _play(lineup: Lineup, arm: Arm, player: AnyPlayer, stretch: Stretch) -> list[Timing]:
    dialogue, settings = stretch.case.dialogue, lineup.toolkit.settings
    request, timings = None, []
    for probe in map(dialogue.probes.__getitem__, stretch.numbers):
        with blamed_on(probe):
            player.observe_until(probe.at)
        if request is None or settings.mode == "cold":
            request = replace(timed_request(dialogue, settings.reply_tokens), timing_only=False)
        timings.append(time_request(arm, player, dialogue, probe, lineup.toolkit.reader, request))
    return timings
