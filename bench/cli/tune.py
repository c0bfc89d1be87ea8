"""The command that decides."""

from typing import Annotated, Any

import typer
from typer import Option

from memtrial.cli.options import CORPUS_OPTIONS, RUN_OPTIONS, with_options
from memtrial.schema import defaults

_SHARED = (
    "embedder", "chat_model", "base_url", "timed", "mode", "jobs", "price", "prices", "no_cache", "max_cost", "fresh",
)  # fmt: skip
_OPTIONS = {
    "strategy": (list[str], "A strategy to search, or a SPEC whose parameters then stay; repeatable. [default: all]"),
    **{name: option for name, option in CORPUS_OPTIONS.items() if name != "part"},
    **{name: RUN_OPTIONS[name] for name in _SHARED},
    "reader": (str, "The model to time, for --max-p95-ms. [default: none]"),
    "out": (RUN_OPTIONS["out"][0], "The folder for the report. [default: runs/CORPUS-tune]"),
}


@with_options(_OPTIONS)
def tune(
    corpus: Annotated[str, Option(help="A file or folder of logs, or a corpus's name.")],
    min_recall: Annotated[str, Option(help="The least evidence recall to accept.")] = f"{defaults.MIN_RECALL:.0%}",
    max_p95_ms: Annotated[float | None, Option(help="The longest TTFT to accept, at the 95th percentile.")] = None,
    minutes: Annotated[float | None, Option(help="Stop searching after about this long, ready to resume.")] = None,
    requests_per_month: Annotated[int | None, Option(help="Show the bill for so many model calls.")] = None,
    **options: Any,
) -> None:
    """Find what to ship: the lowest bill within the limits, checked on dialogues that the search never saw."""
    from memtrial.decide import gate_files
    from memtrial.decide import tune as api
    from memtrial.decide.recommend import decision_text
    from memtrial.report.render import console, safe_text

    goal: dict[str, Any] = {"min_recall": min_recall, "max_p95_ms": max_p95_ms, "minutes": minutes}
    specs = options.pop("strategy", None)
    run = api.tune(corpus, specs, requests_per_month=requests_per_month, progress=True, **goal, **options)
    console().print(safe_text(f"\n{decision_text(run.figures, requests_per_month)}"), soft_wrap=True)
    typer.echo(f"\nThe report is {run.report()}.")
    if (decision := run.figures.decision) and decision.name not in (None, "buffer"):
        typer.echo(gate_files.next_steps(run.folder, run.figures))
