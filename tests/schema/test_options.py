"""One declaration gives the flags, the keywords and the manifest."""

import inspect
import subprocess
import sys

import pytest
import typer

import memtrial
from memtrial.cli import app

QUICK = {"reader": "none", "tokenizer": "estimate", "timed": 0, "limit": 1}


@pytest.mark.parametrize("name", ["run", "sweep", "tune"])
def test_a_function_has_a_keyword_for_each_flag_of_its_command(name):
    flags = {parameter.name for parameter in typer.main.get_command(app).commands[name].params}
    assert set(inspect.signature(getattr(memtrial, name)).parameters) == flags - {"dry_run"} | {"progress"}


def test_a_run_records_every_option_that_its_figures_depend_on(tmp_path):
    recorded = memtrial.run("support", "buffer", roles=["Shopper=user"], out=tmp_path, **QUICK).figures.settings
    keywords = set(inspect.signature(memtrial.run).parameters)
    assert keywords - set(recorded) == {"out", "fresh", "progress", "jobs", "scheduler", "budget"}
    assert (recorded["roles"], recorded["budgets"]) == ({"Shopper": "user"}, [None])


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"limit": 0}, "limit: .*greater than 0"),
        ({"concurrency": "1,0"}, "concurrency.1: "),
        ({"zones": {"CST": "China"}}, r"give CST an offset such as \+08:00"),
        ({"judge": "openai:m@https://ann:secret@127.0.0.1/v1"}, "no credentials"),
        ({"limits": 1}, "limits: no such setting"),
    ],
)
def test_a_bad_value_is_named(tmp_path, options, problem):
    with pytest.raises(memtrial.MemtrialError, match=problem):
        memtrial.run(out=tmp_path, **options)


def test_help_imports_nothing_large():
    check = "import sys, memtrial.cli; sys.exit(any(name in sys.modules for name in ('numpy', 'pydantic')))"
    assert subprocess.run([sys.executable, "-P", "-c", check]).returncode == 0
