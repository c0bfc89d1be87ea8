"""A run from start to end: read the corpus, replay, time, summarise."""

import platform
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path

from filelock import FileLock, Timeout

from memtrial.corpora.corpus import open_corpus
from memtrial.folder import manifest as manifest_file
from memtrial.folder.database import Database, digest
from memtrial.folder.files import SUMMARY, write_json
from memtrial.folder.manifest import CorpusInfo, Manifest
from memtrial.models.toolkit import Toolkit
from memtrial.output.progress import Bars
from memtrial.replay import provenance
from memtrial.replay.contexts import replay_all
from memtrial.replay.lineup import Lineup
from memtrial.replay.overflow import buffer_cap
from memtrial.replay.player import blueprint_of
from memtrial.replay.timing import Sampled, sample_probes, time_all
from memtrial.scoring.before_after import choose_pair
from memtrial.scoring.summary import summarise
from memtrial.settings import Settings
from memtrial.strategies.core.errors import MemtrialError
from memtrial.strategies.text.words import han_share


def execute(settings: Settings, folder: Path, *, fresh: bool, progress: bool) -> None:
    for spec in settings.strategies:
        blueprint_of(spec)
    bars = Bars(progress)
    with _claimed(folder), closing(Database(folder, writable=True)) as database:
        with bars.step("Reading the corpus"):
            corpus = _stage_corpus(settings, database)
        with bars.step("Loading the models"):
            lineup = Lineup(Toolkit(settings, corpus.language, database))
            for spec in settings.strategies:
                lineup.add(spec, settings.budgets)
            sample = sample_probes(database, corpus.probes, settings.timed, settings.seed)
            manifest = _plan(settings, corpus, lineup, sample)
        # All is checked: from here on the folder holds this run.
        (folder / SUMMARY).unlink(missing_ok=True)
        write_json(folder / manifest_file.FILE_NAME, manifest)
        database.commit()
        kept = [*(arm.series for arm in lineup.arms), manifest.sizes_series, manifest.timings_series, "completion"]
        database.keep_only([] if fresh else kept)

        with bars.step("Replaying", corpus.dialogues * len(lineup.arms)) as advance:
            replay_all(lineup, lineup.arms, database, manifest, advance)
        with bars.step("Timing", len(sample)) as advance:
            time_all(lineup, sample, database, manifest, advance)
        with bars.step("Scoring"):
            manifest.status = "finished" if lineup.healthy == lineup.arms else "failed"
            write_json(folder / SUMMARY, summarise(manifest, database))
            write_json(folder / manifest_file.FILE_NAME, manifest)


@contextmanager
def _claimed(folder: Path) -> Iterator[None]:
    lock = FileLock(folder / ".lock", timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise MemtrialError(f"another run is writing to {folder}: wait for it, or choose another --out") from None
    except OSError as error:
        raise MemtrialError(f"cannot write to {folder}: {error.strerror}") from None
    try:
        yield
    finally:
        lock.release()


def _stage_corpus(settings: Settings, database: Database) -> CorpusInfo:
    corpus = open_corpus(settings)
    corpus_hash = database.stage_cases(corpus.cases)
    counts = [probes for _, probes in database.probe_counts()]
    if not sum(counts):
        raise MemtrialError(f"{settings.corpus} has no user turn to measure")
    questions = (probe.query.text for _, case in islice(database.cases(), 200) for probe in case.dialogue.probes[:20])
    language = "zh" if han_share(" ".join(text[:500] for text in questions)) > 0.2 else "en"
    notes = dict(sorted(corpus.notes.items()))
    return CorpusInfo(
        corpus.name, corpus_hash, corpus.credit, corpus.synthetic, language, len(counts), sum(counts), notes
    )


def _plan(settings: Settings, corpus: CorpusInfo, lineup: Lineup, sample: list[Sampled]) -> Manifest:
    toolkit = lineup.toolkit
    choose_pair([arm.name for arm in lineup.arms], settings.before, settings.after)
    reader = toolkit.reader if sample else None
    manifest = Manifest(
        settings=settings.model_dump(mode="json"),
        corpus=corpus,
        arms=lineup.arms,
        models={**toolkit.names, "reader": reader.about if reader else None},
        versions=provenance.versions(),
        machine=provenance.machine(),
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        sizes_series=digest(["sizes", toolkit.names["tokenizer"], provenance.own_code(), provenance.versions()]),
    )
    if reader and "buffer" in settings.strategies and (cap := buffer_cap(reader, sample, toolkit.count_tokens)):
        manifest.capped_buffer = f"buffer:tokens={cap}"
        lineup.add(manifest.capped_buffer, [None])
        lineup.arms.sort(key=lambda arm: arm.name not in ("buffer", manifest.capped_buffer))
    # Timings are comparable only among the same arms, interleaved on the same machine.
    arms = [(arm.name, arm.series) for arm in lineup.arms]
    where = [manifest.models, manifest.machine, platform.node()]
    manifest.timings_series = digest(["timings", corpus.hash, settings.timed, arms, where])
    return manifest
