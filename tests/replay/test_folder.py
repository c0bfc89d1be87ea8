"""What a run may replace, and what it may reuse."""

import resource
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from helpers import cli, command, matrix

import memtrial
from memtrial.api.gate import gate
from memtrial.replay.models.reader import stamped
from memtrial.running import runner
from memtrial.strategies import Whole

OUTSIDE = {"turns": 2}
RUN = ["run", "--strategy", "buffer", "--reader", "none", "--timed", "0", "--out", "run"]


class Configured:
    def __init__(self):
        self.turns = []

    def observe(self, turn):
        self.turns.append(Whole(turn.id))

    def recall(self, query):
        return self.turns[-int(OUTSIDE["turns"]) :]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("run").mkdir()


def run(*strategies, start=memtrial.run, **options):
    return start(strategies=strategies or ["window"], reader="none", limit=1, timed=0, out="run", **options)


def files(*, hidden=False):
    found = [path for path in Path("run").rglob("*") if path.is_file()]
    return {path: path.read_bytes() for path in found if hidden or not path.parts[1].startswith((".", "replies"))}


@pytest.mark.parametrize("start", [memtrial.run, memtrial.sweep])
@pytest.mark.parametrize("name", ["manifest.json", "summary.json", "records.sqlite", "replies.sqlite", ".lock"])
def test_a_strangers_file_is_refused_and_nothing_is_written(name, start):
    if name.endswith("sqlite"):
        with closing(sqlite3.connect(f"run/{name}")) as database:
            database.execute("CREATE TABLE records (artist TEXT)")
    else:
        Path("run", name).write_text('{"schema": 1, "name": "my web app"}')
    before = files(hidden=True)
    with pytest.raises(memtrial.MemtrialError, match="not written by memtrial"):
        run(start=start)
    assert files(hidden=True) == before


def test_a_strangers_report_or_table_is_neither_overwritten_nor_deleted():
    Path("run/plots").mkdir()
    for name in ("report.md", "probes.csv", "plots/frontier.svg"):
        Path("run", name).write_text("mine")
    theirs = files()
    run()
    again = run()
    for write in (again.report, again.export):
        with pytest.raises(memtrial.MemtrialError, match="not written by memtrial"):
            write()
    assert theirs.items() <= files().items()
    assert cli("store", "bench", "sqlite:///store.db", "--out", "run/report.md").returncode == 2
    assert theirs.items() <= files().items()


def test_only_a_successful_run_replaces_a_finished_one_and_its_report(monkeypatch):
    first = run()
    for _ in range(2):
        first.report()
        first.export("csv")
        first.export("parquet")
    before = files()

    monkeypatch.setitem(OUTSIDE, "turns", "many")
    failed = run("buffer", Configured)
    assert failed.failures and failed.summary.memory_tokens[0] > 0
    assert files() == before
    with pytest.raises(memtrial.MemtrialError, match="failed or is unfinished"):
        gate(Path("run"), Path("run/summary.json"), None)

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(runner, "summarise", interrupt)
        run("none", fresh=True)
    assert files() == before and not memtrial.load("run").probes.empty

    resumed = run("none")
    assert (resumed.folder, resumed._manifest.reused, set(resumed.probes.strategy)) == (Path("run"), 1, {"none"})
    assert gate(Path("run"), Path("run/summary.json"), None).passed
    kept = {Path("run", path.relative_to("run/earlier/1")): data for path, data in files().items() if "1" in path.parts}
    assert kept == before and not memtrial.load("run/earlier/1").probes.empty


def test_a_run_that_repeats_the_figures_leaves_the_report_and_piles_nothing_up():
    run().report()
    run().report(), run(fresh=True)
    assert Path("run/report.md").exists() and not Path("run/earlier/1/summary.json").exists()


@pytest.mark.parametrize(("write", "name"), [("report", "report.md"), ("export", "probes.csv")])
def test_an_edited_report_or_export_is_kept(write, name):
    again = getattr(run(), write)
    again(), again()
    assert not Path("run/earlier").exists()
    with Path(f"run/{name}").open("a") as file:
        file.write("My own notes.")
    again()
    assert Path("run/earlier/1", name).read_bytes() == Path("run", name).read_bytes() + b"My own notes."


@pytest.mark.parametrize(
    "words",
    [["run", "--strategy", "gone:Plugin"], ["run", "--limit", "x"], ["run", "--corpus", "gone"], ["sweep", "x"]],
)
def test_the_gate_refuses_the_run_before_one_that_never_began(words):
    run()
    assert cli(*words, "--out", "run").returncode == 2
    for path in ("run", "run/summary.json"):
        with pytest.raises(memtrial.MemtrialError, match="failed or is unfinished"):
            memtrial.assert_no_regression(path, "run/summary.json")
    memtrial.assert_no_regression(run(), "run/summary.json")


@pytest.mark.slow
@pytest.mark.parametrize("words", matrix([RUN, ["report", "run"]], always=[RUN]))
def test_a_full_disk_gives_a_short_error_and_loses_nothing(words, monkeypatch):
    def fill_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, 40_000))

    run().report()
    before = files()
    # Python would leave a compiled module cut short at the limit, and no later process could import it.
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    done = subprocess.run(command(*words), capture_output=True, text=True, preexec_fn=fill_the_disk)
    assert done.returncode == 2 and "Free some space" in done.stderr and "Traceback" not in done.stderr
    assert files() == before


def test_a_plugin_is_measured_again_and_a_built_in_is_not(monkeypatch):
    small = run(Configured, "window").figures.rows[0].memory_tokens
    monkeypatch.setitem(OUTSIDE, "turns", 9)
    again = run(Configured, "window")
    assert again.figures.rows[0].memory_tokens > small and again._manifest.reused == 1


def test_a_model_in_a_folder_is_known_by_its_files():
    Path("run/weights").write_text("old")
    old = stamped("run")
    Path("run/weights").write_text("newer")
    assert stamped("run") != old and stamped("org/model") == "org/model"
