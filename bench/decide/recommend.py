"""The cheapest configuration of a run that meets the user's limits, and a run's decision."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt

from memtrial.decide.advice import CANNOT_TELL, Advice, advise, baseline_of
from memtrial.decide.lower_limits import Tried
from memtrial.decide.shipping import FREE_CHAT, Limits, label_command, misses, saves_clearly, shortfall
from memtrial.schema import defaults
from memtrial.schema.labels import Labels
from memtrial.schema.row import Row
from memtrial.schema.settings import Strict
from memtrial.schema.summary import Summary, rows_by_name
from memtrial.schema.table import count, percent, signed, span
from memtrial.strategies.errors import MemtrialError


def _share(value: object) -> object:
    if isinstance(value, str) and value.strip().endswith("%"):
        return float(value.strip()[:-1]) / 100
    if isinstance(value, str | int | float) and 1 < float(value) <= 100:
        raise ValueError(f"write {value}% or {float(value) / 100:g}")
    return value


Share = Annotated[float, BeforeValidator(_share), Field(ge=0, le=1)]


class Needs(Strict):
    min_recall: Share = defaults.MIN_RECALL
    max_repairs: Share | None = None
    max_stale: Share | None = None
    max_irrelevant: Share | None = None
    max_p95_ms: PositiveFloat | None = None
    max_prompt_tokens: PositiveFloat | None = None
    by: Literal["bill", "tokens"] = "bill"
    requests_per_month: PositiveInt | None = None

    @property
    def limits(self) -> Limits:
        return Limits(self.min_recall, self.max_p95_ms, self.max_repairs, self.max_stale)


@dataclass(frozen=True, repr=False)
class Recommendation:
    """`strategy` is a SPEC, "buffer" to change nothing, or None if no winner can be named."""

    strategy: str | None
    budget: int | None
    text: str

    def __repr__(self) -> str:
        return self.text


def recommend(summary: Summary, needs: Needs) -> Recommendation:
    return recommendation(choose(summary, needs))


def recommendation(advice: Advice) -> Recommendation:
    if advice.row is None:
        return Recommendation(None, None, advice.text)
    return Recommendation(advice.row.strategy, advice.row.budget, advice.text)


def choose(summary: Summary, needs: Needs) -> Advice:
    rows = [row for row in summary.rows if not row.error and not defaults.is_control(row.strategy)]
    if summary.corpus.is_unlabelled_chat and needs.min_recall:
        return Advice(None, CANNOT_TELL, f"{FREE_CHAT} {label_command()}")
    _require_measured(rows, needs)
    fitting = [row for row in rows if not any(_misses(row, needs))]
    lacking = shortfall(summary.corpus, max(row.probes_with_facts for row in rows), needs.limits)
    if not fitting:
        nearest = sorted(rows, key=lambda row: (len(list(_misses(row, needs))), -(row.evidence_recall or 0)))[:3]
        lines = [f"  {Labels(summary)(row.name)}: {'; '.join(_misses(row, needs))}" for row in nearest]
        reason = "\n".join(filter(None, ["Nearest:", *lines, lacking]))
        return Advice(None, f"No configuration meets the limits on {summary.corpus.title}", reason)
    if lacking:
        return advise(summary, None, lacking, needs.min_recall, needs.requests_per_month)
    if needs.by == "tokens" or not any(row.bill for row in fitting):
        best = min(fitting, key=lambda row: (row.total_tokens, -(row.evidence_recall or 0)))
        reason = f"It takes the fewest tokens {_among(fitting, summary)}."
    else:
        best, reason = _by_bill(fitting, summary)
    return advise(summary, best, reason, needs.min_recall, needs.requests_per_month)


def _require_measured(rows: list[Row], needs: Needs) -> None:
    if not rows:
        raise MemtrialError("this run has no strategy that could be shipped")
    for figure, limit, how in (
        ("evidence_recall", needs.min_recall or None, "recall: its corpus has no facts"),
        ("stale_prompts", needs.max_stale, "stale prompts: none of its facts replaces an earlier value"),
        ("irrelevant_ratio", needs.max_irrelevant, "irrelevant ratio: its corpus has no topics"),
        ("ttft_p95_ms", needs.max_p95_ms, "TTFT: run it with a reader"),
    ):
        if limit is not None and all(getattr(row, figure) is None for row in rows):
            raise MemtrialError(f"this run has no {how}")


def _by_bill(fitting: list[Row], summary: Summary) -> tuple[Row, str]:
    """A row displaces a baseline that meets the limits only if its saving is clear."""
    ranked = sorted(fitting, key=lambda row: (row.bill, -(row.evidence_recall or 0), row.total_tokens))
    cheapest, baseline = ranked[0], baseline_of(summary)
    if baseline is None or baseline not in fitting or cheapest == baseline or saves_clearly(cheapest):
        return cheapest, f"It has the lowest bill {_among(fitting, summary)}."
    if clear := next(filter(saves_clearly, ranked), None):
        return clear, f"It has the lowest bill with a clear saving, {_among(fitting, summary)}."
    interval, label = cheapest.bill_interval, Labels(summary)
    doubt = f"95% interval {span(interval)}" if interval else "the run has no interval for it"
    change = f"{signed(cheapest.bill_change)} against {label(baseline.name)}"
    nearest = f"The cheapest within the limits, {label(cheapest.name)}, is {change} ({doubt})."
    return baseline, f"No saving is clear. {nearest}"


def _among(fitting: list[Row], summary: Summary) -> str:
    if len(fitting) == 1:
        return f"within the limits on {summary.corpus.title}, which nothing else meets"
    return f"of the {len(fitting)} that meet the limits on {summary.corpus.title}"


def _misses(row: Row, needs: Needs) -> Iterator[str]:
    yield from misses(row, needs.limits)
    if needs.max_irrelevant is not None and (row.irrelevant_ratio or 0) > needs.max_irrelevant:
        yield f"irrelevant context is {percent(row.irrelevant_ratio)}"
    if needs.max_prompt_tokens and (row.prompt_tokens or 0) > needs.max_prompt_tokens:
        yield f"prompts have {count(row.prompt_tokens)} tokens"


def decide(summary: Summary, requests_per_month: int | None = None, tried: Tried | None = None) -> Advice:
    decision = summary.decision
    if requests_per_month is None and decision:
        requests_per_month = decision.requests_per_month
    needs = Needs.checked({"requests_per_month": requests_per_month})
    if decision is None:
        return _recommended(summary, needs)
    rows = rows_by_name(summary)
    if decision.name is not None and decision.name not in rows:
        raise MemtrialError(f"the summary's decision names {decision.name!r}, which is none of its rows")
    row = None if decision.name is None else rows[decision.name]
    advice = advise(summary, row, decision.reason, decision.min_recall, needs.requests_per_month)
    if row is None or not decision.searched_dialogues:
        return advice
    search = (
        f"The search tried {decision.candidates:,} candidates on {decision.searched_dialogues:,} other dialogues. "
        "Every figure here is from those held back."
    )
    return replace(advice, certainty=[*advice.certainty, search], lower_limit=tried.in_words() if tried else "")


def _recommended(summary: Summary, needs: Needs) -> Advice:
    try:
        advice = choose(summary, needs)
    except MemtrialError as error:
        reason = str(error)
        return advise(summary, None, f"{reason[0].upper()}{reason[1:]}.", needs.min_recall, needs.requests_per_month)
    limit = f"The limit is {needs.min_recall:.0%} recall."
    separator = "\n" if "\n" in advice.reason else " "
    return replace(advice, reason=f"{advice.reason}{separator}{limit}", requests_per_month=needs.requests_per_month)
