"""Commands that measure."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

import memtrial
from memtrial.cli.options import with_flags
from memtrial.schema.options import RunArguments, SweepArguments, TuneArguments

if TYPE_CHECKING:
    from memtrial.api.results import Run

DryRun = Annotated[bool, Option("--dry-run", help="Only estimate requests, tokens and money.")]


@with_flags(TuneArguments)
def tune(**options: Any) -> None:
    """Find what to ship: the lowest bill within the limits, checked on dialogues that the search never saw."""
    from memtrial.decide.gate_files import next_steps
    from memtrial.report.render import console, safe_text

    run = memtrial.tune(progress=True, **options)
    console().print(safe_text(f"\n{run.decision.text}"), soft_wrap=True)
    typer.echo(f"\nThe report is {run.report()}.")
    if (decision := run.figures.decision) and decision.name not in (None, "buffer"):
        typer.echo(next_steps(run.folder, run.figures))


@with_flags(RunArguments)
def run(dry_run: DryRun = False, **options: Any) -> None:
    """Measure strategies on a corpus and print the before/after table."""
    from memtrial.api.runs import run_values

    if dry_run:
        _estimate(run_values(**options))
    else:
        _show(memtrial.run(progress=True, **options))


@with_flags(SweepArguments)
def sweep(
    experiment: Annotated[Path | None, Argument(help="A TOML file of options. Flags override it.")] = None,
    dry_run: DryRun = False,
    **options: Any,
) -> None:
    """Measure budgets and parameter grids, such as 'window:messages=4|8', in one run."""
    from memtrial.api.runs import sweep_values

    options["experiment"] = experiment
    if dry_run:
        _estimate(sweep_values(**options))
    else:
        _show(memtrial.sweep(progress=True, **options))


def _estimate(values: dict[str, Any]) -> None:
    from memtrial.api.runs import settings_of
    from memtrial.report.render import print_tables
    from memtrial.running.dry_run import estimate

    print_tables([estimate(settings_of(values), progress=True)])


def _show(finished: "Run") -> None:
    from memtrial.replay.folder.attempt import ATTEMPT
    from memtrial.replay.folder.ownership import EARLIER, LABELLED
    from memtrial.strategies.errors import MemtrialError

    finished.show()
    reused = " Unchanged work was reused; --fresh measures it again." if finished._manifest.reused else ""
    typer.echo(f"\nThe run is in {finished.folder}.{reused}")
    if finished.figures.settings.get("label_facts"):
        typer.echo(f"The labels are in {finished.folder / LABELLED}. Give that file to --corpus: it needs no key.")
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
