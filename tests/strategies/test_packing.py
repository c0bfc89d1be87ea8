from itertools import count

import pytest
from helpers import chat, history_of, tool_use

from memtrial.strategies import Excerpt, Note, Stub, Turn, Whole
from memtrial.strategies.engine.packing import pack
from memtrial.strategies.engine.prompt import assemble
from memtrial.strategies.errors import SelectionError


def test_duplicates_go_and_time_order_returns():
    context = pack(history_of(chat("a", "b c", "d")), [Whole("t2"), Whole("t0"), Whole("t2")], None)
    assert (context.turns, context.tokens) == ([0, 2], 10)


def test_a_selection_that_does_not_fit_makes_room_for_the_next():
    context = pack(history_of(chat("a", "b " * 50, "d")), [Whole("t0"), Whole("t1"), Whole("t2")], 10)
    assert (context.turns, context.cut) == ([0, 2], [1])


def test_an_endless_ranking_is_not_drained():
    assert pack(history_of([]), (Note(f"note {n}") for n in count()), 12).tokens == 12


def test_partners_that_are_no_larger_than_their_stubs_come_whole_or_nothing_does():
    history = history_of(tool_use("c", "x", "y"))
    assert pack(history, [Whole("c-1")], 16).turns == [0, 1, 2]
    assert pack(history, [Whole("c-1")], 15).turns == []


def test_a_partner_that_is_not_wanted_and_a_result_that_does_not_fit_are_stubs():
    history = history_of(tool_use("c", "x", "word " * 50))
    for wanted, budget in ((["c-0"], None), (["c-1", "c-0"], 30)):
        context = pack(history, map(Whole, wanted), budget)
        assert context.turns == [0, 1, 2]
        assert {position: stub.text for position, stub in context.excerpts.items()} == {
            2: "[result of 54 tokens left out]"
        }


def test_a_stub_holds_only_what_its_turn_does():
    history = history_of(tool_use("c", "see a_name\nError: no file\n" + "word " * 50))
    context = pack(history, [Stub("c-0", ("a_name",), ("Error: no file",))], None)
    assert context.excerpts[1].text == "[result of 59 tokens, shortened; it mentions a_name]\n…\nError: no file\n…"
    with pytest.raises(SelectionError):
        pack(history, [Stub("c-0", ("invented_name",))], None)


def test_a_call_without_all_its_results_and_a_result_without_a_call_stay_out():
    turns = [*tool_use("c", "x", "y")[:2], *chat("hello"), tool_use("d", "z")[1]]
    assert pack(history_of(turns), [Whole(turn.id) for turn in turns], None).turns == [2]


def test_excerpts_of_one_turn_merge_and_mark_their_gaps():
    history = history_of(chat("One. Two. Three. Four."))
    context = pack(history, [Excerpt("t0", ("Four.",)), Excerpt("t0", ("One.",))], None)
    assert (context.excerpts[0].text, context.tokens) == ("One. … Four.", 7)


@pytest.mark.parametrize("order", [1, -1])
def test_the_whole_turn_wins_over_its_excerpt(order):
    context = pack(history_of(chat("One. Two.")), [Excerpt("t0", ("Two.",)), Whole("t0")][::order], None)
    assert (context.excerpts, context.tokens) == ({}, 6)


@pytest.mark.parametrize("selection", [Whole("t9"), Excerpt("t0", ("Invented.",)), Excerpt("t0", ("On",)), "t0"])
def test_a_selection_that_misreports_is_refused(selection):
    with pytest.raises(SelectionError):
        pack(history_of(chat("One. Two.")), [selection], None)


def test_a_transcript_is_quoted_in_one_message():
    turns = [Turn("a", "user", "hi", "Ann"), Turn("b", "assistant", "hello", "Bo")]
    context = pack(history_of(turns), [Whole("a"), Whole("b")], None)
    assert [turn.text for turn in assemble("", turns, context, [])] == ["Ann: hi\nBo: hello"]
    assert context.tokens == 6
