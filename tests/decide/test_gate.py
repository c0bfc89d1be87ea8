import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
from helpers import cli

import memtrial
from memtrial.api.gate import gate

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    return memtrial.run(strategies=["window", "vector"], reader="none", limit=8, out=tmp_path_factory.mktemp("run"))


@pytest.fixture
def judge(measured, tmp_path, monkeypatch):
    """Gates a copy of the run, after `edit` has changed its `vector` row, against the original."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(measured.folder, "run")
    shutil.copyfile("run/summary.json", "baseline.json")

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


def slowed(*factors, ms=5.0, processor=None):
    def edit(row, summary):
        row["memory_p50_ms"] = ms
        summary["machine"]["processor"] = processor or summary["machine"]["processor"]
        for sample in row["latency"]:
            sample["memory"] *= factors[int(sample["dialogue"][-2:]) % len(factors)]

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
    ],
)
def test_a_regression_fails(judge, edit, figure):
    assert judge(edit) == (False, {figure: "FAIL"})


def test_the_config_sets_tolerances_and_limits(judge):
    assert judge(scaled(prompt_tokens=1.03), "[tolerance]\ntokens = 0.05") == (True, {})
    assert judge(config="[limits.vector]\nmin_recall = 0.99") == (False, {"recall limit": "FAIL"})


def test_noise_is_named_and_a_setting_decides(judge):
    assert judge(slowed(0.2, 9)) == (True, {"memory time": "too noisy"})
    assert judge(slowed(0.2, 9), '[latency]\nwhen_noisy = "fail"') == (False, {"memory time": "too noisy"})


def test_time_under_the_floor_passes_and_another_processor_widens_the_tolerance(judge):
    assert judge(slowed(5, ms=0.2))[0]
    assert judge(slowed(2, processor="other"))[0]
    assert not judge(slowed(4, processor="other"))[0]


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
        (lambda row, _: [sample.update(probe="other") for sample in row["latency"]], "", "timed other probes"),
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
