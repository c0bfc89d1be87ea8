"""`observe` and `recall` of every strategy at 1,000 turns and a budget of 1,000 tokens, embedding aside."""

from itertools import count

import pytest

from memtrial.strategies import Query
from memtrial.strategies.engine.history import History
from memtrial.strategies.engine.packing import pack
from memtrial.strategies.engine.registry import registered, resolve

TURNS = 1000
every_strategy = pytest.mark.parametrize("name", sorted(registered()))


def filled(name, services, turns):
    memory = resolve(name).build(services)
    for turn in turns:
        memory.observe(turn)
    return memory


@every_strategy
@pytest.mark.benchmark(group="observe, 1,000 turns")
def test_observe(benchmark, name, services, history):
    memory = benchmark.pedantic(filled, (name, services, history(TURNS)), rounds=5, warmup_rounds=1)
    assert bool(list(memory.recall(Query("my order")))) == (name != "none")


@every_strategy
@pytest.mark.benchmark(group="recall and packing")
def test_recall(benchmark, name, services, history):
    memory, observed = filled(name, services, history(TURNS)), History(services.count_tokens)
    for turn in history(TURNS):
        observed.append(turn)
    # More questions than any LRU cache holds, so that none is a hit.
    queries = [Query(f"What did I tell you earlier about order {number}?") for number in range(128)]
    for query in queries:
        services.embed_query(query.text)
    asked = count()
    context = benchmark(lambda: pack(observed, memory.recall(queries[next(asked) % len(queries)]), services.budget))
    assert bool(context.turns) == (name != "none")
