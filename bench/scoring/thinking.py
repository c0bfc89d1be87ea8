"""The thinking of earlier replies that a provider bills as input.

That depends on the model and on whether the agent sends it back, so it is read from how the recorded prompts grow.
"""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from memtrial.schema.dialogue import Dialogue, reply_position
from memtrial.schema.records import Sizes
from memtrial.scoring.calibration import Counts

_LIKELY_RATIOS = (0.8, 1.6)
"""Between tokenizers. Without bounds, a ratio could explain thinking away where all steps are alike."""


@dataclass(frozen=True)
class Thinking:
    """By default, none is billed."""

    tokens: Mapping[int, int] = field(default_factory=dict)
    """By the position of the reply."""
    is_signed: bool = False
    dropped_at: Sequence[int] = ()
    """The positions at which the provider drops all earlier thinking."""

    def billed(self, end: int) -> dict[int, int]:
        """In a prompt of the whole history before this position."""
        drops = bisect_left(self.dropped_at, end)
        start = self.dropped_at[drops - 1] if drops else 0
        return {position: tokens for position, tokens in self.tokens.items() if start <= position < end}

    def taken_from(self, counts: Counts, ends: Sequence[int]) -> Counts:
        return Counts(counts.logged, counts.recorded - [sum(self.billed(end).values()) for end in ends])


def billed_thinking(dialogue: Dialogue, sizes: Sizes, counts: Counts, ends: Sequence[int]) -> Thinking:
    """All of it, that of the running tool loop, or none. `ends` are the lengths of the counted calls' prompts."""
    tokens, is_signed = dict(sizes.thinking), bool(sizes.thinking)
    if len(ends) < 2:
        return Thinking(tokens, is_signed)
    for probe in dialogue.probes:
        if probe.usage and probe.usage.reasoning_tokens and (reply := reply_position(dialogue, probe)) is not None:
            # The logged text may be a summary, or missing.
            tokens[reply] = probe.usage.reasoning_tokens
            is_signed |= "claude" in (probe.usage.model or "").lower()
    if not tokens:
        return Thinking()
    kept = Thinking(tokens, is_signed)
    in_loop = replace(kept, dropped_at=[p for p, turn in enumerate(dialogue.turns) if turn.role == "user"])
    return min((kept, in_loop, Thinking()), key=lambda thinking: _unexplained(thinking.taken_from(counts, ends)))


def _unexplained(counts: Counts) -> float:
    logged, recorded = np.diff(counts.logged), np.diff(counts.recorded)
    ratio = np.clip(np.median(recorded / np.maximum(logged, 1)), *_LIKELY_RATIOS)
    return float(np.abs(recorded - ratio * logged).sum())
