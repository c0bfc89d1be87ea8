"""A finished run, opened from its folder."""

import os
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import structs

from memtrial.api.tables import Table, table_of
from memtrial.decide.lower_limits import Tried
from memtrial.decide.recommend import Needs, Recommendation, decide, recommend, recommendation
from memtrial.decide.trials import read_trials
from memtrial.replay.folder.database import Database
from memtrial.replay.folder.files import read_manifest, read_summary
from memtrial.report.bill_tables import bill_tables
from memtrial.report.endpoint_tables import answer_tables, cost_tables, load_tables
from memtrial.report.explain import Explanation, explain
from memtrial.report.kinds import FIGURES, kind_table, kind_tables
from memtrial.report.render import html, print_tables
from memtrial.report.run_tables import before_after_tables, run_tables, strategies_table
from memtrial.report.search_table import lower_limit_tables
from memtrial.schema.dialogue import Dialogue
from memtrial.schema.labels import Labels, check_labels
from memtrial.schema.manifest import Arm
from memtrial.schema.masking import Masker, masked
from memtrial.schema.settings import spec_among
from memtrial.schema.summary import Summary
from memtrial.scoring.actions import ScoredAction, scored_actions
from memtrial.scoring.answers import ScoredAnswer, scored_answers
from memtrial.scoring.before_after import comparisons_of
from memtrial.scoring.replayed import Replayed, all_replayed, all_timings, read_replayed
from memtrial.scoring.summary import summarise
from memtrial.strategies.errors import MemtrialError

if TYPE_CHECKING:
    from pandas import DataFrame

    from memtrial.report.figure import Plot
    from memtrial.report.plots.data import PlotData

_MISSES_IN_A_REPORT = 5
_QUOTING_COLUMNS = ("question", "answer", "gold", "reply", "recorded")


