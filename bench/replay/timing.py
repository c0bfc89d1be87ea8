"""The timed pass: all arms on the same sample of probes, interleaved, while nothing else of the run is working."""

import gc
import time
import uuid
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from random import Random

from memtrial.replay.arms import Arms
from memtrial.replay.contexts import measure_sizes
from memtrial.replay.folder.database import Database
from memtrial.replay.models.reader import Reader, Request
from memtrial.replay.player import AnyPlayer, StrategyFailure, blamed_on
from memtrial.schema.dialogue import Case, Dialogue, Probe, ProbeLabels
from memtrial.schema.manifest import Arm, Manifest, digest
from memtrial.schema.records import Timing
from memtrial.strategies import Turn
from memtrial.strategies.engine.core import Loop
from memtrial.strategies.engine.packing import Context
from memtrial.strategies.engine.prompt import assemble
from memtrial.strategies.text.tokenizers import TokenCounter

_OBSERVED_ON_THE_CLOCK = 2  # turns
REFERENCE_PROMPT = [Turn("reference", "user", "Count on from here: " + " ".join(map(str, range(40))))]
_MARGIN = 0.95  # For the placeholders and dates that packing may add.
_STEP = 256


@dataclass(frozen=True)
class Sampled:
    case: Case
    number: int

    @property
    def probe(self) -> Probe:
        return self.case.dialogue.probes[self.number]


def sample_probes(database: Database, total: int, size: int, seed: int) -> list[Sampled]:
    wanted = sorted(Random(seed).sample(range(total), min(size, total)), reverse=True)
    sample, first = [], 0
    for dialogue_id, probes in list(database.probe_counts()):
        found = None
        while wanted and wanted[-1] < first + probes and (found := found or database.case(dialogue_id)):
            sample.append(Sampled(found[1], wanted.pop() - first))
        first += probes
    return sample


def time_all(
    arms: Arms, sample: Sequence[Sampled], database: Database, manifest: Manifest, advance: Callable[[], None]
) -> None:
    warm = False
    for sampled in sample:
        keys = {arm.name: digest([sampled.case.dialogue.id, sampled.probe.id, arm.name]) for arm in arms.healthy}
        done = [t for key in keys.values() if (t := database.get(manifest.timings_series, key, Timing))]
        finished = {timing.strategy for timing in done if timing.status != "failed"}
        manifest.reused += len(finished)
        shuffled = Random(f"{arms.shared.settings.seed}:{sampled.probe.id}").sample(arms.healthy, len(keys))
        if due := [arm for arm in shuffled if arm.name not in finished]:
            if not warm:
                warm_up(arms)
                warm = True
            reader = arms.shared.reader
            reference = done[0].reference_ttft_ms if done else _reference_ttft_ms(arms)
            for arm in (arm for arm in due if arm.error is None):
                with failure_ends(arm):
                    timing = replace(_time_arm(arms, arm, sampled, reader), reference_ttft_ms=reference)
                    database.put(manifest.timings_series, {keys[arm.name]: timing})
        advance()


def warm_up(arms: Arms) -> None:
    """Load every model and take first-call costs, on text that no timed probe shares."""
    turns = (Turn("a", "user", "Warm up, 热身."), Turn("b", "assistant", "Ready."), Turn("c", "user", "Warm now?"))
    probe = Probe("warm-up", 2, turns[2:])
    case = Case(Dialogue("warm-up", turns, (probe,)), {probe.id: ProbeLabels()})
    for arm in arms.healthy:
        with failure_ends(arm):
            _time_arm(arms, arm, Sampled(case, 0), None)
    _reference_ttft_ms(arms)


