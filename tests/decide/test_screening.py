"""Which of `tune`'s candidates go on after one long dialogue."""

import pytest
from msgspec import convert

from memtrial.decide.candidates import Candidate, is_ruled_out, not_hopeless
from memtrial.decide.shipping import Limits
from memtrial.schema.row import Row

LIMITS = Limits(0.98)
REQUIRED = (
    *("error", "memory_tokens", "prompt_tokens", "irrelevant_ratio", "invalid_prompts"),
    *("total_tokens", "llm_calls", "embed_calls", "memory_p50_ms"),
)


def result(spec, change, recall, budget=None, facts=50, **more):
    figures = {"usd_cached_change": change, "evidence_recall": recall, "probes_with_facts": facts, **more}
    row = convert({"strategy": spec, "name": spec, "latency": [], **dict.fromkeys(REQUIRED), **figures}, Row)
    return {Candidate(spec, budget): row}


SOUND = result("compact", -0.1, 0.99)


@pytest.mark.parametrize(
    ("change", "recall", "facts", "goes_on"),
    [
        (0.2, 1.0, 50, True),
        (0.3, 1.0, 50, False),
        (-0.2, 0.95, 50, True),
        (-0.05, 0.95, 50, False),
        (-0.05, 0.98, 50, True),
        (-0.5, 0.9, 50, False),
        (-0.05, 0.5, 29, True),
    ],
)
def test_only_the_costly_the_forgetful_and_the_outdone_are_dropped(change, recall, facts, goes_on):
    kept = not_hopeless(SOUND | result("window", change, recall, facts=facts), LIMITS)
    assert [spec for spec, _ in kept] == (["compact", "window"] if goes_on else ["compact"])


def test_a_dialogue_that_is_hard_for_all_drops_only_those_far_behind():
    measured = result("compact", -0.1, 0.85) | result("window", -0.2, 0.7) | result("decay", -0.3, 0.6)
    assert [spec for spec, _ in not_hopeless(measured, LIMITS)] == ["compact", "window"]


def test_without_a_limit_on_recall_forgetting_drops_none():
    assert len(not_hopeless(SOUND | result("window", -0.05, 0.0), Limits(0))) == 2


@pytest.mark.parametrize(
    ("earlier", "ruled_out"),
    [
        (result("window", -0.5, 0.5, budget=5000), True),
        (result("window", 0.5, 1.0, budget=5000), False),
        (result("window", -0.2, 0.95, budget=5000), False),
        (result("decay", -0.5, 0.5, budget=5000), False),
        (result("window", -0.5, 0.5), False),
        (result("window", 1.5, 1.0), True),
        (result("window", -0.5, 0.5, usd_repaired=1, usd_repaired_change=2.0), False),
    ],
)
def test_a_budget_is_not_tried_where_other_results_leave_it_no_chance(earlier, ruled_out):
    assert is_ruled_out(Candidate("window", 1000), SOUND | earlier, LIMITS) == ruled_out
