"""The bill's line in the before/after table."""

from pathlib import Path

import pytest
from msgspec.structs import replace

import memtrial
from memtrial.replay.folder.files import read_summary
from memtrial.report.run_tables import before_after_tables
from memtrial.schema.table import dollars, signed, span

ROOT = Path(__file__).parents[2]
COUNT_ONLY = {"reader": "none", "timed": 0, "limit": 3}


def bill_line(summary):
    table = before_after_tables(summary)[0]
    return next((row for row in table.rows if "bill" in row[0]), None), " ".join(table.notes)


def without_bill_lines(summary):
    pairs = [
        replace(pair, lines=[line for line in pair.lines if not line.figure.startswith("usd")])
        for pair in summary.comparisons
    ]
    return replace(summary, comparisons=pairs)


def test_a_default_run_shows_the_bill_and_names_its_price(tmp_path):
    run = memtrial.run("support", ["buffer", "window"], out=tmp_path, **COUNT_ONLY)
    before, after = run.figures.rows
    assert bill_line(run.figures)[0] == [
        "Cached bill, US$ per 1,000",
        *(dollars(before.usd_cached), dollars(after.usd_cached)),
        *(signed(after.usd_cached_change), span(after.intervals["usd_cached_change"])),
    ]
    assert bill_line(without_bill_lines(run.figures)) == bill_line(run.figures)
    page = run.report()
    assert all("window, priced as gpt-4.1-mini" in path.read_text() for path in (page, page.with_suffix(".md")))


@pytest.mark.parametrize(
    ("before", "after", "interval", "verdict", "warning"),
    [
        (2, 3, (0.4, 0.6), "costs more", "No money is saved: the cached bill goes UP by 50.0%, though tokens fall."),
        (2, 1.9, (-0.2, 0.1), "no clear change", "The cached bill shows no clear saving, though tokens fall."),
        (2, 1, (-0.6, -0.4), "costs less", ""),
    ],
)
def test_a_cut_in_tokens_is_not_taken_for_a_saving(before, after, interval, verdict, warning):
    summary = without_bill_lines(read_summary(ROOT / "tests/report/summary.json"))
    rows = [
        replace(row, usd_cached=after if row.name == "fusion" else before, intervals={"usd_cached_change": interval})
        for row in summary.rows
    ]
    line, notes = bill_line(replace(summary, rows=rows))
    assert line[-2:] == ["", verdict] and notes.partition("Claim:")[0].strip() == warning


def test_the_change_is_against_before_and_not_buffer(tmp_path):
    options = {"before": "window", "after": "decay", **COUNT_ONLY}
    three = memtrial.run("support", ["buffer", "window", "decay"], out=tmp_path / "3", **options).figures
    two = memtrial.run("support", ["window", "decay"], out=tmp_path / "2", **options).figures
    line = bill_line(three)[0]
    assert line[3:] == [signed(two.rows[1].usd_cached_change), span(two.rows[1].intervals["usd_cached_change"])]
    assert bill_line(without_bill_lines(three))[0] == [*line[:4], "–"]


def test_an_agent_is_judged_after_repairs(tmp_path):
    summary = memtrial.run(
        "coding", ["buffer", "window"], price="claude-sonnet-4-5", out=tmp_path, **COUNT_ONLY
    ).figures
    (table,), after = before_after_tables(summary), summary.rows[1]
    repaired = next(row for row in table.rows if row[0] == "· after repairs")
    assert repaired[2:4] == [dollars(after.usd_repaired), signed(after.usd_repaired_change)]
    assert f"after repairs goes UP by {after.usd_repaired_change:.1%}" in table.notes[0]


def test_a_run_with_no_cache_is_not_called_cached(tmp_path):
    summary = memtrial.run("support", ["buffer", "window"], no_cache=True, out=tmp_path, **COUNT_ONLY).figures
    assert bill_line(summary)[0][0].startswith("Uncached bill")


def test_a_released_summary_shows_the_bill_only_if_it_holds_one():
    summary = read_summary(ROOT / "tests/released/v1/run/summary.json")
    assert bill_line(summary)[0][1:] == ["0.072", "0.072", "+0.0%", "–"]
    unpriced = replace(summary, tariff={}, rows=[replace(row, usd_cached=None) for row in summary.rows])
    assert bill_line(unpriced)[0] is None
