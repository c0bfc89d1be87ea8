"""Starting a run or a sweep from Python."""

import math
import re
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any, Unpack

from memtrial.api.results import Run
from memtrial.replay.folder.attempt import announce_run
from memtrial.running.options import Options
from memtrial.running.runner import execute
from memtrial.schema import defaults
from memtrial.schema.settings import Settings, read_toml
from memtrial.strategies.engine.registry import format_spec, parse_spec
from memtrial.strategies.errors import MemtrialError

LARGEST_GRID = 1000
Strategies = str | type | Sequence[str | type] | None


def read_experiment(path: Path) -> dict[str, Any]:
    values = {key.replace("-", "_"): value for key, value in read_toml(path).items()}
    Settings.checked({key: value for key, value in values.items() if key != "out"}, str(path))
    return values


def expand_grid(pattern: str) -> list[str]:
    """`decay:rate=0.8|0.9,turns=5|10` stands for four SPECs."""
    if "|" not in pattern:
        return [pattern]
    name, parameters = parse_spec(pattern)
    choices = [_alternatives(value) for value in parameters.values()]
    if math.prod(map(len, choices)) > LARGEST_GRID:
        raise MemtrialError(f"the grid {pattern!r} has more than {LARGEST_GRID:,} points")
    return [format_spec(name, dict(zip(parameters, values, strict=True))) for values in product(*choices)]


def _alternatives(value: str) -> list[str]:
    is_spec_with_a_grid = "=" in value.partition("|")[0]
    return expand_grid(value) if is_spec_with_a_grid else [choice.strip() for choice in value.split("|")]


def run(
    corpus: str | Path = "support",
    strategies: Strategies = None,
    *,
    budget: int | None = None,
    **options: Unpack[Options],
) -> Run:
    """Measure strategies on a corpus, as `memtrial run` does; `options` are its flags, with `_` for `-`.

    A strategy is a SPEC or a class. One that fails is listed in `Run.failures`, and the others' results stay.
    """
    return start(run_options(corpus, strategies, budget=budget, **options))


def run_options(
    corpus: str | Path = "support", strategies: Strategies = None, *, budget: int | None = None, **options: Any
) -> dict[str, Any]:
    return {"corpus": str(corpus), **_specs(strategies), "budgets": [budget], **options}


def sweep(
    corpus: str | Path | None = None,
    strategies: Strategies = None,
    *,
    budgets: Sequence[int | None] | None = None,
    experiment: str | Path | None = None,
    **options: Unpack[Options],
) -> Run:
    """One run of every strategy under every budget. In a SPEC, `messages=4|8` stands for each of the values.

    Arguments override the `experiment` file's values.
    """
    return start(sweep_options(corpus, strategies, budgets=budgets, experiment=experiment, **options), "-sweep")


def sweep_options(
    corpus: str | Path | None = None,
    strategies: Strategies = None,
    *,
    budgets: Sequence[int | None] | None = None,
    experiment: str | Path | None = None,
    **options: Any,
) -> dict[str, Any]:
    if options.get("out") and not options.get("dry_run"):
        announce_run(Path(options["out"]))
    values = read_experiment(Path(experiment)) if experiment else {}
    given = {"corpus": corpus and str(corpus), "budgets": budgets}
    values |= {key: value for key, value in given.items() if value} | _specs(strategies) | options
    typed = values.get("strategies", defaults.STRATEGIES + defaults.CONTROLS)
    values["strategies"] = [spec for pattern in typed for spec in expand_grid(pattern)]
    values.setdefault("budgets", defaults.SWEEP_BUDGETS if len(values["strategies"]) == len(typed) else [None])
    return values


def _specs(strategies: Strategies) -> dict[str, Any]:
    if strategies is None:
        return {}
    listed = [strategies] if isinstance(strategies, str | type) else strategies
    return {"strategies": [f"{s.__module__}:{s.__qualname__}" if isinstance(s, type) else s for s in listed]}


def start(values: dict[str, Any], suffix: str = "") -> Run:
    out, fresh, progress = values.pop("out", None), values.pop("fresh", False), values.pop("progress", False)
    announce_run(Path(out or _folder_for(str(values.get("corpus", Settings().corpus)), suffix)))
    settings = Settings.checked(values)
    folder = Path(out or default_folder(settings, suffix))
    return Run(execute(settings, folder, fresh=fresh, progress=progress))


def default_folder(settings: Settings, suffix: str) -> Path:
    return _folder_for(settings.corpus, suffix)


def _folder_for(corpus: str, suffix: str) -> Path:
    return Path("runs", (re.sub(r"[^\w-]+", "-", Path(corpus).stem) or "run") + suffix)
