"""No message stands next to one that it did not answer, and nothing stands before a provider's own summary."""

import random
from dataclasses import replace
from itertools import pairwise

import pytest
from agents import Recorder
from helpers import chat, count_words, history_of, matrix, tool_use
from histories import call_ends, history, langchain
from providers.trials import SPECS, conversation

import memtrial
from memtrial.replay.validity import PromptChecker
from memtrial.strategies import Note, Turn, Whole
from memtrial.strategies.engine.packing import pack
from memtrial.strategies.engine.prompt import assemble


def false_neighbours(turns, sent):
    places = {turn.id: place for place, turn in enumerate(turns)}
    for before, after in pairwise(places.get(message.id) for message in sent):
        if before is not None and after is not None and after != before + 1:
            asked = max(place for place in range(after) if turns[place].role == "user")
            if (before, turns[after].role) != (asked, "assistant"):
                yield turns[before].id, turns[after].id


@pytest.mark.filterwarnings("ignore:this strategy will remember nothing")
@pytest.mark.parametrize("spec", matrix(SPECS))
def test_every_strategy_shows_its_gaps(spec):
    for seed in range(8):
        turns, draw = history(seed, 9), random.Random(seed)
        memory = conversation(spec, draw.choice([None, 40, 120, 400]), "call")
        for end in call_ends(turns)[-4:]:
            assert not list(false_neighbours(turns, memory.prepare(langchain(turns[:end]))))


def shown(turns, selections, budget=None):
    question = Turn("q", "user", "q")
    context = pack(history_of(turns), selections, budget, follows=question)
    prompt = assemble("", turns, context, [question])
    assert sum(count_words(turn.content) + 4 for turn in prompt[:-1]) == context.tokens
    return " ".join(turn.text for turn in prompt)


def test_a_gap_is_marked_on_either_side_of_a_reply_and_after_a_note():
    turns = chat("Delete?", "No.", "Clear?", "Yes.", "Sure?", "Quite.")
    assert shown(turns, [Whole("t0"), Whole("t3")]) == "Delete? […] […] Yes. […] […] q"
    assert shown(turns, [Note("Delete?"), Whole("t5")]) == "Delete? […] […] Quite. q"


def test_a_reply_follows_its_own_question_with_no_mark():
    asked, answered = chat("Where?", "Rome.")
    assert shown([asked, *tool_use("c", "x"), answered], [Whole("t0"), Whole("t1")]) == "Where? Rome. q"


def test_a_system_message_hides_no_gap():
    first, no, second, yes = chat("Delete?", "No.", "Clear?", "Yes.")
    turns = [first, no, second, Turn("s", "system", "Rule."), yes]
    assert shown(turns, [Whole("t0"), Whole("s"), Whole("t3")]) == "Delete? […] […] Rule. Yes. q"


def test_a_quoted_transcript_has_a_line_for_each_gap():
    turns = [replace(turn, speaker="Ann") for turn in chat("a", "b", "c", "d")]
    context = pack(history_of(turns), map(Whole, ["t0", "t2", "t3"]), None, follows=Turn("q", "user", "q"))
    assert (assemble("", turns, context, [])[0].text, context.tokens) == ("Ann: a\n…\nAnn: c\nAnn: d", 11)


@pytest.mark.parametrize(("kept", "is_invalid"), [([0, 3], True), ([0, 1, 3], True), ([0, 1], False), ([2, 3], False)])
def test_the_harness_counts_a_misplaced_reply_whoever_made_it(kept, is_invalid):
    *turns, question = chat("Delete?", "No.", "Clear?", "Yes.", "Well?")
    checker = PromptChecker()
    for turn in turns:
        checker.observe(turn)
    sent = [*(turns[n] for n in kept), question]
    faults = checker.faults(sent, [question], kept, has_question=True, over_budget=False)
    assert ("misplaced_replies" in faults) == is_invalid


@pytest.mark.parametrize("role", ["user", "assistant"])
def test_a_note_comes_after_a_signed_summary(role):
    opening = {"role": role, "content": [{"type": "compaction", "content": "Ferns.", "signature": "c2ln"}]}
    roles = ("assistant", "user") if role == "user" else ("user", "assistant")
    later = [{"role": roles[n % 2], "content": f"m{n}"} for n in range(30 + (role == "assistant"))]
    models = {"tokenizer": count_words, "chat_model": Recorder(reply="Plants.")}
    sent = memtrial.Conversation("summary:summariser=model", 90, strict=True, **models).prepare([opening, *later])
    assert sent[0] == opening and any("Plants." in message["content"] for message in sent[1:])
    assert all(before["role"] != after["role"] for before, after in pairwise(sent))


@pytest.mark.parametrize(("spec", "budget"), [("window", None), ("window:messages=2", None), ("window", 40)])
def test_a_window_keeps_the_request_and_the_reply_of_a_long_exchange(spec, budget):
    asked, answered, again = chat("When?", "Monday.", "When again?")
    messages = langchain([asked, *tool_use("c", *["ok"] * 10), answered, again])
    sent = memtrial.Conversation(spec, budget, tokenizer=count_words, strict=True).prepare(messages)
    assert [message.text for message in sent] == ["When?", "Monday.", "When again?"]
