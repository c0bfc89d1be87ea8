"""Pages fit their window, plots' labels keep apart, and a caveat is said once."""

import shutil
from itertools import combinations

import pytest
from helpers import need
from matplotlib.patches import ConnectionPatch
from matplotlib.path import Path
from msgspec.structs import replace
from playwright.sync_api import sync_playwright

import memtrial
from memtrial.replay.folder.files import write_summary
from memtrial.report.render import print_tables
from memtrial.schema.summary import Decision
from memtrial.schema.table import Table

QUICK = {"reader": "none", "limit": 2, "tokenizer": "estimate"}
LONG = "compact:steps=1,read=0.25,write=1.25,minutes=1000000"
OVERFLOWING = """[...document.querySelectorAll('html, .scroll, pre')]
    .filter(box => box.scrollWidth > box.clientWidth).map(box => box.textContent.slice(0, 80))"""


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    out = tmp_path_factory.mktemp("wide")
    run = memtrial.run("coding", ["buffer", LONG, "window"], price="claude-sonnet-4-5", timed=2, out=out, **QUICK)
    write_summary(out, replace(run.figures, decision=Decision(LONG, "It is the cheapest.", 0.9, 6, 2)))
    return memtrial.load(out).report(requests_per_month=20_000_000)


@pytest.mark.slow
def test_nothing_scrolls_sideways(report, tmp_path):
    need(shutil.which("chromium"), "needs chromium on PATH")
    memtrial.audit("coding", limit=2, out=tmp_path)
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet) as browser,
    ):
        for width in (1280, 800):
            page = browser.new_page(viewport={"width": width, "height": 900})
            for path in (report, tmp_path / "audit.html"):
                page.goto(path.as_uri())
                assert page.evaluate(OVERFLOWING) == []


@pytest.mark.slow
@pytest.mark.parametrize("caveat", ["lost reasoning", "not a measurement", "outside the budget"])
def test_a_caveat_is_said_once(report, caveat):
    assert report.read_text(encoding="utf-8").lower().count(caveat) == 1


@pytest.mark.slow
def test_22_rows_keep_their_labels_apart(tmp_path):
    specs = ["buffer", "window:messages=2|4|6|8|10|12|14|16|18|20|22|24|26|28|30|32|34|36|38|40|42"]
    run = memtrial.sweep("support", specs, timed=0, out=tmp_path, **QUICK)
    figure = run.plot("bill").figure
    figure.draw_without_rendering()
    (axes,) = figure.axes
    leaders = [patch for patch in axes.patches if isinstance(patch, ConnectionPatch)]
    lines = [Path([axes.transData.transform(line.xy1), axes.transAxes.transform(line.xy2)]) for line in leaders]
    assert len(lines) == 22 and not any(a.intersects_path(b, filled=False) for a, b in combinations(lines, 2))
    assert not any(a.overlaps(b) for a, b in combinations([text.get_window_extent() for text in axes.texts], 2))
    (left, right), bills = axes.get_xlim(), run.summary["usd_cached"]
    assert left < bills.min() and bills.max() < right and bills.max() - bills.min() > 0.8 * (right - left)


def test_a_long_spec_breaks_between_its_parameters(capsys):
    print_tables([Table("Title", ["Strategy", *"abcdefgh"], [[LONG, *["1,234,567"] * 8]])])
    starts = [line.split()[0] for line in capsys.readouterr().out.splitlines()[4:]]
    assert starts == ["compact:steps=1,", "read=0.25,", "write=1.25,", "minutes=1000000"]
