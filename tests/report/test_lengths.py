"""The table and the plot by length, and what a comparison's report opens with."""

import pytest
from msgspec.structs import replace
from typer.testing import CliRunner

import memtrial
from memtrial.cli import app
from memtrial.report.lengths import length_plot, length_table
from memtrial.schema.summary import Line


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    options = {"reader": "none", "timed": 0, "tokenizer": "estimate", "after": "decay"}
    return [
        memtrial.run(
            "support", ["buffer", "window", "decay"], visits=n, limit=2, out=tmp_path_factory.mktemp("r"), **options
        )
        for n in (4, 1, 2)
    ]


def with_ttft(summary, verdict):
    """As if the after were `fusion`, and timed."""
    recall, ttft = Line("evidence_recall", 1, 1), Line("ttft_p50_ms", 200, 80, -0.6, None, -0.5, verdict, 6)
    pair = replace(summary.comparisons[0], after="fusion", lines=[ttft, recall])
    return replace(summary, comparisons=[pair], models={**summary.models, "reader": {"model": "m"}})


def test_the_table_has_a_column_for_each_length_and_the_yardstick(runs):
    table = memtrial.by_length(runs[0].folder, *runs[1:])
    assert table.columns[2:5] == ["1 visit", "2 visits", "4 visits"]
    assert [row[1] for row in table.rows[-3:]] == ["buffer", "decay", "window"]
    assert table.rows[-1][4] == f"{runs[0].figures.rows[1].evidence_recall:.1%}"
    assert "TTFT" not in repr(table) and "different probes" in table.notes[-1]


@pytest.mark.parametrize(
    ("verdicts", "expected"),
    [
        (("reproduced", "inconclusive", "reproduced"), "holds from 2 visits"),
        (("reproduced", "reproduced", "not reproduced"), "holds from 4 visits"),
        (("inconclusive", "reproduced", "reproduced"), "does not hold at 4 visits (inconclusive)"),
    ],
)
def test_a_line_holds_from_the_length_after_which_it_never_fails(runs, verdicts, expected):
    summaries = [with_ttft(run.figures, verdict) for run, verdict in zip(runs, verdicts, strict=True)]
    table = length_table(summaries)
    assert table.rows[2] == ["", "fusion", *["80.0 (−60%)"] * 3]
    assert table.notes[0] == f"TTFT p50, ms: the claim of −50% {expected}."
    assert "The claim" in length_plot(summaries).svg


def test_runs_that_differ_otherwise_are_refused(runs):
    with pytest.raises(memtrial.MemtrialError, match="its own --visits"):
        memtrial.by_length(runs[0], runs[0])
    with pytest.raises(memtrial.MemtrialError, match="must share"):
        length_table([runs[0].figures, with_ttft(runs[1].figures, None)])


def test_the_command_saves_the_plot(runs, tmp_path):
    result = CliRunner().invoke(app, ["lengths", *(str(run.folder) for run in runs), "--plot", str(tmp_path / "a.svg")])
    assert result.exit_code == 0 and "4 visits" in result.output and "window" in (tmp_path / "a.svg").read_text()


@pytest.mark.slow
def test_a_comparisons_report_opens_with_the_table_and_its_plot(runs):
    page = runs[1].report()
    for text in (page.read_text(encoding="utf-8"), page.with_suffix(".md").read_text(encoding="utf-8")):
        places = [text.index(part) for part in ("Before and after", "The change in each line", "Where the money goes")]
        assert places == sorted(places) and text.count("Before and after") == 1
    assert page.read_text(encoding="utf-8").partition("<h2>")[2].startswith("Before and after")
