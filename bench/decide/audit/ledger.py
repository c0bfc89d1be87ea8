"""A log's calls, each with the tokens that it was billed, one transcript at a time."""

import pickle
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import groupby
from typing import IO, NamedTuple

from memtrial.corpora.corpus import open_corpus
from memtrial.logs.reader import Advance
from memtrial.replay.contexts import measure_sizes
from memtrial.replay.models.prices import FREE, PriceTable, Tariff, Tokens
from memtrial.running.pricing import with_price_and_tokenizer
from memtrial.schema.audit import PromptChange
from memtrial.schema.dialogue import Case, Dialogue, Probe, Usage
from memtrial.schema.records import Record, Sizes
from memtrial.schema.settings import Settings
from memtrial.scoring.anchor import long_shares, prompt_size, recorded_input
from memtrial.scoring.cache_policy import CachePolicy, Call
from memtrial.scoring.calls import Calls, Log, transcript_of, whole_histories
from memtrial.strategies.text.tokenizers import load_tokenizer


class Paid(NamedTuple):
    """One call's input."""

    call: Call
    tokens: Tokens
    prompt: float
    time: datetime | None
    is_first: bool = False
    """Of its transcript, or since a compaction."""
    change: PromptChange | None = None
    rewritten: bool = False

    @property
    def usd(self) -> float:
        return self.charge(self.tokens)

    @property
    def model(self) -> str:
        return self.call.probe.model

    @property
    def changes_opening(self) -> bool:
        return self.change is not None and self.change.place != "message"

    def charge(self, tokens: Tokens) -> float:
        return self.call.price.charge(tokens, self.prompt)

    def minutes_since(self, before: "Paid") -> float | None:
        return max(0, (self.time - before.time).total_seconds() / 60) if self.time and before.time else None


class Extra(NamedTuple):
    """A side call, or a call's web searches. No change to the dialogue's prompts alters it."""

    purpose: str
    model: str
    tokens: Tokens
    input_usd: float
    output_usd: float = 0


class Stretch(NamedTuple):
    case: Case
    calls: Calls
    paid: list[Paid]
    """As the log has it."""

    def replay(self, records: Iterable[Record] | None, policy: CachePolicy) -> list[Paid]:
        """What its calls would have been billed with these prompts, or else the whole history, under this policy."""
        calls = self.calls.under(policy)
        return [
            paid._replace(call=own.call, tokens=own.tokens, prompt=own.prompt, rewritten=own.rewritten)
            for paid, own in zip(
                self.paid, calls.price(records or whole_histories(calls.dialogue, calls.sizes)), strict=True
            )
        ]


