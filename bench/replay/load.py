"""The pass under load: several dialogues at once, each turn by turn, one strategy at a time."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from random import Random

from memtrial.replay.arms import Arms
from memtrial.replay.folder.database import Database
from memtrial.replay.player import AnyPlayer, blamed_on
from memtrial.replay.timing import failure_ends, on_the_clock, time_request, timed_request, warm_up
from memtrial.schema.dialogue import Case
from memtrial.schema.manifest import Arm, Manifest
from memtrial.schema.records import Load, Timing
from memtrial.schema.settings import Settings

TURNS = 4
"""Consecutive probes of each dialogue."""


@dataclass(frozen=True)
class ProbeRange:
    key: str
    case: Case
    numbers: range


def sample_probe_ranges(database: Database, settings: Settings) -> list[ProbeRange]:
    """As many as the highest concurrency, and the same for every level. A small corpus's dialogues recur."""
    draw, size = Random(settings.seed), max(settings.concurrency, default=0)
    names = [name for name, probes in database.probe_counts() if probes]
    chosen = draw.sample(names, min(size, len(names)))
    probe_ranges = []
    for key, case in filter(None, (database.case(chosen[n % len(chosen)]) for n in range(size))):
        start = draw.randrange(max(1, len(case.dialogue.probes) - TURNS + 1))
        probe_ranges.append(ProbeRange(key, case, range(len(case.dialogue.probes))[start : start + TURNS]))
    return probe_ranges


def load_all(arms: Arms, database: Database, manifest: Manifest, advance: Callable[[], None]) -> None:
    settings, warm = arms.shared.settings, False
    probe_ranges = sample_probe_ranges(database, settings)
    for level in settings.concurrency:
        for arm in Random(f"{settings.seed}:{level}").sample(arms.healthy, len(arms.healthy)):
            if database.has(manifest.load_series, key := f"{level}:{arm.name}"):
                manifest.reused += 1
            else:
                _require_money(arms, arm, probe_ranges, database, manifest)
                if not warm:
                    warm_up(arms)
                    warm = True
                with failure_ends(arm):
                    database.put(manifest.load_series, {key: _under_load(arms, arm, probe_ranges, level)})
            advance()


def _require_money(
    arms: Arms, arm: Arm, probe_ranges: Sequence[ProbeRange], database: Database, manifest: Manifest
) -> None:
    # Half a level has no throughput and would be paid for again, so it starts only if all of it fits.
    models = arms.shared.models
    account, dollars = models.account(models.settings.reader), 0.0
    for asked in probe_ranges:
        sizes, records = database.replayed(manifest, arm, asked.key)
        prompts = (records[number].prompt_tokens(sizes, number) for number in asked.numbers)
        dollars += sum(account.at_most(prompt, models.settings.reply_tokens) for prompt in prompts)
    models.spending.require(dollars)


def _under_load(arms: Arms, arm: Arm, probe_ranges: Sequence[ProbeRange], level: int) -> Load:
    players = []
    for probe_range in probe_ranges:
        with blamed_on(first := probe_range.case.dialogue.probes[probe_range.numbers[0]]):
            players.append(arms.start(arm, probe_range.case))
            players[-1].observe_until(first.at)
    with on_the_clock(arms), ThreadPoolExecutor(level) as pool:
        started = time.perf_counter()
        played = list(pool.map(partial(_play, arms, arm), players, probe_ranges))
        seconds = time.perf_counter() - started
    return Load(arm.name, level, seconds, [timing for timings in played for timing in timings])


def _play(arms: Arms, arm: Arm, player: AnyPlayer, probe_range: ProbeRange) -> list[Timing]:
    dialogue, settings = probe_range.case.dialogue, arms.shared.settings
    request, timings = None, []
    for probe in map(dialogue.probes.__getitem__, probe_range.numbers):
        with blamed_on(probe):
            player.observe_until(probe.at)
        if request is None or settings.mode == "cold":
            request = replace(timed_request(dialogue, settings.reply_tokens), timing_only=False)
        timings.append(time_request(arm, player, dialogue, probe, arms.shared.reader, request))
    return timings
