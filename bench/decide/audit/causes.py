"""One call's input bill, split by cause."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from memtrial.decide.audit.ledger import Paid
from memtrial.replay.models.prices import Tokens
from memtrial.schema.audit import Cause, MissCause
from memtrial.scoring import cache_policy
from memtrial.scoring.cache_policy import NEGLIGIBLE


class Split(NamedTuple):
    usd: dict[Cause, float]
    miss: MissCause | None = None
    lost: float = 0


def splits(transcript: Sequence[Paid]) -> Iterator[Split]:
    for before, paid in zip([transcript[0], *transcript], transcript, strict=False):
        yield Split({"first_calls": paid.usd}) if paid.is_first else _split(before, paid, transcript[0].prompt)


def cached_by(paid: Paid) -> float:
    return cache_policy.cached_by(paid.call.price, paid.tokens, paid.prompt)


def lost_tokens(before: Paid, paid: Paid) -> float:
    """Those that the call before had cached, and that this one sent again and did not read."""
    lost = min(cached_by(before), paid.prompt) - paid.tokens.read
    return lost if lost > NEGLIGIBLE and not paid.is_first else 0


def miss_cause(before: Paid, paid: Paid) -> MissCause:
    if (paid.minutes_since(before) or 0) > (before.call.price.cache_minutes or math.inf):
        return "expired"
    return "model_changed" if changes_model(before, paid) else "prefix_changed"


def changes_model(before: Paid, paid: Paid) -> bool:
    return bool(before.model and paid.model) and before.model != paid.model


def opening_rate(paid: Paid, tokens: float) -> float:
    """The dollars for so many tokens at the start of the prompt."""
    read = min(tokens, paid.tokens.read)
    return paid.charge(Tokens(read=read)) + (min(tokens, paid.prompt) - read) * _fresh_rate(paid)


def _fresh_rate(paid: Paid) -> float:
    """For one token that was not read."""
    fresh = paid.tokens._replace(read=0)
    return paid.charge(fresh) / fresh.input if fresh.input else 0


def _split(before: Paid, paid: Paid, opening: float) -> Split:
    read, lost = paid.tokens.read, lost_tokens(before, paid)
    read_rate, fresh_rate = paid.charge(Tokens(read=1)), _fresh_rate(paid)
    # What is sent again and was never cached is no miss, and no new content either.
    uncached = max(0, min(before.prompt, paid.prompt) - max(read, cached_by(before)))
    if uncached <= NEGLIGIBLE and cached_by(before):
        uncached = 0
    cheap = read + lost
    of_opening = min(opening, cheap) * read_rate + min(uncached, max(0, opening - cheap)) * fresh_rate
    usd: dict[Cause, float] = {
        "opening_read_again": of_opening,
        "history_read_again": cheap * read_rate + uncached * fresh_rate - of_opening,
        "new_content": (paid.tokens.input - cheap - uncached) * fresh_rate,
    }
    if not lost:
        return Split(usd)
    cause = miss_cause(before, paid)
    usd[cause] = lost * (fresh_rate - read_rate)
    return Split(usd, cause, lost)
