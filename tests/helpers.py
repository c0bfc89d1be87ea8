"""Small stand-ins for models, builders for dialogues, and the command line."""

import importlib
import io
import os
import subprocess
import sys
import zlib
from contextlib import chdir, contextmanager, redirect_stderr, redirect_stdout
from datetime import UTC, datetime, timedelta
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

from memtrial.cli import main
from memtrial.replay.models.prices import Price
from memtrial.scoring.prompt_cache import PromptCache
from memtrial.scoring.thinking import Thinking
from memtrial.strategies import Query, Services, ToolCall, Turn
from memtrial.strategies.engine.history import History
from memtrial.strategies.engine.packing import pack
from memtrial.strategies.engine.registry import resolve
from memtrial.strategies.engine.services import Completion
from memtrial.strategies.text.embedders import unit_length

START = datetime(2020, 1, 1, tzinfo=UTC)


def count_words(text):
    return len(text.split())


class WordEmbedder:
    """Texts are close when they share words."""

    def embed(self, texts):
        return np.array([self.embed_query(text) for text in texts])

    def embed_query(self, text):
        vector = np.zeros(256)
        for word in text.lower().split():
            vector[zlib.crc32(word.strip(".,?!").encode()) % 256] += 1
        return unit_length(vector)


class ScriptedChat:
    """Gives its replies in order, then "summary"; raises those that are exceptions."""

    def __init__(self, *replies):
        self.replies = list(replies)
        self.prompts = []

    def complete(self, prompt, max_tokens):
        self.prompts.append(prompt)
        reply = self.replies.pop(0) if self.replies else "summary"
        if isinstance(reply, Exception):
            raise reply
        return Completion(reply, count_words(prompt), count_words(reply))


def services(budget=None, chat=None):
    return Services(count_words, WordEmbedder(), chat or ScriptedChat(), budget=budget)


def chat(*texts):
    """Alternating user and assistant turns t0, t1, …, a minute apart."""
    return [
        Turn(f"t{n}", "assistant" if n % 2 else "user", text, time=START + timedelta(minutes=n))
        for n, text in enumerate(texts)
    ]


def tool_use(name, *results):
    calls = tuple(ToolCall(f"{name}-{n}", "lookup") for n in range(len(results)))
    return [
        Turn(name, "assistant", "", tool_calls=calls),
        *(Turn(call.id, "tool", result, tool_call_id=call.id) for call, result in zip(calls, results, strict=True)),
    ]


def history_of(turns):
    history = History(count_words)
    for turn in turns:
        history.append(turn)
    return history


def memory_of(spec, turns, using=None):
    memory = resolve(spec).build(using or services())
    for turn in turns:
        memory.observe(turn)
    return memory


def ranked(memory, text="anything", time=None):
    return [selection.turn_id for selection in memory.recall(Query(text, time))]


def context_of(spec, turns, text="anything", budget=None):
    budget = resolve(spec).budget_under(budget)
    return pack(history_of(turns), memory_of(spec, turns, services(budget)).recall(Query(text)), budget)


def need(condition, reason):
    """Skip for users; in CI, where everything is provided, fail."""
    if not condition:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


only_in_ci = pytest.mark.skipif(not os.environ.get("CI"), reason="takes long, so it is left to CI: set CI=1 to run it")

# A cut by age, retrieval with notes, stubs in a tool loop, and a model's summary.
TYPICAL = ("window", "fusion", "compact", "summary:summariser=model")


def matrix(cases, always=TYPICAL):
    """The values of one parameter. Those in `always` run everywhere, and the rest only in CI."""
    assert any(case in always for case in cases)
    return [case if case in always else pytest.param(case, marks=only_in_ci) for case in cases]


def command(*arguments):
    return [sys.executable, "-P", "-m", "memtrial", *map(str, arguments)]


def cli(*arguments, cwd=None, env=None):
    """Call the command line in this process, and give the result as `cli_process` would."""
    words, out, err, status = list(map(str, arguments)), io.StringIO(), io.StringIO(), 0
    with (
        chdir(cwd or "."),
        patch.dict(os.environ, env or {}),
        _own_plugins(),
        redirect_stdout(out),
        redirect_stderr(err),
    ):
        try:
            main(words)
        except SystemExit as ended:
            status = ended.code or 0
    return subprocess.CompletedProcess(words, status, out.getvalue(), err.getvalue())


@contextmanager
def _own_plugins():
    """Forget what a command imports from the current folder, so that the next one reads those files afresh."""
    path, known, folder = sys.path.copy(), set(sys.modules), Path.cwd()
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.path[:] = path
        for name in sys.modules.keys() - known:
            file = getattr(sys.modules[name], "__dict__", {}).get("__file__")
            if str(file).startswith(str(folder / name.partition(".")[0])):
                del sys.modules[name]


def cli_process(*arguments, cwd=None, env=None):
    """For tests of what only a new process shows, such as another hash seed."""
    environment = {**os.environ, **(env or {})}
    return subprocess.run(command(*arguments), cwd=cwd, env=environment, capture_output=True, text=True, timeout=600)


def figures(summary):
    """A summary's rows without their timings."""
    return [
        {key: value for key, value in row.items() if not key.endswith("_ms") and key not in ("intervals", "latency")}
        for row in summary["rows"]
    ]


def shared_prefix(dialogue, sizes, records, number):
    """The tokens of the leading messages that this prompt shares with the one before."""
    cache = PromptCache(dialogue, sizes, Thinking())
    for probe, record in zip(dialogue.probes[: number + 1], records, strict=False):
        cache.request(probe, record, Price(input=1), 0)
    return sizes.preamble + records[number].context.tool_tokens + cache.shared_tokens
