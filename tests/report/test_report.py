"""Users' text stays text, wherever it is shown."""

import csv
import shutil

import pytest
from helpers import chat, matrix, need
from markdown_it import MarkdownIt
from playwright.sync_api import sync_playwright

import memtrial
from memtrial.corpora import corpus
from memtrial.schema.dialogue import Case, Dialogue, Fact, Probe, ProbeLabels

AWKWARD = "=1+1 <script>alert(1)</script> [red] a|b $x$ 你好"


def cases(*_):
    turns = tuple(chat(AWKWARD, "b\x1b[2J", "c", "d", AWKWARD))
    for name in "ab":
        labels = {name: ProbeLabels((Fact((0,)),), ("t",), kind=AWKWARD)}
        yield Case(Dialogue(name, turns, (Probe(name, 4, turns[4:]),)), labels, (("t",),) * 5)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(corpus.BUILT_IN, "awkward", corpus.BuiltIn("", None, cases))
        made = memtrial.run("awkward", ["buffer", "window:messages=2"], reader="none", out=tmp_path_factory.mktemp("r"))
    made.report()
    return made


@pytest.mark.slow
@pytest.mark.parametrize("width", matrix([1280, 375], always=[375]))
def test_the_page_is_self_contained_in_a_browser(run, width):
    need(shutil.which("chromium"), "needs chromium on PATH")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet) as browser,
    ):
        page, events = browser.new_page(viewport={"width": width, "height": 900}), []
        for kind in ("console", "pageerror", "dialog"):
            page.on(kind, lambda event: events.append(event))
        page.on("request", lambda request: events.append(request.url))
        page.goto(address := (run.folder / "report.html").as_uri())

        assert events == [address]
        assert page.locator("script").count() == 0 and page.locator("svg").count() == 8
        assert page.locator(".question div").first.text_content() == AWKWARD
        assert AWKWARD in " ".join(page.locator("svg text").all_text_contents())
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_markdown(run):
    source = (run.folder / "report.md").read_text(encoding="utf-8")
    tokens = MarkdownIt().enable("table").parse(source)
    cells = [[(child.type, child.content) for child in token.children] for token in tokens if token.type == "inline"]
    assert [("text", AWKWARD)] in cells and r"\$x\$" in source


def test_terminal(run, capsys):
    run.explain("buffer", "a")
    shown = capsys.readouterr().out
    assert AWKWARD in shown and "\x1b" not in shown


def test_csv(run):
    with run.export("csv")[1].open(encoding="utf-8-sig", newline="") as file:
        assert next(csv.DictReader(file))["question"] == f"'{AWKWARD}"
