"""What may be shipped. `recommend`, `tune` and the report all decide by this rule."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass

from memtrial.schema import defaults
from memtrial.schema.manifest import CorpusInfo
from memtrial.schema.row import Row
from memtrial.schema.table import milliseconds, percent

LEAST_DIALOGUES = 5
LEAST_PROBES_WITH_FACTS = 30
LEAST_SAVING = 0.01
MORE_LABELS = "Repeat --label-facts with a larger --label-limit: only the new calls are paid for."
FREE_CHAT = "This log is free chat, where repeated words don't show what a reply needed, so recall can't be trusted."


@dataclass(frozen=True)
class Limits:
    min_recall: float
    max_p95_ms: float | None = None
    max_repairs: float | None = None
    max_stale: float | None = None

    @property
    def most_stale(self) -> float:
        """Unless it is given, it is the share of facts that may be lost."""
        return round(1 - self.min_recall, 4) if self.max_stale is None else self.max_stale

    @property
    def most_repairs(self) -> float:
        """Unless it is given, it follows a lower limit on recall, which would otherwise allow nothing new."""
        if self.max_repairs is not None:
            return self.max_repairs
        return round(min(1, max(1, (1 - self.min_recall) / (1 - defaults.MIN_RECALL)) * defaults.MAX_REPAIRS), 4)


def misses(row: Row, limits: Limits) -> Iterator[str]:
    """Why a row may not be shipped, whatever it saves."""
    if defaults.is_control(row.strategy):
        yield "it is a control"
    if row.error:
        yield "it failed"
    if (row.evidence_recall or 0) < limits.min_recall:
        yield f"recall is {percent(row.evidence_recall)}"
    if (row.stale_prompts or 0) > limits.most_stale:
        yield f"{percent(row.stale_prompts)} of its prompts with a changed value are stale (see --max-stale)"
    if (row.repair_calls or 0) > limits.most_repairs:
        yield f"{percent(row.repair_calls)} of its calls need a repair"
    if row.invalid_prompts and row.malformed_prompts != 0:
        yield f"{percent(row.malformed_prompts or row.invalid_prompts)} of its prompts are invalid"
    if row.budget_exceeded:
        yield f"{percent(row.budget_exceeded)} of its prompts are over budget"
    if row.provider_rules:
        yield f"some provider would refuse {percent(row.provider_rules)} of its prompts"
    if row.overflows:
        yield "it overflows the reader"
    elif limits.max_p95_ms and row.ttft_p95_ms is None:
        yield "it has no TTFT"
    elif limits.max_p95_ms and (row.ttft_p95_ms or 0) > limits.max_p95_ms:
        yield f"TTFT p95 is {milliseconds(row.ttft_p95_ms)} ms"


def saves_clearly(row: Row) -> bool:
    interval = row.bill_interval
    return interval is not None and interval[1] < 0 and (row.bill_change or 0) <= -LEAST_SAVING


def shortfall(corpus: CorpusInfo, probes_with_facts: int, limits: Limits) -> str | None:
    """What a run lacks before it can name a winner."""
    needed, missing = f"{LEAST_DIALOGUES} dialogues", []
    if (more := LEAST_DIALOGUES - corpus.independent_dialogues) > 0:
        missing.append(f"{more} more {'dialogue' if more == 1 else 'dialogues'}")
    if limits.min_recall:
        needed += f" and {LEAST_PROBES_WITH_FACTS} probes with facts (requests that need something from earlier turns)"
        if (more := LEAST_PROBES_WITH_FACTS - probes_with_facts) > 0:
            missing.append(f"{more} more {'probe' if more == 1 else 'probes'} with facts")
    if not missing:
        return None
    lacks_labels = corpus.model_labelled_facts and corpus.is_users_own and probes_with_facts < LEAST_PROBES_WITH_FACTS
    advice = f" {MORE_LABELS}" if lacks_labels else ""
    return f"Naming a winner takes {needed}. This run needs at least {' and '.join(missing)}.{advice}"


def label_command(log: str = "LOG") -> str:
    return (
        f"Have a capable model label a sample: memtrial run --corpus {shlex.quote(log)} --label-facts --chat-model "
        "PROVIDER:MODEL --reader none --out DIR. Then give DIR/labelled.jsonl to --corpus."
    )
