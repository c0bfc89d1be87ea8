"""`summary.json`: one row for each arm, and the before/after lines."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from msgspec import structs

from memtrial.replay.folder.database import Database
from memtrial.replay.folder.files import SCHEMA
from memtrial.replay.models.prices import Tariff
from memtrial.schema.manifest import Arm, Manifest
from memtrial.schema.records import Load, Timing
from memtrial.schema.row import METRICS, LatencySample, Row
from memtrial.schema.summary import LoadRow, Summary
from memtrial.scoring import statistics
from memtrial.scoring.answers import answer_summary, scored_answers
from memtrial.scoring.before_after import ScoreSums, Totals, choose_pair, compare
from memtrial.scoring.bill import Bill
from memtrial.scoring.calls import Log, transcript_of
from memtrial.scoring.costs import costs
from memtrial.scoring.kinds import ByKind
from memtrial.scoring.prompt_parts import PromptParts
from memtrial.scoring.recorded import RecordedBill
from memtrial.scoring.replayed import MEASURED, all_timings, read_replayed, sized_cases

_PATHS = ("prices", "reader_prompt", "judge_prompt", "system", "tools")
_WITH_INTERVALS = {
    "memory_tokens": math.inf,
    "prompt_tokens": math.inf,
    "total_tokens": math.inf,
    "evidence_recall": 1.0,
    "stale_prompts": 1.0,
    "irrelevant_ratio": 1.0,
    "evidence_precision": 1.0,
    "name_recall": 1.0,
    "line_recall": 1.0,
    **{name: metric.highest for name, metric in METRICS.items() if metric.highest is not None},
}


def summarise(manifest: Manifest, database: Database) -> Summary:
    timings, pairs = all_timings(manifest, database), _pairs(manifest)
    timings_of = {arm.name: [timing for timing in timings if timing.strategy == arm.name] for arm in manifest.arms}
    tariff = Tariff.model_validate(manifest.tariff)
    log = Log(((case, sizes) for _, case, sizes in sized_cases(manifest, database)), tariff)

    healthy = [arm for arm in manifest.arms if arm.error is None]
    bills = {arm.name: Bill(tariff.reader, timings_of[arm.name]) for arm in healthy}
    sums = {arm.name: ScoreSums() for arm in healthy}
    parts = {arm.name: PromptParts(manifest.preamble) for arm in healthy}
    recorded_bill, transcripts, kinds = RecordedBill(log), [], ByKind()
    for key, case, sizes in sized_cases(manifest, database):
        calls = log.calls(case, sizes)
        recorded_bill.add(calls)
        transcripts.append(transcript_of(case.dialogue))
        for arm in healthy:
            replayed = read_replayed(manifest, database, arm, key, case)
            scores = replayed.scores()
            parts[arm.name].add(replayed.records)
            sums[arm.name].add(transcripts[-1], list(replayed.measured(scores)))
            for probe, score in zip(case.dialogue.probes, scores, strict=True):
                kinds.add(arm.name, case.labels[probe.id].kind, transcripts[-1], evidence_recall=score.evidence_recall)
            bills[arm.name].add(case.dialogue, costs(replayed, scores, tariff, calls))
    answers = list(scored_answers(manifest, database))
    for own in answers:
        figures = {"f1": own.f1, "judged_correct": own.judged_correct, "abstained_rightly": own.abstained_rightly}
        kinds.add(own.strategy, own.kind, own.dialogue, **figures)
    recorded, independent = recorded_bill.row(), len(set(transcripts))
    totals = {name: own.totals() for name, own in sums.items()}
    billed = {name: totals[name] | bill.totals(repairs=manifest.corpus.is_agent_run) for name, bill in bills.items()}

    before = pairs[0][0] if pairs and pairs[0][0] in bills else None
    bill_baseline = "buffer" if "buffer" in bills else before
    rows = []
    for arm in manifest.arms:
        row = _row(arm, totals.get(arm.name, {}), timings_of[arm.name])
        if bill := bills.get(arm.name):
            row = structs.replace(row, **parts[arm.name].figures())
            row = bill.with_money(row, calibrated=bool(recorded and recorded.calls))
            if manifest.corpus.per == "call":
                row = bill.with_repairs(row)
            if before:
                row = bill.with_break_even(row, bills[before])
            if bill_baseline:
                row = bill.with_changes(row, bills[bill_baseline])
        rows.append(row)

    loads = {(load.strategy, load.concurrency): load for load in database.all(manifest.load_series, Load)}
    return Summary(
        schema=SCHEMA,
        status=manifest.status,
        corpus=replace(manifest.corpus, transcripts=independent if independent < len(transcripts) else None),
        settings={**manifest.settings, "corpus": manifest.corpus.name, **dict.fromkeys(_PATHS)},
        models=manifest.models,
        machine=manifest.machine,
        started=manifest.started,
        capped_buffer=manifest.capped_buffer,
        reference_spread=_reference_spread(timings),
        rows=rows,
        comparisons=[compare(*pair, billed, timings) for pair in pairs if set(pair) <= set(totals)],
        tariff=manifest.tariff,
        load=[_load_row(loads[name, level]) for name in totals for level in manifest.settings["concurrency"]],
        answers=answer_summary(answers, manifest, database),
        kinds=kinds.rows(),
        bill_baseline=bill_baseline,
        recorded=recorded,
    )


def _reference_spread(timings: Sequence[Timing]) -> float | None:
    """The fixed prompt's 90th percentile over its 10th. On a steady machine it is near 1."""
    times = list({timing.probe: timing.reference_ttft_ms for timing in timings if timing.reference_ttft_ms}.values())
    return float(np.percentile(times, 90) / np.percentile(times, 10)) if times else None


