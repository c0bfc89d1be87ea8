"""What each request costs, with and without prompt caching, and one arm's costs beside another's."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from statistics import mean
from typing import Literal, NamedTuple

import numpy as np
from msgspec.structs import replace

from memtrial.replay.models.prices import Price, Tariff
from memtrial.schema.dialogue import Case, Dialogue, Probe, reply_position
from memtrial.schema.records import Timing
from memtrial.schema.summary import Row
from memtrial.scoring import statistics
from memtrial.scoring.calibration import Calibration
from memtrial.scoring.prompt_cache import PromptCache, shared_prefix
from memtrial.scoring.recall import Score
from memtrial.scoring.replayed import Replayed
from memtrial.scoring.statistics import Clustered

REQUESTS = 1000
"""A summary's dollars are for this many."""
_GROUP_GROWTH = 1.3  # Each group of history lengths ends this much above its start.
_SUMMED = ("billed_tokens", "cached_tokens", "input_uncached", "input_cached", "uncached", "cached")


class Cost(NamedTuple):
    history_turns: int
    prompt_tokens: float
    shared_prefix: float
    """With the request before, in our tokens, whatever a provider's rules make of it."""
    billed_tokens: float
    cached_tokens: int
    """Of the billed ones."""
    input_uncached: float
    input_cached: float
    apart_from_prompt: float
    """Dollars for the reply and the strategy's own model use."""

    @property
    def uncached(self) -> float:
        return self.input_uncached + self.apart_from_prompt

    @property
    def cached(self) -> float:
        return self.input_cached + self.apart_from_prompt


def costs(replayed: Replayed, scores: Sequence[Score], tariff: Tariff, calibration: Calibration) -> Iterator[Cost]:
    case, dialogue = replayed.case, replayed.case.dialogue
    ratio, hidden = calibration.ratio, calibration.hidden(dialogue.id)
    cache, minute = PromptCache(tariff.reader, dialogue, replayed.sizes), 0.0
    for number, (probe, score) in enumerate(zip(dialogue.probes, scores, strict=True)):
        billed = ratio * score.prompt_tokens + hidden
        price = tariff.reader.at(billed)
        shared, cached = 0.0, 0
        if number:
            # A peer may drop the system prompt, and no prompt shares more than it has.
            shared = min(shared_prefix(dialogue, replayed.sizes, replayed.records, number), score.prompt_tokens)
            minute += max(0, _minutes_between(case, dialogue.probes[number - 1], probe))
        if (read := cache.request(probe, replayed.records[number], minute)) is not None:
            # The hidden part leads every prompt, so it is shared too.
            cached = price.cacheable(int(ratio * min(read, score.prompt_tokens) + hidden))
        reply = price.dollars(0, _reply_tokens(replayed, probe, ratio))
        own_chat = tariff.chat.dollars(score.llm_input_tokens, score.llm_output_tokens)
        own_embedding = tariff.embedder.dollars(score.embed_tokens)
        yield Cost(
            history_turns=probe.at,
            prompt_tokens=score.prompt_tokens,
            shared_prefix=shared,
            billed_tokens=billed,
            cached_tokens=cached,
            input_uncached=price.dollars(billed),
            input_cached=price.dollars(billed, 0, cached),
            apart_from_prompt=reply + own_chat + own_embedding,
        )


def _reply_tokens(replayed: Replayed, probe: Probe, ratio: float) -> float:
    """The recorded count, which includes reasoning, or else the length of the dialogue's own reply."""
    if probe.usage and probe.usage.output_tokens is not None:
        return probe.usage.output_tokens
    position = reply_position(replayed.case.dialogue, probe)
    return 0 if position is None else ratio * replayed.sizes.turns[position]


def _minutes_between(case: Case, earlier: Probe, later: Probe) -> float:
    then, now = _time_of(case, earlier), _time_of(case, later)
    return (now - then).total_seconds() / 60 if now and then else 0


def _time_of(case: Case, probe: Probe) -> datetime | None:
    if not case.per_call:
        return probe.query.time
    # A call is made when the last message of its prompt arrives. Some logs date only the replies.
    reply = reply_position(case.dialogue, probe)
    return probe.current[-1].time or (None if reply is None else case.dialogue.turns[reply].time)