class Ledger:
    """Reads the corpus once, into `spool`, so that each later pass holds only one transcript."""

    def __init__(self, settings: Settings, spool: IO[bytes], advance: Advance | None = None) -> None:
        settings = settings.model_copy(update={"tokenizer": settings.tokenizer_name, "repeat_rate": 0})
        self.count_tokens = load_tokenizer(settings.tokenizer_name)
        self.corpus = open_corpus(settings, facts=False, partly_logged=True, advance=advance)
        self.models: set[str] = set()
        self.unpriced: set[str] = set()
        """The models whose calls are given no dollars."""
        self.calls = 0
        self._spool, self._cases = spool, 0
        for case in self.corpus.cases:
            if case.per_call and (probes := case.dialogue.probes):
                pickle.dump((case, measure_sizes(case, self.count_tokens)), spool)
                self.models.update(usage.model for probe in probes for usage in usages(probe) if usage.model)
                self.calls += len(probes)
                self._cases += 1
        self.tariff, self.cached_tariff = self._tariffs(settings)
        self._log = Log(self.sized(), self.tariff)

    @property
    def ratio(self) -> float:
        """The provider's tokens for each of ours."""
        return self._log.calibration.ratio

    def sized(self) -> Iterator[tuple[Case, Sizes]]:
        self._spool.seek(0)
        return (pickle.load(self._spool) for _ in range(self._cases))

    def transcripts(self) -> Iterator[list[Stretch]]:
        for _, group in groupby(self.sized(), lambda sized: transcript_of(sized[0].dialogue)):
            yield [self._stretch(case, sizes, opens=not number) for number, (case, sizes) in enumerate(group)]

    def extras(self, probe: Probe) -> Iterator[Extra]:
        for usage in usages(probe):
            model = usage.model or probe.model
            price = self.tariff.of(model, usage).kept_half_a_day((long_shares(usage) or (0, 0))[1])
            if usage is not probe.usage:
                tokens, prompt = recorded_input(usage, price), prompt_size(usage)
                reply = price.charge(Tokens(output=usage.output_tokens or 0), prompt)
                yield Extra(usage.purpose or "other", model, tokens, price.charge(tokens, prompt), reply)
            if usage.web_searches and price.web_searches:
                yield Extra("web searches", model, Tokens(), usage.web_searches * price.web_searches / 1000)

    def gaps(self, probe: Probe) -> Iterator[str]:
        """What the call paid for that its model's price doesn't list."""
        for usage in usages(probe):
            if (price := self.tariff.of(model := usage.model or probe.model)) is FREE:
                continue
            name = model if model in self.tariff.models else self.tariff.name
            if usage.service_tier and usage.service_tier not in price.service_tiers:
                lacking = f'{name} has no price for the "{usage.service_tier}" tier'
                yield f"{lacking}, so the standard one is used, which may be far off. --prices adds one"
            if usage.web_searches and price.web_searches is None:
                yield f"{name} has no price for web searches, so their fee is left out"
            if (usage.audio_input_tokens and not price.audio_input) or (
                usage.audio_output_tokens and not price.audio_output
            ):
                yield f"{name} has no price for audio, so that of text is used"

    def _tariffs(self, settings: Settings) -> tuple[Tariff, Tariff]:
        """As the log was billed, and with the cache on."""
        logged = with_price_and_tokenizer(settings, (case for case, _ in self.sized()))
        cached = PriceTable(logged.model_copy(update={"no_cache": settings.no_cache})).tariff(self.models)
        # A cache that needs no asking and never hit is one that always missed. The bill is the same either way.
        is_automatic = all(price.cache_write is None for price in (cached.reader, *cached.models.values()))
        billed = cached if is_automatic else PriceTable(logged).tariff(self.models)
        if logged.priced_by_log:
            self.unpriced = self.models - billed.models.keys()
        free = dict.fromkeys(self.unpriced, FREE)
        billed, cached = (own.model_copy(update={"models": own.models | free}) for own in (billed, cached))
        return billed, cached

    def _stretch(self, case: Case, sizes: Sizes, *, opens: bool) -> Stretch:
        dialogue, calls = case.dialogue, self._log.calls(case, sizes)
        paid = [
            Paid(
                call,
                call.anchor.paid if call.anchor else Tokens(),
                prompt_size(call.anchor.usage) if call.anchor else 0,
                _time(dialogue, call.probe),
                is_first=not number and (opens or dialogue.after_compaction),
                change=dialogue.prompt_changes.get(call.probe.current[-1].id),
            )
            for number, call in enumerate(calls.each)
        ]
        stretch = Stretch(case, calls, paid)
        if all(is_recorded(calls, call) for call in calls.each):
            return stretch
        return stretch._replace(paid=stretch.replay(None, CachePolicy()))


def usages(probe: Probe) -> tuple[Usage, ...]:
    """The call's own, and its side calls'."""
    return () if probe.usage is None else (probe.usage, *probe.usage.side_calls)


def is_recorded(calls: Calls, call: Call) -> bool:
    return call.anchor is not None and calls.follows_recorded_cache


def end_of(probe: Probe) -> int:
    """The position of its reply."""
    return probe.at + len(probe.current)


def _time(dialogue: Dialogue, probe: Probe) -> datetime | None:
    replies = dialogue.turns[end_of(probe) : end_of(probe) + 1]
    time = next(filter(None, (turn.time for turn in (probe.current[-1], *replies))), None)
    return time.replace(tzinfo=time.tzinfo or UTC).astimezone(UTC) if time else None
