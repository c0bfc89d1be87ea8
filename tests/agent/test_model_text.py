"""What a memory's own chat model is sent, and what is kept of its replies."""

import pytest
from helpers import ScriptedChat, chat, count_words, memory_of, services

from memtrial.strategies import Note, Query
from memtrial.strategies.builtin.metadata import ModelTagger
from memtrial.strategies.engine.history import History
from memtrial.strategies.engine.packing import pack
from memtrial.strategies.engine.services import Completion
from memtrial.strategies.text.model_text import without_reasoning

SUMMARY = "summary:summariser=model,every=2,recent=0"


class Windowed:
    """Refuses a prompt over its window, and all of the first `outage`."""

    def __init__(self, window, outage=0):
        self.window, self.outage, self.taken = window, outage, []

    def complete(self, prompt, max_tokens):
        self.outage -= 1
        if self.outage >= 0 or count_words(prompt) > self.window:
            raise RuntimeError("refused")
        self.taken.append(prompt)
        return Completion("so far", 0, 0)


def notes(memory):
    return [found.text for found in memory.recall(Query("")) if isinstance(found, Note)]


@pytest.mark.parametrize("window", [8000, 2000])
def test_a_huge_turn_does_not_stop_later_summaries(window):
    model = Windowed(window)
    memory_of(SUMMARY, chat("row " * 50_000, *["small"] * 10, "last"), services(300, model))
    assert "last" in model.taken[-1]


def test_a_backlog_is_summarised_whole_and_in_order():
    model = Windowed(8000, outage=10)
    memory_of(SUMMARY, chat(*(f"<{n}> " + "word " * 500 for n in range(40))), services(300, model))
    assert [word for word in " ".join(model.taken).split() if "<" in word] == [f"<{n}>" for n in range(40)]


def test_a_long_summary_is_cut_to_what_the_last_exchange_leaves():
    turns = chat("a", "b", "word " * 20, "word " * 20)
    memory = memory_of("summary:summariser=model,every=4,recent=2", turns, services(100, ScriptedChat("ferns " * 500)))
    history = History(count_words)
    for turn in turns:
        history.append(turn)
    context = pack(history, memory.recall(Query("")), 100, follows=turns[0])
    assert context.turns == [2, 3] and "ferns" in context.notes[0].text and 85 < context.tokens <= 100


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("<think>hm</think>\nYes", "Yes"),
        ("hm</think>Yes", "Yes"),
        ("Yes <Thinking>hm", "Yes"),
        ("<think>a <reflection>b</reflection> c</think>Yes", "Yes"),
        ("[THINK]hm[/THINK]Yes", "Yes"),
        ("<|channel|>analysis<|message|>hm<|end|><|channel|>final<|message|>Yes", "Yes"),
        ("<think>hm", ""),
        ("I think <b>so</b>", "I think <b>so</b>"),
    ],
)
def test_reasoning_is_taken_out(reply, answer):
    assert without_reasoning(reply) == answer


def test_reasoning_is_no_part_of_a_summary_a_tag_or_a_fact():
    def thinking(answer):
        return services(300, ScriptedChat('<think>{"priority": "high"}</think>' + answer))

    assert notes(memory_of(SUMMARY, chat("a", "b"), thinking("Ferns."))) == [
        "Summary of the conversation so far: Ferns."
    ]
    assert ModelTagger(thinking('{"priority": "low"}')).tags("a") == {"priority": "low"}
    [fact] = notes(memory_of("profile:extractor=model", chat("a"), thinking('{"Diet": "vegan"}')))
    assert fact.endswith("Diet: vegan")
