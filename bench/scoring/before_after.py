"""The before/after lines, and for `buffer` against `fusion` a verdict on the reference claim."""

from collections.abc import Sequence
from statistics import median

import numpy as np
from msgspec.structs import replace

from memtrial.schema.defaults import is_control
from memtrial.schema.records import Timing
from memtrial.schema.summary import Comparison, Line, Summary, rows_by_name
from memtrial.scoring import statistics
from memtrial.scoring.replayed import MEASURED
from memtrial.scoring.statistics import Clustered, Estimate, Floats
from memtrial.strategies.errors import MemtrialError

Totals = dict[str, Clustered]
"""By a name in `MEASURED` or `BILLS`."""
CLAIMS = {"ttft_p50_ms": -0.50, "irrelevant_ratio": -0.71, "total_tokens": -0.40}
"""The changes that write-ups claim for moving from a full buffer to layered memory."""
CLAIM_RECALL = 0.95
"""Sending nothing would meet every claim, so none is reproduced with less recall than this."""
OVERFLOWS = "overflows the reader"
BILLS = ("usd_cached", "usd_repaired")
SHARES = ("evidence_recall", "stale_prompts")
"""Their changes are in points."""
_DIRECTIONS = {**dict.fromkeys(SHARES, ("lower", "higher")), **dict.fromkeys(BILLS, ("costs less", "costs more"))}
"""The verdicts on a fall and on a rise, for the figures that the claim is silent on."""
COST_PARTS = ("prompt_tokens", "llm_input_tokens", "llm_output_tokens", "embed_tokens")


class ScoreSums:
    def __init__(self) -> None:
        self._sums: dict[str, Floats] = {}
        self._counts: dict[str, Floats] = {}

    def add(self, transcript: str, dialogue_scores: Sequence[list[float]]) -> None:
        scores = np.array(dialogue_scores, dtype=float).reshape(-1, len(MEASURED))
        measured = ~np.isnan(scores)
        self._sums[transcript] = self._sums.get(transcript, 0) + scores.sum(axis=0, where=measured)
        self._counts[transcript] = self._counts.get(transcript, 0) + measured.sum(axis=0, dtype=float)

    def totals(self) -> Totals:
        if not self._sums:
            return {}
        sums, counts = np.array(list(self._sums.values())), np.array(list(self._counts.values()))
        return {field: Clustered(sums[:, index], counts[:, index]) for index, field in enumerate(MEASURED)}


def choose_pair(names: Sequence[str], before: str | None, after: str | None) -> tuple[str, str] | None:
    """`buffer`, or the first strategy, against `fusion`, `compact`, or the last that is no control."""
    for chosen in (before, after):
        if chosen is not None and chosen not in names:
            raise MemtrialError(f"cannot compare {chosen!r}: the run's strategies are {', '.join(names)}")
    if after and is_control(_spec(after)):
        raise MemtrialError(f'{after} is a control, so it cannot be "after": its row has its figures')
    before = before or ("buffer" if "buffer" in names else next((name for name in names if name != after), names[0]))
    others = [name for name in names if name != before and not is_control(_spec(name))]
    if not others:
        return None
    return before, after or _middle_budget(max(reversed(others), key=_rank_as_after), others)


def _spec(name: str) -> str:
    return name.partition(" @")[0]