def _time_arm(arms: Arms, arm: Arm, sampled: Sampled, reader: Reader | None) -> Timing:
    probe, dialogue, settings = sampled.probe, sampled.case.dialogue, arms.shared.settings
    request = timed_request(dialogue, settings.reply_tokens)
    observed, primed = 0, True
    with blamed_on(probe):
        # A fresh memory, so that no cache of its own has seen this query.
        player = arms.start(arm, sampled.case)
    if reader and settings.mode == "conversational" and sampled.number:
        # The request before this one leaves the reader's cache as a live conversation would.
        before = dialogue.probes[sampled.number - 1]
        with blamed_on(probe):
            player.observe_until(observed := before.at)
            messages = player.prompt(before)
        primed = reader.read(replace(request, messages=messages)).status != "failed"
    newest = min(_OBSERVED_ON_THE_CLOCK, probe.at - observed)
    with blamed_on(probe):
        player.observe_until(probe.at - newest)
    with on_the_clock(arms):
        with blamed_on(probe):
            started = time.perf_counter()
            player.observe_until(probe.at)
            observe_ms = _ms_since(started) / newest if newest else None
        reference_ms = _reference_ms()
        timing = time_request(arm, player, dialogue, probe, reader, request)
    if not primed:
        timing = replace(timing, status="failed", ttft_ms=None, error="the request before it failed")
    return replace(timing, observe_ms=observe_ms, reference_ms=reference_ms)


def timed_request(dialogue: Dialogue, reply_tokens: int) -> Request:
    """The start of a conversation that shares no prefix with any other, in this run or an earlier one."""
    return Request((), dialogue.tools, reply_tokens, timing_only=True, conversation=uuid.uuid4().hex)


def time_request(
    arm: Arm, player: AnyPlayer, dialogue: Dialogue, probe: Probe, reader: Reader | None, request: Request
) -> Timing:
    arrived = time.perf_counter()
    with blamed_on(probe):
        messages = player.prompt(probe)
    timing = Timing(arm.name, dialogue.id, probe.id, probe.at, _ms_since(arrived))
    if reader is None:
        return timing
    reply = reader.read(replace(request, messages=messages))
    # A retried request has waited, which says nothing of the strategy.
    first, visible = (
        None if moment is None or reply.retries else (moment - arrived) * 1000
        for moment in (reply.first_token_at, reply.first_visible_at)
    )
    return replace(
        timing,
        status=reply.status,
        ttft_ms=first,
        first_visible_ms=visible,
        input_tokens=reply.input_tokens,
        cached_tokens=reply.cached_tokens,
        output_tokens=reply.output_tokens,
        retries=reply.retries,
        error=reply.error,
    )


@contextmanager
def on_the_clock(arms: Arms) -> Iterator[None]:
    # A collection would charge the harness's garbage to whichever strategy happens to be running.
    gc.disable()
    arms.shared.embedder.enabled = False
    try:
        yield
    finally:
        arms.shared.embedder.enabled = True
        gc.enable()


@contextmanager
def failure_ends(arm: Arm) -> Iterator[None]:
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


def _reference_ttft_ms(arms: Arms) -> float | None:
    if (reader := arms.shared.reader) is None:
        return None
    request = timed_request(Dialogue("reference", (), ()), arms.shared.settings.reply_tokens)
    started = time.perf_counter()
    reply = reader.read(replace(request, messages=REFERENCE_PROMPT))
    return None if reply.first_token_at is None or reply.retries else (reply.first_token_at - started) * 1000


def buffer_cap(reader: Reader, sample: Sequence[Sampled], count_tokens: TokenCounter) -> int | None:
    """The memory tokens that fit at every timed probe, or None if the whole history does.

    The reader says which turns fit, in its own tokens. `count_tokens` only gives their size.
    """
    caps = [
        sum(measure_sizes(sampled.case, count_tokens).turns[start : sampled.probe.at]) * _MARGIN
        for sampled in sample
        if (start := _oldest_that_fits(reader, sampled))
    ]
    if not caps:
        return None
    cap = int(min(caps))
    return cap // _STEP * _STEP or max(1, cap)


def _oldest_that_fits(reader: Reader, sampled: Sampled) -> int:
    dialogue, probe, pinned = sampled.case.dialogue, sampled.probe, _pinned(sampled)

    def fits(start: int) -> bool:
        context = Context(turns=sorted({*pinned, *range(start, probe.at)}))
        return reader.excess(assemble(dialogue.system, dialogue.turns, context, probe.current), dialogue.tools) <= 1

    return 0 if fits(0) else bisect_left(range(probe.at), True, key=fits)


def _pinned(sampled: Sampled) -> list[int]:
    if not sampled.case.per_call:
        return []
    loop = Loop()
    for turn in sampled.case.dialogue.turns[: sampled.probe.at]:
        loop.observe(turn)
    return loop.pinned(sampled.probe.current)
