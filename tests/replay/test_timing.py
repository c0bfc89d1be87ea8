import json
from collections import Counter
from types import SimpleNamespace

import pytest
from endpoint import mock_endpoint

import memtrial
from memtrial.replay import stopwatch, timing
from memtrial.running.retiming import time_again

SPEC = f"{__name__}:Counts"
seen = Counter()


class Counts:
    def __init__(self):
        self.turns = 0

    def observe(self, turn):
        self.turns += 1
        seen["observed"] += 1

    def recall(self, query):
        seen[self, self.turns] += 1
        return []


def run(out, timed, spec=SPEC, **options):
    seen.clear()
    return memtrial.run(
        "support", [spec], reader="none", tokenizer="estimate", limit=2, timed=timed, out=out, **options
    )


def test_timing_goes_through_a_dialogue_once_and_asks_no_probe_twice(tmp_path):
    run(tmp_path / "untimed", 0)
    replayed, warm_up = seen["observed"], 2
    timings = run(tmp_path / "timed", 16).timings
    assert seen.pop("observed") <= 2 * replayed + warm_up
    assert set(seen.values()) == {1}
    assert len(timings) == 16 and timings.work_cpu_ms.notna().all()


def test_timing_again_repeats_the_runs_probes_and_changes_no_file(tmp_path):
    probes = list(run(tmp_path, 5).timings.probe)
    files = {path: path.read_bytes() for path in tmp_path.iterdir()}
    rounds = list(time_again(tmp_path, [SPEC], 2))
    assert [[own.probe for own in timings] for timings in rounds] == [probes, probes]
    assert files == {path: path.read_bytes() for path in tmp_path.iterdir()}


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda manifest: manifest.update(code="other"), "the code has changed"),
        (lambda manifest: manifest["machine"].update(cores=999), "another machine"),
        (lambda manifest: manifest["settings"].update(store=["sqlite:///x"]), "used a --store"),
        (lambda manifest: manifest["models"].update(embedder="openai:paid"), "would call openai:paid"),
    ],
)
def test_timing_again_refuses_what_would_mislead_or_cost(tmp_path, edit, message):
    path = run(tmp_path, 2, "vector").folder / "manifest.json"
    edit(manifest := json.loads(path.read_bytes()))
    path.write_text(json.dumps(manifest))
    with pytest.raises(memtrial.MemtrialError, match=message):
        next(time_again(tmp_path, ["vector"], 1))


@pytest.mark.parametrize(
    ("passed", "cpu_ms", "wait_ms"),
    [
        ({"wall": 30, "own": 10, "queued": 20}, 10, 0),
        ({"wall": 30, "own": 10, "threads": 5}, 10, 0),
        ({"wall": 80, "own": 10, "queued": 20, "sleeps": 1}, 10, 50),
        ({"wall": 40, "own": 10, "threads": 10, "sleeps": 9}, 20, 0),
    ],
    ids=["a busy machine", "a hypervisor and a thread of the harness", "a server", "its own threads"],
)
def test_the_stopwatch_counts_only_the_memorys_own_time(monkeypatch, passed, cpu_ms, wait_ms):
    now = Counter()
    clocks = SimpleNamespace(
        perf_counter=lambda: now["wall"] / 1000,
        thread_time=lambda: now["own"] / 1000,
        process_time=lambda: (now["own"] + now["threads"]) / 1000,
    )
    monkeypatch.setattr(stopwatch, "time", clocks)
    monkeypatch.setattr(stopwatch, "_queued_seconds", lambda: now["queued"] / 1000)
    monkeypatch.setattr(stopwatch, "_sleeps", lambda: now["sleeps"])
    watch = stopwatch.Stopwatch()
    with watch.call():
        now.update(passed)
    assert (watch.mean.cpu_ms, watch.mean.wait_ms) == pytest.approx((cpu_ms, wait_ms))


class Lazy:
    """Takes a millisecond for each turn that is new since its last call."""

    def __init__(self):
        self.new = 0

    def observe(self, turn):
        self.new += 1

    def recall(self, query):
        seen["ms"] += self.new
        self.new = 0
        return []


@pytest.mark.parametrize("seed", range(3))
def test_a_timed_call_pays_only_for_what_is_new_since_the_previous_call(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(timing, "time", SimpleNamespace(perf_counter=lambda: seen["ms"] / 1000))
    timings = run(tmp_path, 16, f"{__name__}:Lazy", seed=seed).timings
    # A question, a call with its result, and the answer.
    assert timings.history_turns.max() > 20 and timings.memory_ms.max() < 4.5


def test_the_oracle_can_be_timed_where_the_previous_call_is_no_probe(tmp_path):
    assert not run(tmp_path, 1000, "oracle", visits=2).failures


def test_probes_of_one_length_come_from_different_dialogues(tmp_path):
    made = run(tmp_path, 5, "buffer", timed_at=2000)
    timed = made.probes[made.probes.probe.isin(made.timings.probe)]
    assert len(timed) == timed.dialogue.nunique() == 2 and timed.memory_tokens.between(1600, 2400).all()
    assert [own.probe for own in next(time_again(tmp_path, ["buffer"], 1))] == list(made.timings.probe)
    with pytest.raises(memtrial.MemtrialError, match="no probe has a history of about 900,000"):
        run(tmp_path / "long", 5, timed_at=900_000)


def test_the_reader_can_be_kept_for_the_before_and_the_after(tmp_path):
    with mock_endpoint() as server:
        options = {"reader": "openai:m", "base_url": server.url, "tokenizer": "estimate", "limit": 2, "timed": 2}
        made = memtrial.run("support", ["buffer", "none", "window"], timed_pair=True, out=tmp_path, **options)
    assert [row.ttft_p50_ms is not None for row in made.figures.rows] == [True, False, True]
    assert all(row.memory_p50_ms for row in made.figures.rows)
