"""Commands that measure."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from memtrial import defaults

if TYPE_CHECKING:
    from memtrial.results import Run


def run(
    context: typer.Context,
    corpus: Annotated[str, Option(help="A corpus's name.")] = "support",
    strategy: Annotated[
        list[str] | None, Option(help="A SPEC such as window:messages=4; repeatable. [default: all, with controls]")
    ] = None,
    budget: Annotated[int | None, Option(help="Memory tokens for each strategy, buffer aside.")] = None,
    limit: Annotated[int | None, Option(help="Use a seeded sample of this many dialogues.")] = None,
    tokenizer: Annotated[
        str | None, Option(help="A hub id, folder or tiktoken encoding. [default: the reader's]")
    ] = None,
    reader: Annotated[str, Option(help="A hub id or folder; none for no LLM.")] = defaults.READER,
    embedder: Annotated[str | None, Option(help="A sentence-transformers id or folder. [default: by language]")] = None,
    chat_model: Annotated[str | None, Option(help="The model that strategies call. [default: the reader]")] = None,
    timed: Annotated[int, Option(help="How many probes to time.")] = defaults.TIMED_PROBES,
    repeat_rate: Annotated[float, Option(help="The share of questions that are asked twice.")] = 0.0,
    seed: Annotated[int, Option(help="Seeds every sample, and the synthetic corpus.")] = 0,
    before: Annotated[str | None, Option(help="The strategy to compare against. [default: buffer]")] = None,
    after: Annotated[str | None, Option(help="The strategy to compare. [default: fusion]")] = None,
    out: Annotated[Path | None, Option(help="The run folder. [default: runs/CORPUS]")] = None,
    fresh: Annotated[bool, Option("--fresh", help="Measure again what the folder already holds.")] = False,
) -> None:
    """Measure strategies on a corpus and print the before/after table."""
    from memtrial import api

    options = dict(context.params)
    finish(api.run(strategies=options.pop("strategy") or None, progress=True, **options))


def finish(finished: "Run") -> None:
    from memtrial.strategies.core.errors import MemtrialError

    finished.show()
    reused = " Unchanged work was reused; --fresh measures it again." if finished._manifest.reused else ""
    typer.echo(f"\nThe run is in {finished.folder}.{reused}")
    if finished.failures:
        raise MemtrialError("\n".join(f"strategy {name} failed {why}" for name, why in finished.failures.items()))


def strategies() -> None:
    """List the registered strategies and their parameters."""
    from memtrial.output.strategy_tables import strategy_tables
    from memtrial.output.terminal import print_tables

    print_tables(strategy_tables())
