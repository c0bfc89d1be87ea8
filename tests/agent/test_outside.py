import asyncio
import re
from pathlib import Path

import pytest
from helpers import chat, count_words, history_of, services

from memtrial.replay.contexts import measure_sizes
from memtrial.replay.player import StrategyFailure, replay, start_player
from memtrial.schema.dialogue import Case, Dialogue, Fact, Probe, ProbeLabels
from memtrial.schema.record_packing import decode_records, encode_records
from memtrial.scoring.recall import score_dialogue
from memtrial.strategies import Note, OutsideMemory, Query, Turn
from memtrial.strategies.engine.packing import pack
from memtrial.strategies.engine.registry import resolve
from memtrial.strategies.errors import SelectionError

TURNS = tuple(chat("My cat is Miso.", "Noted.", "I live in Oslo.", "Fine."))
WORDLESS, WORDED = Fact(turns=frozenset({0})), Fact(turns=frozenset({0}), words=("Miso",))


def case_of(fact=WORDLESS):
    probes = tuple(Probe(name, 4, (Turn(name, "user", "Who is my cat?"),)) for name in "pq")
    return Case(Dialogue("d", TURNS, probes), {probe.id: ProbeLabels((fact,)) for probe in probes})


def player_of(factory, case):
    return start_player("outside", resolve("outside", factory), services(100), case)


def scores_of(factory, case):
    records = decode_records(encode_records(replay(lambda: player_of(factory, case), case)))
    return list(score_dialogue(case, measure_sizes(case, count_words), records))


def returning(note, log):
    class Fixed(OutsideMemory):
        async def add(self, turn):
            log.append((turn.id, asyncio.get_running_loop()))

        def search(self, query):
            return [note]

        async def close(self):
            log.append(("closed", asyncio.get_running_loop()))

    return Fixed


@pytest.mark.parametrize(
    ("fact", "note", "recall", "best"),
    [
        (WORDLESS, Note("user: my cat  is Miso.", sources=["t0"]), 1, 1),
        (WORDLESS, Note("Has a pet.", sources=["t0"]), 0, 0),
        (WORDLESS, Note("I live in Oslo.", sources=["t2"]), 0, 0),
        (WORDLESS, Note("I live in Oslo.", sources=["t0", "t2"]), 0, 0),
        (WORDLESS, Note("Has a pet."), 0, 0),
        (WORDED, Note("Owns Miso.", sources="t0"), 1, 1),
        (WORDED, Note("Has a pet.", sources=["t0"]), 0, 0),
        (WORDED, Note("Has a pet."), 0, 0),
    ],
)
def test_a_note_is_credited_for_what_its_text_bears_out(fact, note, recall, best):
    score = scores_of(returning(note, []), case_of(fact))[0]
    assert (score.evidence_recall, score.evidence_recall_best) == (recall, best)


def test_a_dialogue_is_ingested_once_and_closed_on_one_loop():
    log = []
    scores_of(returning(Note("x"), log), case_of())
    assert [event for event, _ in log] == ["t0", "t1", "t2", "t3", "closed"]
    assert len({loop for _, loop in log}) == 1


def test_a_memory_that_fails_or_is_dropped_is_closed():
    log = []
    with pytest.raises(StrategyFailure, match="unknown turn 'nowhere'"):
        scores_of(returning(Note("x", sources=["nowhere"]), log), case_of())
    player_of(returning(Note("x"), log), case_of())
    assert [event for event, _ in log[-2:]] == ["closed", "closed"]


def test_an_async_memory_works_inside_a_running_loop():
    async def inside():
        memory = returning(Note("x"), [])()
        memory.observe(TURNS[0])
        return await memory.arecall(Query("?"))

    assert list(asyncio.run(inside())) == [Note("x")]


def test_a_repeated_note_is_sent_once_with_all_of_its_sources():
    (note,) = pack(history_of(TURNS), [Note("x", ["t2"]), Note("x", ["t0"])], None).notes
    assert note.sources == (0, 2)
    with pytest.raises(SelectionError):
        pack(history_of(TURNS), [Note("x", [0])], None)


@pytest.mark.slow
def test_the_manuals_example_is_short_scored_and_charged():
    page = (Path(__file__).parents[2] / "docs/extend.md").read_text(encoding="utf-8").split("## Wrap another")[1]
    source, names = re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], {}
    exec(source, names)
    first, second = scores_of(names["VectorNotes"], case_of())
    assert len(source.splitlines()) <= 30
    assert (first.evidence_recall, first.observe_tokens, second.observe_tokens) == (1, 10, 0)


@pytest.mark.parametrize(
    ("text", "source", "counts"),
    [("My cat is Miso.", "t0", True), ("Has a pet.", "t0", False), ("I live in Oslo.", "t2", False)],
)
def test_a_note_counts_for_precision_only_as_a_copy_of_a_supporting_turn(text, source, counts):
    score = scores_of(returning(Note(text, sources=[source]), []), case_of())[0]
    assert score.evidence_precision > 0.5 if counts else score.evidence_precision == 0


def searching(search):
    return type("Own", (returning(None, []),), {"search": search})


def test_search_may_be_an_async_generator():
    async def search(self, query):
        yield Note("My cat is Miso.", sources=["t0"])

    assert scores_of(searching(search), case_of())[0].evidence_recall == 1


@pytest.mark.parametrize(
    ("search", "message"),
    [
        (lambda *_: Note("x"), "search gave a Note, not a list"),
        (lambda *_: None, "search gave a NoneType"),
        (lambda *_: [Note(None)], "a note's text must be a string"),
        (lambda *_: {}["user"], r"KeyError: 'user' \(test_outside.py, line \d+, in <lambda>\)"),
        (lambda *_: services(100).embed("cat"), "embed takes a list"),
        (lambda *_: services(100).charge(llm_input_tokens=-1), "can't be negative"),
    ],
)
def test_a_newcomers_mistake_is_named(search, message):
    with pytest.raises(StrategyFailure, match=message):
        scores_of(searching(search), case_of())


def test_a_charge_that_reaches_no_figure_warns():
    with pytest.warns(UserWarning, match="input_tokens=…. reaches no figure: use llm_calls"):
        services(100).charge(input_tokens=5)
