"""Starting a run, a sweep or a search from Python."""

import re
from pathlib import Path
from typing import Any

from memtrial.api.results import Run
from memtrial.decide.tune import Goal, tune_into
from memtrial.replay.folder.attempt import announce_run
from memtrial.running.grids import expand_grid
from memtrial.running.runner import execute
from memtrial.schema import defaults
from memtrial.schema.labels import spec_of
from memtrial.schema.options import (
    OutputOptions,
    RunArguments,
    Strategies,
    SweepArguments,
    TuneArguments,
    options_of,
    takes_options,
)
from memtrial.schema.settings import Settings, read_toml
from memtrial.strategies.errors import MemtrialError


@takes_options(RunArguments)
def run(corpus: str | Path = defaults.CORPUS, strategies: Strategies = None, **options: Any) -> Run:
    """Measure strategies on a corpus, as `memtrial run` does. The keywords are its flags, with `_` for `-`.

    A strategy is a SPEC or a class. One that fails is listed in `Run.failures`, and the others' results stay.
    `labels={"Ours": Last}` says what tables and plots call a strategy.
    """
    return _start(run_values(corpus, strategies, **options))


@takes_options(SweepArguments)
def sweep(corpus: str | Path | None = None, strategies: Strategies = None, **options: Any) -> Run:
    """One run of every strategy under every budget. In a SPEC, `messages=4|8` stands for each of the values.

    Arguments override the `experiment` file's values.
    """
    if options.get("out"):
        announce_run(Path(options["out"]))
    return _start(sweep_values(corpus, strategies, **options), "-sweep")


@takes_options(TuneArguments)
def tune(corpus: str | Path, strategies: Strategies = None, **options: Any) -> Run:
    """Find the configuration with the lowest bill within the limits, as `memtrial tune` does.

    It searches on half of the dialogues for at most about `minutes`. The run that it returns is measured on the other
    half, and its `figures.decision` names the choice.
    """
    if refused := sorted(options.keys() - options_of(TuneArguments)):
        raise MemtrialError(f"tune has no option {refused[0]}")
    goal = Goal.checked({name: options.pop(name) for name in Goal.model_fields if name in options})
    untimed = {"timed": 0} if goal.max_p95_ms is None else {}
    settings = settings_of({"corpus": str(corpus), "reader": TuneArguments.reader, **untimed, **options})
    if goal.max_p95_ms and (settings.reader == "none" or not settings.timed):
        raise MemtrialError("a limit on TTFT needs --reader, and some timed probes")
    folder = _folder(options.get("out"), settings.corpus, "-tune")
    fresh, progress = options.get("fresh", False), options.get("progress", False)
    timed = settings.timed if "timed" in options else defaults.TIMED_PROBES
    tune_into(
        folder, settings, _specs(strategies).get("strategies"), goal, gate_timed=timed, fresh=fresh, progress=progress
    )
    return Run(folder)


def run_values(
    corpus: str | Path = defaults.CORPUS, strategies: Strategies = None, *, budget: int | None = None, **options: Any
) -> dict[str, Any]:
    return {"corpus": str(corpus), **_specs(strategies), "budgets": [budget], **options}


def sweep_values(corpus: str | Path | None = None, strategies: Strategies = None, **options: Any) -> dict[str, Any]:
    experiment, budgets = options.pop("experiment", None), options.pop("budgets", None)
    values = _read_experiment(Path(experiment)) if experiment else {}
    given = {"corpus": corpus and str(corpus), "budgets": budgets}
    values |= {key: value for key, value in given.items() if value} | _specs(strategies) | options
    typed = values.get("strategies", defaults.STRATEGIES + defaults.CONTROLS)
    values["strategies"] = [spec for pattern in typed for spec in expand_grid(pattern)]
    values.setdefault("budgets", defaults.SWEEP_BUDGETS if len(values["strategies"]) == len(typed) else [None])
    return values


def settings_of(values: dict[str, Any]) -> Settings:
    return Settings.checked({name: value for name, value in values.items() if name not in options_of(OutputOptions)})


def _read_experiment(path: Path) -> dict[str, Any]:
    values = {key.replace("-", "_"): value for key, value in read_toml(path).items()}
    # Labels are checked later, against the SPECs that a grid stands for.
    Settings.checked({key: value for key, value in values.items() if key not in ("out", "labels")}, str(path))
    return values


def _specs(strategies: Strategies) -> dict[str, list[str]]:
    if strategies is None:
        return {}
    listed = [strategies] if isinstance(strategies, str | type) else strategies
    return {"strategies": list(map(spec_of, listed))}


def _start(values: dict[str, Any], suffix: str = "") -> Run:
    announce_run(_folder(values.get("out"), str(values.get("corpus", defaults.CORPUS)), suffix))
    settings = settings_of(values)
    folder = _folder(values.get("out"), settings.corpus, suffix)
    return Run(execute(settings, folder, fresh=values.get("fresh", False), progress=values.get("progress", False)))


def _folder(out: str | Path | None, corpus: str, suffix: str) -> Path:
    return Path(out or Path("runs", (re.sub(r"[^\w-]+", "-", Path(corpus).stem) or "run") + suffix))