def _middle_budget(name: str, names: Sequence[str]) -> str:
    siblings = [other for other in names if _spec(other) == _spec(name)]
    return siblings[len(siblings) // 2]


def _rank_as_after(name: str) -> tuple[bool, bool, bool]:
    return _spec(name) == "fusion", name.startswith("fusion:"), _spec(name) == "compact"


def _change_of_a_share(before: statistics.Clustered, after: statistics.Clustered) -> statistics.Estimate | None:
    change = statistics.difference(before, after)
    return change and change.clipped(-1, 1)


def compare(before: str, after: str, totals: dict[str, Totals], timings: Sequence[Timing]) -> Comparison:
    old, new = totals[before], totals[after]

    def line(figure: str) -> Line:
        contrast = _change_of_a_share if figure in SHARES else statistics.relative_change
        means = (side[figure].mean if side[figure] else None for side in (old, new))
        return _line(figure, *means, change=contrast(old[figure], new[figure]))

    relevance = "irrelevant_ratio" if old["irrelevant_ratio"] or new["irrelevant_ratio"] else "evidence_precision"
    parts = [part for part in COST_PARTS if old[part].mean or new[part].mean]
    bills = [bill for bill in BILLS if bill in new]
    figures = [relevance, "total_tokens", *(parts if len(parts) > 1 else ()), *bills, "evidence_recall"]
    figures += ["stale_prompts"] * bool(new["stale_prompts"])
    return _judged(Comparison(before, after, [_ttft_line(before, after, timings), *map(line, figures)]))


def comparisons_of(summary: Summary) -> list[Comparison]:
    """A stored summary's comparisons, by today's rules."""
    return [_judged(_with_bills(pair, summary)) for pair in summary.comparisons if not is_control(_spec(pair.after))]


def _with_bills(comparison: Comparison, summary: Summary) -> Comparison:
    """A summary that was stored without the bill's lines has their figures in its rows."""
    if any(line.figure in BILLS for line in comparison.lines):
        return comparison
    rows, bills = rows_by_name(summary), []
    for figure in BILLS if summary.corpus.is_agent_run else BILLS[:1]:
        before, after = (getattr(rows.get(name), figure, None) for name in (comparison.before, comparison.after))
        if before is None or after is None:
            continue
        # A row's interval is for its change against the baseline, and no other row.
        is_paired = comparison.before == summary.bill_baseline
        interval = rows[comparison.after].intervals.get(f"{figure}_change") if is_paired else None
        line = _line(figure, before, after, change=Estimate(after / before - 1, interval) if before else None)
        bills.append(line if interval else replace(line, verdict=None))
    *others, recall = comparison.lines
    return replace(comparison, lines=[*others, *bills, recall])


def _judged(comparison: Comparison) -> Comparison:
    is_claimed = (_spec(comparison.before), _spec(comparison.after)) == ("buffer", "fusion")
    recall = next((line.after for line in comparison.lines if line.figure == "evidence_recall"), None)

    def judged(line: Line) -> Line:
        if line.claim is None:
            return line
        if not is_claimed:
            return replace(line, claim=None, verdict=line.verdict if line.verdict == OVERFLOWS else None)
        if line.verdict not in ("reproduced", "inconclusive"):
            return line
        if recall is None:
            return replace(line, verdict="inconclusive")
        return line if recall >= CLAIM_RECALL else replace(line, verdict="not reproduced")

    return replace(comparison, lines=[judged(line) for line in comparison.lines])


def _ttft_line(before: str, after: str, timings: Sequence[Timing]) -> Line:
    old, new = (
        {(t.dialogue, t.probe): t.ttft_ms for t in timings if t.strategy == name and t.ttft_ms is not None}
        for name in (before, after)
    )
    if not (shared := [probe for probe in old if probe in new]):
        line = _line("ttft_p50_ms", None, None, change=None)
        overflowed = any(t.status == "overflow" and t.strategy in (before, after) for t in timings)
        return replace(line, verdict=OVERFLOWS) if overflowed else line
    old_times, new_times = [old[probe] for probe in shared], [new[probe] for probe in shared]
    change = statistics.median_change(old_times, new_times, [dialogue for dialogue, _ in shared])
    return replace(_line("ttft_p50_ms", median(old_times), median(new_times), change=change), probes=len(shared))


def _line(figure: str, before: float | None = None, after: float | None = None, *, change: Estimate | None) -> Line:
    return Line(
        figure=figure,
        before=before,
        after=after,
        change=change.value if change else None,
        interval=change.interval if change else None,
        claim=CLAIMS.get(figure),
        verdict=verdict(figure, change),
    )


def verdict(figure: str, change: Estimate | None) -> str | None:
    """A claim is reproduced only if the whole interval reaches it, and refuted only if none of it does."""
    if figure not in CLAIMS and figure not in _DIRECTIONS:
        return None
    if change is None:
        return "not measured"
    if change.interval is None:
        return "too few dialogues"
    low, high = change.interval
    if figure in _DIRECTIONS:
        fall, rise = _DIRECTIONS[figure]
        return fall if high < 0 else rise if low > 0 else "no clear change"
    return "reproduced" if high <= CLAIMS[figure] else "not reproduced" if low > CLAIMS[figure] else "inconclusive"
