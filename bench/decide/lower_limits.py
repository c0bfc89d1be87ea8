"""What a lower limit on recall would save, judged by the candidates that `tune` tried."""

from collections.abc import Iterator, Sequence

from memtrial.decide.shipping import LEAST_SAVING, Limits
from memtrial.decide.trials import Trial
from memtrial.schema.defaults import is_control
from memtrial.schema.summary import Summary, rows_by_name
from memtrial.schema.table import counted

_LIMITS = (0.99, 0.98, 0.95, 0.9, 0.85, 0.8, 0.7, 0.6, 0.5)


def name_of(trial: Trial) -> str:
    return trial.strategy + f" @{trial.budget}" * bool(trial.budget)


class Tried:
    """The candidates of the search that made this summary's decision. A run that is no search has none."""

    def __init__(self, summary: Summary, trials: Sequence[Trial]) -> None:
        self.summary, decision = summary, summary.decision
        self.trials = [t for t in trials if decision and None not in (t.evidence_recall, t.bill_change) and not t.error]
        self.min_recall = decision.min_recall if decision else 0
        row = rows_by_name(summary).get(decision.name or "") if decision else None
        won = row and (row.strategy, summary.settings["budgets"][0])
        self.chosen = next((trial for trial in self.trials if (trial.strategy, trial.budget) == won), None)

    def under_lower_limits(self) -> Iterator[tuple[float, Trial]]:
        """Each round limit that lowers the bill further, with the cheapest candidate that it lets in."""
        shippable = [trial for trial in self.trials if not is_control(trial.strategy)]
        # What the present limit lets in, chosen or not, is no gain of a lower one.
        best = min([0, *(_change(trial) for trial in shippable if _meets(trial, self.min_recall))])
        for limit in (limit for limit in _LIMITS if limit < self.min_recall):
            cheapest = min((trial for trial in shippable if _meets(trial, limit)), key=_change, default=None)
            if cheapest and _change(cheapest) <= best - LEAST_SAVING:
                best = _change(cheapest)
                yield limit, cheapest

    def in_words(self) -> str:
        if nearest := next(self.under_lower_limits(), None):
            limit, trial = nearest
            return (
                f"With --min-recall {limit:.0%}, {name_of(trial)} might cut the bill by {-_change(trial):.0%}, as it "
                f"did on {counted(trial.dialogues, 'dialogue')} of the search. Run tune with that limit to check."
            )
        if self.chosen or not self.trials or self.min_recall <= _LIMITS[-1]:
            return ""
        return f"A lower limit on recall would not help: down to {_LIMITS[-1]:.0%}, it lets in nothing cheaper."


def _meets(trial: Trial, min_recall: float) -> bool:
    limits = Limits(min_recall)
    is_harmless = (trial.repair_calls or 0) <= limits.most_repairs and (trial.stale_prompts or 0) <= limits.most_stale
    return is_harmless and (trial.evidence_recall or 0) >= min_recall


def _change(trial: Trial) -> float:
    return trial.bill_change or 0
