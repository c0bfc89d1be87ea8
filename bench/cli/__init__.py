"""The command line. It only parses and prints, and imports the harness late so that `--help` is quick."""

import argparse
import gc
import io
import sqlite3
import sys
from pathlib import Path

import typer

from memtrial.cli import audit, corpus, examine, measure, store
from memtrial.schema.inert import InertStream

app = typer.Typer(
    help="Which conversation-memory strategy to ship, what it saves and what it forgets.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (
    audit.audit,
    measure.tune,
    measure.run,
    measure.sweep,
    measure.strategies,
    examine.gate,
    examine.report,
    examine.recommend,
    examine.explain,
    examine.compare,
    examine.kinds,
    examine.lengths,
    examine.export,
):
    app.command()(command)
app.add_typer(corpus.app, name="corpus")
app.add_typer(store.app, name="store")


def _announce_a_run(words: list[str]) -> None:
    """A mistyped option ends a command before any of its code runs, and that is a failed run too."""
    if words[:1] not in (["run"], ["sweep"], ["tune"]) or {"--help", "--dry-run"} & set(words):
        return
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--out", nargs="?")
    if out := parser.parse_known_args(words)[0].out:
        from memtrial.replay.folder.attempt import announce_run

        announce_run(Path(out))


def main(words: list[str] | None = None) -> None:
    # A plugin in the current folder is found as `python -m` would find it, but shadows no library.
    sys.path.append(str(Path.cwd()))
    # A replay makes millions of small records and few cycles; at the default, collecting takes an eighth of its time.
    gc.set_threshold(50_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    sys.stdout, sys.stderr = InertStream(sys.stdout), InertStream(sys.stderr)
    try:
        _announce_a_run(sys.argv[1:] if words is None else words)
        app(words, prog_name="memtrial")
    except Exception as error:
        from memtrial.report.render import console, safe_text
        from memtrial.strategies.errors import MemtrialError

        if isinstance(error, MemtrialError | OSError | sqlite3.OperationalError):
            console(stderr=True).print(safe_text(f"error: {error}"), soft_wrap=True)
        else:
            sys.excepthook(*sys.exc_info())
        # Never 1, which tells CI that there was a regression.
        sys.exit(2)
