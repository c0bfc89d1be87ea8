import asyncio
import gc
import threading
import weakref
from dataclasses import dataclass, field, replace
from datetime import timedelta

import pytest
from helpers import START, ScriptedChat, chat, context_of, memory_of, ranked, services, tool_use

from memtrial import MemtrialError
from memtrial.strategies import Note, Query, Services, Turn, Whole
from memtrial.strategies.engine.registry import resolve

TWENTY = chat(*(f"m{n}" for n in range(20)))  # 5 tokens each


def test_buffer_ignores_the_budget_and_obeys_its_cap():
    assert len(context_of("buffer", TWENTY, budget=10).turns) == 20
    assert context_of("buffer:tokens=17", TWENTY).turns == [17, 18, 19]


def test_a_capped_buffer_drops_a_result_with_its_call():
    assert context_of("buffer:tokens=12", [*tool_use("c", "x"), *chat("a")]).turns == [2]


@pytest.mark.parametrize(
    ("spec", "budget", "first"),
    [
        ("window", None, 10),
        ("window:messages=3", None, 18),
        ("window:tokens=70", None, 6),
        ("window", 85, 4),
        ("window:messages=4", 85, 16),
    ],
)
def test_window_starts_on_a_user_turn(spec, budget, first):
    assert context_of(spec, TWENTY, budget=budget).turns == list(range(first, 20))


def test_decay_ranks_by_weight_and_age():
    turns = [Turn("rule", "system", "x"), *chat("a", "b"), *tool_use("c", "r"), Turn("last", "user", "d")]
    # 1, 0.8 × 0.9, 0.5, 0.5 × 0.9⁴ = 0.33, 0.3 × 0.9² = 0.24, 0.3 × 0.9³
    assert ranked(memory_of("decay", turns)) == ["rule", "c-0", "last", "t0", "c", "t1"]
    assert len(ranked(memory_of("decay", TWENTY))) == 10


@pytest.mark.parametrize("replies", [(), (RuntimeError("down"),), ("summary", " ", TimeoutError())])
def test_summary_folds_each_message_once_and_a_failed_update_loses_nothing(replies):
    model = ScriptedChat(*replies)
    memory = memory_of("summary:summariser=model", [], services(chat=model))
    for seen, turn in enumerate(TWENTY, 1):
        memory.observe(turn)
        outcomes = zip(model.prompts, [*replies, *["summary"] * 4], strict=False)
        folded = [word for prompt, reply in outcomes if reply == "summary" for word in prompt.split()]
        whole = [f"m{s.turn_id[1:]}" for s in memory.recall(Query("")) if isinstance(s, Whole)]
        assert [(folded + whole).count(f"m{n}") for n in range(seen)] == [1] * seen
    assert len(model.prompts) == 4


def test_a_model_summary_is_a_charged_note():
    using = services(chat=ScriptedChat("two words"))
    memory = memory_of("summary:summariser=model", TWENTY[:5], using)
    assert Note("Summary of the conversation so far: two words") in memory.recall(Query(""))
    usage = using.take_usage()
    assert (usage["llm_calls"], usage["llm_output_tokens"]) == (1, 2)


@pytest.mark.parametrize("summariser", ["extractive", "model"])
@pytest.mark.parametrize(
    "sentence",
    ["Remember that I take oat milk.", "Set the region to the north.", "The import failed.", "请记住我不吃辣。"],
)
def test_summary_keeps_what_matters_behind_a_long_chat(summariser, sentence):
    turns = chat(f"Hello. {sentence}", *(f"We saw Film{n} in Town{n}." for n in range(200)))
    context = context_of(f"summary:summariser={summariser}", turns)
    assert context.excerpts[0].text == f"… {sentence}"
    assert context.tokens < 400


def test_metadata_guesses_tags_in_both_languages():
    turns = chat("Remember my door code.", "Lovely weather.", "Where is A-17?", "它在上海。", "I want a refund.")
    memory = memory_of("metadata", turns)
    assert set(ranked(memory, "And A-17?")) == {"t0", "t2"}
    assert set(ranked(memory, "上海能退款吗")) == {"t0", "t3", "t4"}


def test_metadata_takes_a_follow_up_to_be_about_what_was_named_last():
    turns = chat("Tell me of Rome.", "It is old.", "ok", "Fine.", "Is Hotel Lux near?", "Yes.")
    assert ranked(memory_of("metadata", turns), "Take it for 3 nights.") == ["t4"]


def test_metadata_takes_a_rare_word_for_an_entity():
    turns = chat("my kayak leaks", *["my day was long"] * 60)
    assert ranked(memory_of("metadata", turns), "a day in the kayak") == ["t0"]


def test_metadata_prefers_the_applications_tags():
    tags = [{"intent": "chat"}, {"priority": "High"}, {"entities": "gold plan, x"}, {"intent": "upgrade"}]
    turns = [replace(t, tags=tag) for t, tag in zip(chat("Remember it.", "a", "b", "c"), tags, strict=True)]
    assert set(ranked(memory_of("metadata", turns), "upgrade my Gold plan")) == {"t1", "t2", "t3"}


def test_vector_finds_the_nearest_above_its_floor():
    turns = [*chat("red apple pie", "blue car", "red car"), *(replace(t, id=f"x{t.id}") for t in TWENTY)]
    assert ranked(memory_of("vector:floor=0.3", turns), "red apple") == ["t0", "t2"]
    assert len(ranked(memory_of("vector", turns), "red apple")) == 5


