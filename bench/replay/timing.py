"""The timed pass: all arms on the same sample of probes, interleaved, while nothing else of the run is working."""

import gc
import time
import uuid
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import accumulate, groupby, islice
from random import Random

from memtrial.replay.arms import Arms
from memtrial.replay.contexts import measure_sizes
from memtrial.replay.folder.database import Database
from memtrial.replay.models.reader import Reader, Request
from memtrial.replay.player import AnyPlayer, StrategyFailure, blamed_on
from memtrial.replay.stopwatch import Stopwatch
from memtrial.schema.dialogue import Case, Dialogue, Probe, ProbeLabels
from memtrial.schema.manifest import Arm, Manifest, digest
from memtrial.schema.records import Timing
from memtrial.schema.settings import Settings
from memtrial.strategies import Turn
from memtrial.strategies.engine.core import Loop
from memtrial.strategies.engine.packing import Context
from memtrial.strategies.engine.prompt import assemble
from memtrial.strategies.errors import MemtrialError
from memtrial.strategies.text.tokenizers import TokenCounter

_NEW_AT_A_FIRST_CALL = 2
"""The turns that are observed on the clock where no earlier call shows which are new."""
_CALLS_OF_WORK = 8
"""A memory's own work is the mean over a timed call and the next ones, which cost no further replay."""
REFERENCE_PROMPT = [Turn("reference", "user", "Count on from here: " + " ".join(map(str, range(40))))]
_MARGIN = 0.95  # For the placeholders and dates that packing may add.
_STEP = 256
_NEAR = 0.2
"""How far a history may be from `timed_at`, as a share of it."""


@dataclass(frozen=True)
class Sampled:
    case: Case
    number: int

    @property
    def probe(self) -> Probe:
        return self.case.dialogue.probes[self.number]


def sample_probes(database: Database, total: int, settings: Settings, count_tokens: TokenCounter) -> list[Sampled]:
    draw = Random(settings.seed)
    if settings.timed and settings.timed_at:
        if sample := list(
            islice(_one_in_each_dialogue(database, settings.timed_at, draw, count_tokens), settings.timed)
        ):
            return sample
        raise MemtrialError(f"--timed-at: no probe has a history of about {settings.timed_at:,} tokens")
    wanted = sorted(draw.sample(range(total), min(settings.timed, total)), reverse=True)
    sample, first = [], 0
    for dialogue_id, probes in list(database.probe_counts()):
        found = None
        while wanted and wanted[-1] < first + probes and (found := found or database.case(dialogue_id)):
            sample.append(Sampled(found[1], wanted.pop() - first))
        first += probes
    return sample


def _one_in_each_dialogue(database: Database, tokens: int, draw: Random, count: TokenCounter) -> Iterator[Sampled]:
    """Lengths vary more than clocks do, so probes of one length, from different dialogues, tell most for their time."""
    names = [name for name, _ in database.probe_counts()]
    for _, case in filter(None, map(database.case, draw.sample(names, len(names)))):
        history = [0, *accumulate(measure_sizes(case, count).turns)]
        if near := [n for n, probe in enumerate(case.dialogue.probes) if abs(history[probe.at] / tokens - 1) <= _NEAR]:
            yield Sampled(case, draw.choice(near))


class _Walk:
    """One memory going forward through one dialogue.

    It is asked at no probe twice, so that a cache of its own gains nothing from the benchmark.
    """

    def __init__(self, arms: Arms, arm: Arm, sampled: Sampled) -> None:
        self._arms, self._arm, self._dialogue = arms, arm, sampled.case.dialogue
        self._per_call = sampled.case.per_call
        self._observed = 0
        self._last_prompt: tuple[Probe, list[Turn]] | None = None
        with blamed_on(sampled.probe):
            self._player = arms.start(arm, sampled.case)

    def time(self, numbers: range, reader: Reader | None) -> Timing:
        """The request at the first of these probes, and the memory's work at them all."""
        probe, *following = (self._dialogue.probes[number] for number in numbers)
        settings, stopwatch, observing = self._arms.shared.settings, Stopwatch(), Stopwatch()
        request, primed = timed_request(self._dialogue, settings.reply_tokens), True
        if reader and settings.mode == "conversational" and numbers.start:
            # The request before this one leaves the reader's cache as a live conversation would.
            before = self._dialogue.probes[numbers.start - 1]
            self._observe_until(before.at, before)
            primed = reader.read(replace(request, messages=self._prompt(before))).status != "failed"
        elif previous := self._call_before(numbers.start):
            # A memory may put work off until a call needs it. Only what is new since the last call is this call's.
            self._observe_until(previous.at, previous)
            self._prompt(previous)
        observe_ms = self._observe_new(numbers.start, observing)
        with on_the_clock(self._arms):
            with stopwatch.call():
                arrived = time.perf_counter()
                messages = self._prompt(probe)
                memory_ms = _ms_since(arrived)
            timing = Timing(self._arm.name, self._dialogue.id, probe.id, probe.at, memory_ms, observe_ms)
            timing = _with_reply(timing, arrived, reader, replace(request, messages=messages))
        if not primed:
            timing = replace(timing, status="failed", ttft_ms=None, error="the request before it failed")
        for number, later in enumerate(following, numbers.start + 1):
            self._observe_new(number, observing)
            with on_the_clock(self._arms), stopwatch.call():
                self._prompt(later)
        work, observed = stopwatch.mean, observing.mean
        return replace(
            timing,
            reference_ms=stopwatch.first.reference_ms,
            work_cpu_ms=work.cpu_ms,
            work_wait_ms=work.wait_ms,
            work_reference_ms=work.reference_ms,
            contention=max(work.contention, observed.contention),
            observe_cpu_ms=observed.cpu_ms,
            observe_wait_ms=observed.wait_ms,
        )

    def _observe_new(self, number: int, stopwatch: Stopwatch) -> float | None:
        """Times the turns since the call before, which this call waits for. Returns the milliseconds for one."""
        probe, previous = self._dialogue.probes[number], self._call_before(number)
        start = max(self._observed, previous.at if previous else probe.at - _NEW_AT_A_FIRST_CALL)
        self._observe_until(start, probe)
        with on_the_clock(self._arms), stopwatch.call():
            started = time.perf_counter()
            self._observe_until(probe.at, probe)
            return _ms_since(started) / (probe.at - start) if probe.at > start else None

    def _call_before(self, number: int) -> Probe | None:
        """The previous probe or, where a user has spoken since, the call that answered them."""
        probes, turns = self._dialogue.probes, self._dialogue.turns
        before = probes[number - 1] if number else None
        since = range(before.at + len(before.current) if before else 0, probes[number].at)
        asked = (at for at in reversed(since) if turns[at].role == "user" and not self._per_call)
        return next((Probe(f"the call before {probes[number].id}", at, (turns[at],)) for at in asked), before)

    def _observe_until(self, position: int, probe: Probe) -> None:
        with blamed_on(probe):
            self._player.observe_until(position)
        self._observed = position

    def _prompt(self, probe: Probe) -> list[Turn]:
        if self._last_prompt is None or self._last_prompt[0] is not probe:
            with blamed_on(probe):
                self._last_prompt = probe, self._player.prompt(probe)
        return self._last_prompt[1]


