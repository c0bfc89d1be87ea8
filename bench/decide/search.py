"""Successive halving: every candidate on a few dialogues, and ever fewer on ever more."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from memtrial.corpora.convert import convert
from memtrial.corpora.corpus import open_corpus
from memtrial.decide.candidates import Candidate, Measured, survivors
from memtrial.decide.shipping import Limits
from memtrial.decide.trials import Trial
from memtrial.replay.folder.files import read_summary
from memtrial.replay.models.spending import SpendingLimit
from memtrial.running.pricing import with_price_and_tokenizer
from memtrial.running.runner import execute
from memtrial.schema.options import ReplayOptions, options_of
from memtrial.schema.settings import Settings
from memtrial.schema.summary import Row
from memtrial.strategies.errors import MemtrialError

FOLDER = ".memtrial-search"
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


def survey(settings: Settings, folder: Path) -> tuple[Settings, Survey]:
    """Chooses all rounds' price and tokenizer, and copies the search half so that no round reads the log again."""
    found, half = Survey(), settings.model_copy(update={"part": "search", "limit": settings.limit or _MOST_DIALOGUES})
    folder.mkdir(parents=True, exist_ok=True)
    (copy := folder / "corpus.jsonl").unlink(missing_ok=True)
    convert(half, copy)
    if not copy.stat().st_size:  # The log's only dialogue is held back.
        return with_price_and_tokenizer(settings), found
    transcript = ""
    for case in open_corpus(Settings(corpus=str(copy))).cases:
        # A run's `limit` counts transcripts, however many stretches each has.
        found.dialogues += not transcript or transcript != case.dialogue.transcript
        transcript = case.dialogue.transcript
        found.probes += len(case.dialogue.probes)
        found.probes_with_facts += sum(bool(labels.facts) for labels in case.labels.values())
    return with_price_and_tokenizer(settings, open_corpus(Settings(corpus=str(copy))).cases), found


class Search:
    def __init__(
        self,
        settings: Settings,
        folder: Path,
        found: Survey,
        limits: Limits,
        deadline: float,
        spending: SpendingLimit,
        say: Callable[[str], None],
    ) -> None:
        self._values = {name: getattr(settings, name) for name in (*options_of(ReplayOptions), "priced_by_log")}
        self._timed = settings.timed
        self._folder = folder
        self._found = found
        self._limits = limits
        self._deadline = deadline
        self._spending = spending
        self._say = say
        self._failed: set[str] = set()
        self.dialogues = 0
        """Those on which the result was measured."""
        self.out_of_time = False
        self.trials: dict[Candidate, Trial] = {}

    def history_tokens(self) -> float:
        return self._measure([], None, self._found.dialogues, "history", 0)["buffer"].memory_tokens or 0

    def run(self, candidates: Sequence[Candidate]) -> Measured:
        total = self._found.dialogues
        size = max(_FIRST_ROUND_DIALOGUES, round(_FIRST_ROUND_PROBES * total / self._found.probes))
        best: Measured = {}
        while candidates:
            size = total if size * 1.5 > total else size
            self._say(f"Trying {len(candidates)} configurations on {size} dialogues")
            measured = self._round(candidates, size, self._timed if size == total else 0)
            if not self.out_of_time and all(errors := [row.error for row in measured.values()]):
                raise MemtrialError(f"every configuration that was left failed, such as with: {errors[0]}")
            if not (self.out_of_time and best):
                best, self.dialogues = measured, size
            if self.out_of_time or size == total:
                break
            candidates, size = survivors(measured, self._limits), size * _GROWTH
        return best

    def _round(self, candidates: Sequence[Candidate], size: int, timed: int) -> Measured:
        groups: dict[tuple[str, int | None], list[str]] = {}
        for spec, budget in candidates:
            groups.setdefault((spec.partition(":")[0], budget), []).append(spec)
        measured: dict[Candidate, Row] = {}
        for number, ((_, budget), specs) in enumerate(groups.items()):
            if time.monotonic() > self._deadline:
                self.out_of_time = True
                break
            rows = self._measure(specs, budget, size, f"{size}-{number}", timed)
            measured |= {Candidate(spec, budget): rows[spec] for spec in specs}
            self.trials |= {Candidate(spec, budget): Trial.of(rows[spec], budget, size) for spec in specs}
            for spec in (spec for spec in specs if rows[spec].error and spec not in self._failed):
                self._failed.add(spec)
                self._say(f"{spec} failed, and is left out: {rows[spec].error}")
        return measured

    def _measure(self, specs: list[str], budget: int | None, size: int, name: str, timed: int) -> dict[str, Row]:
        """A run of its own, so that a search that is started again reuses it."""
        chosen = {"strategies": ["buffer", *specs], "budgets": [budget], "limit": size, "timed": timed}
        settings = Settings.checked({**self._values, "corpus": str(self._folder / "corpus.jsonl"), **chosen})
        folder = execute(settings, self._folder / name, fresh=False, progress=False, spending=self._spending)
        return {row.strategy: row for row in read_summary(folder).rows}