class Run:
    """A run's figures as tidy DataFrames, and the questions to ask of it. `strategy` is a row's name throughout."""

    def __init__(self, folder: str | Path, labels: Mapping[str, str | type] | None = None) -> None:
        self.folder = Path(folder)
        self._manifest = read_manifest(self.folder)
        self._summary = read_summary(self.folder)
        if labels is not None:
            self._summary = _labelled(self._summary, labels)
        self._label = Labels(self._summary)
        # A SPEC may hold a password. Rows go by their masked names, as in the frames.
        arms = [replace(arm, name=masked(arm.name)) for arm in self._manifest.arms if arm.error is None]
        self._arms = {arm.name: arm for arm in arms}

    def __repr__(self) -> str:
        return f"<Run of {len(self._manifest.arms)} strategies on {self._manifest.corpus.title}>"

    def _repr_html_(self) -> str:
        return html("tables.jinja", tables=run_tables(self._summary))

    @property
    def failures(self) -> dict[str, str]:
        """For each strategy that raised or broke the contract: where, and why."""
        return {arm.name: arm.error for arm in self._manifest.arms if arm.error}

    @property
    def figures(self) -> Summary:
        """All of `summary.json`, typed: `run.figures.rows[0].usd_cached`."""
        return self._summary

    @property
    def decision(self) -> Recommendation:
        """The report's decision: `tune`'s choice, or else what `recommend` says by default."""
        return recommendation(decide(self._summary, tried=self._tried))

    @cached_property
    def summary(self) -> "DataFrame":
        """One row for each strategy, with its `label`, and `_low` and `_high` columns for the 95% intervals."""
        from memtrial.scoring.frames import summary_frame

        frame = summary_frame(self._summary)
        return self._masked(frame.assign(label=frame["strategy"].map(self._label)))

    @cached_property
    def probes(self) -> "DataFrame":
        """One row for each strategy and probe."""
        from memtrial.scoring.frames import probes_frame

        return self._masked(probes_frame(self._replayed()))

    @cached_property
    def timings(self) -> "DataFrame":
        """One row for each timed request."""
        from memtrial.scoring.frames import timings_frame

        with closing(Database(self.folder)) as database:
            return self._masked(timings_frame(all_timings(self._manifest, database)))

    @cached_property
    def answers(self) -> "DataFrame":
        """One row for each answer of a run with `answers=True`, scored afresh from its stored text.

        On an agent's runs, the rows are its next actions.
        """
        from pandas import DataFrame

        with closing(Database(self.folder)) as database:
            if self._summary.answers and self._summary.answers.actions:
                frame = DataFrame(scored_actions(self._manifest, database), columns=ScoredAction._fields)
            else:
                frame = DataFrame(scored_answers(self._manifest, database), columns=ScoredAnswer._fields)
        return self._masked(frame)

    @cached_property
    def kinds(self) -> "DataFrame":
        """One row for each strategy, kind of question and figure, with its count and 95% interval."""
        from memtrial.scoring.frames import kinds_frame

        return self._masked(kinds_frame(self._with_kinds))

    def show(self) -> None:
        """Print the strategies' main figures, the before/after table and, for an agent's runs, the bill."""
        print_tables(run_tables(self._summary))

    def recommend(self, **limits: float | str) -> Recommendation:
        """The cheapest row within `min_recall` (0.98), `max_repairs`, `max_p95_ms` and `recommend`'s other limits.

        It ranks by the bill with prompt caching, or with `by="tokens"` by tokens.
        """
        return recommend(self._summary, Needs.checked(limits))

    def explain(self, strategy: str | None = None, probe: str | None = None, *, full: bool = False) -> None:
        """Print one prompt and the fate of its facts: by default, the winner's worst miss, shortened.

        `strategy` is a row's name or its label.
        """
        arm = self._arm(strategy)
        if probe is None and not (probe := next(iter(self._worst_misses(arm, 1)), None)):
            raise MemtrialError(f"{arm.name} lost no fact: name a probe, such as {self.probes['probe'].iloc[-1]}")
        explanation = replace(self._explanation(arm, probe), strategy=self._label(arm.name))
        title = self._manifest.corpus.title
        print_tables(explanation.tables(title) if full else explanation.brief_tables(title))

    def plot(self, name: str = "frontier") -> "Plot":
        """One of the report's plots. It shows itself in a notebook, has a matplotlib `figure`, and can `save`.

        `before_after` is that table, with the claim. `bill` is the bill against recall, `repairs` an agent's bill
        against the calls that need a repair, and `search` every candidate that `tune` tried.

        The others show one budget, the winner's if there is one: `frontier` (recall against tokens), `growth` (the
        prompt as the history grows), `recall_by_kind`, `recall_by_age`, `ttft` (where the time goes) and
        `cost_by_phase` (the prompt's tokens, and the strategy's own).
        """
        from memtrial.report.plots import PLOTS, draw

        if name not in PLOTS:
            raise MemtrialError(f"no plot {name!r}: choose from {', '.join(PLOTS)}")
        if (plot := draw(name, self._plot_data())) is None:
            raise MemtrialError(f"this run did not measure what the plot {name!r} shows")
        return plot

    def table(self, name: str = "strategies") -> Table:
        """One of the report's tables: `strategies`, `bill`, `repairs`, `before_after`, `load`, `answers`, `kinds`."""
        return table_of(self._with_kinds if name == "kinds" else self._summary, name)

    def report(
        self, *, requests_per_month: int | None = None, out: str | Path | None = None, quote: bool = False
    ) -> Path:
        """Write report.html, report.md and plots/, by default into the run's folder, and return the page's path.

        A report of your own log quotes its messages only with `quote`.
        """
        from memtrial.report.money_parts import money_parts
        from memtrial.report.page import Report, opening, said_once
        from memtrial.report.plots import PLOTS, draw

        folder, summary, arm = self._destination(out), self._summary, self._arm(None)
        advice = decide(summary, requests_per_month, self._tried)
        misses = [self._explanation(arm, probe) for probe in self._worst_misses(arm, _MISSES_IN_A_REPORT)]
        if not (quotes := quote or not self._manifest.corpus.is_users_own):
            misses = [miss.without_text() for miss in misses]
        priced = [self._arm(row.name) for row in (advice.baseline, advice.row) if row] or [arm]
        with closing(Database(self.folder)) as database:
            parts = {self._label(name): own for name, own in money_parts(self._manifest, database, priced).items()}
        # After a search that changes nothing, the run has one row, and no plot of its own has a rival to show.
        names = ["search"] if self._tried.trials and len(summary.rows) == 1 else PLOTS
        # A search opens with its choice.
        names = [name for name in names if name != "before_after" or not summary.decision]
        compared = before_after_tables(summary)
        lead = compared.pop(0) if compared and not summary.decision else None
        plots = {name: plot for name in names if (plot := draw(name, self._plot_data()))}
        tables = [
            *lower_limit_tables(self._tried),
            *(bill_tables(summary) or cost_tables(summary)),
            strategies_table(summary),
        ]
        tables += [*compared, *load_tables(summary), *answer_tables(summary), *kind_tables([self._with_kinds])]
        tables = list(said_once(advice, tables))
        start = opening(advice, misses, parts)
        return Report(self._manifest, self._label, lead, start, tables, plots, misses, quotes).write(folder)

    def export(self, format: str = "csv", out: str | Path | None = None) -> list[Path]:
        """Write the frames as `csv` or `parquet` files, by default into the run's folder."""
        from memtrial.report.exports import export_frames

        folder = self._destination(out)
        frames = {"summary": self.summary, "probes": self.probes, "timings": self.timings}
        frames |= {} if self.answers.empty else {"answers": self.answers}
        return export_frames(frames, folder, format)

    def _destination(self, out: str | Path | None) -> Path:
        folder = Path(out or self.folder)
        if folder.exists() and not os.access(folder, os.W_OK):
            raise MemtrialError(f"{folder} is read-only: name another folder with --out")
        return folder

    def _default_row(self) -> str:
        """The winner. The whole history loses nothing, so in its place it is the run's "after"."""
        winner = decide(self._summary).row
        if winner and winner.strategy != "buffer":
            return winner.name
        afters = [comparison.after for comparison in comparisons_of(self._summary)]
        return next(iter(afters or [name for name in self._arms if name != "buffer"]), "buffer")

    def _arm(self, name: str | None) -> Arm:
        if not self._arms:
            raise MemtrialError("every strategy of this run failed")
        name = masked(name or self._default_row())
        by_label = {self._label(own): arm for own, arm in self._arms.items()}
        if (arm := self._arms.get(name) or by_label.get(name)) is None:
            raise MemtrialError(f"the run has no results for {name!r}: choose from {', '.join(by_label)}")
        return arm

    @cached_property
    def _with_kinds(self) -> Summary:
        """A run that was stored without its figures by kind has them in its records."""
        if self._summary.kinds or not any(row.probes_with_facts for row in self._summary.rows):
            return self._summary
        with closing(Database(self.folder)) as database:
            return structs.replace(self._summary, kinds=summarise(self._manifest, database).kinds)

    @cached_property
    def _tried(self) -> Tried:
        return Tried(self._summary, read_trials(self.folder) if self._summary.decision else [])

    @cached_property
    def _mask(self) -> Masker:
        """Knows every key that the run's dialogues hold."""
        with closing(Database(self.folder)) as database:
            dialogues = (case.dialogue for _, case in database.cases())
            return Masker(text for dialogue in dialogues for text in _texts(dialogue))

    def _masked(self, frame: "DataFrame") -> "DataFrame":
        for column in frame.select_dtypes(exclude=["number", "bool"]):
            if texts := [text for text in frame[column].unique() if isinstance(text, str)]:
                mask = self._mask if column in _QUOTING_COLUMNS else masked
                frame[column] = frame[column].map({text: mask(text) for text in texts})
        return frame

    def _replayed(self) -> Iterator[Replayed]:
        with closing(Database(self.folder)) as database:
            yield from all_replayed(self._manifest, database)

    def _worst_misses(self, arm: Arm, limit: int) -> list[str]:
        from memtrial.scoring.frames import worst_misses

        return worst_misses(self.probes, arm.name, limit)

    def _explanation(self, arm: Arm, probe: str) -> Explanation:
        with closing(Database(self.folder)) as database:
            for key, case in database.cases():
                if found := next((own for own in case.labels if probe in (own, masked(own))), None):
                    return explain(read_replayed(self._manifest, database, arm, key, case), found, self._mask)
        raise MemtrialError(f"the run has no probe {probe!r}; `memtrial export` lists them in probes.csv")

    def _plot_data(self) -> "PlotData":
        from memtrial.report.plots.data import PlotData
        from memtrial.report.style import Look

        budgets = (self._arm(None).budget, None)
        detailed = [arm.name for arm in self._arms.values() if arm.budget in budgets]
        look = Look.of([replace(arm, name=masked(arm.name), spec=masked(arm.spec)) for arm in self._manifest.arms])
        title = masked(self._manifest.corpus.title)
        return PlotData(title, look, self._label, self.summary, self.probes, self.timings, detailed, self._tried)


