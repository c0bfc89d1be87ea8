import json
from collections import Counter
from types import SimpleNamespace

import pytest

import memtrial
from memtrial.replay import stopwatch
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
    assert [[timing.probe for timing in timings] for timings in rounds] == [probes, probes]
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
