"""While a memory is behind with its embedding, a call still gets what the user laid down, and keyword matches."""

import threading

import pytest
from agents import Recorder, WordEmbeddings
from helpers import chat, count_words, tool_use
from histories import FORMATS, call_ends, history, langchain, openai, said
from langchain.agents import create_agent

import memtrial
from memtrial.strategies import Turn

ALLERGY = "My son is allergic to peanuts."
LOCKER = "The spare key sits in locker 4417."
BUDGET = 200


class Slow(WordEmbeddings):
    def __init__(self):
        self.released = threading.Event()

    def embed_documents(self, texts):
        self.released.wait(60)
        return super().embed_documents(texts)


class Down(WordEmbeddings):
    def embed_documents(self, texts):
        raise ConnectionError("down")


@pytest.fixture
def slow():
    embedder = Slow()
    yield embedder
    embedder.released.set()


def long_chat(*more, early=ALLERGY, exchanges=150):
    said = [text for n in range(exchanges) for text in (f"I have a question on fern{n}.", f"Fern{n} likes shade.")]
    said[20], said[101] = early, LOCKER
    return chat(*said, *more)


def text_of(messages):
    return "\n".join(text for _, text, _, _ in said(messages))


def memory_tokens(messages):
    return sum(count_words(text) + 4 for _, text, _, _ in said(messages)[:-1])


def without_an_embedder(budget=BUDGET):
    return memtrial.Conversation("fusion", budget, tokenizer=count_words, embedder=Down())


@pytest.mark.parametrize("spec", ["fusion", "vector"])
def test_each_call_keeps_instructions_matches_and_the_last_reply_until_the_memory_answers(spec, slow):
    calls, options = [], {"tokenizer": count_words, "embedder": slow}
    following = memtrial.Conversation(spec, BUDGET, timeout=0.05, on_call=calls.append, **options)
    more = ["Suggest a snack.", "Try rice cakes.", "Where is the spare key?"]
    first, second = (following.prepare(openai(long_chat(*more[:n]))) for n in (1, 3))
    assert all("no answer" in call.fallback for call in calls)
    assert ALLERGY in text_of(first) and "Fern149 likes shade." in text_of(first) and LOCKER not in text_of(first)
    assert all(text in text_of(second) for text in (ALLERGY, LOCKER, "Try rice cakes."))
    assert max(map(memory_tokens, (first, second))) <= BUDGET
    slow.released.set()
    messages = openai(long_chat(*more))
    recalled = memtrial.Conversation(spec, BUDGET, strict=True, **options).prepare(messages)
    assert any(following.prepare(messages) == recalled for _ in range(1000)) and calls[-1].fallback is None


def test_the_middleware_keeps_them_too(slow):
    model = Recorder()
    memory = memtrial.MemoryMiddleware("fusion", BUDGET, tokenizer=count_words, embedder=slow, timeout=0.05)
    agent = create_agent(model, middleware=[memory])
    agent.invoke({"messages": langchain(long_chat("Where is the spare key?"))})
    assert ALLERGY in text_of(model.calls[-1]) and LOCKER in text_of(model.calls[-1])


@pytest.mark.slow
def test_no_call_loses_them_while_the_real_embedder_catches_up(o200k):
    calls, messages = [], openai(long_chat("Where is the spare key?"))
    following = memtrial.Conversation("fusion", BUDGET, tokenizer=o200k, timeout=0.1, on_call=calls.append)
    while len(calls) < 1000 and (not calls or calls[-1].fallback):
        sent = text_of(following.prepare(messages))
        assert ALLERGY in sent and LOCKER in sent
    assert calls[0].fallback and not calls[-1].fallback


@pytest.mark.parametrize(
    "early",
    [
        "Always answer in French.",
        "Don't suggest anything over 40 euros.",
        "I'm vegetarian.",
        "Remember this. The gate opens with 7731.",
        "我对花生过敏。",
        "Soy alérgica al marisco.",
    ],
)
@pytest.mark.parametrize("pasted", [0, 300])
def test_what_lasts_is_kept_also_from_inside_a_long_message(early, pasted):
    filler = "The quarter closed well. " * pasted
    sent = without_an_embedder().prepare(openai(long_chat("Plan dinner.", early=f"{filler}{early}\n{filler}")))
    assert early in text_of(sent) and memory_tokens(sent) <= BUDGET


def test_a_match_in_a_long_result_comes_as_its_line_and_with_its_call():
    rows = [f"row {n} is plain" for n in range(400)]
    rows[250] = "invoice ZX-9 is overdue"
    turns = [*long_chat("Check."), *tool_use("c", "\n".join(rows)), Turn("a", "assistant", "Done.")]
    messages = [*openai(turns), *openai(long_chat("Which invoice is overdue?"))]
    sent = without_an_embedder().prepare(messages)
    [result] = [n for n, message in enumerate(sent) if message["role"] == "tool"]
    assert rows[250] in sent[result]["content"] and sent[result - 1]["tool_calls"] and memory_tokens(sent) <= BUDGET


def test_a_thread_that_fits_goes_whole():
    messages = openai(chat("word " * 150, "ok", "and?"))
    assert without_an_embedder().prepare(messages) == messages


def test_an_edit_reaches_the_next_call():
    following = without_an_embedder()
    assert ALLERGY in text_of(following.prepare(openai(long_chat("Plan dinner."))))
    sent = text_of(following.prepare(openai(long_chat("Plan dinner.", early="Never mention cheese."))))
    assert "Never mention cheese." in sent and ALLERGY not in sent


@pytest.mark.parametrize("written", FORMATS.values(), ids=list(FORMATS))
@pytest.mark.parametrize("budget", [1, 40, 300])
def test_any_history_gets_what_it_would_after_a_restart(written, budget):
    for turns in map(history, range(6)):
        following = without_an_embedder(budget)
        for end in call_ends(turns):
            messages = written(turns[:end])
            assert said(following.prepare(messages)) == said(without_an_embedder(budget).prepare(messages))