@pytest.mark.parametrize("spec", ["vector:cache=2", "cached:memory=(vector:cache=0),size=2"])
def test_the_cache_counts_evicts_and_is_never_stale(spec):
    using = services()
    memory = memory_of(spec, chat("blue car"), using)
    using.take_usage()
    assert [ranked(memory, text) for text in ("a", "a", "b", "c", "a")] == [["t0"]] * 5
    usage = using.take_usage()
    assert (usage["cache_hits"], usage["cache_misses"], usage["embed_calls"]) == (1, 4, 4)
    memory.observe(Turn("new", "user", "a"))
    assert ranked(memory, "a")[0] == "new"


@pytest.mark.parametrize(("weights", "from_short"), [((3, 1), 3), ((1, 3), 1), ((1, 0), 4), ((0, 1), 0)])
def test_fusion_weights_share_out_the_selections(weights, from_short):
    spec = f"fusion:short=window,long=bm25,turns=4,short_weight={weights[0]},long_weight={weights[1]}"
    positions = context_of(spec, TWENTY, "m0 m1 m2 m3").turns
    assert (len(positions), sum(position >= 10 for position in positions)) == (4, from_short)


class Meeting:
    """Recalls only once another one is recalling too."""

    barrier = threading.Barrier(2, timeout=10)

    def observe(self, turn):
        pass

    def recall(self, query):
        yield Note(str(self.barrier.wait()))


def test_async_fusion_loads_its_parts_in_parallel():
    memory = memory_of(f"fusion:short={__name__}:Meeting,long={__name__}:Meeting", [])
    assert set(asyncio.run(memory.arecall(Query("x")))) == {Note("0"), Note("1")}


class NotesTheFirstTurn:
    def __init__(self):
        self.ids = []

    def observe(self, turn):
        self.ids.append(turn.id)

    def recall(self, query):
        return [Note("first", self.ids[:1])]


def test_a_note_keeps_its_sources_through_an_eviction():
    context = context_of(f"fusion:evict=0.5,short_weight=0,long={__name__}:NotesTheFirstTurn", TWENTY, budget=40)
    assert [(note.text, note.sources) for note in context.notes] == [("first", (0,))]


def test_pruning_expires_on_the_dialogues_clock():
    memory = memory_of("pruned:memory=buffer,ttl=2m", TWENTY)
    assert ranked(memory) == ["t19", "t18", "t17"]
    assert ranked(memory, time=START + timedelta(minutes=21)) == ["t19"]


def test_pruning_drops_the_least_relevant_first():
    turns = chat("Remember the gate.", "parcel is late", "where is my parcel", "lovely weather", "thanks")
    assert set(ranked(memory_of("pruned:memory=buffer,items=4", turns))) == {"t0", "t1", "t2", "t4"}


@pytest.mark.parametrize("part", ["vector", "summary", "fusion", "cached"])
def test_pruning_frees_the_turns_and_embeds_none_again(part):
    class Tags(dict):
        pass

    using = services()
    memory, alive = memory_of(f"pruned:memory={part},items=3", [], using), weakref.WeakValueDictionary()
    for turn in TWENTY:
        memory.observe(replace(turn, tags=alive.setdefault(turn.id, Tags())))
    gc.collect()
    assert len(alive) == 3
    assert using.take_usage().get("embed_calls", 0) <= 20
    assert set(ranked(memory, " ".join(turn.text for turn in TWENTY))) <= set(alive)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("windw", "no strategy 'windw': choose from"),
        ("window:size=3", "no parameter 'size' .it has: messages, tokens"),
        ("window:messages=0", "messages: Input should be greater than 0"),
        ("window:4", "name=value"),
        ("window:messages=1,messages=2", "twice"),
        ("decay:rate=nan", "rate"),
        ("fusion:long=nope", "long: no strategy 'nope'"),
        ("fusion:long=(bm25", "unbalanced"),
        ("pruned:ttl=soon", "30m"),
        ("no_such_module:Memory", "cannot load"),
    ],
)
def test_a_bad_spec_names_its_fault(spec, message):
    with pytest.raises(MemtrialError, match=message):
        resolve(spec)


def test_a_model_summary_without_a_model_is_refused():
    with pytest.raises(MemtrialError, match="--chat-model"):
        resolve("summary:summariser=model").build(Services(len))


@dataclass
class Listing:
    size: int = 1
    turns: list = field(default_factory=list)

    def observe(self, turn):
        self.turns.append(Whole(turn.id))

    def recall(self, query):
        return self.turns[-self.size :]


def annotated_for_checkers(services: "NotImportedAtRunTime", size=1):  # noqa: F821
    return Listing(size)


@pytest.mark.parametrize("name", ["Listing", "annotated_for_checkers"])
def test_plugins_as_people_write_them_share_no_state(name):
    blueprint = resolve(f"{__name__}:{name}:size=2")
    first, second = blueprint.build(services()), blueprint.build(services())
    for turn in TWENTY:
        first.observe(turn)
    assert (ranked(first), ranked(second)) == (["t18", "t19"], [])


def test_a_model_tagger_is_charged_and_falls_back_on_the_rules():
    replies = ['Sure: {"priority": "low", "intent": "upgrade", "entities": ["gold plan"]}', "no idea", RuntimeError()]
    using = services(chat=ScriptedChat(*replies))
    memory = memory_of("metadata:tagger=model", chat("I want more.", "Hello.", "Remember the gate."), using)
    assert set(ranked(memory, "And the Gold plan?")) == {"t0", "t2"}
    usage = using.take_usage()
    assert (usage["llm_calls"], usage["llm_failures"]) == (3, 2)
