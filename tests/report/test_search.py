"""After `tune`, the report shows what was tried and what a lower limit on recall would save."""

from pathlib import Path

import pytest
from msgspec.structs import replace

import memtrial
from memtrial.decide.lower_limits import Tried
from memtrial.decide.trials import FILE_NAME, Trial, read_trials
from memtrial.replay.folder.files import read_summary
from memtrial.schema.summary import Decision

SUMMARY = read_summary(Path(__file__).with_name("summary.json"))


def trial(spec, recall, change, repairs=None, error=None):
    return Trial(spec, SUMMARY.settings["budgets"][0], 20, 200, recall, 1, change, repairs, error)


def tried(*trials, chosen="buffer"):
    return Tried(replace(SUMMARY, decision=Decision(chosen, "", 0.98, 20, len(trials))), trials)


def offers(search):
    return [(limit, found.strategy) for limit, found in search.under_lower_limits()]


def test_each_lower_limit_names_the_cheapest_that_it_lets_in():
    search = tried(
        *(trial("a", 0.96, -0.1), trial("b", 0.95, -0.2), trial("no better", 0.91, -0.205), trial("c", 0.82, -0.5)),
        *(trial("oracle", 0.97, -0.9), trial("failed", 0.97, -0.9, error="why"), trial("dearer", 0.99, 0.3)),
    )
    assert offers(search) == [(0.95, "b"), (0.8, "c")]
    assert "With --min-recall 95%, b" in search.in_words() and "by 20%" in search.in_words()


def test_repairs_are_limited_as_tune_would_limit_them():
    assert offers(tried(trial("a", 0.97, -0.1, repairs=0.1))) == [(0.9, "a")]


def test_a_lower_limit_must_beat_the_winner():
    search = tried(trial("fusion", 0.99, -0.3), trial("a", 0.96, -0.2), chosen="fusion")
    assert (search.chosen.strategy, offers(search), search.in_words()) == ("fusion", [], "")


def test_when_a_lower_limit_would_not_help_it_says_so():
    assert "would not help" in tried(trial("a", 0.6, 0.2)).in_words()
    assert "would not help" in tried(trial("failed its check", 0.99, -0.3), trial("a", 0.9, -0.2)).in_words()


def test_a_run_that_is_no_search_has_no_candidates():
    assert Tried(SUMMARY, [trial("a", 0.9, -0.2)]).trials == []


@pytest.mark.slow
def test_change_nothing_shows_every_candidate(tmp_path):
    run = memtrial.tune("support", ["window"], limit=6, tokenizer="estimate", out=tmp_path)
    assert run.decision.strategy == "buffer" and "With --min-recall" in run.decision.text
    dots = {tuple(line.get_xydata()[0]) for line in run.plot("search").figure.axes[0].lines if line.get_marker()}
    assert {(found.bill_change, found.evidence_recall) for found in read_trials(tmp_path)} <= dots and len(dots) > 4
    text = run.report().with_suffix(".md").read_text(encoding="utf-8")
    assert "What a lower limit on recall would save" in text
    assert [path.name for path in (tmp_path / "plots").iterdir()] == ["search.svg"]

    (tmp_path / FILE_NAME).unlink()
    assert "The bill against recall" in memtrial.load(tmp_path).report().read_text(encoding="utf-8")
