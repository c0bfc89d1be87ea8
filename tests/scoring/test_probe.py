"""Values that can be worked out on paper."""

import math

import pytest
from helpers import chat

from memtrial.schema.dialogue import Case, Dialogue, Fact, Probe, ProbeLabels
from memtrial.schema.records import Record, Sizes
from memtrial.scoring.recall import score_dialogue
from memtrial.strategies.engine.history import Fragment
from memtrial.strategies.engine.packing import Context

FACTS = (Fact((0, 2), ("A-17",)), Fact((3,)))


def score(context, labels=None, **usage):
    turns = tuple(chat("a", "b", "c", "two parcels", "question"))
    dialogue = Dialogue("d", turns, (Probe("p", 4, turns[4:]),))
    case = Case(dialogue, {"p": labels or ProbeLabels(FACTS, ("bus",))}, (("car",), ("car",), ("bus",), ("bus",), ()))
    return next(score_dialogue(case, Sizes([10, 20, 30, 40, 5], [7]), [Record(context, **usage)]))


def test_whole_turns():
    scored = score(Context(30, [0, 1]))
    assert (scored.evidence_recall, scored.all_facts, scored.prompt_tokens) == (0.5, 0, 37)
    # The first turn is off topic, but supports a fact.
    assert (scored.irrelevant_ratio, scored.evidence_precision) == pytest.approx((2 / 3, 1 / 3))


def test_an_empty_context_has_recall_0_and_no_ratio():
    scored = score(Context())
    assert (scored.evidence_recall, scored.empty_contexts) == (0, 1)
    assert math.isnan(scored.irrelevant_ratio)


@pytest.mark.parametrize(("text", "recall"), [("it is a-17.", 0.5), ("it is A-170", 0)])
def test_an_excerpt_counts_only_with_the_facts_words(text, recall):
    scored = score(Context(5, [0], {0: Fragment(text, 5)}))
    assert (scored.evidence_recall, scored.evidence_recall_best) == (recall, recall)


def test_what_cannot_be_judged_gives_a_range():
    scored = score(Context(40, [2], notes=[Fragment("a note on parcels", 10)]))
    assert (scored.evidence_recall, scored.evidence_recall_best) == (0.5, 1)
    assert (scored.irrelevant_ratio, scored.irrelevant_ratio_best) == (0.25, 0)


def test_unresolved_and_unanswerable_probes_stay_out_of_recall():
    assert math.isnan(score(Context(10, [0]), ProbeLabels(status="unresolved")).evidence_recall)
    apart = score(Context(10, [0]), ProbeLabels(FACTS, ("bus",), status="unanswerable"))
    assert math.isnan(apart.evidence_recall) and apart.unanswerable_recall == 0.5


def test_the_strategys_own_use_is_charged():
    usage = {"observe_usage": {"llm_input_tokens": 100, "llm_output_tokens": 20}, "recall_usage": {"embed_tokens": 3}}
    assert score(Context(10, [0]), **usage).total_tokens == 17 + 123


def test_a_pinned_turn_is_in_the_prompt_but_is_not_memory():
    scored = score(Context(20, [1], pinned=[0]))
    assert (scored.memory_tokens, scored.prompt_tokens, scored.evidence_recall) == (20, 37, 0.5)


@pytest.mark.parametrize(
    ("stub", "names", "lines"),
    [("has load_rows", 1, 0), ("has load_rows_fast, Load_Rows", 0, 0), ("    return load_rows(path, n)", 1, 1)],
)
def test_names_and_lines_are_recalled_apart(stub, names, lines):
    labels = ProbeLabels((Fact((0,), ("load_rows",), "name"), Fact((0,), ("return load_rows(path, n)",), "line")))
    scored = score(Context(5, [0], {0: Fragment(stub, 5, stub=True)}), labels)
    assert (scored.name_recall, scored.line_recall, scored.evidence_recall) == (names, lines, (names + lines) / 2)
    assert math.isnan(score(Context()).name_recall)


@pytest.mark.parametrize(
    ("fault", "figures"),
    [("order_broken", (1, 0, 0, 1)), ("budget_exceeded", (0, 1, 0, 1)), ("provider_rules", (0, 0, 1, 0))],
)
def test_invalid_over_budget_and_refused_are_apart(fault, figures):
    scored = score(Context(), faults=(fault,))
    assert (scored.malformed_prompts, scored.budget_exceeded, scored.provider_rules, scored.invalid_prompts) == figures


ANSWERED = ProbeLabels((Fact((3,)),), answer="Two red parcels by Friday")


@pytest.mark.parametrize(
    ("context", "recall", "best"),
    [
        (Context(5, notes=[Fragment("A red parcel is due on Friday.", 5, sources=(3,))]), 1, 1),
        (Context(5, [3], {3: Fragment("Red parcels.", 5)}), 1, 1),
        (Context(5, notes=[Fragment("A parcel is due.", 5, sources=(3,))]), 0, 0),
        (Context(5, notes=[Fragment("Nothing.", 5, sources=(0, 1, 2, 3))]), 0, 0),
        (Context(5, notes=[Fragment("A red parcel is due on Friday.", 5, sources=(1,))]), 0, 0),
        (Context(5, notes=[Fragment("A red parcel is due on Friday.", 5)]), 0, 1),
    ],
)
def test_without_known_words_half_of_the_answers_count_and_citing_earns_nothing(context, recall, best):
    scored = score(context, ANSWERED)
    assert (scored.evidence_recall, scored.evidence_recall_best) == (recall, best)


@pytest.mark.parametrize(
    ("context", "stale"),
    [
        (Context(10, [0]), 1),
        (Context(40, [0, 2]), 0),
        (Context(), 0),
        (Context(5, notes=[Fragment("The budget is $1,200.", 5)]), 1),
        (Context(15, [0, 2], {2: Fragment("Hello.", 5)}), 1),
        (Context(5, [0], {0: Fragment("Hello.", 5)}), 0),
    ],
)
def test_a_prompt_is_stale_with_the_old_value_and_without_the_new(context, stale):
    changed = ProbeLabels((Fact((2,), ("four hundred",), replaces=(Fact((0,), ("1,200",)),)),))
    assert score(context, changed).stale_prompts == stale and math.isnan(score(context).stale_prompts)
