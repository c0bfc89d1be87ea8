"""A transcript's calls under another use of the cache: turned on, with one opening, or with another life."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise

from memtrial.decide.audit.causes import cached_by, changes_model, lost_tokens, miss_cause
from memtrial.decide.audit.ledger import Paid
from memtrial.replay.models.prices import Price, Tariff, Tokens

SHORT, HOUR = 5, 60  # minutes
RENEWALS = 3


def has_both_lives(price: Price) -> bool:
    return price.cache_write_1h is not None


def can_be_renewed(price: Price) -> bool:
    return price.cache_read is not None and (has_both_lives(price) or price.cache_minutes == SHORT)


def with_same_opening(transcript: Sequence[Paid]) -> Iterator[Paid]:
    """A call that missed because its system prompt or tools changed reads what it lost."""
    for before, paid in zip([transcript[0], *transcript], transcript, strict=False):
        if paid.changes_opening and miss_cause(before, paid) == "prefix_changed":
            paid = _reading(paid, paid.tokens.read + lost_tokens(before, paid), paid.call.hour_share)
        yield paid._replace(change=None) if paid.changes_opening else paid


def with_cache_on(transcript: Sequence[Paid], tariff: Tariff) -> Iterator[Paid]:
    """A call that only extends the one before reads all of it, and any other reads nothing."""
    for before, paid in zip([transcript[0], *transcript], transcript, strict=False):
        price, extends = tariff.of(paid.model), not (paid.is_first or paid.change or changes_model(before, paid))
        shared = round(min(before.prompt, paid.prompt, paid.unchanged)) if extends else 0
        tokens = price.split(paid.tokens.input, price.cacheable(shared, paid.minutes_since(before) or 0))
        yield paid._replace(tokens=tokens, call=paid.call._replace(price=price))


def _reading(paid: Paid, read: float, hour: float) -> Paid:
    fresh = paid.tokens.input - read
    uncached = fresh if paid.call.price.cache_write is None else min(paid.tokens.uncached, fresh)
    tokens = Tokens(uncached, read, (fresh - uncached) * (1 - hour), (fresh - uncached) * hour)
    return paid._replace(tokens=tokens, call=paid.call._replace(hour_share=hour))


def with_life(transcript: Sequence[Paid], minutes: int, renewals: int = 0) -> Iterator[Paid]:
    """A call whose provider offers no such thing stays as it was."""
    for before, paid in zip([transcript[0], *transcript], transcript, strict=False):
        price, tokens = paid.call.price, paid.tokens
        if not (can_be_renewed(price) if renewals else has_both_lives(price)):
            yield paid
            continue
        pause, read = paid.minutes_since(before) or 0, tokens.read
        had_expired = pause > (before.call.price.cache_minutes or math.inf)
        expires = pause > minutes * (1 + renewals)
        if had_expired and not expires and not changes_model(before, paid) and not paid.changes_opening:
            read += lost_tokens(before, paid)
        elif expires and not had_expired:
            read = 0
        yield _reading(paid, read, float(minutes == HOUR))


def renewals_usd(transcript: Sequence[Paid], most: int) -> float:
    """Nobody knows that a pause is the end, so the last call is renewed too."""
    pauses = [*(paid.minutes_since(before) or 0 for before, paid in pairwise(transcript)), math.inf]
    return sum(
        sum(pause > SHORT * n for n in range(1, most + 1)) * paid.charge(Tokens(read=cached_by(paid), output=1))
        for paid, pause in zip(transcript, pauses, strict=True)
        if pause > SHORT and paid.time and can_be_renewed(paid.call.price) and cached_by(paid)
    )
