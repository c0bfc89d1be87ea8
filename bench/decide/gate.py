"""The gate: each strategy's figures against the baseline's, and against absolute limits."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat

from memtrial.schema.masking import masked
from memtrial.schema.settings import Strict, read_toml
from memtrial.schema.summary import LatencySample, Row, Summary, differences, rows_by_name, unsteady
from memtrial.schema.table import ABSENT, count, percent, signed, span
from memtrial.scoring import statistics
from memtrial.strategies.errors import MemtrialError

DEFAULT_FILE = Path("memtrial-gate.toml")
Share = Annotated[float, Field(ge=0, le=1)]
Outcome = Literal["ok", "FAIL", "too noisy", "not checked"]
_ROUNDING = 1e-9
_FAULTS = ("malformed_prompts", "budget_exceeded", "provider_rules")
_SHOWN_IF_ANY = ("llm_calls", "embed_calls", *_FAULTS)


class Tolerance(Strict):
    tokens: NonNegativeFloat = 0.02
    bill: NonNegativeFloat = 0.02
    model_calls: NonNegativeFloat = 0.02
    recall: Share = 0.01
    irrelevant: Share = 0.01
    repairs: Share = 0.01


class Latency(Strict):
    tolerance: NonNegativeFloat = 0.4
    tolerance_on_another_processor: NonNegativeFloat = 2.0
    floor_ms: NonNegativeFloat = 1.0
    when_noisy: Literal["warn", "fail"] = "warn"


class Limits(Strict):
    min_recall: Share | None = None
    max_repairs: Share | None = None
    max_irrelevant: Share | None = None
    max_prompt_tokens: NonNegativeFloat | None = None
    max_total_tokens: NonNegativeFloat | None = None
    max_llm_calls: NonNegativeFloat | None = None
    max_usd_cached: NonNegativeFloat | None = None
    """The whole bill with prompt caching, for 1,000 requests."""


class GateConfig(Strict):
    tolerance: Tolerance = Tolerance()
    latency: Latency = Latency()
    limits: dict[str, Limits] = Field(default_factory=dict)


def read_config(path: Path | None) -> GateConfig:
    if path is None and not DEFAULT_FILE.exists():
        return GateConfig()
    return GateConfig.checked(read_toml(path or DEFAULT_FILE), str(path or DEFAULT_FILE))


@dataclass(frozen=True)
class Check:
    strategy: str
    figure: str
    baseline: str
    now: str
    change: str
    allowed: str
    outcome: Outcome


@dataclass(frozen=True)
class Verdict:
    title: str
    checks: list[Check]
    noise_fails: bool

    def fails(self, check: Check) -> bool:
        return check.outcome in ("FAIL", "not checked") or (check.outcome == "too noisy" and self.noise_fails)

    @property
    def passed(self) -> bool:
        return not any(map(self.fails, self.checks))


def _calls(value: float | None) -> str:
    return ABSENT if value is None else f"{value:.2f}"


def _dollars(value: float | None) -> str:
    return ABSENT if value is None else f"US${value:,.3f}"


_FIGURES: dict[str, tuple[str, Callable[[float | None], str]]] = {
    "memory_tokens": ("memory tokens", count),
    "prompt_tokens": ("prompt tokens", count),
    "total_tokens": ("total tokens", count),
    "usd_cached": ("cached bill", _dollars),
    "usd_repaired": ("bill after repairs", _dollars),
    "repair_calls": ("repair calls", percent),
    "llm_calls": ("LLM calls", _calls),
    "embed_calls": ("embedding calls", _calls),
    "evidence_recall": ("recall", percent),
    "irrelevant_ratio": ("irrelevant ratio", percent),
    "malformed_prompts": ("invalid prompts", percent),
    "budget_exceeded": ("prompts over budget", percent),
    "provider_rules": ("refused prompts", percent),
}


def check_run(run: Summary, baseline: Summary, config: GateConfig, price_alike: Callable[[], Summary]) -> Verdict:
    """`price_alike` gives the run at the baseline's prices. A limit on the bill is at the run's own."""
    _require_comparable(run, baseline, config)
    elsewhere = run.machine != baseline.machine
    spread = max((side.reference_spread or 1.0 for side in (run, baseline) if unsteady(side)), default=1.0)
    own, alike = rows_by_name(run), rows_by_name(price_alike())
    checks: list[Check] = []
    for name, old in rows_by_name(baseline).items():
        checks += _deterministic(old, alike[name], config.tolerance)
        checks += _latency(old, own[name], config.latency, elsewhere, spread)
        checks += _limits(own[name], config.limits.get(name, Limits()))
    # A regression is a verdict whatever else is unknown. A pass is not.
    unchecked = [check for check in checks if check.outcome == "not checked"]
    if unchecked and not any(check.outcome == "FAIL" for check in checks):
        raise _incomparable([f"the {check.figure} of {check.strategy}: {check.change}" for check in unchecked])
    return Verdict(run.corpus.title, checks, config.latency.when_noisy == "fail")


def _incomparable(problems: list[str]) -> MemtrialError:
    listed = "".join(f"- {masked(problem)}\n" for problem in problems)
    remedy = "If the run is as you want it, renew the baseline: copy the run's summary.json over it."
    return MemtrialError(f"cannot compare with the baseline:\n{listed}{remedy}")


def _require_comparable(run: Summary, baseline: Summary, config: GateConfig) -> None:
    now, before = rows_by_name(run), rows_by_name(baseline)
    problems = [
        f"{what} is {old} in the baseline and {new} in the run" for what, old, new in differences(baseline, run)
    ]
    problems += [f"strategy {name} is missing from the run" for name in before if name not in now]
    problems += [f"strategy {name} is missing from the baseline" for name in now if name not in before]
    problems += [
        f"the config has limits for {name}, which is not in the run" for name in config.limits if name not in now
    ]
    for side, rows in (("run", now), ("baseline", before)):
        problems += [f"strategy {name} failed in the {side} {row.error}" for name, row in rows.items() if row.error]
    if problems:
        raise _incomparable(problems)


def _deterministic(old: Row, new: Row, tolerance: Tolerance) -> Iterator[Check]:
    rises = dict.fromkeys(("usd_cached", "usd_repaired"), tolerance.bill)
    rises |= dict.fromkeys(("llm_calls", "embed_calls"), tolerance.model_calls)
    for figure, (label, spell) in _FIGURES.items():
        before, after = getattr(old, figure), getattr(new, figure)
        if (before is None and after is None) or (figure in _SHOWN_IF_ANY and not before and not after):
            continue
        if before is None or after is None:
            why = f"the {'baseline' if before is None else 'run'} has none"
            yield Check(new.name, label, spell(before), spell(after), why, "", "not checked")
            continue
        if figure == "evidence_recall":
            change, allowed, unit = after - before, -tolerance.recall, " pt"
        elif figure == "irrelevant_ratio":
            change, allowed, unit = after - before, tolerance.irrelevant, " pt"
        elif figure == "repair_calls":
            change, allowed, unit = after - before, tolerance.repairs, " pt"
        elif figure in _FAULTS:
            change, allowed, unit = after - before, 0.0, " pt"
        else:
            change = after / before - 1 if before else math.inf if after else 0.0
            allowed, unit = rises.get(figure, tolerance.tokens), "%"
        past = allowed - change if figure == "evidence_recall" else change - allowed
        outcome: Outcome = "FAIL" if past > _ROUNDING else "ok"
        shown = signed(change, unit) if math.isfinite(change) else "new"
        yield Check(new.name, label, spell(before), spell(after), shown, signed(allowed, unit), outcome)


def _limits(row: Row, limits: Limits) -> Iterator[Check]:
    for figure, limit in (
        ("evidence_recall", limits.min_recall),
        ("repair_calls", limits.max_repairs),
        ("irrelevant_ratio", limits.max_irrelevant),
        ("prompt_tokens", limits.max_prompt_tokens),
        ("total_tokens", limits.max_total_tokens),
        ("llm_calls", limits.max_llm_calls),
        ("usd_cached", limits.max_usd_cached),
    ):
        if limit is None:
            continue
        (label, spell), value, least = _FIGURES[figure], getattr(row, figure), figure == "evidence_recall"
        if value is None:
            raise MemtrialError(f"the config limits the {label} of {row.name}, which this run did not measure")
        outcome: Outcome = "ok" if (value >= limit if least else value <= limit) else "FAIL"
        yield Check(
            row.name, f"{label} limit", "", spell(value), "", f"{'≥' if least else '≤'} {spell(limit)}", outcome
        )


def _time(sample: LatencySample, part: str) -> float | None:
    return sample.memory if part == "memory" else sample.ttft


def _latency(old: Row, new: Row, latency: Latency, elsewhere: bool, spread: float) -> Iterator[Check]:
    allowed = latency.tolerance_on_another_processor if elsewhere else latency.tolerance
    for label, part in (("memory time", "memory"), ("TTFT", "ttft")):
        before = {sample.probe: time for sample in old.latency if (time := _time(sample, part))}
        common = [sample for sample in new.latency if sample.probe in before]
        if not common:
            if before:
                yield Check(new.name, label, "", "", "the run timed other probes", "", "not checked")
            continue
        pairs = [(before[sample.probe], time) for sample in common if (time := _time(sample, part))]
        dialogues = [sample.dialogue for sample in common if _time(sample, part)]
        logs = [math.log(now / then) for then, now in pairs]
        if (estimate := statistics.mean(statistics.Clustered.of(logs, dialogues))) is None:
            yield Check(new.name, label, "", "", "no request completed", signed(allowed, digits=0), "FAIL")
            continue
        change = estimate.exponentiated(-1)
        # Below the floor, a ratio measures the state of the processor's caches.
        negligible = part == "memory" and (new.memory_p50_ms or 0) < latency.floor_ms
        low, high = change.interval or (-1, math.inf)
        if part == "ttft":
            # Contention slows short and long prompts unequally, which no number of probes averages out.
            low = (1 + low) / spread - 1
        outcome: Outcome = "ok" if negligible or high <= allowed else "FAIL" if low > allowed else "too noisy"
        ratios = (statistics.geometric_mean([pair[side] for pair in pairs]) for side in (0, 1))
        shown = f"under {latency.floor_ms:g} ms" if negligible else f"{signed(change.value)} ({span(change.interval)})"
        then_text, now_text = (f"{ratio:.2f}×" for ratio in ratios)
        yield Check(new.name, label, then_text, now_text, shown, signed(allowed, digits=0), outcome)
