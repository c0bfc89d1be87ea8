"""The tutorial's blocks run in order, and print what it shows."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import only_in_ci

pytestmark = pytest.mark.slow

PAGE = (Path(__file__).parents[2] / "docs/tutorial.md").read_text(encoding="utf-8")
FOREIGN = "from langchain.agents.middleware import ContextEditingMiddleware\nmemory = ContextEditingMiddleware()\n"


@only_in_ci
def test_the_tutorial_runs_as_written(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.syspath_prepend(tmp_path)
    names, printed, by_commands = {}, "", ""
    for language, code in re.findall(r"^```(\w*)\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE):
        if language == "python":
            exec(code, names)
            printed = capsys.readouterr().out
        elif language == "sh":
            done = subprocess.run(["sh", "-ec", code], capture_output=True, text=True, timeout=600)
            assert done.returncode == 0, done.stdout + done.stderr
            printed = done.stdout
            by_commands += printed
        elif language == "text":
            assert " ".join(code.split()) in " ".join(printed.split())
        else:
            assert language == "console", "only the installation is left unrun"
    del sys.modules["agent_memory"], sys.modules["my_agent"]
    bills = re.search(r"goes from US\$([\d.]+) .* to US\$([\d.]+):", by_commands).groups()
    shown = re.findall(r"about US\$(\d\.\d\d)", PAGE)
    assert list(map(float, bills)) == pytest.approx(list(map(float, shown)), abs=0.01)

    commands = re.findall(r"^# +(memtrial .*)", Path("runs/agent-tune/memtrial-gate.toml").read_text(), re.MULTILINE)
    assert len(commands) == 2

    def status():
        return subprocess.run(["sh", "-ec", "\n".join(commands)], capture_output=True, timeout=600).returncode

    assert status() == 0
    Path("agent_memory.py").write_text(FOREIGN)
    assert status() == 1
