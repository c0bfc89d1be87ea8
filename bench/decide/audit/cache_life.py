"""A transcript's calls under another life of the cache."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise

from memtrial.decide.audit.causes import cached_by, changes_model, lost_tokens
from memtrial.decide.audit.ledger import Paid
from memtrial.replay.models.prices import Price, Tokens

SHORT, HOUR = 5, 60  # minutes
RENEWALS = 3


def has_both_lives(price: Price) -> bool:
    return price.cache_write_1h is not None


def can_be_renewed(price: Price) -> bool:
    return price.cache_read is not None and (has_both_lives(price) or price.cache_minutes == SHORT)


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
        if had_expired and not expires and not changes_model(before, paid):
            read += lost_tokens(before, paid)
        elif expires and not had_expired:
            read = 0
        uncached = tokens.input - read if price.cache_write is None else min(tokens.uncached, tokens.input - read)
        written, hour = tokens.input - read - uncached, float(minutes == HOUR)
        tokens = Tokens(uncached, read, written * (1 - hour), written * hour)
        yield paid._replace(tokens=tokens, call=paid.call._replace(hour_share=hour))


def renewals_usd(transcript: Sequence[Paid], most: int) -> float:
    """Nobody knows that a pause is the end, so the last call is renewed too."""
    pauses = [*(paid.minutes_since(before) or 0 for before, paid in pairwise(transcript)), math.inf]
    return sum(
        sum(pause > SHORT * n for n in range(1, most + 1)) * paid.charge(Tokens(read=cached_by(paid), output=1))
        for paid, pause in zip(transcript, pauses, strict=True)
        if pause > SHORT and paid.time and can_be_renewed(paid.call.price) and cached_by(paid)
    )
