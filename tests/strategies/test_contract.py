"""What holds for every registered strategy."""

import asyncio
import random
import subprocess
import sys
from dataclasses import replace

import pytest
from helpers import START, TYPICAL, context_of, count_words, history_of, matrix, memory_of, services, tool_use
from hypothesis import given
from hypothesis import strategies as st

from memtrial.corpora.support import generate_support
from memtrial.replay.player import start_player
from memtrial.strategies import Note, Query, Turn
from memtrial.strategies.engine.packing import pack
from memtrial.strategies.engine.prompt import assemble
from memtrial.strategies.engine.registry import parameter_model, registered, resolve
from memtrial.strategies.engine.services import turn_tokens
from memtrial.strategies.engine.strategy import recall_async

VARIANTS = [
    "buffer:tokens=30",
    "window:tokens=25",
    "window:evict=0.5",
    "fusion:evict=0.5",
    "summary:summariser=model,every=2",
    "pruned:memory=fusion,items=4",
    "fusion:short=summary,long=(pruned:memory=bm25,items=5)",
]
SPECS = [*sorted(registered()), *VARIANTS]
every_strategy = pytest.mark.parametrize("spec", matrix(SPECS, always=(*TYPICAL, "summary:summariser=model,every=2")))

WORDS = ["order", "A-17", "Paris", "remember", "error", "refund.", "the", "订单", "地址。", "\n", "?"]
texts = st.lists(st.sampled_from(WORDS), max_size=12).map(" ".join)
results = texts | st.just('[{"id": "A-17", "city": "Paris"}, {"id": "B-2", "city": "Rome"}]')
budgets = st.none() | st.integers(1, 120)


@st.composite
def dialogues(draw):
    turns = []
    for n, role in enumerate(draw(st.lists(st.sampled_from(["user", "assistant", "system", "tool"]), max_size=14))):
        if role == "tool":
            turns += tool_use(f"c{n}", *draw(st.lists(results, min_size=1, max_size=3)))
        else:
            turns.append(Turn(f"t{n}", role, draw(texts), time=draw(st.sampled_from([None, START]))))
    return turns


@every_strategy
@given(turns=dialogues(), query=texts, budget=budgets)
def test_the_prompt_is_in_order_within_budget_and_keeps_tool_pairs_whole(spec, turns, query, budget):
    context = context_of(spec, turns, query, budget)
    question = Turn("question", "user", query)
    system, *recalled, last = assemble("Be brief.", turns, context, [question])

    assert (system.text, last) == ("Be brief.", question)
    assert sum(turn_tokens(turn, count_words) for turn in recalled) == context.tokens
    assert budget is None or spec.startswith("buffer") or context.tokens <= budget
    ids = [turn.id for turn in recalled if not turn.id.startswith("note")]
    assert ids == [turn.id for turn in turns if turn.id in ids]
    calls = [call.id for turn in recalled for call in turn.tool_calls]
    assert calls == [turn.tool_call_id for turn in recalled if turn.role == "tool"]


@every_strategy
@given(turns=dialogues(), query=texts)
def test_no_turn_comes_from_the_future_and_recall_leaves_no_trace(spec, turns, query):
    asked_throughout = memory_of(spec, [])
    for seen, turn in enumerate(turns):
        found = {s.turn_id for s in asked_throughout.recall(Query(query)) if not isinstance(s, Note)}
        assert found <= {earlier.id for earlier in turns[:seen]}
        asked_throughout.observe(turn)
    assert list(asked_throughout.recall(Query(query))) == list(memory_of(spec, turns).recall(Query(query)))


@pytest.mark.parametrize("spec", SPECS)
def test_async_recall_gives_the_same_context(spec):
    turns = next(generate_support("en", 0)).dialogue.turns[:40]
    recalled = asyncio.run(recall_async(memory_of(spec, turns, services(200)), Query("my order")))
    expected = memory_of(spec, turns, services(200)).recall(Query("my order"))
    assert pack(history_of(turns), recalled, 200) == pack(history_of(turns), expected, 200)


def contexts(spec, case):
    player = start_player(spec, resolve("none" if spec == "oracle" else spec), services(), case)
    return [player.record(probe).context for probe in case.dialogue.probes]


def with_shuffled_labels(case):
    draw = random.Random(0)
    labels = dict(zip(case.labels, draw.sample(list(case.labels.values()), len(case.labels)), strict=True))
    for probe in case.dialogue.probes:
        known = tuple(fact for fact in labels[probe.id].facts if max(fact.turns) < probe.at)
        labels[probe.id] = replace(labels[probe.id], facts=known)
    return replace(case, labels=labels, turn_topics=tuple(draw.sample(case.turn_topics, len(case.turn_topics))))


@pytest.mark.parametrize("language", ["en", "zh"])
@pytest.mark.parametrize("spec", matrix([*sorted(registered()), "oracle"], always=(*TYPICAL, "oracle")))
def test_shuffled_labels_change_only_the_oracle(spec, language):
    case = next(generate_support(language, 0))
    assert (contexts(spec, case) == contexts(spec, with_shuffled_labels(case))) == (spec != "oracle")


@pytest.mark.parametrize("name", sorted(registered()))
def test_every_parameter_is_documented(name):
    assert all(field.description for field in parameter_model(resolve(name).factory).model_fields.values())


@pytest.mark.slow
def test_importing_strategies_loads_neither_torch_nor_pandas():
    modules = ", ".join(target.partition(":")[0] for target in registered().values())
    modules += ", memtrial.strategies.adapters.middleware"
    script = f"import sys, {modules}; print([m for m in ('torch', 'pandas', 'memtrial.replay') if m in sys.modules])"
    assert subprocess.check_output([sys.executable, "-P", "-c", script], text=True) == "[]\n"
