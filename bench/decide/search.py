"""Successive halving: every candidate on a few dialogues, and ever fewer on ever more."""

import shutil
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from memtrial.corpora.convert import convert
from memtrial.corpora.corpus import open_corpus
from memtrial.corpora.native import native_line
from memtrial.decide.candidates import Candidate, Measured, finalists, is_ruled_out, not_hopeless, survivors
from memtrial.decide.shipping import Limits
from memtrial.decide.trials import Trial
from memtrial.logs.reader import Advance
from memtrial.replay.folder.database import RECORDS, REPLIES
from memtrial.replay.folder.files import read_summary
from memtrial.replay.models.spending import SpendingLimit
from memtrial.replay.player import blueprint_of, start_player
from memtrial.running.pricing import with_price_and_tokenizer
from memtrial.running.progress import Bars
from memtrial.running.runner import execute
from memtrial.schema.dialogue import Case
from memtrial.schema.manifest import digest
from memtrial.schema.options import ReplayOptions, options_of
from memtrial.schema.row import Row
from memtrial.schema.settings import Settings
from memtrial.schema.table import counted, percent
from memtrial.scoring.calls import transcript_of
from memtrial.strategies import Services
from memtrial.strategies.errors import MemtrialError
from memtrial.strategies.text.tokenizers import load_tokenizer

FOLDER = ".memtrial-search"
_CORPUS = "corpus.jsonl"
_MOST_DIALOGUES = 400
_FIRST_ROUND_DIALOGUES = 4
_FIRST_ROUND_PROBES = 150
_GROWTH = 3


@dataclass
class Survey:
    """What one reading of the search half shows."""

    dialogues: int = 0
    probes: int = 0
    probes_with_facts: int = 0
    derived_facts: bool = False
    model_labelled: bool = False
    calls: int = 0
    loop_calls: int = 0
    history_tokens: float = 0
    """Of the whole history, at the average call."""


def survey(settings: Settings, folder: Path, advance: Advance) -> tuple[Settings, Survey]:
    """Chooses all rounds' price and tokenizer, and copies the search half so that no round reads the log again."""
    found, half = Survey(), settings.model_copy(update={"part": "search", "limit": settings.limit or _MOST_DIALOGUES})
    folder.mkdir(parents=True, exist_ok=True)
    (copy := folder / _CORPUS).unlink(missing_ok=True)
    convert(half, copy, advance)
    if not copy.stat().st_size:  # The log's only dialogue is held back.
        return with_price_and_tokenizer(settings), found
    settings, transcript, tokens = with_price_and_tokenizer(settings, _cases(copy)), "", 0
    for case in _cases(copy):
        # A run's `limit` counts transcripts, however many stretches each has.
        found.dialogues += not transcript or transcript != case.dialogue.transcript
        transcript = case.dialogue.transcript
        found.probes += len(case.dialogue.probes)
        found.probes_with_facts += sum(bool(labels.facts) for labels in case.labels.values())
        found.derived_facts |= "derived facts" in case.marks
        found.model_labelled |= "model-labelled facts" in case.marks
        answered = [before.role for before, turn in pairwise(case.dialogue.turns) if turn.role == "assistant"]
        found.calls, found.loop_calls = found.calls + len(answered), found.loop_calls + answered.count("tool")
        services = Services(load_tokenizer(settings.tokenizer_name), dates=settings.dates)
        whole = start_player("buffer", blueprint_of("buffer"), services, case)
        tokens += sum(whole.record(probe).context.tokens for probe in case.dialogue.probes)
    found.history_tokens = tokens / max(1, found.probes)
    return settings, found


def _cases(corpus: Path, limit: int | None = None, seed: int = 0) -> Iterable[Case]:
    return open_corpus(Settings(corpus=str(corpus), limit=limit, seed=seed)).cases


@dataclass(frozen=True)
class _Round:
    folder: Path
    """It holds the round's dialogues and its runs."""
    dialogues: int
    is_screening: bool = False


