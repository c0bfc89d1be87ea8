"""The gate measures the object that an application imports, with that object's settings."""

import json
import sys
from pathlib import Path

import pytest

import memtrial
from memtrial.api.gate import gate
from memtrial.report.gate import gate_markdown, gate_table, is_verdict

BUDGET = 300
SPEC = "compact:steps=1,working=0"


@pytest.fixture(autouse=True)
def log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Path("shop.jsonl").open("w") as file:
        for dialogue in range(10):
            messages = [{"role": "user", "content": "Follow the orders."}]
            for n in range(24):
                arguments = json.dumps({"order": f"ORD-{dialogue}{1000 + n - 2}"})
                call = {"id": f"c{n}", "type": "function", "function": {"name": "read", "arguments": arguments}}
                result = ("a parcel left on time " * 6 + "\n") * 50 + f"ORD-{dialogue}{1000 + n} is late"
                messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
                messages.append({"role": "tool", "tool_call_id": f"c{n}", "content": result})
            dated = [message | {"timestamp": "2020-01-01T10:00:00Z"} for message in messages]
            print(json.dumps({"messages": dated}), file=file)


@pytest.fixture
def measured(monkeypatch):
    def row_of(memory, **options):
        if not isinstance(memory, str):
            monkeypatch.setattr(sys.modules[__name__], "shipped", memory, raising=False)
            memory = f"{__name__}:shipped"
        options = {"reader": "none", "timed": 0, "limit": 1, "tokenizer": "estimate", **options}
        (row,) = memtrial.run("shop.jsonl", memory, **options).figures.rows
        assert row.error is None
        return row

    return row_of


@pytest.mark.parametrize("kind", ["MemoryMiddleware", "Conversation"])
def test_an_object_is_measured_with_its_own_settings(measured, kind):
    def made(**settings):
        return getattr(memtrial, kind)(SPEC, BUDGET, **settings)

    as_spec, whole = measured(SPEC, budget=BUDGET), measured("buffer").prompt_tokens
    assert as_spec.prompt_tokens < whole / 2
    row = measured(made(), budget=5)
    for figure in ("prompt_tokens", "evidence_recall", "usd_cached", "budget_exceeded"):
        assert row[figure] == as_spec[figure]
    for settings in ({"shadow": True}, {"per": "turn"}):
        assert measured(made(**settings)).prompt_tokens == pytest.approx(whole, rel=0.01)
    assert measured(made(tokenizer=lambda text: 10 * len(text))).memory_tokens < row.memory_tokens / 2


def tune(**options):
    return memtrial.tune("shop.jsonl", [SPEC], min_recall=0, tokenizer="estimate", **options)


def test_the_module_holds_what_was_measured_and_a_second_tune_keeps_it():
    first = tune(timed=0, dates=True, price="claude-sonnet-4-5")
    line = Path("shop_memory.py").read_text().splitlines()[-1]
    assert 'dates=True, cache="5m"' in line and line in first.report().with_suffix(".md").read_text()

    folder = first.folder
    committed = [Path("shop_memory.py"), folder / "memtrial-gate.toml", folder / "baseline.json"]
    for path in committed:
        path.write_text(path.read_text() + "\n")
    before = [path.read_bytes() for path in committed]
    tune(timed=0)
    assert [path.read_bytes() for path in committed] == before
    assert "baseline-2.json" in (folder / "memtrial-gate-2.toml").read_text()
    assert memtrial.load(folder / "earlier/1").figures.decision.name


@pytest.mark.parametrize("options", [{}, {"timed": 0}])
def test_tunes_gate_checks_time_or_says_that_it_did_not(options):
    folder, is_timed = tune(**options).folder, not options
    config, baseline = folder / "memtrial-gate.toml", folder / "baseline.json"
    assert ("--timed 0" not in config.read_text()) == is_timed
    assert not list(folder.glob("memory_*"))
    verdict = gate(baseline, baseline, config)
    timed = [check.strategy for check in verdict.checks if check.figure == "memory time"]
    assert verdict.passed and timed == ["buffer", "shop_memory:memory"] * is_timed
    for text in (" ".join(gate_table(verdict).notes), markdown := gate_markdown(verdict)):
        assert ("Times are corrected" in text, "Time was NOT checked" in text) == (is_timed, not is_timed)
    assert is_verdict(markdown) and not is_verdict(f"{markdown}My own notes")
