"""Against a real llama-server."""

import json
import os
import shutil

import pytest
from helpers import need
from llama import llama_server

import memtrial

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def measure(tmp_path_factory):
    model = os.environ.get("MEMTRIAL_GGUF")
    need(model and shutil.which("llama-server"), "needs llama-server on PATH and a model file in MEMTRIAL_GGUF")
    with llama_server(model, slots=2, context=4096, threads=1) as url:  # Its threads stall on a shared machine.
        options = {"reader": "openai:smollm", "base_url": url, "limit": 2, "reply_tokens": 2}
        yield lambda **more: memtrial.run(
            strategies=["window:evict=0.5"], out=tmp_path_factory.mktemp("r"), **options, **more
        )


def test_cold_requests_reuse_nothing_but_the_template(measure):
    timings = measure(timed=4, budget=100).timings
    assert timings.ttft_ms.count() == 4 and timings.cached_tokens.max() < 10


def test_conversational_requests_reuse_what_we_estimate(measure):
    row = measure(timed=4, mode="conversational", budget=900).summary.iloc[0]
    assert row.estimated_cached_tokens == pytest.approx(row.server_cached_tokens, rel=0.05)


def test_concurrent_requests(measure):
    rows = json.loads((measure(timed=0, budget=100, concurrency=[1, 2]).folder / "summary.json").read_bytes())["load"]
    assert [(row["requests"], row["failed"], row["input_tokens_per_second"] > 0) for row in rows] == [(8, 0, True)] * 2