def _labelled(summary: Summary, labels: Mapping[str, str | type]) -> Summary:
    known = list(dict.fromkeys(row.strategy for row in summary.rows))
    specs = {label: spec_among(strategy, known) for label, strategy in labels.items()}
    try:
        check_labels(specs, known)
    except ValueError as error:
        raise MemtrialError(str(error)) from None
    return structs.replace(summary, settings={**summary.settings, "labels": specs})


def _texts(dialogue: Dialogue) -> set[str]:
    turns = [*dialogue.turns, *(turn for probe in dialogue.probes for turn in probe.current)]
    return {dialogue.system, *dict(dialogue.later_systems).values(), dialogue.tools, *(turn.content for turn in turns)}


def load(folder: str | Path, labels: Mapping[str, str | type] | None = None) -> Run:
    """Open the run that `memtrial run --out folder` made.

    `labels`, such as `{"Last four": "window:messages=4"}`, replace the run's own in its tables and plots.
    """
    return Run(folder, labels)


def by_kind(*runs: Run | str | Path, figure: str = "recall") -> Table:
    """The strategies of these runs by kind of question, in one table. `figure` is `recall`, `f1` or `judged`."""
    if figure not in FIGURES:
        raise MemtrialError(f"no figure {figure!r}: choose from {', '.join(FIGURES)}")
    summaries = [_opened(run)._with_kinds for run in runs]
    if (table := kind_table(summaries, figure)) is None:
        how = {"recall": "a corpus with facts", "f1": "--answers", "judged": "--answers and --judge"}[figure]
        raise MemtrialError(f"none of these runs measured {figure}: that takes {how}")
    return Table(**vars(table))


def by_length(*runs: Run | str | Path) -> Table:
    """The before/after lines of runs that differ in `visits`, and from which length each line of the claim holds."""
    from memtrial.report.lengths import length_table

    return Table(**vars(length_table([_opened(run).figures for run in runs])))


def plot_by_length(*runs: Run | str | Path) -> "Plot":
    """The figures of `by_length` as a plot, with a panel for each line."""
    from memtrial.report.lengths import length_plot

    return length_plot([_opened(run).figures for run in runs])


def _opened(run: Run | str | Path) -> Run:
    return run if isinstance(run, Run) else Run(run)
