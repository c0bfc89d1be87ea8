"""The timed pass: all arms on the same sample of probes, interleaved, while nothing else of the run is working."""

import gc
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from random import Random

from memtrial.corpora.dialogue import Case, Dialogue, Probe, ProbeLabels
from memtrial.folder.database import Database
from memtrial.folder.manifest import Arm, Manifest
from memtrial.folder.records import Timing
from memtrial.models.reader import Reader
from memtrial.replay.lineup import Lineup
from memtrial.replay.player import AnyPlayer, StrategyFailure, blamed_on
from memtrial.strategies import Turn

_OBSERVED_ON_THE_CLOCK = 2  # turns
_REFERENCE_PROMPT = [Turn("reference", "user", "Count on from here: " + " ".join(map(str, range(40))))]


@dataclass(frozen=True)
class Sampled:
    case: Case
    probe: Probe


def sample_probes(database: Database, total: int, size: int, seed: int) -> list[Sampled]:
    wanted = sorted(Random(seed).sample(range(total), min(size, total)), reverse=True)
    sample, first = [], 0
    for dialogue_id, probes in list(database.probe_counts()):
        found = None
        while wanted and wanted[-1] < first + probes and (found := found or database.case(dialogue_id)):
            sample.append(Sampled(found[1], found[1].dialogue.probes[wanted.pop() - first]))
        first += probes
    return sample


def time_all(
    lineup: Lineup, sample: Sequence[Sampled], database: Database, manifest: Manifest, advance: Callable[[], None]
) -> None:
    warm = False
    for sampled in sample:
        if database.has(manifest.timings_series, sampled.probe.id):
            manifest.reused += 1
        else:
            if not warm:
                warm_up(lineup)
                warm = True
            database.put(manifest.timings_series, {sampled.probe.id: _time_round(lineup, sampled)})
        advance()


def warm_up(lineup: Lineup) -> None:
    """Load every model and take first-call costs, on text that no timed probe shares."""
    turns = (Turn("a", "user", "Warm up, 热身."), Turn("b", "assistant", "Ready."), Turn("c", "user", "Warm now?"))
    probe = Probe("warm-up", 2, turns[2:])
    case = Case(Dialogue("warm-up", turns, (probe,)), {probe.id: ProbeLabels()})
    for arm in lineup.healthy:
        with _failure_ends(arm):
            _time_memory(lineup, arm, Sampled(case, probe))
    if reader := lineup.toolkit.reader:
        for _ in range(2):
            _reference_ttft_ms(reader)


def _time_round(lineup: Lineup, sampled: Sampled) -> list[Timing]:
    reader, arms = lineup.toolkit.reader, lineup.healthy
    reference = _reference_ttft_ms(reader) if reader else None
    timings = []
    for arm in Random(f"{lineup.toolkit.settings.seed}:{sampled.probe.id}").sample(arms, len(arms)):
        with _failure_ends(arm):
            timings.append(replace(_time_memory(lineup, arm, sampled, reader), reference_ttft_ms=reference))
    return timings


def _time_memory(lineup: Lineup, arm: Arm, sampled: Sampled, reader: Reader | None = None) -> Timing:
    probe = sampled.probe
    newest = min(_OBSERVED_ON_THE_CLOCK, probe.at)
    with blamed_on(probe):
        # A fresh memory, so that no cache of its own has seen this query.
        player = lineup.start(arm, sampled.case)
        player.observe_until(probe.at - newest)
    return time_request(lineup, arm, player, sampled, newest, reader)


def time_request(
    lineup: Lineup, arm: Arm, player: AnyPlayer, sampled: Sampled, unobserved: int, reader: Reader | None
) -> Timing:
    probe, dialogue = sampled.probe, sampled.case.dialogue
    with _on_the_clock(lineup):
        with blamed_on(probe):
            started = time.perf_counter()
            player.observe_until(probe.at)
            observe_ms = _ms_since(started) / unobserved if unobserved else None
            reference_ms = _reference_ms()
            arrived = time.perf_counter()
            messages = player.prompt(probe)
            memory_ms = _ms_since(arrived)
        reply = reader.read(messages, dialogue.tools, None) if reader else None
    timing = Timing(arm.name, dialogue.id, probe.id, probe.at, memory_ms, observe_ms, reference_ms)
    if reply is None:
        return timing
    ttft_ms = None if reply.first_token_at is None else (reply.first_token_at - arrived) * 1000
    return replace(timing, status=reply.status, ttft_ms=ttft_ms, input_tokens=reply.input_tokens, error=reply.error)


@contextmanager
def _on_the_clock(lineup: Lineup) -> Iterator[None]:
    # A collection would charge the harness's garbage to whichever strategy happens to be running.
    gc.disable()
    lineup.toolkit.embedder.enabled = False
    try:
        yield
    finally:
        lineup.toolkit.embedder.enabled = True
        gc.enable()


@contextmanager
def _failure_ends(arm: Arm) -> Iterator[None]:
    try:
        yield
    except StrategyFailure as failure:
        arm.error = str(failure)


def _ms_since(start: float) -> float:
    return (time.perf_counter() - start) * 1000


def _reference_ms() -> float:
    """The median of five runs of a fixed computation: how fast the machine is at this moment."""
    times = []
    for _ in range(5):
        started = time.perf_counter()
        sorted(str(number * 7919 % 1009) for number in range(1000))
        times.append(_ms_since(started))
    return sorted(times)[2]


def _reference_ttft_ms(reader: Reader) -> float | None:
    started = time.perf_counter()
    first_token_at = reader.read(_REFERENCE_PROMPT, "", None).first_token_at
    return None if first_token_at is None else (first_token_at - started) * 1000