def _by_dialogue(sample: Sequence[Sampled]) -> Iterator[list[tuple[Sampled, range]]]:
    """Each timed probe with the calls of its work, which end before the next timed one."""
    for _, group in groupby(sample, lambda sampled: sampled.case.dialogue.id):
        own = list(group)
        ends = [*(sampled.number for sampled in own[1:]), len(own[0].case.dialogue.probes)]
        yield [(sampled, range(sampled.number, end)[:_CALLS_OF_WORK]) for sampled, end in zip(own, ends, strict=True)]


def time_all(
    arms: Arms,
    sample: Sequence[Sampled],
    read: Collection[str],
    database: Database,
    manifest: Manifest,
    advance: Callable[[], None],
) -> None:
    """The arms in `read` have their prompts sent to the reader. Of the others, only the memory is timed."""
    warm = False
    for stops in _by_dialogue(sample):
        walks: dict[str, _Walk] = {}
        for sampled, numbers in stops:
            keys = {arm.name: digest([sampled.case.dialogue.id, sampled.probe.id, arm.name]) for arm in arms.healthy}
            done = [t for key in keys.values() if (t := database.get(manifest.timings_series, key, Timing))]
            finished = {timing.strategy for timing in done if timing.status != "failed"}
            manifest.reused += len(finished)
            shuffled = Random(f"{arms.shared.settings.seed}:{sampled.probe.id}").sample(arms.healthy, len(keys))
            if due := [arm for arm in shuffled if arm.name not in finished]:
                if not warm:
                    warm_up(arms)
                    warm = True
                reference = done[0].reference_ttft_ms if done else _reference_ttft_ms(arms)
                for arm in (arm for arm in due if arm.error is None):
                    with failure_ends(arm):
                        if arm.name not in walks:
                            walks[arm.name] = _Walk(arms, arm, sampled)
                        reader = arms.shared.reader if arm.name in read else None
                        timing = replace(walks[arm.name].time(numbers, reader), reference_ttft_ms=reference)
                        database.put(manifest.timings_series, {keys[arm.name]: timing})
            advance()


def time_memory(arms: Arms, arm: Arm, sample: Sequence[Sampled]) -> Iterator[Timing]:
    """One arm's part of `time_all`, with no reader."""
    for stops in _by_dialogue(sample):
        walk = _Walk(arms, arm, stops[0][0])
        yield from (walk.time(numbers, None) for _, numbers in stops)


def warm_up(arms: Arms) -> None:
    """Load every model and take first-call costs, on text that no timed probe shares."""
    turns = (Turn("a", "user", "Warm up, 热身."), Turn("b", "assistant", "Ready."), Turn("c", "user", "Warm now?"))
    probe = Probe("warm-up", 2, turns[2:])
    case = Case(Dialogue("warm-up", turns, (probe,)), {probe.id: ProbeLabels()})
    for arm in arms.healthy:
        with failure_ends(arm):
            _Walk(arms, arm, Sampled(case, 0)).time(range(1), None)
    _reference_ttft_ms(arms)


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
    return _with_reply(timing, arrived, reader, replace(request, messages=messages))


def _with_reply(timing: Timing, arrived: float, reader: Reader | None, request: Request) -> Timing:
    if reader is None:
        return timing
    reply = reader.read(request)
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
    arms.shared.embedder.warm_up()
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
        prompt = assemble(dialogue.system_at(probe), dialogue.turns, context, probe.current)
        return reader.excess(prompt, dialogue.tools) <= 1

    return 0 if fits(0) else bisect_left(range(probe.at), True, key=fits)


def _pinned(sampled: Sampled) -> list[int]:
    if not sampled.case.per_call:
        return []
    loop = Loop()
    for turn in sampled.case.dialogue.turns[: sampled.probe.at]:
        loop.observe(turn)
    return loop.pinned(sampled.probe.current)
