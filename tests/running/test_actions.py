"""Asking the reader for an agent's next action."""

import json
import os
import shutil

import pytest
from endpoint import mock_endpoint, refuses
from helpers import need
from llama import llama_server

import memtrial
from memtrial.scoring.actions import calls_in, matches
from memtrial.strategies import ToolCall

STEPS = 4


def log_of(folder, *, in_text):
    """Every call after the first opens the file that only the first result names."""
    messages = [{"role": "user", "content": "Fix it."}]
    for n in range(STEPS):
        path = "secret_1.py" if n else "index"
        output = f"<returncode>0</returncode> {'text' if n else 'secret_1.py'} " + "word " * 40
        if in_text:
            messages += [
                {"role": "assistant", "content": f"```bash\ncat {path}\n```"},
                {"role": "user", "content": output},
            ]
        else:
            function = {"name": "read", "arguments": json.dumps({"path": path})}
            messages.append({"role": "assistant", "tool_calls": [{"id": f"c{n}", "function": function}]})
            messages.append({"role": "tool", "tool_call_id": f"c{n}", "content": output})
    (log := folder / "log.jsonl").write_text(
        json.dumps({"messages": [*messages, {"role": "assistant", "content": "Done."}]})
    )
    return log


def wanted_path(body):
    return "secret_1.py" if any("> secret_1.py" in message["content"] for message in body["messages"]) else "index"


def measure(url, folder, *, in_text, **options):
    specs = ["buffer", "mask:keep=1"]
    options |= {"reader": "openai:m", "base_url": url, "timed": 0, "answers": True, "out": folder / "run"}
    return memtrial.run(log_of(folder, in_text=in_text), specs, **options)


def figures(run):
    return [(row.calls, row.same_tool, row.same_action, row.whole_same_action) for row in run.figures.answers.actions]


@pytest.mark.parametrize(
    ("in_text", "reply"), [(True, "Next.\n```bash\ncat PATH\n```"), (False, 'Next. read({"path": "PATH"})')]
)
def test_a_lost_name_changes_the_arguments_and_not_the_tool(in_text, reply, tmp_path, capsys):
    with mock_endpoint(lambda body: {"text": reply.replace("PATH", wanted_path(body))}) as server:
        run = measure(server.url, tmp_path, in_text=in_text)
    assert figures(run) == [(4, 1, 1, 1), (4, 1, 0.5, 1)]
    # After the endpoint's check: each whole history once, and the two prompts that differ from it.
    assert [body["max_tokens"] for body in server.requests[1:]] == [1024] * (STEPS + 2)
    assert any(message["role"] == "tool" for message in server.requests[-1]["messages"]) != in_text
    assert run.answers.same_action.sum() == 6
    run.show()
    assert "Next actions of" in capsys.readouterr().out


def test_streamed_tool_calls_are_put_together(tmp_path):
    def calling(body):
        pieces = [{"name": "read", "arguments": '{"path": '}, {"arguments": f'"{wanted_path(body)}"}}'}]
        return {"deltas": [{"tool_calls": [{"index": 0, "function": piece}]} for piece in pieces]}

    with mock_endpoint(calling) as server:
        assert figures(measure(server.url, tmp_path, in_text=False)) == [(4, 1, 1, 1), (4, 1, 0.5, 1)]


def test_a_call_is_left_out_if_the_whole_history_overflows(tmp_path):
    def limited(body):
        return refuses(400, "context length exceeded") if str(body).count("word") > 100 else {}

    with mock_endpoint(limited) as server:
        rows = measure(server.url, tmp_path, in_text=False).figures.answers.actions
    assert [(row.calls, row.left_out, row.acted) for row in rows] == [(3, 1, 0)] * 2


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ('ls()\nread({"b": 2, "a": "f({}) "})', (True, True)),
        ('ls()\nread({"a": "cut o', (True, False)),
        ('read({"a": "f({})", "b": 2})', (False, False)),
        ("I would look around.", (False, False)),
    ],
)
def test_what_counts_as_the_same_calls(reply, expected):
    recorded = [ToolCall("1", "read", '{"a":"f({})","b":2}'), ToolCall("2", "ls")]
    assert matches(calls_in(reply, in_text=False), recorded, in_text=False) == expected


def test_a_commands_tool_is_its_program():
    grep, moved, cat = (calls_in(f"```bash\n{c}\n```", in_text=True) for c in ("grep a", "cd x && grep b", "cat a"))
    assert [matches(given, grep, in_text=True) for given in (moved, cat)] == [(True, False), (False, False)]


@pytest.mark.slow
def test_on_llama_server(tmp_path):
    model = os.environ.get("MEMTRIAL_GGUF")
    need(model and shutil.which("llama-server"), "needs llama-server on PATH and a model file in MEMTRIAL_GGUF")
    with llama_server(model, slots=1, context=2048, threads=1) as url:
        run = measure(url, tmp_path, in_text=True, answer_tokens=8, answer_limit=2)
    assert [row.calls for row in run.figures.answers.actions] == [2, 2] and run.answers.reply.all()
