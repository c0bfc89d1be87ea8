"""The rivals that `make peers` installs."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from importlib.util import find_spec
from pathlib import Path

import pytest
from helpers import chat, count_words, need, services

from memtrial.replay.contexts import measure_sizes
from memtrial.replay.peers.pydantic_harness import _Capability
from memtrial.replay.player import blueprint_of, replay, start_player
from memtrial.schema.dialogue import Case, Dialogue, Fact, Probe
from memtrial.scoring.recall import FactFinder
from memtrial.strategies import ToolCall, Turn

pytestmark = pytest.mark.slow

FILE = "\n".join(f"value_{n} = compute({n * 7919}, other_{n})" for n in range(60))
LOG = "\n".join(
    [*(f"INFO worker {n} handled item {n * 7919} in time" for n in range(200)), "ERROR cannot open gone_1.py"]
)
ROWS = json.dumps([{"id": n, "state": "open", "file": f"file_{n}.py"} for n in range(80)], indent=2)
UNDER_WATCH = """
import os, sys, threading

def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
        print("network", arguments)
        raise OSError("no network")

sys.addaudithook(refuse)
from test_outside_rivals import FILE, LOG, ROWS, loop, records_of

case = loop(("Read", FILE), ("Bash", LOG), ("Bash", ROWS), ("Read", FILE), ("Bash", "done"))
before = dict(os.environ)
for spec in sys.argv[1:]:
    assert records_of(spec, case)[-1].context.excerpts, spec
