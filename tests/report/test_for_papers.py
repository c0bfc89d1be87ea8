"""Labels, figures as files, and tables as LaTeX."""

import pytest
from helpers import cli
from matplotlib.figure import Figure
from matplotlib.patches import ConnectionPatch

import memtrial
from memtrial.api.tables import Table
from memtrial.report.latex import escape
from memtrial.schema.settings import Settings
from memtrial.strategies import Whole

QUICK = {"reader": "none", "timed": 0, "limit": 3, "tokenizer": "estimate"}
OURS = "Ours & <b>50%</b>"


class Last:
    def __init__(self, keep: int = 1):
        self.keep = keep

    def observe(self, turn):
        self.last = turn

    def recall(self, query):
        return [Whole(self.last.id)]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    labels = {"Everything": "buffer", OURS: Last}
    out = tmp_path_factory.mktemp("labelled")
    return memtrial.sweep("support", ["buffer", Last], budgets=[20, 400], labels=labels, out=out, **QUICK)


def test_a_label_is_shown_and_the_name_is_kept(run, capsys):
    assert list(run.summary["label"]) == ["Everything", f"{OURS} @20", f"{OURS} @400"]
    assert list(run.summary["strategy"]) == ["buffer", f"{__name__}:Last @20", f"{__name__}:Last @400"]
    again = memtrial.load(run.folder)
    again.show()
    again.explain(f"{OURS} @20")
    shown = capsys.readouterr().out
    assert f"Everything → {OURS} @400" in shown and f"prompt of {OURS} @20" in shown and ":Last" not in shown


def test_the_report_names_the_spec_of_a_label_once(run):
    page = run.report().read_text(encoding="utf-8").replace("<wbr>", "")
    assert page.count(":Last") == 1 and "<b>50%" not in page and "Ours &amp; &lt;b&gt;50%" in page


def test_a_stored_run_takes_new_labels(run):
    assert [row[0] for row in memtrial.load(run.folder, {"B": Last}).table().rows] == ["buffer", "B @20", "B @400"]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ({"A": "decay"}, "the strategies are"),
        ({"buffer": Last}, "another strategy"),
        ({" ": Last}, "is empty"),
        ({"A": Last, "B": Last}, "one label"),
    ],
)
def test_a_label_that_would_mislead_is_refused(run, labels, message, tmp_path):
    with pytest.raises(memtrial.MemtrialError, match=message):
        memtrial.load(run.folder, labels)
    with pytest.raises(memtrial.MemtrialError, match=message):
        memtrial.run("support", ["buffer", Last], labels=labels, out=tmp_path, **QUICK)


def test_a_notebooks_class_goes_by_its_own_name(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr("__main__.Last", Last, raising=False)
    run = memtrial.run("support", "__main__:Last", out=tmp_path, **QUICK)
    for name in ("Last", "__main__:Last"):
        run.explain(name)
        assert "The prompt of Last " in capsys.readouterr().out
    assert run.table().rows[0][0] == "Last"


def test_a_label_on_the_command_line(tmp_path):
    spec, quick = "window:messages=4", ("--reader", "none", "--timed", 0, "--limit", 2, "--tokenizer", "estimate")
    shown = cli("run", "--strategy", spec, "--label", f"Last four={spec}", *quick, "--out", tmp_path).stdout
    assert "\nLast four " in shown and spec not in shown


def test_a_plot_is_saved_as_it_was_changed(run, tmp_path):
    plot = run.plot("bill")
    assert isinstance(plot.figure, Figure)
    plot.figure.suptitle("From $1 to $2")
    pdf = plot.save(tmp_path / "new/bill.pdf").read_bytes()
    assert pdf.startswith(b"%PDF") and b"/Type3" not in pdf
    assert plot.save(tmp_path / "bill.PNG", dpi=50).read_bytes().startswith(b"\x89PNG")
    assert "From $1 to $2" in plot.svg
    with pytest.raises(memtrial.MemtrialError, match=r"\.pdf, \.png or \.svg"):
        plot.save(tmp_path / "bill.docx")


def test_a_table_as_latex(run):
    lines = run.table().only("Memory tokens", "Recall").to_latex().splitlines()
    assert lines[3:6] == [
        r"\begin{tabular}{lrr}",
        r"\toprule",
        r"Strategy & \shortstack[r]{Memory\\tokens} & Recall \\",
    ]
    assert lines[7].endswith(r"& 100.0\% \\") and lines[8].startswith(r"Ours \& \textless{}b\textgreater{}50\%")
    assert "Corpus:" in lines[-2] and "Corpus:" not in run.table().to_latex(notes=False)
    with pytest.raises(memtrial.MemtrialError, match="choose from Memory tokens"):
        run.table().only("Tokens")
    with pytest.raises(memtrial.MemtrialError, match="did not measure"):
        run.table("answers")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (r"\input{a_b}", r"\textbackslash{}input\{a\_b\}"),
        ("[1] * #$^^41", r"{[}1] {*} \#\$\textasciicircum{}\textasciicircum{}41"),
        ("−5% – ---x\n\n\x1b", r"$-$5\% \textendash{} -{}-{}-x \textbackslash{}x1b"),
    ],
)
def test_text_stays_text_in_latex(text, expected):
    assert escape(text) == expected


