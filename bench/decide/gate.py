"""The gate: each strategy's figures against the baseline's, and against absolute limits."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from msgspec.structs import replace
from pydantic import Field, NonNegativeFloat

from memtrial.decide import gate_times
from memtrial.schema.masking import masked
from memtrial.schema.records import Timing
from memtrial.schema.row import LatencySample, Row
from memtrial.schema.settings import Strict, read_toml
from memtrial.schema.summary import Summary, differences, rows_by_name, unsteady
from memtrial.schema.table import ABSENT, count, percent, signed, span
from memtrial.strategies.errors import MemtrialError

DEFAULT_FILE = Path("memtrial-gate.toml")
Share = Annotated[float, Field(ge=0, le=1)]
Outcome = Literal["ok", "FAIL", "too noisy", "not checked", "not measured"]
TimeAgain = Callable[[Collection[str]], Iterable[list[Timing]]]
"""Further rounds of timing for the rows of these names. A `MemtrialError` says why there are none."""
_MEMORY_TIME = "memory time"
_RENEW = "renew the baseline to check it"
_OTHER_CALLS = "--timed or --seed differs"
_ROUNDING = 1e-9
_FAULTS = ("malformed_prompts", "budget_exceeded", "provider_rules")
_PARTS = {"system_tokens": "the system prompt", "schema_tokens": "the tool schemas", "memory_tokens": "the history"}
_SHOWN_IF_ANY = ("system_tokens", "schema_tokens", "llm_calls", "embed_calls", *_FAULTS)
_NO_FACTS = "the prompts have changed, and the corpus has no facts to show what they lost"


class Tolerance(Strict):
    tokens: NonNegativeFloat = 0.02
    bill: NonNegativeFloat = 0.02
    model_calls: NonNegativeFloat = 0.02
    recall: Share = 0.01
    stale: Share = 0.01
    irrelevant: Share = 0.01
    repairs: Share = 0.01


class Latency(Strict):
    tolerance: NonNegativeFloat = 0.4
    tolerance_on_another_processor: NonNegativeFloat = 2.0
    floor_ms: NonNegativeFloat = 1.0
    when_noisy: Literal["error", "warn", "fail"] = "error"
    """Committed files may say "fail", which is read as "error": noise is never a regression."""


class Limits(Strict):
    min_recall: Share | None = None
    max_stale: Share | None = None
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

    def fails(self, check: Check) -> bool:
        return check.outcome in ("FAIL", "not checked")

    @property
    def grown(self) -> list[str]:
        """The parts of the prompt that grew by more than is allowed."""
        failed = {check.figure for check in self.checks if check.outcome == "FAIL"}
        return [part for figure, part in _PARTS.items() if _FIGURES[figure][0] in failed]

    @property
    def checked_time(self) -> bool:
        return any(check.figure in (_MEMORY_TIME, "TTFT") for check in self.checks)

    @property
    def passed(self) -> bool:
        return not any(map(self.fails, self.checks))


def _calls(value: float | None) -> str:
    return ABSENT if value is None else f"{value:.2f}"


def _dollars(value: float | None) -> str:
    return ABSENT if value is None else f"US${value:,.3f}"


_FIGURES: dict[str, tuple[str, Callable[[float | None], str]]] = {
    "system_tokens": ("system prompt tokens", count),
    "schema_tokens": ("tool schema tokens", count),
    "memory_tokens": ("memory tokens", count),
    "prompt_tokens": ("prompt tokens", count),
    "total_tokens": ("total tokens", count),
    "usd_cached": ("cached bill", _dollars),
    "usd_repaired": ("bill after repairs", _dollars),
    "repair_calls": ("repair calls", percent),
    "llm_calls": ("LLM calls", _calls),
    "embed_calls": ("embedding calls", _calls),
    "evidence_recall": ("recall", percent),
    "stale_prompts": ("stale prompts", percent),
    "irrelevant_ratio": ("irrelevant ratio", percent),
    "malformed_prompts": ("invalid prompts", percent),
    "budget_exceeded": ("prompts over budget", percent),
    "provider_rules": ("refused prompts", percent),
}


def check_run(
    run: Summary, baseline: Summary, config: GateConfig, price_alike: Callable[[], Summary], time_again: TimeAgain
) -> Verdict:
    """`price_alike` gives the run at the baseline's prices. A limit on the bill is at the run's own."""
    _require_comparable(run, baseline, config)
    latency = config.latency
    allowed = latency.tolerance if run.machine == baseline.machine else latency.tolerance_on_another_processor
    spread = max((side.reference_spread or 1.0 for side in (run, baseline) if unsteady(side)), default=1.0)
    accepted, own, alike = rows_by_name(baseline), rows_by_name(run), rows_by_name(price_alike())
    # An earlier version timed too few calls to settle anything, and its baselines must go on working.
    settles = all(gate_times.has_work(row.latency) for row in (*run.rows, *baseline.rows))

    def memory_time(row: Row) -> Check | None:
        return _memory_time(accepted[row.name], row, allowed, latency.floor_ms)

    memory, tried = _settled(own, memory_time, time_again if settles else lambda _: ())
    checks: list[Check] = []
    for name, old in accepted.items():
        checks += _deterministic(old, alike[name], config.tolerance)
        checks += filter(None, (memory[name], _ttft(old, own[name], allowed, spread, memory[name])))
        if not gate_times.has_observe(old.latency) and gate_times.has_observe(own[name].latency):
            checks.append(Check(name, "observe time", ABSENT, ABSENT, _RENEW, "", "not measured"))
        checks += _limits(own[name], config.limits.get(name, Limits()))
    # A regression is a verdict whatever else is unknown. A pass is not.
    if not any(check.outcome == "FAIL" for check in checks):
        if unchecked := _listed(checks, "not checked"):
            raise _incomparable(unchecked)
        if settles and latency.when_noisy != "warn" and (noisy := _listed(checks, "too noisy")):
            raise _too_noisy(noisy, allowed, tried)
    return Verdict(run.corpus.title, checks)


def _settled(
    rows: dict[str, Row], judge: Callable[[Row], Check | None], time_again: TimeAgain
) -> tuple[dict[str, Check | None], str]:
    """Each row's check of its memory's time, with more timings while that is too noisy, and what was tried."""
    checks = {name: judge(row) for name, row in rows.items()}

    def undecided() -> list[str]:
        return [name for name, check in checks.items() if check and check.outcome == "too noisy"]

    if not undecided():
        return checks, ""
    rows = dict(rows)
    try:
        for timings in time_again(undecided()):
            for name in undecided():
                more = [LatencySample.of(timing) for timing in timings if timing.strategy == name]
                rows[name] = replace(rows[name], latency=rows[name].latency + more)
                checks[name] = judge(rows[name])
            if not undecided():
                return checks, ""
    except MemtrialError as error:
        return checks, f"The gate could not time the memory again: {error}. "
    return checks, "Timing the memory again did not settle it. "


def _listed(checks: list[Check], outcome: Outcome) -> list[str]:
    return [f"the {check.figure} of {check.strategy}: {check.change}" for check in checks if check.outcome == outcome]


def _too_noisy(figures: list[str], allowed: float, tried: str) -> MemtrialError:
    listed = "".join(f"- {figure}\n" for figure in figures)
    remedy = 'Make the run and the baseline with a larger --timed, or set when_noisy = "warn" under [latency].'
    limit = signed(allowed, digits=0)
    return MemtrialError(masked(f"too noisy to tell whether these are within {limit}:\n{listed}{tried}{remedy}"))


def _incomparable(problems: list[str]) -> MemtrialError:
    listed = "".join(f"- {masked(problem)}\n" for problem in problems)
    remedy = (
        "Use the baseline's command. If the change is meant, renew the baseline: copy the run's summary.json over it."
    )
    return MemtrialError(f"cannot compare with the baseline:\n{listed}{remedy}")


def _require_comparable(run: Summary, baseline: Summary, config: GateConfig) -> None:
    now, before = rows_by_name(run), rows_by_name(baseline)
    # Other timed calls leave only time unchecked, and must not hide a regression in the rest.
    unlike = (found for found in differences(baseline, run) if found[0] != "the timed sample")
    problems = [f"{what} is {old} in the baseline and {new} in the run" for what, old, new in unlike]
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
    points = dict.fromkeys(_FAULTS, 0.0) | {
        "evidence_recall": -tolerance.recall,
        "stale_prompts": tolerance.stale,
        "irrelevant_ratio": tolerance.irrelevant,
        "repair_calls": tolerance.repairs,
    }
    for figure, (label, spell) in _FIGURES.items():
        before, after = getattr(old, figure), getattr(new, figure)
        if figure == "evidence_recall" and before is None and after is None:
            if _sends_the_same(old, new):
                yield Check(new.name, label, ABSENT, ABSENT, "the corpus has no facts", "", "not measured")
            else:
                yield Check(new.name, label, ABSENT, ABSENT, _NO_FACTS, "", "not checked")
        if figure in _PARTS and before is None:
            continue  # The prompt's tokens cover the parts that an older baseline doesn't hold.
        if (before is None and after is None) or (figure in _SHOWN_IF_ANY and not before and not after):
            continue
        if figure == "stale_prompts" and before is None:
            yield Check(new.name, label, ABSENT, spell(after), _RENEW, "", "not measured")
            continue
        if before is None or after is None:
            why = f"the {'baseline' if before is None else 'run'} has none"
            yield Check(new.name, label, spell(before), spell(after), why, "", "not checked")
            continue
        if figure in points:
            change, allowed, unit = after - before, points[figure], " pt"
        else:
            change = after / before - 1 if before else math.inf if after else 0.0
            allowed, unit = rises.get(figure, tolerance.tokens), "%"
        past = allowed - change if figure == "evidence_recall" else change - allowed
        outcome: Outcome = "FAIL" if past > _ROUNDING else "ok"
        shown = signed(change, unit) if math.isfinite(change) else "new"
        yield Check(new.name, label, spell(before), spell(after), shown, signed(allowed, unit), outcome)


def _sends_the_same(old: Row, new: Row) -> bool:
    sizes = ((old.memory_tokens, new.memory_tokens), (old.prompt_tokens, new.prompt_tokens))
    is_as_long = all(math.isclose(before or 0, now or 0) for before, now in sizes)
    return is_as_long and old.history_digest in (None, new.history_digest)


def _limits(row: Row, limits: Limits) -> Iterator[Check]:
    for figure, limit in (
        ("evidence_recall", limits.min_recall),
        ("stale_prompts", limits.max_stale),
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


def _memory_time(old: Row, new: Row, allowed: float, floor_ms: float) -> Check | None:
    if not old.latency:
        return None
    before: gate_times.Samples = old.latency
    now: gate_times.Samples = new.latency
    if gate_times.has_observe([*before, *now]):
        before, now = gate_times.with_observe(before), gate_times.with_observe(now)
    has_work = gate_times.has_work([*before, *now])
    compare, unit = (gate_times.of_work, " ms") if has_work else (gate_times.of_elapsed, "×")
    slowdown, least = compare(before, now), compare(before, gate_times.at_best(now))
    if slowdown is None or least is None:
        return Check(new.name, _MEMORY_TIME, "", "", _OTHER_CALLS, "", "not checked")
    # Below the floor, a ratio measures the state of the processor's caches.
    if (slowdown.now if has_work else new.memory_p50_ms or 0) < floor_ms:
        return _time_check(new.name, _MEMORY_TIME, slowdown, unit, allowed, "ok", f"under {floor_ms:g} ms")
    outcome = _outcome(slowdown, allowed)
    if outcome == "FAIL" and (_outcome(least, allowed) != "FAIL" or (has_work and least.now < floor_ms)):
        outcome = "too noisy"
    return _time_check(new.name, _MEMORY_TIME, slowdown, unit, allowed, outcome)


def _ttft(old: Row, new: Row, allowed: float, spread: float, memory: Check | None) -> Check | None:
    if not (probes := {sample.probe for sample in old.latency if sample.ttft}):
        return None
    if probes.isdisjoint(sample.probe for sample in new.latency):
        return Check(new.name, "TTFT", "", "", _OTHER_CALLS, "", "not checked")
    if (slowdown := gate_times.of_ratios(old.latency, new.latency, lambda sample: sample.ttft)) is None:
        return Check(new.name, "TTFT", "", "", "no request completed", signed(allowed, digits=0), "FAIL")
    # Contention slows short and long prompts unequally, which no number of probes averages out.
    outcome = _outcome(slowdown, allowed, spread)
    # TTFT is the memory's time and the reader's. If the reader has no more to read, the noise is its own.
    if outcome != "ok" and memory and memory.outcome != "FAIL" and _reads_no_more(old, new):
        if outcome == "too noisy" and memory.outcome == "ok":
            return _time_check(new.name, "TTFT", slowdown, "×", allowed, "ok", "noisy; prompts and memory time held")
        outcome = "too noisy"
    return _time_check(new.name, "TTFT", slowdown, "×", allowed, outcome)


def _reads_no_more(old: Row, new: Row) -> bool:
    """In all, and of what a prefix cache doesn't hold."""
    before, now = (
        (row.prompt_tokens or 0, (row.prompt_tokens or 0) * (1 - (row.cached_share or 0))) for row in (old, new)
    )
    return all(after <= then * (1 + Tolerance().tokens) for then, after in zip(before, now, strict=True))


def _outcome(slowdown: gate_times.Slowdown, allowed: float, spread: float = 1.0) -> Outcome:
    low, high = slowdown.change.interval or (-1, math.inf)
    return "ok" if high <= allowed else "FAIL" if (1 + low) / spread - 1 > allowed else "too noisy"


def _time_check(
    name: str, figure: str, slowdown: gate_times.Slowdown, unit: str, allowed: float, outcome: Outcome, why: str = ""
) -> Check:
    shown = why or f"{signed(slowdown.change.value)} ({span(slowdown.change.interval)})"
    before, now = f"{slowdown.before:.2f}{unit}", f"{slowdown.now:.2f}{unit}"
    return Check(name, figure, before, now, shown, signed(allowed, digits=0), outcome)
