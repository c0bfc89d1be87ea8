"""Where the whole history doesn't fit the reader, a capped buffer stands beside it."""

from bisect import bisect_left
from collections.abc import Sequence

from memtrial.models.reader import Reader
from memtrial.passes.timing import Sampled
from memtrial.replay.contexts import measure_sizes
from memtrial.strategies.core.loop import Loop
from memtrial.strategies.core.packing import Context
from memtrial.strategies.core.prompt import assemble
from memtrial.strategies.core.services import TokenCounter

_MARGIN = 0.95  # For the placeholders and dates that packing may add.
_STEP = 256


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
    if sampled.case.per_turn is None:
        return []
    loop = Loop()
    for turn in sampled.case.dialogue.turns[: sampled.probe.at]:
        loop.observe(turn)
    return loop.pinned(sampled.probe.current)
