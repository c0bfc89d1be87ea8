"""What to ship, on summaries whose figures are set by the test."""

import pytest
from msgspec import convert
from msgspec.structs import replace

from memtrial import MemtrialError
from memtrial.decide.candidates import Candidate, finalists
from memtrial.decide.recommend import Needs, decide, recommend
from memtrial.schema.manifest import CorpusInfo
from memtrial.schema.row import Row
from memtrial.schema.summary import Decision, Summary

UNMEASURED = ("error", "memory_tokens", "prompt_tokens", "irrelevant_ratio", "invalid_prompts", "memory_p50_ms")


def row(name, usd, tokens, interval=None, recall=1.0):
    figures = {"usd_cached": usd, "usd_cached_change": usd / 10 - 1, "total_tokens": tokens, "evidence_recall": recall}
    rest = {"llm_calls": 0, "embed_calls": 0, "latency": [], "intervals": {"usd_cached_change": interval}}
    return convert({"strategy": name, "name": name, **dict.fromkeys(UNMEASURED), **figures, **rest}, Row)


def summary(*rows, dialogues=5, facts=30):
    return Summary(
        corpus=CorpusInfo("logs", "", "local files", False, "en", dialogues, 100, {}),
        settings={},
        models={"tokenizer": "o200k_base"},
        machine={},
        reference_spread=None,
        rows=[replace(own, probes_with_facts=facts) for own in (row("buffer", 10, 1000), *rows)],
        bill_baseline="buffer",
    )


COMPACT = row("compact", 8, 800, (-0.3, -0.1), recall=0.99)


def test_money_ranks_unless_tokens_are_asked_for():
    run = summary(row("window", 13, 100, (0.2, 0.4)), COMPACT)
    assert recommend(run, Needs()).strategy == "compact"
    assert recommend(run, Needs(by="tokens")).strategy == "window"


def test_a_saving_must_be_clear_of_its_interval():
    unsure = row("window", 7, 100, (-0.7, 0.1))
    chosen = recommend(summary(unsure), Needs())
    assert chosen.strategy == "buffer" and chosen.text.startswith("Change nothing") and "import" not in chosen.text
    assert recommend(summary(unsure, COMPACT), Needs()).strategy == "compact"


def test_a_baseline_outside_the_limits_is_not_kept():
    run = summary(row("window", 11, 100, (-0.1, 0.3)))
    run.rows[0] = replace(run.rows[0], overflows=1)
    chosen = recommend(run, Needs())
    assert chosen.strategy == "window" and "no clear saving" in chosen.text


@pytest.mark.parametrize(
    ("size", "needed"), [({"dialogues": 3}, "2 more dialogues."), ({"facts": 1}, "29 more probes with facts.")]
)
def test_too_little_evidence_names_no_winner(size, needed):
    run = summary(COMPACT, **size)
    chosen = recommend(run, Needs())
    assert chosen.strategy is None and chosen.text.endswith(needed)
    assert recommend(run, Needs(min_recall=0)).strategy == ("compact" if "facts" in size else None)


@pytest.mark.parametrize(
    "unfit",
    [
        row("compact", 8, 800, (-0.3, -0.1), recall=0.97),
        row("compact", 9.95, 800, (-0.006, -0.004)),
        *(row(spec, 8, 800, (-0.3, -0.1)) for spec in ("none", "bm25", "mask:keep=3", "random:turns=4", "oracle")),
    ],
    ids=lambda own: f"{own.name}-{own.usd_cached}",
)
def test_recommend_the_report_and_the_search_refuse_the_same_rows(unfit):
    def chosen(own):
        searched = finalists({Candidate(own.strategy, None): own}, Needs().limits)
        return [recommend(summary(own), Needs()).strategy, decide(summary(own)).row.strategy, len(searched)]

    assert chosen(unfit) == ["buffer", "buffer", 0]
    assert chosen(COMPACT) == ["compact", "compact", 1]


def test_a_row_whose_timed_requests_all_failed_meets_no_limit_on_ttft():
    measured = {Candidate("compact", None): replace(COMPACT, timed=4, failed_requests=4)}
    assert not finalists(measured, Needs(max_p95_ms=500).limits)


def test_the_text_gives_the_bill_for_a_month():
    assert "from US$20,000.00 (buffer) to US$16,000.00: −20.0%" in decide(summary(COMPACT), 2_000_000).text
    with pytest.raises(MemtrialError, match=r"requests.per.month"):
        decide(summary(COMPACT), -1)


@pytest.mark.parametrize(("name", "start"), [("buffer", "Change nothing"), (None, "No winner"), ("compact", "Ship")])
def test_a_recorded_decision_wins(name, start):
    text = decide(replace(summary(COMPACT), decision=Decision(name, "Because.", 0.98, 6, 40, 5000))).text
    assert text.startswith(start) and "Because." in text
    assert ("a month of 5,000" in text and "40 candidates" in text) == (name is not None)
