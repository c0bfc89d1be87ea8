"""A change that sends fewer tokens and breaks the cache."""

import json

import pytest

import memtrial
from memtrial.api.gate import gate


@pytest.fixture(scope="module")
def summaries(tmp_path_factory):
    """The whole history, and then a window so long that it drops little, but moves at every call."""
    specs = ["buffer", "window:messages=30"]
    run = memtrial.run("coding", specs, reader="none", timed=0, limit=2, out=tmp_path_factory.mktemp("run"))
    return (run.folder / "summary.json").read_text(encoding="utf-8")


@pytest.fixture
def judge(summaries, tmp_path):
    def judged(edit=lambda baseline: None, config=""):
        for name, index in (("baseline", 0), ("run", 1)):
            summary = json.loads(summaries)
            summary["rows"] = [summary["rows"][index] | {"name": "mine"}]
            if name == "baseline":
                edit(summary)
            (tmp_path / f"{name}.json").write_text(json.dumps(summary))
        (tmp_path / "gate.toml").write_text(f"[tolerance]\nrecall = 1\nrepairs = 1\n{config}")
        return gate(tmp_path / "run.json", tmp_path / "baseline.json", tmp_path / "gate.toml")

    return judged


def failed(verdict):
    return [check.figure for check in verdict.checks if verdict.fails(check)]


def test_breaking_the_cache_fails_though_tokens_fall(judge):
    verdict = judge()
    assert failed(verdict) == ["cached bill", "bill after repairs"]
    assert next(check for check in verdict.checks if check.figure == "total tokens").change.startswith("−")


def test_the_tolerance_and_the_limit(judge):
    assert judge(config="bill = 10\n[limits.mine]\nmax_usd_cached = 100").passed
    assert failed(judge(config="bill = 10\n[limits.mine]\nmax_usd_cached = 0.01")) == ["cached bill limit"]


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (
            lambda baseline: [baseline["rows"][0].pop(bill) for bill in ("usd_cached", "usd_repaired")],
            "the baseline has none",
        ),
        (lambda baseline: baseline["tariff"]["reader"].update(input=0.01), "prices differ"),
    ],
)
def test_a_bill_that_cannot_be_compared_is_no_pass(judge, edit, reason):
    with pytest.raises(memtrial.MemtrialError, match=f"(?s){reason}.*renew the baseline"):
        judge(edit)


@pytest.mark.parametrize(
    ("then", "now"), [("gpt-4.1-mini", "claude-sonnet-4-5"), ("claude-sonnet-4-5", "gpt-4.1-mini")]
)
def test_a_run_at_other_prices_is_priced_as_the_baseline_was(tmp_path, monkeypatch, then, now):
    monkeypatch.chdir(tmp_path)
    options = {"reader": "none", "timed": 0, "limit": 2, "tokenizer": "estimate"}
    before, after = (memtrial.run("coding", "buffer", price=price, out=price, **options) for price in (then, now))
    assert before.figures.rows[0].usd_cached != after.figures.rows[0].usd_cached
    (bill,) = [check for check in gate(after.folder, before.folder, None).checks if check.figure == "cached bill"]
    assert (bill.now, bill.outcome) == (bill.baseline, "ok")

    cheaper = json.loads((before.folder / "summary.json").read_bytes())
    cheaper["rows"][0]["usd_cached"] *= 0.9
    (tmp_path / "cheaper.json").write_text(json.dumps(cheaper))
    assert failed(gate(after.folder, tmp_path / "cheaper.json", None)) == ["cached bill"]


def test_a_newer_date_on_the_same_prices_changes_nothing(judge):
    assert not judge(lambda baseline: baseline["tariff"]["reader"].update(dated="2020-01-01")).passed
