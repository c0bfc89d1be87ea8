"""Commands that measure."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from memtrial.cli.options import RUN_OPTIONS, comma_separated, with_options

if TYPE_CHECKING:
    from memtrial.api.results import Run


@with_options(RUN_OPTIONS)
def run(
    budget: Annotated[int | None, Option(help="Memory tokens for each strategy, buffer aside.")] = None, **options: Any
) -> None:
    """Measure strategies on a corpus and print the before/after table."""
    from memtrial.api import runs as api

    _start(api.run_options(strategies=options.pop("strategy", None), budget=budget, **options))


@with_options(RUN_OPTIONS)
def sweep(
    experiment: Annotated[Path | None, Argument(help="A TOML file of options. Flags override it.")] = None,
    budget: Annotated[list[str] | None, Option(help="Budgets such as 250,500,1000; repeatable.")] = None,
    **options: Any,
) -> None:
    """Measure budgets and parameter grids, such as 'window:messages=4|8', in one run."""
    from memtrial.api import runs as api

    budgets: Any = budget and comma_separated(budget)
    specs = options.pop("strategy", None)
    _start(api.sweep_options(strategies=specs, budgets=budgets, experiment=experiment, **options), "-sweep")


def _start(options: dict[str, Any], suffix: str = "") -> None:
    from memtrial.api import runs as api
    from memtrial.replay.folder.attempt import ATTEMPT
    from memtrial.replay.folder.ownership import EARLIER
    from memtrial.report.render import print_tables
    from memtrial.running.dry_run import estimate
    from memtrial.schema.settings import Settings
    from memtrial.strategies.errors import MemtrialError

    if options.pop("dry_run", False):
        settings = Settings.checked({name: value for name, value in options.items() if name not in ("out", "fresh")})
        print_tables([estimate(settings, progress=True)])
        return
    finished = api.start({**options, "progress": True}, suffix)
    finished.show()
    reused = " Unchanged work was reused; --fresh measures it again." if finished._manifest.reused else ""
    typer.echo(f"\nThe run is in {finished.folder}.{reused}")
    if (finished.folder / EARLIER).is_dir():
        typer.echo(f"The runs before it are in {finished.folder / EARLIER}.")
    if finished.folder.name == ATTEMPT:
        typer.echo(f"It failed, so the finished run in {finished.folder.parent} stays as it was.")
    if finished.failures:
        raise MemtrialError("\n".join(f"strategy {name} failed {why}" for name, why in finished.failures.items()))
    if _every_request_failed(finished):
        cause = next((f" ({row.first_error})" for row in finished.figures.rows if row.first_error), "")
        raise MemtrialError(f"every request to the reader failed{cause}; the same command asks them again")


def _every_request_failed(finished: "Run") -> bool:
    figures = finished.figures
    if not figures.answers and not any(row.failed_requests for row in figures.rows):
        return False
    frames = [finished.timings, finished.answers] if figures.answers else [finished.timings]
    return {status for frame in frames for status in frame.get("status", ())} == {"failed"}


def strategies() -> None:
    """List the registered strategies and their parameters."""
    from memtrial.report.listings import strategy_tables
    from memtrial.report.render import print_tables

    print_tables(strategy_tables())
