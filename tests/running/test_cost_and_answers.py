import json
import re

import pytest
from endpoint import mock_endpoint, refuses
from helpers import chat, cli, context_of, shared_prefix

import memtrial
from memtrial.replay.models.prices import Price
from memtrial.schema.dialogue import Dialogue, Probe
from memtrial.schema.records import Record, Sizes


@pytest.fixture
def server():
    with mock_endpoint() as started:
        yield started


def run(server, folder, corpus="support", **options):
    defaults = {
        "strategies": ["buffer", "window"],
        "limit": 2,
        "timed": 4,
        "reader": "openai:m",
        "base_url": server.url,
    }
    return memtrial.run(corpus, out=folder, **{**defaults, **options})


def test_a_providers_rules():
    price = Price(
        input=2, output=10, cache_read=0.2, cache_write=2.5, cache_minimum=1024, cache_block=128, cache_minutes=5
    )
    assert [price.cacheable(*case) for case in ((1023, 0), (1200, 5), (1200, 6))] == [0, 1152, 0]
    assert price.dollars(2000, 100) * 1e6 == pytest.approx(4000 + 1000)
    assert price.dollars(2000, 100, cached=1500) * 1e6 == pytest.approx(500 * 2.5 + 300 + 1000)
    assert price.dollars(1000, 0, cached=0) * 1e6 == pytest.approx(2000), "too short to be written"


@pytest.mark.parametrize(("spec", "shared"), [("buffer", 6 + 25), ("window:messages=2", 6)])
def test_the_shared_prefix_of_successive_prompts(spec, shared):
    turns = tuple(chat(*"abcdefg"))
    dialogue = Dialogue("d", turns, tuple(Probe(str(at), at, (turns[at],)) for at in (4, 6)), "Be brief.")
    records = [Record(context_of(spec, turns[:at])) for at in (4, 6)]
    assert shared_prefix(dialogue, Sizes([5] * 7, [11, 11], 6), records, 1) == shared


def test_caching_can_reverse_a_ranking_and_eviction_in_steps_restores_it(tmp_path):
    (prices := tmp_path / "prices.toml").write_text("[ideal]\ninput = 1\ncache_read = 0.1")
    specs = ["buffer", "window", "window:evict=0.5", "fusion", "fusion:evict=0.5"]
    options = {"budget": 3000, "reader": "none", "timed": 0, "limit": 3, "prices": prices, "price": "ideal"}
    rows = memtrial.run("support", specs, out=tmp_path, **options).summary.set_index("strategy")
    assert list(rows.usd_uncached) == pytest.approx(list(rows.prompt_tokens / 1000), abs=1e-5)
    assert (
        rows.usd_uncached["window"] < rows.usd_uncached["buffer"]
        and rows.usd_cached["window"] > rows.usd_cached["buffer"]
    )
    assert 30 < rows.pays_from_turns_uncached["window"] < 70 and rows.pays_from_turns_cached.isna()["window"]
    for name in ("window", "fusion"):
        assert rows.cached_share[f"{name}:evict=0.5"] > 0.75 > rows.cached_share[name]


@pytest.mark.parametrize(("mode", "most"), [("cold", 1), ("conversational", 2)])
def test_only_a_conversation_shares_its_start(server, tmp_path, mode, most):
    finished = run(server, tmp_path, mode=mode)
    starts = [request["messages"][0]["content"] for request in server.requests]
    assert max(map(starts.count, starts)) == most and finished.summary.server_cached_tokens[0] == 60


def test_load(server, tmp_path):
    server.usually = lambda _: {"delay": 0.01}
    run(server, tmp_path, concurrency="1,4", timed=0)
    rows = json.loads((tmp_path / "summary.json").read_bytes())["load"]
    assert [(row["concurrency"], row["requests"], row["failed"]) for row in rows] == [(1, 16, 0), (4, 16, 0)] * 2
    assert all(
        row["output_tokens_per_second"] == pytest.approx(2 * row["requests_per_second"], rel=1e-4) for row in rows
    )


