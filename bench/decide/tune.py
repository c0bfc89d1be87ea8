"""The search for what to ship, its check on the dialogues that were held back, and the decision."""

import math
import shutil
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec.structs import replace
from pydantic import PositiveFloat, PositiveInt

from memtrial.decide import candidates as space
from memtrial.decide import gate_files, search, trials
from memtrial.decide.audit.figures import causes_in_words
from memtrial.decide.candidates import Candidate, finalists
from memtrial.decide.recommend import Share
from memtrial.decide.shipping import (
    FREE_CHAT,
    LEAST_DIALOGUES,
    LEAST_PROBES_WITH_FACTS,
    MORE_LABELS,
    Limits,
    label_command,
    misses,
    saves_clearly,
    shortfall,
)
from memtrial.replay.folder.attempt import announce_run, check_folder
from memtrial.replay.folder.files import disk_errors, read_summary, write_summary
from memtrial.replay.models.prices import PriceTable
from memtrial.replay.models.spending import SpendingLimit
from memtrial.running.progress import Bars
from memtrial.running.runner import execute
from memtrial.schema import defaults
from memtrial.schema.manifest import is_unlabelled_chat
from memtrial.schema.row import Row
from memtrial.schema.settings import Settings, Strict
from memtrial.schema.summary import Decision, Summary
from memtrial.schema.table import percent
from memtrial.strategies.errors import MemtrialError


class Goal(Strict):
    min_recall: Share = defaults.MIN_RECALL
    max_repairs: Share | None = None
    max_stale: Share | None = None
    max_p95_ms: PositiveFloat | None = None
    minutes: PositiveFloat | None = None
    requests_per_month: PositiveInt | None = None


@disk_errors()
def tune_into(
    folder: Path,
    settings: Settings,
    strategies: Sequence[str] | None,
    goal: Goal,
    *,
    gate_timed: int,
    fresh: bool,
    progress: bool,
) -> None:
    check_folder(folder)
    trials.check_folder(folder)
    announce_run(folder)
    if fresh:
        shutil.rmtree(folder / search.FOLDER, ignore_errors=True)
    bars, pool = Bars(progress, ticking=not settings.timed), strategies or space.default_strategies()
    deadline, limits = (
        time.monotonic() + 60 * (goal.minutes or math.inf),
        Limits(goal.min_recall, goal.max_p95_ms, goal.max_repairs, goal.max_stale),
    )
    with bars.step("Reading the log") as advance:
        settings, found = search.survey(settings, folder / search.FOLDER, advance)
        causes = progress and causes_in_words(settings)
    if causes:
        bars.say(causes)
    tariff, spending = PriceTable(settings).tariff(), SpendingLimit(settings.max_cost)
    caching = "without" if tariff.reader.cache_read is None else "with"
    bars.say(f"Pricing as {tariff.name}, {caching} prompt caching, and counting tokens with {settings.tokenizer_name}")
    searching = search.Search(settings, folder / search.FOLDER, found, limits, deadline, spending, bars)
    lacking, candidates = _lacking(found, limits), []
    if limits.min_recall and is_unlabelled_chat(found.derived_facts, found.calls, found.loop_calls):
        lacking = f"{FREE_CHAT} {label_command(settings.corpus)}"
    if not lacking:
        candidates = space.candidates(pool, found.history_tokens, tariff.reader)
    chosen = finalists(searching.run(candidates), limits) if candidates else []

    def held_back(candidate: Candidate | None) -> tuple[Settings, Summary]:
        specs, budget = (("buffer", candidate.spec), candidate.budget) if candidate else (("buffer",), None)
        part = "held-back" if found.dialogues > 1 else None
        own = settings.model_copy(update={"part": part, "strategies": specs, "budgets": (budget,)})
        bars.say(f"Measuring {' and '.join(specs)} on the dialogues that were held back")
        if execute(own, folder, fresh=False, progress=progress, spending=spending) != folder:
            raise MemtrialError(f"{specs[-1]} failed on the dialogues that were held back")
        return own, read_summary(folder)

    name: str | None = None if lacking else "buffer"
    reason = lacking or _nothing_saves(searching.trials.values(), limits)
    final, summary = (settings, None) if chosen else held_back(None)
    for attempt, candidate in enumerate(chosen):
        final, summary = held_back(candidate)
        row = next(row for row in summary.rows if row.strategy == candidate.spec)
        if (objection := _objection(row, limits)) is None:
            name, reason = row.name, _approval(attempt)
            break
        reason = objection
    assert summary is not None
    buffer = next(row for row in summary.rows if row.name == "buffer")
    if name and (short := shortfall(summary.corpus, buffer.probes_with_facts, limits)):
        name, reason = None, f"Too little was held back. {short}"
    elif name == "buffer" and (missed := list(misses(buffer, limits))):
        name, reason = None, f"{reason} The whole history misses the limits too: {'; '.join(missed)}."
    if controls := [spec for spec in pool if defaults.is_control(spec)]:
        reason += f" A control ({', '.join(controls)}) is never shipped."
    if searching.out_of_time:
        reason += " The search ran out of time: repeat the command to go on with it."
        name = None if name == "buffer" else name
    else:
        shutil.rmtree(folder / search.FOLDER)
    decision = Decision(name, reason, limits.min_recall, searching.dialogues, len(candidates), goal.requests_per_month)
    trials.write_trials(folder, list(searching.trials.values()))
    write_summary(folder, replace(summary, decision=decision))
    gate_files.write_gate_files(
        folder, final, next((r for r in summary.rows if r.name == name), None), limits, gate_timed
    )


def _lacking(found: search.Survey, limits: Limits) -> str | None:
    """How many dialogues the log lacks, if each half is to be large enough."""
    needed = LEAST_DIALOGUES
    if limits.min_recall and not (found.probes_with_facts or found.model_labelled) and found.dialogues >= needed:
        return (
            "No reply in the log repeats a name or a value that only memory holds: the task and the newest step are "
            "always sent. So what a strategy forgets can't be judged. Give other dialogues, use --label-facts, "
            "or pass --min-recall 0 to choose by the bill alone."
        )
    lacks_labels = found.model_labelled and found.probes_with_facts < LEAST_PROBES_WITH_FACTS
    if limits.min_recall and lacks_labels and found.dialogues >= needed:
        return f"Too few calls are labelled: each half needs {LEAST_PROBES_WITH_FACTS} with facts. {MORE_LABELS}"
    if limits.min_recall and found.probes_with_facts:
        needed = max(needed, math.ceil(found.dialogues * LEAST_PROBES_WITH_FACTS / found.probes_with_facts))
    if found.dialogues >= needed:
        return None
    return f"The log is too small to name a winner: it needs about {2 * (needed - found.dialogues)} more dialogues."


def _nothing_saves(tried: Iterable[trials.Trial], limits: Limits) -> str:
    reason = f"No configuration lowers the bill with recall of {percent(limits.min_recall)} or more"
    if any((trial.stale_prompts or 0) > limits.most_stale for trial in tried):
        reason += f", and at most {percent(limits.most_stale)} of prompts stale (--max-stale)"
    return f"{reason}."


def _objection(row: Row, limits: Limits) -> str | None:
    if missed := list(misses(row, limits)):
        return f"{row.name} won the search, but on the held-back dialogues {'; '.join(missed)}."
    if not saves_clearly(row):
        return f"{row.name} won the search, but its saving on the held-back dialogues is not clear."
    return None


def _approval(attempt: int) -> str:
    if attempt:
        return "The first choice fell short on the held-back dialogues, and this safer one holds there."
    return "It won the search, and holds on the dialogues that were held back."