@dataclass
class _Group:
    """The requests whose histories are of about the same length."""

    shortest: int
    uncached: float = 0.0
    cached: float = 0.0


class Bill:
    def __init__(self, price: Price, timings: Sequence[Timing]) -> None:
        self._price = price
        self._counted = {(t.dialogue, t.probe): t for t in timings if t.cached_tokens is not None and t.input_tokens}
        self._sampled: list[tuple[Timing, Cost]] = []
        self._requests: list[int] = []
        self._sums: defaultdict[str, list[float]] = defaultdict(list)
        self._groups: dict[int, _Group] = {}

    def add(self, dialogue: Dialogue, dialogue_costs: Iterable[Cost]) -> None:
        costs = list(dialogue_costs)
        self._requests.append(len(costs))
        for figure in _SUMMED:
            self._sums[figure].append(sum(getattr(cost, figure) for cost in costs))
        for probe, cost in zip(dialogue.probes, costs, strict=True):
            key = int(math.log(cost.history_turns + 1, _GROUP_GROWTH))
            group = self._groups.setdefault(key, _Group(cost.history_turns))
            group.shortest = min(group.shortest, cost.history_turns)
            group.uncached += cost.uncached
            group.cached += cost.cached
            if timing := self._counted.get((dialogue.id, probe.id)):
                self._sampled.append((timing, cost))

    def per_request(self, figure: str) -> Clustered:
        return Clustered(np.array(self._sums[figure], float), np.array(self._requests, float))

    def with_money(self, row: Row, *, calibrated: bool) -> Row:
        billed = self.per_request("billed_tokens").mean
        row = replace(
            row,
            billed_tokens=billed if calibrated else None,
            cached_share=self.per_request("cached_tokens").mean / billed if billed else 0.0,
            usd_input_uncached=self.per_request("input_uncached").mean * REQUESTS,
            usd_input_cached=self.per_request("input_cached").mean * REQUESTS,
            usd_uncached=self.per_request("uncached").mean * REQUESTS,
            usd_cached=self.per_request("cached").mean * REQUESTS,
        )
        return self._with_server_counts(row) if self._sampled else row

    def with_changes(self, row: Row, baseline: "Bill") -> Row:
        whole = statistics.relative_change(baseline.per_request("cached"), self.per_request("cached"))
        inputs = statistics.relative_change(baseline.per_request("input_cached"), self.per_request("input_cached"))
        changes = {"usd_cached_change": whole, "usd_input_cached_change": inputs}
        return replace(
            row,
            usd_cached_change=whole.value if whole else None,
            usd_input_cached_change=inputs.value if inputs else None,
            intervals=row.intervals | {figure: change.interval for figure, change in changes.items() if change},
        )

    def with_break_even(self, row: Row, baseline: "Bill") -> Row:
        return replace(
            row,
            pays_from_turns_uncached=self._pays_from(baseline, "uncached"),
            pays_from_turns_cached=self._pays_from(baseline, "cached"),
        )

    def _pays_from(self, baseline: "Bill", way: Literal["uncached", "cached"]) -> int | None:
        """The shortest history from which this arm is the cheaper in every longer group."""
        start = None
        for key in sorted(self._groups, reverse=True):
            if getattr(self._groups[key], way) >= getattr(baseline._groups[key], way):
                break
            start = self._groups[key].shortest
        return start

    def _with_server_counts(self, row: Row) -> Row:
        dollars, reused = [], []
        for timing, cost in self._sampled:
            prompt = timing.input_tokens or 0
            dollars.append(self._price.at(prompt).dollars(prompt, 0, timing.cached_tokens) + cost.apart_from_prompt)
            # The same share of the prompt, in the server's own tokens: its template counts more than our 4 a message.
            reused.append(cost.shared_prefix / cost.prompt_tokens * prompt)
        return replace(
            row,
            usd_by_server=mean(dollars) * REQUESTS,
            server_cached_tokens=mean(timing.cached_tokens or 0 for timing, _ in self._sampled),
            estimated_prefix_tokens=mean(cost.shared_prefix for _, cost in self._sampled),
            estimated_cached_tokens=mean(reused),
        )