def test_the_dry_run_sends_nothing_and_counts_the_real_runs_requests(server, tmp_path):
    options = ["--reader", "openai:m", "--base-url", server.url, "--limit", 1, "--mode", "conversational", "--timed", 3]
    options += ["--concurrency", "1,2", "--strategy", "summary:summariser=model", "--strategy", "buffer"]
    shown = cli("run", *options, "--dry-run", cwd=tmp_path).stdout
    assert not server.requests and not list(tmp_path.iterdir())
    cli("run", *options, cwd=tmp_path)
    # The real run also warms up before the load.
    assert int(re.search(r"Total +(\d+)", shown)[1]) + 1 == len(server.requests)


def test_max_cost_stops_in_time_and_resuming_pays_for_nothing_twice(server, tmp_path):
    (prices := tmp_path / "prices.toml").write_text("[m]\ninput = 0\noutput = 1e6")  # A dollar a token: 2 a request.
    options = {"prices": prices, "max_cost": 18, "reply_tokens": 2}
    with pytest.raises(memtrial.MemtrialError, match=r"stopped after spending \$18"):
        run(server, tmp_path, **options)
    assert len(server.requests) == 9
    assert run(server, tmp_path, **options).timings.ttft_ms.count() == 8
    assert sum(len(request["messages"]) > 1 for request in server.requests) == 8
    with pytest.raises(memtrial.MemtrialError, match="needs a price"):
        run(server, tmp_path, max_cost=1)


def test_a_remote_embedder(server, tmp_path, monkeypatch):
    monkeypatch.setenv("MEMTRIAL_CACHE", str(tmp_path))
    finished = run(
        server, tmp_path, strategies=["vector"], reader="none", embedder="openai:text-embedding-3-small", limit=1
    )
    row = finished.summary.iloc[0]
    assert row.evidence_recall > 0 and {request["model"] for request in server.requests} == {"text-embedding-3-small"}


def answering(body):
    prompt = " ".join(message["content"] for message in body["messages"])
    if body["model"] == "judge":
        return refuses(400) if "Given answer: Oslo" in prompt and "answer: Oslo\n" in prompt else {"text": "Yes."}
    city = re.search(r"home is (\w+)", prompt)
    return {"text": city[1] if city and "Where" in prompt else "Not mentioned."}


def test_answers_are_scored_apart_from_evidence_and_again_without_the_reader(server, tmp_path, capsys):
    server.usually = answering
    with (corpus := tmp_path / "cities.jsonl").open("w") as file:
        for city in ("Oslo", "Lima"):
            probes = [
                {"question": "Where?", "answer": city, "facts": [{"turns": ["a"]}]},
                {"question": "Who?", "status": "unanswerable"},
            ]
            turns = [{"id": "a", "role": "user", "text": f"My home is {city}."}]
            print(json.dumps({"memtrial": 1, "id": city, "turns": turns, "probes": probes}), file=file)
    options = {"corpus": corpus, "strategies": ["none", "buffer"], "timed": 0, "answers": True, "judge": "openai:judge"}
    finished = run(server, tmp_path, **options)
    means = finished.answers.groupby("strategy")[
        ["evidence_recall", "f1", "abstained_wrongly", "abstained_rightly"]
    ].mean()
    assert means.T.to_dict("list") == {"buffer": [1, 1, 0, 1], "none": [0, 0, 1, 1]}
    assert finished.answers.groupby("strategy").judged_correct.count().to_dict() == {"buffer": 1, "none": 2}
    finished.show()
    shown = capsys.readouterr().out
    assert "false-accept rate of 100.0% on 2 known-wrong" in shown and "model-labelled" in shown

    server.requests.clear()
    assert run(server, tmp_path, **{**options, "judge": None}).answers.f1.equals(finished.answers.f1)
    assert len(server.requests) == 1, "only the check of the endpoint"


def test_an_endpoint_serves_the_peers_summarisers(server, tmp_path):
    peers = ["lc-summarization", "langmem", "lc-summary-buffer"]
    finished = run(server, tmp_path, strategies=peers, budget=500, limit=1, timed=1)
    assert not finished.failures and (finished.summary.llm_calls > 0).all()
