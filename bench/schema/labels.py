"""What a row is called in tables and plots. Files, frames and the gate go by its name, so a label changes no figure."""

from collections.abc import Mapping, Sequence

from memtrial.schema.masking import masked
from memtrial.schema.summary import Summary

_IN_A_NOTEBOOK = "__main__:"


def spec_of(strategy: str | type) -> str:
    return f"{strategy.__module__}:{strategy.__qualname__}" if isinstance(strategy, type) else strategy


def check_labels(labels: Mapping[str, str | type], specs: Sequence[str]) -> None:
    known, targets = list(map(masked, specs)), list(map(spec_of, labels.values()))
    for label, spec in zip(labels, targets, strict=True):
        if masked(spec) not in known:
            raise ValueError(f"{label!r} is for {masked(spec)!r}, but the strategies are {', '.join(known)}")
        if not label.strip() or (label in specs and label != spec):
            raise ValueError(f"{label!r} can't be a label, as it is empty or names another strategy")
    if len(set(targets)) < len(labels):
        raise ValueError("give each strategy one label")


class Labels:
    """From a row's name or SPEC to its label. The rows of a sweep keep their budget, as in `Ours @500`."""

    def __init__(self, summary: Summary) -> None:
        given = summary.settings.get("labels", {})
        specs = {masked(row.strategy) for row in summary.rows}
        short = {spec: spec.removeprefix(_IN_A_NOTEBOOK) for spec in specs}
        self._by_spec = {spec: label for spec, label in short.items() if label not in specs and label not in given}
        self._by_spec |= {masked(spec): masked(label) for label, spec in given.items()}

    def __call__(self, name: str) -> str:
        spec, at, budget = masked(name).partition(" @")
        return self._by_spec[spec] + at + budget if spec in self._by_spec else name
