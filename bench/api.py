"""Starting a run from Python."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from memtrial.replay.runner import execute
from memtrial.results import Run
from memtrial.settings import Settings

Strategy = str | type


def run(
    corpus: str | Path = "support",
    strategies: Strategy | Sequence[Strategy] | None = None,
    *,
    budget: int | None = None,
    out: str | Path | None = None,
    fresh: bool = False,
    progress: bool = False,
    **options: Any,
) -> Run:
    """Measure strategies on a corpus, as `memtrial run` does; `options` are its flags, with `_` for `-`.

    A strategy is a SPEC or a class. One that fails is listed in `Run.failures`, and the others' results stay.
    """
    values = {"corpus": str(corpus), "budgets": [budget], **options}
    if strategies is not None:
        listed = [strategies] if isinstance(strategies, str | type) else strategies
        values["strategies"] = [f"{s.__module__}:{s.__qualname__}" if isinstance(s, type) else s for s in listed]
    settings = Settings.checked(values)
    folder = Path(out) if out is not None else Path("runs", re.sub(r"[^\w-]+", "-", Path(corpus).stem) or "run")
    execute(settings, folder, fresh=fresh, progress=progress)
    return Run(folder)
