import json
import shutil
import sys
from copy import deepcopy
from functools import partial
from itertools import cycle
from pathlib import Path
from xml.etree import ElementTree

import pytest
from helpers import cli

import memtrial
from memtrial.api.gate import gate
from memtrial.schema.records import Timing


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    return memtrial.run(strategies=["window", "vector"], reader="none", limit=6, out=tmp_path_factory.mktemp("run"))


@pytest.fixture
def judge(measured, tmp_path, monkeypatch):
    """Gates a copy of the run, after `edit` has changed its `vector` row, against the original."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(measured.folder, "run")
    summary = json.loads(Path("run/summary.json").read_bytes())
    summary["rows"][1]["memory_p50_ms"] = 5.0
    for sample in summary["rows"][1]["latency"]:
        sample["memory"] = 20.0
        del sample["work_with_observe"]
        sample["work"] = {"cpu_ms": 5.0, "wait_ms": 0.0, "reference_ms": 0.25}
    for name in ("run/summary.json", "baseline.json"):
        Path(name).write_text(json.dumps(summary))

    def judged(edit=lambda row, summary: None, config=""):
        summary = json.loads((tmp_path / "baseline.json").read_bytes())
        edit(summary["rows"][1], summary)
        (tmp_path / "run/summary.json").write_text(json.dumps(summary))
        (tmp_path / "memtrial-gate.toml").write_text(config, encoding="utf-8-sig", newline="\r\n")
        verdict = gate(tmp_path / "run", tmp_path / "baseline.json", None)
        return verdict.passed, {check.figure: check.outcome for check in verdict.checks if check.outcome != "ok"}

    return judged


def scaled(**factors):
    return lambda row, _: row.update({figure: row[figure] * factor for figure, factor in factors.items()})


def slowed(*factors, wait_ms=0.0, machine=1.0, processor=None):
    """The memory computes for `factors` times as long, in turn, on a machine that is `machine` times as slow."""

    def edit(row, summary):
        summary["machine"]["processor"] = processor or summary["machine"]["processor"]
        for sample, factor in zip(row["latency"], cycle(factors)):
            sample["memory"] *= 9  # A busy machine, which only the elapsed time shows.
            sample["work"]["cpu_ms"] *= factor * machine
            sample["work"]["wait_ms"] += wait_ms
            sample["work"]["reference_ms"] *= machine

    return edit


def edit_baseline(edit):
    baseline = json.loads(Path("baseline.json").read_bytes())
    edit(baseline["rows"][1], baseline)
    Path("baseline.json").write_text(json.dumps(baseline))


def timed_again(monkeypatch, *factors):
    """Further rounds find the memory `factors` times as slow as the baseline. Returns the rounds that were taken."""
    taken = []

    def time_again(folder, names, rounds):
        samples = json.loads(Path("baseline.json").read_bytes())["rows"][1]["latency"]
        for _ in range(rounds):
            taken.append(list(names))
            yield [
                Timing("vector", "", sample["probe"], 0, 1, work_cpu_ms=5 * factor, work_reference_ms=0.25)
                for sample, factor in zip(samples, cycle(factors))
            ]

    monkeypatch.setattr(sys.modules["memtrial.api.gate"], "time_again", time_again)
    return taken


def with_ttft(*factors):
    def edit(row, _):
        for sample, factor in zip(row["latency"], cycle(factors)):
            sample["ttft"] = factor

    return edit


def test_unchanged_or_better_figures_pass(judge):
    assert judge() == judge(scaled(total_tokens=0.5, evidence_recall=1.2)) == (True, {})


@pytest.mark.parametrize(
    ("edit", "figure"),
    [
        (scaled(prompt_tokens=1.03), "prompt tokens"),
        (scaled(prompt_tokens=0.5, evidence_recall=0.9), "recall"),
        (scaled(irrelevant_ratio=1.1), "irrelevant ratio"),
        (scaled(embed_calls=2), "embedding calls"),
        (lambda row, _: row.update(llm_calls=0.1), "LLM calls"),
        (slowed(2), "memory time"),
        (slowed(2, machine=0.5), "memory time"),
        (slowed(1, wait_ms=5), "memory time"),
    ],
)
def test_a_regression_fails(judge, edit, figure):
    assert judge(edit) == (False, {figure: "FAIL"})


def test_the_config_sets_tolerances_and_limits(judge):
    assert judge(scaled(prompt_tokens=1.03), "[tolerance]\ntokens = 0.05") == (True, {})
    assert judge(config="[limits.vector]\nmin_recall = 0.99") == (False, {"recall limit": "FAIL"})


def test_a_machines_speed_changes_computing_and_not_waiting(judge):
    edit_baseline(slowed(1, wait_ms=50))
    assert judge(slowed(1, machine=3)) == judge(slowed(1, machine=0.3)) == (True, {})
    assert judge(slowed(1, wait_ms=50, machine=3)) == (False, {"memory time": "FAIL"})


@pytest.mark.parametrize(("factor", "expected"), [(1, (True, {})), (2, (False, {"memory time": "FAIL"}))])
def test_noise_is_settled_by_timing_again(judge, monkeypatch, factor, expected):
    taken = timed_again(monkeypatch, factor)
    assert judge() == (True, {}) and not taken
    assert judge(slowed(0.2, 9)) == expected
    assert taken in ([["vector"]], [["vector"]] * 2), "it stops once it can tell"


def test_noise_that_stays_is_no_pass_unless_a_setting_says_so(judge, monkeypatch):
    timed_again(monkeypatch, 0.2, 9)
    with pytest.raises(memtrial.MemtrialError, match=r"(?s)too noisy.*memory time of vector.*did not settle"):
        judge(slowed(0.2, 9))
    assert judge(slowed(0.2, 9), '[latency]\nwhen_noisy = "warn"') == (True, {"memory time": "too noisy"})
    with pytest.raises(memtrial.MemtrialError, match="too noisy"):
        judge(slowed(0.2, 9), '[latency]\nwhen_noisy = "fail"')


@pytest.mark.parametrize(
    ("edit", "outcome"),
    [
        (slowed(2.2), "too noisy"),
        (slowed(1, wait_ms=15), "too noisy"),
        (slowed(4), "FAIL"),
        (slowed(1, wait_ms=50), "FAIL"),
    ],
)
def test_a_busy_machine_fails_only_what_contention_cannot_explain(judge, edit, outcome):
    def busy(row, summary):
        edit(row, summary)
        for sample in row["latency"]:
            sample["work"]["contention"] = 0.6

    Path("run/records.sqlite").unlink()
    assert judge(busy, '[latency]\nwhen_noisy = "warn"') == (outcome != "FAIL", {"memory time": outcome})


def test_a_baseline_without_observe_is_compared_without_it_and_says_so(judge):
    def observing(row, _):
        for sample in row["latency"]:
            sample["work_with_observe"] = sample["work"] | {"wait_ms": 100}

    assert judge(observing) == (True, {"observe time": "not measured"})


def test_noise_in_a_run_that_cannot_be_timed_again_says_why(judge):
    Path("run/records.sqlite").unlink()
    with pytest.raises(memtrial.MemtrialError, match=r"(?s)too noisy.*run is not a whole run folder"):
        judge(slowed(0.2, 9))


def test_a_noisy_ttft_passes_only_if_the_reader_has_no_more_to_read(judge):
    def longer(row, summary, factors=(0.2, 9)):
        with_ttft(*factors)(row, summary)
        row["prompt_tokens"] *= 1.5

    edit_baseline(with_ttft(1))
    assert judge(with_ttft(0.2, 9)) == (True, {})
    assert judge(with_ttft(2), '[latency]\nwhen_noisy = "warn"') == (True, {"TTFT": "too noisy"})
    assert judge(partial(longer, factors=[2]), "[tolerance]\ntokens = 1") == (False, {"TTFT": "FAIL"})
    with pytest.raises(memtrial.MemtrialError, match=r"(?s)too noisy.*TTFT of vector"):
        judge(longer, "[tolerance]\ntokens = 1")


def test_a_baseline_without_work_gates_the_ratios_that_it_has(judge):
    run = json.loads(Path("baseline.json").read_bytes())
    edit_baseline(lambda row, _: [sample.pop("work") for sample in row["latency"]])

    def outcome(*factors):
        def edit(row, summary):
            row["latency"] = deepcopy(run["rows"][1]["latency"])
            slowed(*factors)(row, summary)

        return judge(edit)

    assert outcome(1) == (True, {})
    assert outcome(2) == (False, {"memory time": "FAIL"})
    assert outcome(0.01, 200) == (True, {"memory time": "too noisy"})


def test_time_under_the_floor_passes_and_another_processor_widens_the_tolerance(judge):
    assert judge(slowed(5), "[latency]\nfloor_ms = 30")[0]
    assert judge(slowed(2, processor="other"))[0]
    assert not judge(slowed(4, processor="other"))[0]


def test_a_corpus_without_facts_is_said_to_leave_recall_unchecked(judge):
    edit_baseline(lambda row, _: row.update(evidence_recall=None))
    assert judge() == (True, {"recall": "not measured"})
    with pytest.warns(UserWarning, match="Recall was NOT checked: the corpus has no facts"):
        memtrial.assert_no_regression("run", "baseline.json")


@pytest.mark.parametrize(
    ("edit", "config", "message"),
    [
        (lambda _, s: s["rows"].pop(), "", "vector is missing from the run"),
        (lambda row, _: row.update(name="other"), "", "other is missing from the baseline"),
        (lambda row, _: row.update(error="at probe 1: boom"), "", "vector failed in the run"),
        (lambda _, s: s["corpus"].update(hash="0"), "", "the corpus is"),
        (lambda _, s: s["models"].update(tokenizer="other"), "", "the tokenizer is .* and other"),
        (lambda _, s: s["settings"].update(budgets=[500]), "", "the budget is none in the baseline and 500"),
        (lambda _, s: s["models"].update(reader={"model": "m"}), "", "the reader is none"),
        (lambda row, _: row.update(evidence_recall=None), "", "the run has none"),
        (lambda row, _: row.update(irrelevant_ratio=None), "", "irrelevant ratio of vector: the run has none"),
        (lambda row, _: [sample.update(probe="other") for sample in row["latency"]], "", "--timed or --seed differs"),
        (lambda row, _: row.pop("total_tokens"), "", "not a whole summary"),
        (lambda _, s: s.update(schema=2), "", "newer memtrial"),
        (scaled(), "[limits.vectr]\nmin_recall = 0", "limits for vectr"),
        (scaled(), "[tolerance]\ntokns = 1", "tolerance.tokns: no such setting"),
        (scaled(), "tokens 1", "not valid TOML.*line 1"),
    ],
)
def test_what_cannot_be_compared_is_an_error(judge, edit, config, message):
    with pytest.raises(memtrial.MemtrialError, match=message):
        judge(edit, config)


def test_the_command_and_the_assertion(judge, tmp_path):
    def outcome():
        result = cli("gate", "run", "--baseline", "baseline.json", "--junit", "out/j.xml", "--markdown", "m.md")
        suite = ElementTree.parse("out/j.xml").find("testsuite")
        return result.returncode, suite.get("failures"), suite.get("errors"), (tmp_path / "m.md").read_text()

    assert outcome()[:3] == (0, "0", "0")
    memtrial.assert_no_regression("run", "baseline.json")

    judge(scaled(prompt_tokens=1.1))
    *status, text = outcome()
    assert status == [1, "1", "0"] and "| vector | prompt tokens |" in text.partition("<details>")[0]
    with pytest.raises(AssertionError, match=r"vector: prompt tokens is .* \+10.0%"):
        memtrial.assert_no_regression("run", "baseline.json")

    manifest = tmp_path / "run/manifest.json"
    manifest.write_text(manifest.read_text().replace('"finished"', '"unfinished"'))
    *status, text = outcome()
    assert status == [2, "0", "1"] and "unfinished" in text


@pytest.mark.parametrize(
    ("figure", "label"),
    [
        ("malformed_prompts", "invalid prompts"),
        ("budget_exceeded", "prompts over budget"),
        ("provider_rules", "refused prompts"),
    ],
)
def test_each_kind_of_faulty_prompt_fails_under_its_own_name(judge, figure, label):
    assert judge(lambda row, _: row.update({figure: 0.01})) == (False, {label: "FAIL"})


def test_a_baseline_without_the_newer_figures_is_checked_on_those_it_has(judge, tmp_path):
    baseline = json.loads((tmp_path / "baseline.json").read_bytes())
    for row in baseline["rows"]:
        del row["malformed_prompts"], row["provider_rules"]
    (tmp_path / "baseline.json").write_text(json.dumps(baseline))
    assert judge() == (True, {})
    with pytest.raises(memtrial.MemtrialError, match="refused prompts of vector: the baseline has none"):
        judge(lambda row, _: row.update(provider_rules=0.5))
    with pytest.raises(memtrial.MemtrialError, match="invalid prompts of vector: the baseline has none"):
        judge(lambda row, _: row.update(malformed_prompts=0.5))


def test_the_verdict_destroys_no_other_file(judge, tmp_path):
    def status(option, name, **env):
        return cli("gate", "run", "--baseline", "baseline.json", option, name, env=env).returncode

    assert status("--markdown", "notes.md") == 0
    with Path("notes.md").open("a") as notes:
        notes.write("My own notes.\n")
    for option, name in (("--markdown", "notes.md"), ("--junit", "baseline.json")):
        before = (tmp_path / name).read_bytes()
        assert status(option, name) == 2 and (tmp_path / name).read_bytes() == before
    assert status("--markdown", "notes.md", GITHUB_STEP_SUMMARY="notes.md") == 0
    assert "My own notes.\n### memtrial" in (tmp_path / "notes.md").read_text()
