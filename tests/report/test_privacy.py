"""What a run of a user's own log lets out."""

import io
import json
import subprocess

import pytest

import memtrial
from memtrial.schema.inert import InertStream

SECRET = "the door code is tulip"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("private")
    texts = [f"Order OR-171, and {SECRET}", "Noted.", "Hm.", "Yes?", "Which?\n::error::mine", "OR-171."]
    messages = [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]
    (folder / "log.jsonl").write_text(json.dumps({"messages": messages}))
    (folder / "run").mkdir()
    (folder / "run/.gitignore").write_text("mine")
    options = {"reader": "none", "tokenizer": "estimate", "timed": 0, "out": folder / "run"}
    return memtrial.run(folder / "log.jsonl", ["buffer", "window:messages=2"], **options)


@pytest.mark.parametrize("quote", [False, True])
def test_a_report_quotes_only_when_asked(run, quote):
    page = run.report(quote=quote)
    for text in (page.read_text(), page.with_suffix(".md").read_text()):
        assert (SECRET in text, "171" in text.partition("worst misses")[2][:900]) == (quote, quote)
        assert ("memtrial explain" in text) != quote


def test_raw_records_are_their_owners_and_stay_out_of_git(run):
    assert {file.stat().st_mode & 0o777 for file in run.folder.glob("*.sqlite*")} == {0o600}
    run.export()
    subprocess.run(["git", "init", "-q"], cwd=run.folder, check=True)
    command = [
        "git",
        "check-ignore",
        "mine",
        "records.sqlite",
        "earlier/replies.sqlite",
        "probes.csv",
        "summary.json",
    ]
    assert subprocess.check_output(command, cwd=run.folder, text=True).split() == command[2:-1]


def test_no_printed_line_is_a_command_to_the_ci_runner(run, capsys):
    run.explain(full=True)
    stream = InertStream(written := io.StringIO())
    for piece in ("a::b\n", "  ", "::error::x\r::stop", "::y ##[error]z"):
        stream.write(piece)
    assert written.getvalue() == "a::b\n  \\::error::x\r\\::stop::y ##\\[error]z"
    printed = capsys.readouterr().out
    assert "::error::mine" in printed and not any(line.lstrip().startswith("::") for line in printed.splitlines())
