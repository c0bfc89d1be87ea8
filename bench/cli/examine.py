"""Commands that read finished runs."""

import os
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import memtrial
from memtrial.cli.options import with_flags
from memtrial.schema import defaults
from memtrial.schema.options import Options

Folder = Annotated[Path, Argument(help="A run folder.")]
FolderOrSummary = Annotated[Path, Argument(help="A run folder, or its summary.json.")]
_MONTH = "Give the bill for a month of this many requests. [default: for 1,000 requests]"


def gate(
    folder: Folder,
    baseline: Annotated[Path, Option(help="The summary.json of an accepted run.")],
    config: Annotated[Path | None, Option(help="Tolerances and limits. [default: ./memtrial-gate.toml]")] = None,
    markdown: Annotated[Path | None, Option(help="Also write the verdict here, for a pull request.")] = None,
    junit: Annotated[Path | None, Option(help="Also write JUnit XML here.")] = None,
) -> None:
    """Compare a run with a baseline. Exit with 1 on a regression, and with 2 if it can't tell."""
    from memtrial.api import gate as api
    from memtrial.report import gate as formats
    from memtrial.report.render import print_tables

    for path in filter(None, (markdown, junit)):
        held = path.read_text(encoding="utf-8", errors="replace") if path.is_file() and not _is_shared(path) else ""
        if held.strip() and not formats.is_verdict(held):
            raise memtrial.MemtrialError(f"{path} holds more than a verdict of the gate: move it, or write elsewhere")
    try:
        verdict = api.gate(folder, baseline, config)
    except Exception as error:
        # A file left from an earlier pass must not stand for this run.
        _write(markdown, formats.error_markdown(str(error)))
        _write(junit, formats.error_junit(str(error)))
        raise
    print_tables([formats.gate_table(verdict)])
    _write(markdown, formats.gate_markdown(verdict))
    _write(junit, formats.gate_junit(verdict))
    raise typer.Exit(0 if verdict.passed else 1)


def _write(path: Path | None, text: str) -> None:
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a" if _is_shared(path) else "w", encoding="utf-8") as file:
            file.write(text)


def _is_shared(path: Path) -> bool:
    """Every command of a step adds to GitHub's summary."""
    return str(path) == os.environ.get("GITHUB_STEP_SUMMARY")


def report(
    folder: Folder,
    requests_per_month: Annotated[int | None, Option(help=_MONTH)] = None,
    out: Annotated[Path | None, Option(help="Where to write. [default: the run folder]")] = None,
    quote: Annotated[bool, Option("--quote", help="Quote your log's messages in the worst misses.")] = False,
) -> None:
    """Write report.html and report.md, which open with what to ship and what it saves."""
    page = memtrial.load(folder).report(requests_per_month=requests_per_month, out=out, quote=quote)
    typer.echo(f"Wrote {page} and {page.with_suffix('.md')}")


class _Limits(Options):
    min_recall: Annotated[float | str, "The least evidence recall, as 0.9 or 90%."] = defaults.MIN_RECALL
    max_repairs: Annotated[float | str | None, "The most calls that may need a repair. [default: 3%]"] = None
    max_stale: Annotated[float | str | None, "The most stale prompts. [default: 2%]"] = None
    max_p95_ms: Annotated[float | None, "The most TTFT p95, in milliseconds."] = None
    max_irrelevant: Annotated[float | str | None, "The most irrelevant context, as 0.1 or 10%."] = None
    max_prompt_tokens: Annotated[float | None, "The most prompt tokens per request."] = None
    by: Annotated[str, "Rank by bill (with prompt caching) or by tokens."] = "bill"
    requests_per_month: Annotated[int | None, _MONTH] = None


@with_flags(_Limits)
def recommend(run: FolderOrSummary, **limits: Any) -> None:
    """Name the cheapest configuration that meets your limits. Exit with 1 if none can be named."""
    from memtrial.decide import recommend as analysis
    from memtrial.replay.folder.files import read_summary
    from memtrial.report.render import console, safe_text

    chosen = analysis.recommend(read_summary(run), analysis.Needs.checked(limits))
    console().print(safe_text(chosen.text), soft_wrap=True)
    raise typer.Exit(0 if chosen.strategy else 1)


def explain(
    folder: Folder,
    strategy: Annotated[str | None, Option(help="A row of the table. [default: the winner]")] = None,
    probe: Annotated[str | None, Option(help="A probe's id. [default: the worst miss]")] = None,
    full: Annotated[bool, Option("--full", help="Show every message and fact, whole.")] = False,
) -> None:
    """Show one probe's prompt, and what became of each fact."""
    memtrial.load(folder).explain(strategy, probe, full=full)


def compare(a: FolderOrSummary, b: FolderOrSummary) -> None:
    """Set two runs side by side."""
    from memtrial.replay.folder.files import read_summary
    from memtrial.report.compare import compare_runs
    from memtrial.report.render import print_tables

    print_tables([compare_runs(read_summary(a), read_summary(b))])


def kinds(
    folders: Annotated[list[Path], Argument(help="One run folder or several.")],
    figure: Annotated[str, Option(help="recall, f1 or judged.")] = "recall",
    latex: Annotated[bool, Option("--latex", help="Print it as LaTeX.")] = False,
) -> None:
    """Show strategies by kind of question, with counts and intervals."""
    from memtrial.report.render import print_tables

    table = memtrial.by_kind(*folders, figure=figure)
    if latex:
        typer.echo(table.to_latex())
    else:
        print_tables([table])


def lengths(
    folders: Annotated[list[Path], Argument(help="Run folders that differ in --visits.")],
    plot: Annotated[Path | None, Option(help="Also save the plot, as a .svg, .png or .pdf file.")] = None,
) -> None:
    """Show the before/after lines by length, and from which length each holds."""
    from memtrial.report.render import print_tables

    print_tables([memtrial.by_length(*folders)])
    if plot:
        typer.echo(f"Wrote {memtrial.plot_by_length(*folders).save(plot)}")


def export(
    folder: Folder,
    format: Annotated[str, Option(help="csv or parquet.")] = "csv",
    out: Annotated[Path | None, Option(help="Where to write. [default: the run folder]")] = None,
) -> None:
    """Write a run's summary, probes and timings as tidy tables."""
    typer.echo(f"Wrote {', '.join(map(str, memtrial.load(folder).export(format, out)))}")