class Search:
    def __init__(
        self,
        settings: Settings,
        folder: Path,
        found: Survey,
        limits: Limits,
        deadline: float,
        spending: SpendingLimit,
        bars: Bars,
    ) -> None:
        self._values = {name: getattr(settings, name) for name in (*options_of(ReplayOptions), "priced_by_log")}
        self._timed = settings.timed
        self._seed = settings.seed
        self._folder = folder
        self._found = found
        self._limits = limits
        self._deadline = deadline
        self._spending = spending
        self._bars = bars
        self._failed: set[str] = set()
        self._last_runs: dict[str, Path] = {}
        self.dialogues = 0
        """Those on which the result was measured."""
        self.out_of_time = False
        self.trials: dict[Candidate, Trial] = {}

    def run(self, candidates: Sequence[Candidate]) -> Measured:
        best: Measured = {}
        for this in self._rounds():
            title = f"Trying {counted(len(candidates), 'configuration')} on {counted(this.dialogues, 'dialogue')}"
            with self._bars.step(title, len(candidates)) as advance:
                self._show_leader(best)
                measured = self._round(candidates, this, advance)
            if not self.out_of_time and all(errors := [row.error for row in measured.values()]):
                raise MemtrialError(f"every configuration that was left failed, such as with: {errors[0]}")
            if not (self.out_of_time and best):
                best, self.dialogues = measured, this.dialogues
            candidates = (not_hopeless if this.is_screening else survivors)(measured, self._limits)
            if self.out_of_time or not candidates:
                break
        return best

    def _rounds(self) -> Iterator[_Round]:
        total, probes = self._found.dialogues, self._found.probes
        size = max(_FIRST_ROUND_DIALOGUES, round(_FIRST_ROUND_PROBES * total / probes))
        if size * probes / total > 1.5 * _FIRST_ROUND_PROBES:
            # Long dialogues make a first round costly, and one is enough to show that most candidates have no chance.
            yield _Round(self._holding("longest", _longest(list(self._sample(size)))), 1, is_screening=True)
        while size * 1.5 <= total:
            yield _Round(self._holding(str(size), self._sample(size)), size)
            size *= _GROWTH
        yield _Round(self._folder, total)

    def _sample(self, size: int) -> Iterable[Case]:
        return _cases(self._folder / _CORPUS, size, self._seed)

    def _holding(self, name: str, cases: Iterable[Case]) -> Path:
        (folder := self._folder / name).mkdir(exist_ok=True)
        with (folder / _CORPUS).open("wb") as file:
            file.writelines(map(native_line, cases))
        return folder

    def _round(self, candidates: Sequence[Candidate], this: _Round, advance: Callable[[int], None]) -> Measured:
        groups: dict[tuple[str, int | None], list[str]] = {}
        for spec, budget in candidates:
            groups.setdefault((spec.partition(":")[0], budget), []).append(spec)
        measured: dict[Candidate, Row] = {}
        for (strategy, budget), listed in groups.items():
            if time.monotonic() > self._deadline:
                self.out_of_time = True
                break
            tried = [Candidate(spec, budget) for spec in listed]
            if this.is_screening:
                tried = [candidate for candidate in tried if not is_ruled_out(candidate, measured, self._limits)]
            if tried:
                rows = self._measure([spec for spec, _ in tried], budget, this, digest([strategy, budget]))
                measured |= {candidate: rows[candidate.spec] for candidate in tried}
                self._record(tried, measured, this)
                self._show_leader(measured)
            advance(len(listed))
        return measured

    def _record(self, tried: Sequence[Candidate], measured: Measured, this: _Round) -> None:
        for candidate in tried:
            row = measured[candidate]
            self.trials[candidate] = Trial.of(row, candidate.budget, this.dialogues)
            if row.error and candidate.spec not in self._failed:
                self._failed.add(candidate.spec)
                self._bars.say(f"{candidate.spec} failed, and is left out: {row.error}")

    def _show_leader(self, measured: Measured) -> None:
        leader = "none saves within the limits" if measured else "none yet"
        if chosen := finalists(measured, self._limits):
            (spec, budget), row = chosen[0], measured[chosen[0]]
            name = spec if budget is None else f"{spec} @{budget}"
            leader = f"{name} saves {percent(-(row.bill_change or 0))}, with recall of {percent(row.evidence_recall)}"
        self._bars.note(f"Best so far: {leader}")

    def _measure(self, specs: list[str], budget: int | None, this: _Round, name: str) -> dict[str, Row]:
        """A run of its own, so that a search that is started again reuses it."""
        timed = self._timed if this.folder == self._folder else 0
        chosen = {"strategies": ["buffer", *specs], "budgets": [budget], "timed": timed}
        settings = Settings.checked({**self._values, "corpus": str(this.folder / _CORPUS), **chosen})
        folder = this.folder / name
        if name in self._last_runs and not folder.exists():
            _start_from(self._last_runs[name], folder)
        self._last_runs[name] = execute(settings, folder, fresh=False, progress=False, spending=self._spending)
        return {row.strategy: row for row in read_summary(self._last_runs[name]).rows}


def _longest(cases: Sequence[Case]) -> list[Case]:
    """The transcript that sends the most turns: it weighs most in the bill, and a memory has most to save there."""
    sent: Counter[str] = Counter()
    for case in cases:
        sent[transcript_of(case.dialogue)] += sum(probe.at for probe in case.dialogue.probes)
    return [case for case in cases if transcript_of(case.dialogue) == sent.most_common(1)[0][0]]


def _start_from(earlier: Path, folder: Path) -> None:
    """A round's dialogues include those of the round before, so only the new ones need to be replayed."""
    (draft := folder.with_suffix(".part")).mkdir(exist_ok=True)
    for name in (RECORDS, REPLIES):
        if (earlier / name).exists():
            shutil.copyfile(earlier / name, draft / name)
    draft.rename(folder)