@pytest.mark.parametrize("label", ["Ours", "Ours (k=4)", "k=window"])
def test_a_label_may_hold_an_equals_sign(label):
    spec = "window:messages=4"
    settings = Settings.checked({"strategies": ["buffer", spec], "labels": [f"{label}={spec}"]})
    assert settings.labels == {label: spec}


def test_a_class_stands_for_its_only_row(tmp_path):
    specs = [f"{__name__}:Last:keep={keep}" for keep in (4, 8)]
    one = memtrial.run("support", specs[0], labels={"A": Last}, out=tmp_path / "one", **QUICK)
    assert [own.table().rows[0][0] for own in (one, memtrial.load(one.folder, {"B": Last}))] == ["A", "B"]
    two = memtrial.run("support", specs, out=tmp_path / "two", **QUICK)
    with pytest.raises(memtrial.MemtrialError, match="the strategies are"):
        memtrial.load(two.folder, {"B": Last})


@pytest.mark.parametrize(
    ("chosen", "columns", "cells"),
    [
        (["Whole bill US$", "Change"], ["Whole bill\nUS$", "Change"], "45"),
        (["Input bill US$", "95% interval"], ["Input bill\nUS$", "95% interval"], "13"),
        (["Change"], ["Input bill US$:\nChange", "Whole bill US$:\nChange"], "25"),
    ],
)
def test_a_repeated_column_is_that_of_the_chosen_figure(chosen, columns, cells):
    bills = [name for bill in ("Input", "Whole") for name in (f"{bill} bill\nUS$", "Change", "95% interval")]
    table = Table("", ["Strategy", *bills], [list("0123456")]).only(*chosen)
    assert (table.columns[1:], table.rows[0][1:]) == (columns, list(cells))


def test_latex_has_a_caption_a_label_and_no_advice_on_flags():
    notes = ["At these prices (see --price).", "No price is known for m: add it with --prices.", "Few. Use --per call."]
    table = Table("Title", ["A"], [["1"]], notes)
    text = table.to_latex(caption="50% less", label="tab:our_bill")
    assert "\\caption{50\\% less}\n\\label{tab:our_bill}\n" in text
    assert r"\footnotesize At these prices. No price is known for m. Few.}" in text
    with pytest.raises(memtrial.MemtrialError, match="can't be a LaTeX label"):
        table.to_latex(label=r"a}\input{b")


def test_leader_lines_are_not_coloured_like_data(run):
    leaders = [own for own in run.plot("bill").figure.axes[0].patches if isinstance(own, ConnectionPatch)]
    ((red, green, blue, _),) = {own.get_edgecolor() for own in leaders}
    assert len(leaders) > 1 and red == green == blue
