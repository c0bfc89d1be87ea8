"""The report opens with a decision, and reads a run that it can't write to."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from helpers import need, only_in_ci
from msgspec.structs import replace

import memtrial
from memtrial.replay.folder.database import Database
from memtrial.replay.folder.files import read_manifest, write_summary
from memtrial.report.money_parts import money_parts
from memtrial.report.render import escape
from memtrial.schema.summary import Decision

QUICK = {"reader": "none", "timed": 0, "tokenizer": "estimate"}


@pytest.fixture(scope="module")
def coding(tmp_path_factory):
    out = tmp_path_factory.mktemp("coding")
    run = memtrial.run("coding", ["buffer", "compact", "window"], price="gpt-4.1-mini", limit=6, out=out, **QUICK)
    # As after `tune --min-recall 95%`.
    write_summary(out, replace(run.figures, decision=Decision("compact", "It is the cheapest.", 0.95, 6, 2)))
    return memtrial.load(out)


def test_the_report_leads_with_the_winner(coding):
    text = coding.report(requests_per_month=2_000_000).with_suffix(".md").read_text(encoding="utf-8")
    order = ["## Ship compact", "a month of 2,000,000", "What it forgets", "How sure", "MemoryMiddleware('compact'"]
    order += ["Where the money goes", "Results of read_file", "The bill against recall", "worst misses of compact"]
    places = [text.index(part) for part in order]
    assert places == sorted(places) and 1 <= text.count("> Stated as:") <= 3
    assert "Money per 1,000" not in text and "Claim" not in text


def test_the_parts_add_up_to_the_bill(coding):
    manifest, database = read_manifest(coding.folder), Database(coding.folder)
    parts = money_parts(manifest, database, manifest.arms)
    database.close()
    for row in coding.figures.rows:
        assert sum(parts[row.name].values()) == pytest.approx(row.usd_cached, abs=1e-5)
        assert parts[row.name]["New replies"] == pytest.approx(row.usd_cached - row.usd_input_cached, abs=1e-5)


def test_the_terminal_shows_one_bill(coding, capsys):
    coding.show()
    text = capsys.readouterr().out
    assert "The bill for 1,000" in text and "Money per 1,000" not in text


def test_explain_is_short_unless_asked(coding, capsys):
    coding.explain()
    brief = capsys.readouterr().out
    coding.explain(full=True)
    assert "prompt of compact" in brief and "--full" in brief and "replaced by a stub" in brief
    assert brief.count("\n") < 100 < capsys.readouterr().out.count("\n")


def test_a_users_log_has_no_claim_and_no_control_characters(tmp_path, capsys):
    texts = ["My order is AB-1234 \x1b[2J\x07", "Noted.", "Thanks.", "Welcome.", "Which \x1b[2J one?", "It is AB-1234."]
    messages = [{"role": ("user", "assistant")[index % 2], "content": text} for index, text in enumerate(texts)]
    (tmp_path / "support").mkdir()
    (tmp_path / "support/log.jsonl").write_text(json.dumps({"messages": messages}))
    run = memtrial.run(tmp_path / "support", ["buffer", "window:messages=2"], out=tmp_path / "run", **QUICK)
    run.show()
    report = run.report(quote=True).with_suffix(".md").read_text(encoding="utf-8")
    assert "can't tell" in report and "x1b" in report and "\x1b" not in report
    for text in (report, capsys.readouterr().out):
        assert "Before and after" in text and "Claim" not in text and "Verdict" not in text


def test_control_characters_are_spelled_out():
    assert escape("a\x00\x9b\u202e\nb") == r"a\\x00\\x9b\\u202e b"


def without_roots_rights(*arguments):
    """Root writes to a read-only folder unless it gives up that capability."""
    prefix = []
    if os.geteuid() == 0:
        need(shutil.which("setpriv"), "needs setpriv on PATH, or a user other than root")
        prefix = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]
    command = [*prefix, sys.executable, "-m", "memtrial", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.slow
@only_in_ci
def test_a_read_only_run(coding, tmp_path):
    folder = shutil.copytree(coding.folder, tmp_path / "run")
    before = sorted(folder.iterdir())
    for path in (*filter(os.path.isfile, before), folder):
        path.chmod(0o555)
    try:
        refused = without_roots_rights("export", folder)
        assert refused.returncode == 2 and "--out" in refused.stderr
        out = ("--out", tmp_path / "new/out")
        for command, *options in (("explain", "--full"), ("report", *out), ("export", *out)):
            result = without_roots_rights(command, folder, *options)
            assert result.returncode == 0, result.stderr
        assert sorted(folder.iterdir()) == before and (out[1] / "report.html").exists()
    finally:
        folder.chmod(0o755)
