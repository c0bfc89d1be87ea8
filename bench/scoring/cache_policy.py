"""A call as the cache sees it, and the same call had the cache been used in another way."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from memtrial.replay.models.prices import Price, Tariff, Tokens
from memtrial.schema.dialogue import Probe, Usage
from memtrial.scoring.anchor import Anchor, prompt_size, recorded_input

SHORT, HOUR, FOREVER = 5, 60, 1e6  # minutes
NEGLIGIBLE = 2000
"""So few tokens that were cached and not read are no miss."""
Change = Literal["opening", "message"]


class Call(NamedTuple):
    probe: Probe
    price: Price
    """Its model's, with its cache's life."""
    hour_share: float
    """The share of its writes that last an hour."""
    minute: float
    opening_is_cached: bool
    """Whether a call of another dialogue has cached its system prompt and tools."""
    output: float
    output_was_counted: bool
    """Whether `output` is our count, in place of a recorded one that is too low."""
    change: Change | None
    """What the application itself changed since the call before."""
    anchor: Anchor | None = None


def has_both_lives(price: Price) -> bool:
    return price.cache_write_1h is not None


def can_be_renewed(price: Price) -> bool:
    return price.cache_read is not None and (has_both_lives(price) or price.cache_minutes == SHORT)


def cached_by(price: Price, tokens: Tokens, prompt: float) -> float:
    """How many tokens a call leaves in the cache."""
    return price.cacheable(int(prompt)) if price.cache_write is None else min(prompt, tokens.input - tokens.uncached)


@dataclass(frozen=True)
class CachePolicy:
    """By default, the log's own. A call whose provider offers no such thing stays as it was."""

    minutes: int | None = None
    renewals: int = 0
    """How often a pause is bridged by a request that only reads the cache."""
    same_opening: bool = False
    """The system prompt and the tools never change."""
    turned_on: Tariff | None = None
    """The prices with the cache on, for a log that has it off."""

    def applied(self, calls: Sequence[Call], models: Iterable[str | None], *, recorded: bool) -> Iterator[Call]:
        """With `recorded`, the hits and misses of the calls' usage change too."""
        for before, call, model in zip([None, *calls], calls, models, strict=False):
            new = call._replace(price=self.turned_on.of(model, call.probe.usage)) if self.turned_on else call
            if self.same_opening and call.change == "opening":
                new = new._replace(change=None)
            if self.minutes and (can_be_renewed if self.renewals else has_both_lives)(new.price):
                price = new.price.model_copy(update={"cache_minutes": self.minutes * (1 + self.renewals)})
                new = new._replace(price=price, hour_share=float(self.minutes == HOUR))
            if recorded and call.probe.usage and new is not call:
                new = new._replace(probe=replace(call.probe, usage=_usage(before, call, new, call.probe.usage)))
            yield new


def _usage(before: Call | None, call: Call, new: Call, usage: Usage) -> Usage:
    """A miss that the policy prevents reads what it lost, and a cache that it lets expire loses the whole prompt."""
    paid, read = recorded_input(usage, call.price), usage.cached_tokens or 0
    if before and (earlier := before.probe.usage):
        pause = call.minute - before.minute
        had_expired, expires = (pause > (own.price.cache_minutes or FOREVER - 1) for own in (before, new))
        cached = cached_by(before.price, recorded_input(earlier, before.price), prompt_size(earlier))
        lost = min(cached, prompt_size(usage)) - read
        if expires and not had_expired:
            read = 0
        elif (
            (had_expired or call.change == "opening") and not (expires or new.change == "opening") and lost > NEGLIGIBLE
        ):
            read += round(lost)
    if call.price.cache_write is None:
        return replace(usage, cached_tokens=read)
    written = max(0, round(usage.input_tokens - read - paid.uncached))
    return replace(
        usage, cached_tokens=read, cache_write_tokens=written, hour_write_tokens=round(written * new.hour_share)
    )
