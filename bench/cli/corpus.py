"""`memtrial corpus`."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument

from memtrial.cli.options import with_flags
from memtrial.schema.options import CorpusOptions

app = typer.Typer(help="List, inspect and convert corpora.", no_args_is_help=True)

Corpus = Annotated[str, Argument(help="A corpus's name, a file or folder of logs, or a Hugging Face dataset.")]


@app.command("list")
def list_corpora() -> None:
    """List the built-in corpora."""
    from memtrial.report.listings import corpora_table
    from memtrial.report.render import print_tables

    print_tables([corpora_table()])


@app.command()
@with_flags(CorpusOptions)
def show(corpus: Corpus, **options: Any) -> None:
    """Show counts, lengths, languages, label coverage, and what was repaired or left out."""
    from memtrial.report.listings import describe
    from memtrial.report.render import print_tables
    from memtrial.schema.settings import Settings

    with _reading(corpus) as advance:
        table = describe(Settings.checked({"corpus": corpus, **options}), advance)
    print_tables([table])


@app.command()
@with_flags(CorpusOptions)
def convert(corpus: Corpus, target: Annotated[Path, Argument(help="The JSONL file to write.")], **options: Any) -> None:
    """Write a corpus in the native format, with its facts and topics."""
    from memtrial.corpora.convert import convert as convert_corpus
    from memtrial.report.render import console, safe_text
    from memtrial.schema.settings import Settings

    with _reading(corpus) as advance:
        report = convert_corpus(Settings.checked({"corpus": corpus, **options}), target, advance)
    console().print(safe_text(report), soft_wrap=True)


def _reading(corpus: str) -> AbstractContextManager[Callable[..., None]]:
    from memtrial.running.progress import Bars

    return Bars(shown=Path(corpus).is_dir()).step("Reading the corpus")