assert dict(os.environ) == before, os.environ.items() ^ before.items()
# A thread that outlived its call would no longer be told to stay offline.
assert not [thread for thread in threading.enumerate() if thread.daemon]
"""


@pytest.fixture(autouse=True)
def installed():
    modules = ("litellm", "headroom", "distil", "pydantic_ai_harness")
    need(all(map(find_spec, modules)), "the rivals are not installed: run make peers")


def loop(*steps):
    turns = list(chat("Fix it."))
    for n, (tool, result) in enumerate(steps):
        arguments = json.dumps({"file_path": "/src/app.py"} if tool == "Read" else {"command": f"make step_{n}"})
        turns.append(Turn(f"a{n}", "assistant", "", tool_calls=(ToolCall(f"c{n}", tool, arguments),)))
        turns.append(Turn(f"r{n}", "tool", result, tool_call_id=f"c{n}"))
    return case_of(tuple(turns))


def case_of(turns):
    calls = tuple(Probe(f"p{at}", at, turns[at : at + 2]) for at in range(1, len(turns), 2))
    return Case(Dialogue("d", turns, calls, "Be brief."), {})


def records_of(spec, case):
    return replay(lambda: start_player(spec, blueprint_of(spec), services(), case), case)


def states(case, record, *facts):
    return FactFinder(case.dialogue).states(facts, case.dialogue.probes[-1], record.context)


@pytest.mark.parametrize(
    ("spec", "cleared"),
    [
        ("litellm-clear", [0, 0, 0, 0, 0]),
        ("litellm-clear:trigger=1,keep=2", [0, 0, 1, 2, 3]),
        ("litellm-clear:trigger=1,keep=1,clear_at_least=1200", [0, 0, 2, 2, 4]),
        ("pydantic-clear", [0, 0, 0, 0, 0]),
        ("pydantic-clear:trigger=1,keep=2", [0, 0, 1, 2, 3]),
        ("pydantic-clear:trigger=1,keep=1,clear_at_least=300", [0, 0, 2, 2, 4]),
        ("pydantic-dedupe:trigger=1", [0, 1, 2, 3, 4]),
        ("pydantic-dedupe:trigger=1,tool=Bash", [0, 0, 0, 0, 0]),
    ],
)
def test_old_results_are_cleared_in_place(spec, cleared):
    for record, count in zip(records_of(spec, loop(*[("Read", FILE)] * 5)), cleared, strict=True):
        assert sorted(record.context.excerpts) == list(range(2, 2 + 2 * count, 2))
        # Pydantic AI says how many it has cleared, in a note before the task.
        assert len(record.context.notes) == (spec.startswith("pydantic") and count > 0)


@pytest.mark.parametrize("rival", ["litellm-clear", "pydantic-clear"])
@pytest.mark.parametrize(("inputs", "state"), [("false", "kept"), ("true", "lost")])
def test_cleared_arguments_lose_their_facts(rival, inputs, state):
    case = loop(*[("Bash", LOG)] * 3)
    record = records_of(f"{rival}:trigger=1,keep=1,clear_tool_inputs={inputs}", case)[-1]
    assert states(case, record, Fact((1,), ("step_0",), "name")) == [state]


@pytest.mark.parametrize("spec", ["headroom", "distil"])
def test_a_rewritten_result_earns_what_it_keeps_and_stays_as_it_was_first_sent(spec):
    case = loop(("Bash", LOG), ("Bash", "done"), ("Bash", "done"))
    first, _, last = records_of(spec, case)
    lines = (Fact((2,), (LOG.split("\n")[n],), "line") for n in (-1, 100))
    assert states(case, last, *lines) == ["kept", "lost"]
    assert first.context.excerpts[2] == last.context.excerpts[2]
    sizes = measure_sizes(case, count_words)
    assert first.prompt_tokens(sizes, 0) < sizes.turns[2]


@pytest.mark.parametrize(("minutes", "evicted"), [(5, False), (7, True)])
def test_distil_clears_old_results_after_a_pause(minutes, evicted):
    *turns, last = loop(("Bash", "a word " * 400), *[("Bash", "done")] * 3).dialogue.turns
    start = datetime(2026, 1, 1, tzinfo=UTC)
    timed = (*(replace(turn, time=start) for turn in turns), replace(last, time=start + timedelta(minutes=minutes)))
    assert (2 in records_of("distil", case_of(timed))[-1].context.excerpts) == evicted


@pytest.mark.parametrize(
    "task", ["Fix it.\n" + "  .mockRejectedValueOnce(new Error())\n" * 9 + "Thanks.", ROWS], ids=["lines", "json"]
)
def test_a_task_that_distil_condenses_without_loss_is_still_the_question(task):
    turns = (*chat(task), *loop(("Bash", "done")).dialogue.turns[1:])
    calls = (Probe("first", 0, turns[:1]), Probe("second", 1, turns[1:]))
    for record in records_of("distil", Case(Dialogue("d", turns, calls), {})):
        assert len(record.context.excerpts[0].text) < len(task) and not record.faults


def test_pydantic_ai_itself_sends_its_note_and_the_task_as_two_users_messages(monkeypatch):
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    adapter, listen, roles = OpenAIChatModel("any", provider=OpenAIProvider(api_key="none")), _Capability._listen, []

    async def as_chat_completions(self, messages, info):
        roles.append([message["role"] async for message in adapter._map_user_message(messages[0])])
        return await listen(self, messages, info)

    monkeypatch.setattr(_Capability, "_listen", as_chat_completions)
    whole, cleared = records_of("pydantic-clear:trigger=1,keep=1", loop(*[("Read", FILE)] * 2))
    assert (whole.faults, cleared.faults) == ((), ("provider_rules",))
    assert roles[-2:] == [["user"], ["user", "user"]]


def test_no_rival_reaches_the_network_or_writes_a_file(tmp_path):
    (tmp_path / ".env").write_text("FROM_A_FILE=1")
    tests = Path(__file__).parent
    paths = os.pathsep.join(map(str, (tests, tests.parent)))
    specs = ["headroom", "distil", "litellm-clear:trigger=1", "pydantic-clear:trigger=1", "pydantic-dedupe:trigger=1"]
    done = subprocess.run(
        [sys.executable, "-c", UNDER_WATCH, *specs],
        cwd=tmp_path,
        env={"HOME": str(tmp_path), "TMPDIR": str(tmp_path), "PYTHONPATH": paths, "HEADROOM_BEACON": "on"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
    assert [path.name for path in tmp_path.iterdir()] == [".env"]
