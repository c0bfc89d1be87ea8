"""Placeholders in scores, cached prefixes, stored records and explanations. Each has 5 tokens, and each turn 10."""

import math

import pytest
from helpers import chat, shared_prefix

from memtrial.report.explain import explain
from memtrial.schema.dialogue import Case, Dialogue, Fact, Probe, ProbeLabels
from memtrial.schema.manifest import Arm
from memtrial.schema.record_packing import decode_records, encode_records
from memtrial.schema.records import Record, Sizes
from memtrial.scoring.replayed import Replayed
from memtrial.strategies.engine.history import Fragment
from memtrial.strategies.engine.order import END, Gap
from memtrial.strategies.engine.packing import Context

USER, ASSISTANT = Gap(("user",), 5), Gap(("assistant",), 5)
TURNS = tuple(chat(*"abcdefg"))
DIALOGUE = Dialogue("d", TURNS, (Probe("p", 4, TURNS[4:5]), Probe("q", 6, TURNS[6:])))
SIZES = Sizes([10] * 7, [10, 10])


def packed(turns, bridges, **more):
    return Record(Context(10 * len(turns) + 5 * len(bridges), turns, bridges=bridges, **more))


def replayed(record, evidence=1):
    labels = ProbeLabels((Fact((evidence,)),), ("bus",))
    case = Case(DIALOGUE, {"p": labels, "q": labels}, (("car",),) * 7)
    return Replayed(Arm("a", "a", None, {}, ""), case, SIZES, [record, record])


@pytest.mark.parametrize("evidence", [1, 2])
def test_a_bridge_counts_with_the_turn_it_leads_to_or_else_the_one_before(evidence):
    score = replayed(packed([1, 2], {1: USER, END: ASSISTANT}), evidence).scores()[0]
    assert (score.evidence_precision, score.irrelevant_ratio) == (0.5, 0.5)


def test_a_bridge_to_a_pinned_turn_counts_with_the_turn_before():
    assert replayed(packed([0], {2: ASSISTANT}, pinned=[2]), 0).scores()[0].evidence_precision == 1


def test_placeholders_alone_are_no_memory():
    score = replayed(packed([], {END: ASSISTANT}, pinned=[0])).scores()[0]
    assert (score.memory_tokens, score.empty_contexts, math.isnan(score.irrelevant_ratio)) == (5, 1, True)


@pytest.mark.parametrize(
    ("before", "now", "shared"),
    [
        (packed([0], {END: ASSISTANT}), packed([0, 4, 5], {4: ASSISTANT}), 25),
        (packed([0], {END: ASSISTANT}), packed([0, 4, 5], {}), 10),
        (packed([1], {1: USER}), packed([3], {3: USER}), 5),
        (packed([], {}, notes=[Fragment("a", 5)]), packed([], {}, notes=[Fragment("a", 5), Fragment("b", 2)]), 0),
    ],
)
def test_the_shared_prefix(before, now, shared):
    assert shared_prefix(DIALOGUE, SIZES, [before, now], 1) == shared


def test_records_keep_their_bridges_and_store_each_once():
    records = [packed([0], {END: USER}), packed([0, 4], {4: USER, END: ASSISTANT}), packed([4], {4: ASSISTANT})]
    assert decode_records(encode_records(records)) == records

    def size(calls):
        return len(encode_records(packed([*range(n)], dict.fromkeys(range(n), USER)) for n in range(calls)))

    assert size(500) < 12 * size(50)


def test_explain_shows_them_in_place():
    prompt = explain(replayed(packed([1, 2], {1: USER, END: ASSISTANT})), "p", str).prompt
    assert [line.text for line in prompt] == ["[…]", "b", "c", "[…]", "e"]
    assert (prompt[3].mark, prompt[3].role, prompt[3].tokens) == ("placeholder", "assistant", 5)
