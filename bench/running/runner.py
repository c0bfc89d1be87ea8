"""A run from start to end: read the corpus, replay, time, summarise."""

import platform
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from memtrial.corpora.native import native_line
from memtrial.replay.arms import Arms
from memtrial.replay.contexts import replay_all
from memtrial.replay.folder import provenance
from memtrial.replay.folder.attempt import Attempt, open_attempt
from memtrial.replay.folder.database import REPLIES, Database
from memtrial.replay.folder.files import write_summary
from memtrial.replay.folder.ownership import LABELLED, write_files
from memtrial.replay.load import load_all
from memtrial.replay.models.prices import PriceTable
from memtrial.replay.models.reader import stamped
from memtrial.replay.models.services import Models, RunServices
from memtrial.replay.models.spending import CostLimit, SpendingLimit
from memtrial.replay.player import blueprint_of
from memtrial.replay.timing import Sampled, buffer_cap, sample_probes, time_all
from memtrial.replay.workers import open_workers
from memtrial.running.answering import Asked, act_all, answer_all, choose, with_dates
from memtrial.running.pricing import with_price_and_tokenizer
from memtrial.running.progress import Bars
from memtrial.running.prompts import Prompts
from memtrial.running.replacements import replacements
from memtrial.running.retiming import code_digest
from memtrial.running.staging import stage_corpus
from memtrial.schema.manifest import CorpusInfo, Manifest, digest
from memtrial.schema.settings import Settings
from memtrial.scoring.before_after import choose_pair
from memtrial.scoring.summary import summarise
from memtrial.strategies.errors import MemtrialError


def execute(
    settings: Settings,
    folder: Path,
    *,
    fresh: bool,
    progress: bool,
    models_class: type[Models] = Models,
    spending: SpendingLimit | None = None,
) -> Path:
    """Returns where the run is: in `folder`, unless a strategy failed and a finished run was already there.

    Runs that are given the same `spending` share one limit.
    """
    for spec in settings.strategies:
        blueprint_of(spec)
    Prompts.of(settings)
    with open_attempt(folder, fresh=fresh) as attempt:
        return attempt.end(
            _run(settings, attempt, Bars(progress), partial(models_class, settings, spending=spending), fresh=fresh)
        )


def _run(
    settings: Settings, attempt: Attempt, bars: Bars, open_models: Callable[[Database], Models], *, fresh: bool
) -> Manifest:
    with (
        closing(Database(attempt.folder, writable=True)) as database,
        closing(Database(attempt.home, REPLIES, writable=True)) as replies,
        closing((models := open_models(replies)).store),
        ExitStack() as until_replayed,
    ):
        workers = until_replayed.enter_context(open_workers(settings))
        try:
            arms, sample, asked, manifest = _prepare(models, database, bars)
            attempt.begin(manifest)
            database.commit()
            database.keep_only([] if fresh else manifest.series)
            if settings.label_facts:
                _save_labels(attempt.home, database)
            elif fresh:
                replies.keep_only([])
            # The workers are gone before any clock starts.
            with until_replayed, bars.step("Replaying", manifest.corpus.dialogues * len(arms.all)) as advance:
                replay_all(arms, database, manifest, workers, advance)
            _measure(arms, sample, asked, database, manifest, bars)
        except CostLimit:
            if not models.spending.spent:
                raise MemtrialError(
                    "one request could cost more than --max-cost: --dry-run says how much to allow"
                ) from None
            raise MemtrialError(
                f"stopped after spending ${models.spending.spent:.4f}: going on could pass --max-cost. "
                "Repeat the command, without --fresh, to spend as much again on what is left."
            ) from None
        with bars.step("Scoring"):
            manifest.status = "finished" if arms.healthy == arms.all else "failed"
            write_summary(attempt.folder, summarise(manifest, database))
    return manifest


def _save_labels(folder: Path, database: Database) -> None:
    write_files(folder, {folder / LABELLED: b"".join(native_line(case) for _, case in database.cases())}, private=True)


