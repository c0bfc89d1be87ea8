"""Whether the reads that a rewrite saves pay for writing the changed part of the prompt again."""

from dataclasses import dataclass

_CALLS_AHEAD = 3
_MOST_CALLS_AHEAD = 20
_CALLS_IN_A_BATCH = 8
"""A rewrite must pay within so many calls. One that pays later is better joined with the next."""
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

    def is_due(self, saved: float, rewritten: float, calls_made: int, *, cold: bool) -> bool:
        if not self.caches:
            return saved > 0
        ahead = min(_CALLS_AHEAD + calls_made, _CALLS_IN_A_BATCH)
        return saved >= _LEAST_SAVING and self._gain(saved, rewritten, ahead, cold=cold) > 0

    def gain(self, saved: float, rewritten: float, calls_made: int, *, cold: bool) -> float:
        """Over the rest of the run: the longer one has gone on, the longer it tends to go on."""
        return self._gain(saved, rewritten, min(_CALLS_AHEAD + calls_made, _MOST_CALLS_AHEAD), cold=cold)

    def _gain(self, saved: float, rewritten: float, ahead: int, *, cold: bool) -> float:
        """`rewritten` tokens follow the first change, once it is made. A cold cache is written anew in any case."""
        now = self.write * saved if cold else self.read * saved - (self.write - self.read) * rewritten
        return now + self.read * saved * ahead
