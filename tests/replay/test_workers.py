"""--jobs and --scheduler, against real processes and a real Dask cluster on loopback."""

import json
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from helpers import cli, command, figures, only_in_ci

pytestmark = pytest.mark.slow

PLUGINS = """
import os, pathlib, time
from memtrial.strategies import Whole

class Signs:
    "Says which process ran it, and in a worker may wait to be killed."
    dialogues = 0
    def __init__(self):
        self.turns = []
    def observe(self, turn):
        if not self.turns:
            Signs.dialogues += 1
            pathlib.Path(f"ran-{os.getpid()}").touch()
            if Signs.dialogues == 2 and os.environ.get("STALL"):
                pathlib.Path("stalled").touch()
                time.sleep(300)
        self.turns.append(Whole(turn.id))
    def recall(self, query):
        return self.turns[-3:]

class Raises(Signs):
    def recall(self, query):
        yield 1 / 0

class Dies(Signs):
    def recall(self, query):
        os._exit(3)
"""
SPECS = ("buffer", "fusion", "random", "profile", "oracle", "plugins:Signs")
# A rival that an earlier test imported may have lent this process a vocabulary, which a worker would lack.
UNTIMED = ("run", "--reader", "none", "--timed", 0, "--limit", 3, "--tokenizer", "estimate")
RUN = (*UNTIMED, *(word for spec in SPECS for word in ("--strategy", spec)))


@pytest.fixture
def home(tmp_path, monkeypatch):
    (tmp_path / "plugins.py").write_text(PLUGINS)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(scope="module")
def serial(tmp_path_factory):
    folder = tmp_path_factory.mktemp("serial")
    (folder / "plugins.py").write_text(PLUGINS)
    assert cli(*RUN, "--out", "run", cwd=folder).returncode == 0
    return figures_in(folder / "run")


def figures_in(folder):
    return figures(json.loads(Path(folder, "summary.json").read_text()))


def wait_for(name):
    deadline = time.monotonic() + 120
    while not (Path(name).exists() and (name == "stalled" or Path(name).read_text().endswith("}"))):
        assert time.monotonic() < deadline, f"{name} never came"
        time.sleep(0.05)


@contextmanager
def started(arguments, **options):
    with subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def dask(*arguments, **options):
    on_loopback = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
    return started([sys.executable, "-m", "dask", *arguments, *on_loopback], **options)


def worker(address, **options):
    return dask("worker", address, "--no-nanny", "--nthreads", "1", **options)


@pytest.fixture
def scheduler(home):
    with dask("scheduler", "--port", "0", "--scheduler-file", "scheduler.json"):
        wait_for("scheduler.json")
        yield json.loads(Path("scheduler.json").read_text())["address"]


def test_jobs_give_the_figures_of_a_serial_run(home, serial):
    with started(command(*RUN, "--jobs", 2, "--out", "run")) as run:
        assert run.wait(300) == 0
    assert figures_in("run") == serial
    assert list(home.glob("ran-*")) and not Path(f"ran-{run.pid}").exists()


def test_a_failure_in_a_worker_reads_as_in_a_serial_run(home):
    alone, shared = (cli(*UNTIMED, "--strategy", "plugins:Raises", "--fresh", "--jobs", jobs) for jobs in (1, 2))
    assert (shared.returncode, shared.stderr.splitlines()[-1]) == (2, alone.stderr.splitlines()[-1])
    assert "ZeroDivisionError" in shared.stderr


def test_a_process_that_dies_is_a_message(home):
    run = cli(*UNTIMED, "--strategy", "plugins:Dies", "--jobs", 2)
    assert run.returncode == 2 and "a worker failed" in run.stderr and "Traceback" not in run.stderr


@only_in_ci
def test_a_script_without_a_main_guard_may_use_jobs_and_its_own_class(home):
    script = f"{PLUGINS}\nimport memtrial\n"
    script += "print(memtrial.run('support', ['window', Signs], reader='none', timed=0, limit=2, jobs=2).failures)"
    Path("script.py").write_text(script)
    assert subprocess.check_output([sys.executable, "script.py"], text=True) == "{}\n"


@only_in_ci
def test_a_cluster_gives_the_figures_of_a_serial_run_also_when_a_worker_is_killed(scheduler, serial, monkeypatch):
    with ExitStack() as stack:
        with monkeypatch.context() as patched:
            patched.setenv("STALL", "1")
            victim = stack.enter_context(worker(scheduler))
        run = stack.enter_context(started(command(*RUN, "--scheduler", scheduler, "--out", "killed")))
        wait_for("stalled")
        survivor = stack.enter_context(worker(scheduler))
        victim.kill()
        assert run.wait(300) == 0
        assert {path.name for path in Path().glob("ran-*")} == {f"ran-{victim.pid}", f"ran-{survivor.pid}"}

        stack.enter_context(worker(scheduler))
        assert cli(*RUN, "--scheduler", scheduler, "--out", "whole").returncode == 0
    assert figures_in("killed") == figures_in("whole") == serial


@only_in_ci
def test_a_worker_with_other_code_is_refused(scheduler, home):
    (elsewhere := home / "elsewhere").mkdir()
    (elsewhere / "plugins.py").write_text(PLUGINS.replace("-3:", "-4:"))
    with worker(scheduler, cwd=elsewhere):
        run = cli(*UNTIMED, "--strategy", "plugins:Signs", "--scheduler", scheduler)
    assert run.returncode == 2 and "a worker differs from this installation in the strategy's source" in run.stderr


def test_a_cluster_without_workers_or_a_scheduler_is_a_message(scheduler):
    idle = cli(*UNTIMED, "--scheduler", scheduler, "--timeout", 2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        absent = cli(*UNTIMED, "--scheduler", f"127.0.0.1:{closed.getsockname()[1]}", "--timeout", 1)
    assert (idle.returncode, absent.returncode) == (2, 2)
    assert "has had no worker for 2 s" in idle.stderr and "cannot reach a Dask scheduler" in absent.stderr
    assert "Traceback" not in idle.stderr + absent.stderr
