"""One strategy's costs over a run, and beside another's."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import mean
from typing import Literal

import numpy as np
from msgspec.structs import replace

from memtrial.replay.models.prices import Price
from memtrial.schema.dialogue import Dialogue
from memtrial.schema.records import Timing
from memtrial.schema.row import Row
from memtrial.scoring import statistics
from memtrial.scoring.calls import transcript_of
from memtrial.scoring.costs import Cost
from memtrial.scoring.statistics import Clustered

REQUESTS = 1000
"""A summary's dollars are for this many."""
_GROUP_GROWTH = 1.3  # Each group of history lengths ends this much above its start.
_SUMMED = ("billed_tokens", "cached_tokens", "input_uncached", "input_cached", "uncached", "cached")
_SUMMED_REPAIRS = ("repair_calls", "input_repaired", "repaired")
_ROUNDING = 1e-9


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
        self._sums: defaultdict[str, defaultdict[str, float]] = defaultdict(lambda: defaultdict(float))
        """By transcript and figure."""
        self._groups: dict[int, _Group] = {}

    def add(self, dialogue: Dialogue, dialogue_costs: Iterable[Cost]) -> None:
        costs = list(dialogue_costs)
        sums = self._sums[transcript_of(dialogue)]
        sums["requests"] += len(costs)
        for figure in (*_SUMMED, *_SUMMED_REPAIRS):
            sums[figure] += sum(getattr(cost, figure) for cost in costs)
        for probe, cost in zip(dialogue.probes, costs, strict=True):
            key = int(math.log(cost.history_turns + 1, _GROUP_GROWTH))
            group = self._groups.setdefault(key, _Group(cost.history_turns))
            group.shortest = min(group.shortest, cost.history_turns)
            group.uncached += cost.uncached
            group.cached += cost.cached
            if timing := self._counted.get((dialogue.id, probe.id)):
                self._sampled.append((timing, cost))

    def per_request(self, figure: str) -> Clustered:
        return Clustered(*(np.array([own[name] for own in self._sums.values()]) for name in (figure, "requests")))

    def totals(self, *, repairs: bool) -> dict[str, Clustered]:
        """The whole bill, under a row's names and in its unit."""
        each = {f"usd_{way}": self.per_request(way) for way in (("cached", "repaired") if repairs else ("cached",))}
        return {figure: Clustered(bill.sums * REQUESTS, bill.counts) for figure, bill in each.items()}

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

    def with_repairs(self, row: Row) -> Row:
        return replace(
            row,
            repair_calls=self.per_request("repair_calls").mean,
            usd_repaired=self.per_request("repaired").mean * REQUESTS,
            usd_input_repaired=self.per_request("input_repaired").mean * REQUESTS,
        )

    def with_changes(self, row: Row, baseline: "Bill") -> Row:
        has_repairs = row.usd_repaired is not None
        for figure in ("cached", "input_cached", *(("repaired", "input_repaired") if has_repairs else ())):
            if change := statistics.relative_change(baseline.per_request(figure), self.per_request(figure)):
                name = f"usd_{figure}_change"
                row = replace(row, intervals=row.intervals | {name: change.interval}, **{name: change.value})
        return self._with_margins(row, baseline) if has_repairs else row

    def _with_margins(self, row: Row, baseline: "Bill") -> Row:
        before, after = baseline.per_request("repaired").sums, self.per_request("repaired").sums
        if not before.any() or not after.any():
            return row
        changes = after[before > 0] / before[before > 0] - 1
        return replace(
            row,
            break_even_calls=max(0.0, float(before.sum() / after.sum()) - 1),
            dearer_transcripts=int(np.sum(changes > _ROUNDING)),
            worst_transcript_change=float(changes.max()),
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
