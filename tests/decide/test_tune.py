import json
import shlex
from typing import Annotated

import pytest
from endpoint import mock_endpoint
from helpers import cli

import memtrial
from memtrial.corpora.corpus import open_corpus
from memtrial.decide.candidates import candidates
from memtrial.decide.trials import read_trials
from memtrial.replay import contexts
from memtrial.replay.models.prices import Price
from memtrial.schema.settings import Settings
from memtrial.strategies import Tuned


def write_log(path, dialogues=12, steps=16, **reply):
    """Each step reads a large page, and uses a name from the call three steps before."""
    page = ("plain output line " * 6 + "\n") * 60
    with path.open("w") as file:
        for number in range(dialogues):
            messages = [{"role": "user", "content": f"Tidy up project {number}."}]
            for step in range(steps + number % 3):
                command = json.dumps({"command": f"cp notes_{step - 3}.txt notes_{step}.txt"})
                call = {"id": f"c{step}", "type": "function", "function": {"name": "shell", "arguments": command}}
                messages.append({"role": "assistant", "content": None, "tool_calls": [call], **reply})
                messages.append({"role": "tool", "tool_call_id": f"c{step}", "content": page})
            print(json.dumps({"id": str(number), "messages": messages}), file=file)
    return path


def test_the_choice_saves_on_held_back_dialogues_and_its_gate_passes(tmp_path):
    write_log(tmp_path / "log.jsonl", steps=32)
    options = ["--strategy", "compact:steps=1,working=0", "--strategy", "none", "--price", "claude-sonnet-4-5"]
    done = cli("tune", "--corpus", "log.jsonl", *options, "--tokenizer", "estimate", "--out", ".", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    summary = memtrial.load(tmp_path).figures
    before, after = summary.rows
    assert (summary.decision.name, summary.corpus.dialogues) == ("compact:steps=1,working=0", 6)
    assert after.usd_cached < 0.9 * before.usd_cached and after.evidence_recall == 1 and after.name in done.stdout
    assert f"Best so far: {after.name} saves" in done.stderr
    for line in (tmp_path / "memtrial-gate.toml").read_text().splitlines()[1:3]:
        step = cli(*shlex.split(line[1:])[1:], cwd=tmp_path)
        assert step.returncode == 0, step.stdout + step.stderr


def test_long_dialogues_drop_the_hopeless_after_one_and_no_dialogue_is_replayed_twice(tmp_path, monkeypatch):
    replayed, replay = [], contexts._replay_here

    def noted(arms, arm, case):
        replayed.append((arm.spec, arm.budget, case.dialogue.id))
        return replay(arms, arm, case)

    monkeypatch.setattr(contexts, "_replay_here", noted)
    log, sound = write_log(tmp_path / "log.jsonl", steps=60), "compact:steps=1,files=10,working=0"
    run = memtrial.tune(log, [sound, "window:messages=2,evict=0"], price="claude-sonnet-4-5", out=tmp_path / "out")
    tried = {(trial.strategy, trial.budget): trial for trial in read_trials(run.folder)}
    assert run.figures.decision.name == sound and tried[sound, None].dialogues == 6
    assert tried[sound, None].bill_change < 0 and tried[sound, None].evidence_recall == 1
    forgetful = [trial for trial in tried.values() if trial.strategy != sound]
    assert forgetful and all(trial.dialogues == 1 and trial.evidence_recall < 0.5 for trial in forgetful)
    own = [unit for unit in replayed if unit[:2] == (sound, None)]
    assert len(own) == len(set(own)) == 12


def test_someone_elses_search_json_is_not_overwritten(tmp_path):
    (tmp_path / "search.json").write_text("{}")
    with pytest.raises(memtrial.MemtrialError, match=r"search\.json was not written by memtrial"):
        memtrial.tune("support", out=tmp_path)


def test_where_all_that_saves_forgets_nothing_is_changed(tmp_path):
    run = memtrial.tune(write_log(tmp_path / "log.jsonl"), ["none"], out=tmp_path / "out")
    assert run.figures.decision.name == "buffer"


def test_a_small_log_names_no_winner_and_says_what_it_lacks(tmp_path):
    decision = memtrial.tune(write_log(tmp_path / "log.jsonl", dialogues=4), out=tmp_path / "out").figures.decision
    assert decision.name is None and "6 more dialogues" in decision.reason


def test_the_model_and_the_want_of_a_cache_come_from_the_log(tmp_path):
    usage = {"prompt_tokens": 2000, "prompt_tokens_details": {"cached_tokens": 0}}
    log = write_log(tmp_path / "log.jsonl", dialogues=4, model="gpt-4o-mini", usage=usage)
    summary = memtrial.tune(log, out=tmp_path / "out").figures
    assert "gpt-4o-mini" in summary.tariff["name"] and summary.rows[0].usd_cached == summary.rows[0].usd_uncached


def test_all_rounds_together_stay_within_max_cost_and_the_search_goes_on(tmp_path):
    (prices := tmp_path / "prices.toml").write_text("[m]\ninput = 0\noutput = 1e6")  # A dollar a token: 2 a request.
    log = write_log(tmp_path / "log.jsonl", steps=3)
    options = {"min_recall": 0, "max_p95_ms": 60_000, "timed": 2, "reply_tokens": 2, "reader": "openai:m"}
    with mock_endpoint() as server:
        options |= {"base_url": server.url, "prices": prices, "out": tmp_path / "out"}
        # Each round costs under 40 by itself.
        with pytest.raises(memtrial.MemtrialError, match="max-cost"):
            memtrial.tune(log, ["window:messages=2"], max_cost=40, **options)
        assert 20 < 2 * len(server.requests) <= 40
        assert memtrial.tune(log, ["window:messages=2"], max_cost=1000, **options).figures.decision.name
    assert "needs a price" in cli("tune", "--corpus", log, "--reader", "openai:m", "--max-cost", 1, cwd=tmp_path).stderr


def test_a_search_that_runs_out_of_time_says_so_and_can_go_on(tmp_path):
    log, options = write_log(tmp_path / "log.jsonl"), {"strategies": ["none"], "out": tmp_path / "out"}
    stopped = memtrial.tune(log, minutes=1e-9, **options).figures.decision
    assert stopped.name is None and "out of time" in stopped.reason
    assert memtrial.tune(log, **options).figures.decision.name == "buffer"


def test_the_halves_are_even_apart_and_differ_by_seed():
    def half(part, seed=0):
        return {case.dialogue.id for case in open_corpus(Settings(corpus="support", part=part, seed=seed)).cases}

    assert len(half("search")) == len(half("held-back")) == len(half(None)) / 2
    assert half("search").isdisjoint(half("held-back")) and half("search") != half("search", 1)


class Plugin:
    def __init__(self, size: Annotated[int, Tuned(2, 3)] = 1, depth: Annotated[int, Tuned(9)] = 1):
        pass


def test_a_plugins_ranges_and_the_providers_cache_prices_are_tried():
    name, price = f"{__name__}:Plugin", Price(input=2, cache_read=0.5, cache_minutes=5)
    found = candidates([f"{name}:depth=5", "compact:steps=1,files=10"], 10_000, price)
    assert {budget for _, budget in found} == {None, 3000, 10_000}
    assert {spec for spec, _ in found} == {
        *(f"{name}:depth=5{more}" for more in ("", ",size=2", ",size=3")),
        "compact:read=0.25,write=1,steps=1,files=10",
    }


class Crashes:
    def observe(self, turn):
        raise KeyError("user")

    def recall(self, query):
        return []


def test_a_search_in_which_all_fail_gives_no_verdict(tmp_path):
    with pytest.raises(memtrial.MemtrialError, match=r"every configuration .* failed.*KeyError"):
        memtrial.tune(write_log(tmp_path / "log.jsonl"), [Crashes], jobs=1, out=tmp_path / "out")


def test_a_recall_limit_without_its_per_cent_sign_is_explained():
    with pytest.raises(memtrial.MemtrialError, match=r"write 90% or 0\.9"):
        memtrial.tune("support", min_recall="90")
