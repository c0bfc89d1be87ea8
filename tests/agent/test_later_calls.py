"""A call builds on the work of the one before, and still sends what a new process would."""

import random
from copy import deepcopy

import pytest
from helpers import chat, count_words, tool_use
from histories import FORMATS, call_ends, history, openai, said

import memtrial

NOISE = "\n".join(f"row of plain output number {n}" for n in range(40))


def conversation(spec="compact:read=1", budget=None, **options):
    return memtrial.Conversation(spec, budget, tokenizer=count_words, strict=True, **options)


def loop(steps=12):
    return openai([*chat("Fix it."), *(turn for n in range(steps) for turn in tool_use(f"c{n}", f"{NOISE}{n}"))])


@pytest.mark.parametrize("written", FORMATS.values(), ids=list(FORMATS))
@pytest.mark.parametrize(("spec", "budget"), [("compact:read=1", None), ("compact", 400), ("window", 300)])
def test_after_forks_and_removals_the_prompt_and_its_report_are_a_new_processs(written, spec, budget):
    draw, turns, calls = random.Random(0), history(5, 12), []
    following, ends = conversation(spec, budget, on_call=calls.append), call_ends(turns)
    for number, end in enumerate(ends):
        messages = written(turns[: end if number % 4 else draw.choice(ends)])
        new = conversation(spec, budget, on_call=calls.append).prepare(messages)
        assert said(following.prepare(messages)) == said(new)
        assert len({(call.history_tokens, call.prompt_tokens) for call in calls[-2:]}) == 1


@pytest.mark.parametrize("edit", [{"content": f"Error: gone\n{NOISE}"}, {"unknown_field": 1}])
def test_an_edit_in_place_reaches_an_old_stub(edit):
    following, messages = conversation(), loop()
    before = deepcopy(following.prepare(messages))
    messages[2].update(edit)
    assert before != following.prepare(messages) == conversation().prepare(messages)


def test_what_the_caller_does_to_a_stub_is_not_sent_again():
    following, messages = conversation(), loop()
    stub = following.prepare(messages)[2]
    assert stub is not messages[2]
    stub["content"] = "changed"
    assert following.prepare(messages) == conversation().prepare(messages)


def test_whole_messages_are_those_of_this_call():
    following, messages = conversation(), loop()
    following.prepare(loop())
    assert following.prepare(messages)[1] is messages[1]


def test_a_reply_is_gathered_with_items_that_come_later():
    following, messages = conversation("window", 30), openai(chat("Fix it.", "Looking."))
    following.prepare(messages)
    for name in "abc":
        messages.append({"type": "function_call", "call_id": name, "name": "shell", "arguments": "{}"})
        messages.append({"type": "function_call_output", "call_id": name, "output": NOISE})
        assert following.prepare(messages) == conversation("window", 30).prepare(messages)
