"""Whether the reads that a rewrite saves pay for writing the changed part of the prompt again."""

from dataclasses import dataclass

USUAL_WRITE, USUAL_MINUTES = 1.25, 5
HOUR_WRITE = 2.0
_CALLS_IN_A_BATCH = 14
"""A rewrite must pay within so many calls. One that pays later is better joined with the next."""
_MOST_CALLS_AHEAD = 25
_LEAST_SAVING = 1500
"""Tokens. A smaller saving could take a prompt under a provider's minimum for caching, which costs more."""


@dataclass(frozen=True)
class CachePrices:
    """As multiples of the price of uncached input."""

    read: float
    write: float

    @property
    def caches(self) -> bool:
        return self.read < self.write

    def margin(self, saved: int, covered: int) -> float:
        """Under a warm cache, a rewrite has no `gain` unless this is positive. It covers so many tokens as they are."""
        return (self.write + self.read * _CALLS_IN_A_BATCH) * saved - (self.write - self.read) * covered

    def gain(self, saved: int, rewritten: int, calls_made: int, *, cold: bool) -> float:
        """0 where it should wait. `rewritten` tokens follow the first change, once it is made.

        A cold cache is written anew in any case. A run is trusted to go on for about half as long as it has.
        """
        if not self.caches:
            return saved
        ahead = 3 + calls_made / 2
        now = self.write * saved if cold else self.read * saved - (self.write - self.read) * rewritten
        if saved < _LEAST_SAVING or now + self.read * saved * min(ahead, _CALLS_IN_A_BATCH) <= 0:
            return 0
        return now + self.read * saved * min(ahead, _MOST_CALLS_AHEAD)
