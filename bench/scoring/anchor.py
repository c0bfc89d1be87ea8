"""One call's tokens under a strategy: what the provider recorded, plus what the strategy's changes add or take away.

A recorded prompt is what was read, then what was written, then the uncached rest. Each part ends at a place in the
dialogue, and loses what the strategy cuts from it. So a miss, whole or partial, is the same miss in every row.
"""

from dataclasses import dataclass
from typing import NamedTuple

from memtrial.replay.models.prices import Price, Tokens
from memtrial.schema.dialogue import Usage
from memtrial.scoring.prompt_cache import PromptCache

_ROUNDING = 0.5  # tokens


def prompt_size(usage: Usage) -> int:
    return usage.prompt_tokens or usage.input_tokens


def recorded_input(usage: Usage, price: Price) -> Tokens:
    read = usage.cached_tokens or 0
    if usage.cache_write_tokens is None:
        return price.split(usage.input_tokens, read)
    written = min(usage.cache_write_tokens, usage.input_tokens - read)
    hour = min(usage.hour_write_tokens or 0, written)
    return Tokens(usage.input_tokens - read - written, read, written - hour, hour)


def long_shares(usage: Usage) -> tuple[float, float] | None:
    """The shares of its writes that are kept for an hour and for 12 hours. None if it wrote nothing."""
    if not (written := usage.cache_write_tokens):
        return None
    return min(1, (usage.hour_write_tokens or 0) / written), min(1, (usage.half_day_write_tokens or 0) / written)


def first_read(usage: Usage) -> int:
    """What the first pass over the prompt read, taking any later pass to have read all of its own."""
    return max(0, (usage.cached_tokens or 0) - (usage.input_tokens - prompt_size(usage)))


class Mark(NamedTuple):
    place: float
    """A turn's position, and a fraction of that turn."""
    tokens: float
    """Those of the whole history before it."""


@dataclass(frozen=True, slots=True)
class Anchor:
    usage: Usage
    paid: Tokens
    opening: float
    """The recorded tokens before the first turn."""
    never_sent: float
    """Of the logged history. A strategy's first cuts are taken to be these."""
    shrink: float
    """Under 1 where the record leaves less room for the history than the corpus's ratio would give it."""
    end: Mark
    read_to: Mark
    written_to: Mark
    reusable_to: float | None
    """The place up to which the record read what the whole history shares with earlier prompts."""

    def prompt(self, size: float) -> float:
        """The size, as it would be recorded, of a prompt that is modelled at `size`."""
        return prompt_size(self.usage) - self._saved(self.end.tokens - size)

    def tokens(self, cache: PromptCache, size: float, shared: float | None, price: Price, hour_share: float) -> Tokens:
        """For the cache's last prompt, of which it would read `shared` if it never missed."""
        paid, prompt = self.paid, self.prompt(size)
        saved, was_read = prompt_size(self.usage) - prompt, first_read(self.usage)
        # A peer may drop the system prompt.
        dropped = max(0, cache.tokens_before(self.end.place) - size)

        def saved_before(mark: Mark) -> float:
            return self._saved(mark.tokens - cache.tokens_before(mark.place) + dropped)

        read = min(prompt, max(0, was_read - saved_before(self.read_to))) if was_read else 0
        if self.reusable_to is not None and cache.tokens_before(self.reusable_to) > (shared or 0) + _ROUNDING:
            intact = 0 if shared is None else max(self.opening, prompt - self.shrink * (size + dropped - shared))
            read = min(read, price.cacheable(round(intact)))
        if read < price.cache_minimum <= was_read:
            read = 0
        read += paid.read - was_read
        fresh = max(0, paid.input - saved - read)
        if paid.uncached == paid.input or prompt < price.cache_minimum <= prompt_size(self.usage):
            return Tokens(fresh, read)
        uncached = min(fresh, max(0, paid.uncached - saved + saved_before(self.written_to)))
        return Tokens(uncached, read, (fresh - uncached) * (1 - hour_share), (fresh - uncached) * hour_share)

    def _saved(self, cut: float) -> float:
        return cut if cut < 0 else self.shrink * max(0, cut - self.never_sent)