def _prepare(models: Models, database: Database, bars: Bars) -> tuple[Arms, list[Sampled], Asked, Manifest]:
    settings = models.settings
    is_labelled = settings.label_facts or settings.label_topics
    with bars.step("Labelling the corpus" if is_labelled else "Reading the corpus") as advance:
        corpus = stage_corpus(settings, database, models.chat(), advance)
        settings = with_price_and_tokenizer(settings, (case for _, case in database.cases()))
        models.settings = settings = with_dates(settings, (case for _, case in database.cases()))
        asked = choose(database, settings, corpus)
    with bars.step("Loading the models"):
        arms = Arms(RunServices(models, corpus.language))
        for spec in settings.strategies:
            arms.add(spec, settings.budgets)
        for name in filter(None, (settings.chat_model, settings.judge)):
            models.get(name)
        sample = sample_probes(database, corpus.probes, settings, arms.shared.count_tokens)
        return arms, sample, asked, _plan(settings, corpus, arms, sample, asked)


def timed_by_reader(names: Sequence[str], settings: Settings) -> Sequence[str]:
    """The rows whose TTFT is measured."""
    return (choose_pair(names, settings.before, settings.after) if settings.timed_pair else None) or names


def _measure(
    arms: Arms, sample: list[Sampled], asked: Asked, database: Database, manifest: Manifest, bars: Bars
) -> None:
    settings = arms.shared.settings
    with bars.step("Timing", len(sample)) as advance:
        read = timed_by_reader([arm.name for arm in arms.all], settings)
        time_all(arms, sample, [*read, manifest.capped_buffer or ""], database, manifest, advance)
    if settings.concurrency:
        with bars.step("Under load", len(settings.concurrency) * len(arms.healthy)) as advance:
            load_all(arms, database, manifest, advance)
    requests = sum(map(len, asked.chosen.values()))
    if asked.actions:
        with bars.step("Acting", requests * (len(arms.healthy) + 1)) as advance:
            act_all(arms.shared.models, asked.chosen, database, manifest, advance)
    elif requests:
        with bars.step("Answering", requests * len(arms.healthy)) as advance:
            answer_all(arms.shared.models, asked.chosen, database, manifest, advance)


def _plan(settings: Settings, corpus: CorpusInfo, arms: Arms, sample: list[Sampled], asked: Asked) -> Manifest:
    run_services = arms.shared
    choose_pair([arm.name for arm in arms.all], settings.before, settings.after)
    reader = run_services.reader if sample or settings.concurrency or settings.answers else None
    manifest = Manifest(
        settings=settings.recorded(),
        corpus=corpus,
        arms=arms.all,
        models={**run_services.names, "reader": reader.about if reader else None},
        versions=provenance.versions(),
        machine=provenance.machine(),
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        sizes_series=digest(
            ["sizes", settings.dates, run_services.stamps["tokenizer"], provenance.own_code(), provenance.versions()]
        ),
        tariff=PriceTable(settings).tariff().model_dump(mode="json"),
    )
    if reader and "buffer" in settings.strategies and (cap := buffer_cap(reader, sample, run_services.count_tokens)):
        manifest.capped_buffer = f"buffer:tokens={cap}"
        arms.add(manifest.capped_buffer, [None])
        arms.all.sort(key=lambda arm: arm.name not in ("buffer", manifest.capped_buffer))
    manifest.code = code_digest(arms) if sample else ""
    # Timings are comparable only among the same arms, interleaved on the same machine.
    series = [(arm.name, arm.series) for arm in arms.all]
    conditions = [
        manifest.models,
        stamped(settings.reader),
        manifest.machine,
        platform.node(),
        settings.base_url,
        manifest.settings["store"],
        settings.mode,
        settings.reply_tokens,
        replacements(settings),
    ]
    timed = [settings.timed, settings.timed_at, settings.timed_pair and [settings.before, settings.after]]
    manifest.timings_series = digest(["timings", corpus.hash, timed, series, conditions])
    manifest.load_series = digest(["load", corpus.hash, settings.concurrency, series, conditions])
    if settings.answers:
        how = [settings.answer_limit, asked.tokens, stamped(settings.judge or ""), prompts := Prompts.of(settings)]
        manifest.models |= {"reader_prompt": prompts.reader, "judge_prompt": settings.judge and prompts.judge}
        manifest.answers_series = digest(["answers", corpus.hash, how, series, conditions])
        manifest.judge_series = f"{manifest.answers_series}-judge"
    return manifest