def _pairs(manifest: Manifest) -> list[tuple[str, str]]:
    names = [arm.name for arm in manifest.arms]
    pair = choose_pair(names, manifest.settings["before"], manifest.settings["after"])
    if pair and pair[0] == "buffer" and manifest.capped_buffer not in (None, pair[1]):
        return [pair, (str(manifest.capped_buffer), pair[1])]
    return [pair] if pair else []


def _row(arm: Arm, totals: Totals, timings: Sequence[Timing]) -> Row:
    intervals = {
        figure: estimate.clipped(0, highest).interval
        for figure, highest in _WITH_INTERVALS.items()
        if totals and (estimate := statistics.mean(totals[figure]))
    }
    completed = [timing for timing in timings if timing.ttft_ms is not None]
    ttft = [timing.ttft_ms or 0.0 for timing in completed]
    if completed:
        intervals["ttft_p50_ms"] = statistics.median(ttft, [timing.dialogue for timing in completed]).interval
    means: dict[str, Any] = {figure: totals[figure].mean if totals.get(figure) else None for figure in MEASURED}
    return Row(
        strategy=arm.spec,
        name=arm.name,
        budget=arm.budget,
        peer=arm.peer,
        error=arm.error,
        probes=int(totals["memory_tokens"].counts.sum()) if totals else 0,
        probes_with_facts=int(totals["evidence_recall"].counts.sum()) if totals else 0,
        probes_with_replaced=int(totals["stale_prompts"].counts.sum()) if totals else 0,
        **means,
        timed=len(timings),
        overflows=sum(timing.status == "overflow" for timing in timings),
        failed_requests=sum(timing.status == "failed" for timing in timings),
        ttft_p50_ms=_percentile(ttft, 50),
        ttft_p95_ms=_percentile(ttft, 95),
        retried_requests=sum(bool(timing.retries) for timing in timings),
        first_error=next((timing.error for timing in timings if timing.error), None),
        first_visible_p50_ms=_percentile([t.first_visible_ms for t in timings if t.first_visible_ms], 50),
        model_p50_ms=_percentile([(timing.ttft_ms or 0.0) - timing.memory_ms for timing in completed], 50),
        memory_p50_ms=_percentile([timing.memory_ms for timing in timings], 50),
        memory_p95_ms=_percentile([timing.memory_ms for timing in timings], 95),
        observe_p50_ms=_percentile([t.observe_ms for t in timings if t.observe_ms is not None], 50),
        intervals=intervals,
        latency=list(map(LatencySample.of, timings)),
    )


def _load_row(load: Load) -> LoadRow:
    done = [timing for timing in load.timings if timing.status == "ok"]
    ttft = [timing.ttft_ms for timing in done if timing.ttft_ms is not None]

    def per_second(counts: list[int | None]) -> float | None:
        return None if None in counts else sum(filter(None, counts)) / load.seconds

    return LoadRow(
        name=load.strategy,
        concurrency=load.concurrency,
        requests=len(load.timings),
        failed=len(load.timings) - len(done),
        retried=sum(bool(timing.retries) for timing in load.timings),
        ttft_p50_ms=_percentile(ttft, 50),
        ttft_p95_ms=_percentile(ttft, 95),
        requests_per_second=len(done) / load.seconds,
        input_tokens_per_second=per_second([timing.input_tokens for timing in done]),
        output_tokens_per_second=per_second([timing.output_tokens for timing in done]),
    )


def _percentile(values: Sequence[float], percent: int) -> float | None:
    return float(np.percentile(values, percent)) if values else None
