"""Each provider's rule. A turn has 10 tokens, a stub 1 and the system prompt 100."""

import pytest
from helpers import chat

from memtrial.replay.models.prices import Price
from memtrial.schema.dialogue import Case, Dialogue, Fact, Probe, ProbeLabels
from memtrial.schema.records import Record, Sizes
from memtrial.scoring.prompt_cache import PromptCache
from memtrial.scoring.recall import score_dialogue
from memtrial.scoring.thinking import Thinking
from memtrial.strategies.engine.history import Fragment
from memtrial.strategies.engine.packing import Context

TURNS = tuple(chat(*map(str, range(120))))
STUB = Fragment("stub", 1, stub=True)


def reads(rule, *calls, tool_tokens=0):
    """A call is the position of its question, those of its stubs, and its minute."""
    price = Price(input=1, cache_read=0.1, cache_minutes=5, cache_rule=rule)
    cache = PromptCache(Dialogue("d", TURNS, ()), Sizes([10] * 120, [], 100), Thinking())
    found = []
    for at, stubs, minute in calls:
        context = Context(0, list(range(at)), dict.fromkeys(stubs, STUB), tool_tokens=tool_tokens)
        found.append(cache.request(Probe("p", at, TURNS[at : at + 1]), Record(context), price, minute))
    return found


@pytest.mark.parametrize(("rule", "read"), [("prefix", 130), ("breakpoints", 130), ("units", 140)])
def test_appending_reads_the_last_prompt_until_it_expires(rule, read):
    assert reads(rule, (2, [], 0), (4, [], 5), (6, [], 11)) == [None, read, None]


@pytest.mark.parametrize(
    ("rule", "read"), [("prefix", [160, 160]), ("breakpoints", [110, 110]), ("units", [None, 160])]
)
def test_a_change_in_the_middle(rule, read):
    assert reads(rule, (10, [], 0), (12, [6, 8], 0), (14, [7], 0))[1:] == [read[0], read[1] + 10 * (rule == "prefix")]


def test_a_rewrite_reads_the_earlier_stubs_however_far_it_goes():
    assert reads("breakpoints", (50, range(1, 11), 0), (110, range(1, 101), 1)) == [None, 120]


@pytest.mark.parametrize(("minute", "read"), [(4, 210), (6, 120)])
def test_a_request_before_the_last_counts_while_it_lives(minute, read):
    assert reads("prefix", (10, [], 0), (12, [2], 3), (14, [], minute))[2] == read


def test_the_tools_schema_is_in_the_prefix():
    assert reads("prefix", (2, [], 0), (4, [], 0), tool_tokens=7)[1] == 137


def test_a_fetchable_fact_is_not_recalled_and_the_schema_is_counted():
    dialogue = Dialogue("d", TURNS, (Probe("p", 4, TURNS[4:5]),))
    case = Case(dialogue, {"p": ProbeLabels(tuple(Fact((n,), ("word",)) for n in range(4)))})
    stubs = {1: Fragment(f"[message {TURNS[1].id} of 10 tokens left out]", 1, stub=True), 2: STUB}
    record = Record(Context(12, [0, 1, 2], stubs, tool_tokens=7))
    (score,) = score_dialogue(case, Sizes([10] * 120, [10]), [record])
    assert (score.evidence_recall, score.fetchable, score.prompt_tokens) == (0.25, 0.25, 29)
