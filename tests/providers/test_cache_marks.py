"""Cache breakpoints, in the requests that langchain-anthropic really sends."""

import copy
import json

import pytest
from helpers import count_words
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_anthropic.middleware import AnthropicPromptCachingMiddleware
from providers.claude import Claude, serving
from providers.rules import blocks_of

import memtrial
from memtrial.replay.models.endpoints import LangChainReader
from memtrial.replay.models.prices import FREE
from memtrial.replay.models.reader import Request
from memtrial.replay.models.remote import Stream
from memtrial.replay.models.spending import Account, SpendingLimit
from memtrial.schema.settings import ModelSpec
from memtrial.strategies import Turn
from memtrial.strategies.messages.cache_marks import marked_messages, marked_request

MARK = {"type": "ephemeral", "ttl": "5m"}


class Recording(Claude):
    def __init__(self):
        super().__init__()
        self.bodies = []

    def create(self, request):
        self.bodies.append(request)
        return super().create(request)


def lookup(query: str) -> str:
    """Look up an order."""
    return f"Found {query[:24]}.\n" + "\n".join(f"parcel {n} of {query[:12]} is on the shelf" for n in range(40))


def all_marks(body):
    blocks = [b for m in body["messages"] for b in blocks_of(m["content"])]
    holders = [body, *body.get("tools", ()), *blocks_of(body.get("system")), *blocks]
    return [holder for holder in holders if holder.get("cache_control")]


def requests_of(monkeypatch, middleware, steps=40):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    claude = Recording()
    claude.steps = steps
    with serving(claude) as address:
        model = ChatAnthropic(model="claude-opus-5-5", api_key="dummy", base_url=address, max_tokens=64, max_retries=0)
        agent = create_agent(model, [lookup], system_prompt="Be brief.", middleware=middleware)
        kept = agent.invoke({"messages": [("user", "Find it.")]}, {"recursion_limit": 500})["messages"]
    assert "cache_control" not in repr([message.content for message in kept])
    return claude.bodies


def memory(**options):
    return memtrial.MemoryMiddleware("compact", tokenizer=count_words, strict=True, **options)


def reads(bodies):
    """How many blocks of its messages each request reads, by Anthropic's rule."""
    written = set()
    for body in bodies:
        blocks = [block for message in body["messages"] for block in blocks_of(message["content"])]
        texts = [json.dumps({k: v for k, v in block.items() if k != "cache_control"}) for block in blocks]
        marks = [n for n, block in enumerate(blocks, 1) if "cache_control" in block]
        marks += [len(blocks)] if "cache_control" in body else []
        near = [n for mark in marks for n in range(max(1, mark - 19), mark + 1)]
        yield max((n for n in near if tuple(texts[:n]) in written), default=0)
        written.update(tuple(texts[:mark]) for mark in marks)


@pytest.mark.parametrize("order", ["outside", "inside", "alone"])
def test_rewrites_read_the_cache_within_four_marks_of_one_life(monkeypatch, order):
    theirs = AnthropicPromptCachingMiddleware(ttl="1h")
    chain = {"outside": [memory(), theirs], "inside": [theirs, memory()], "alone": [memory(cache="1h")]}[order]
    bodies = requests_of(monkeypatch, chain)
    for body in bodies:
        marks = all_marks(body)
        assert 2 <= len(marks) <= 4 and {mark["cache_control"]["ttl"] for mark in marks} == {"1h"}
        assert not any("thinking" in mark.get("type", "") for mark in marks)
    assert "tokens" in json.dumps(bodies[-1]["messages"]), "it has stubs"
    assert all(list(reads(bodies))[1:])


def test_nothing_is_marked_unless_the_application_caches(monkeypatch):
    assert not any(map(all_marks, requests_of(monkeypatch, [memory()], 8)))


def test_a_long_rewrite_reaches_the_end_of_the_earlier_stubs():
    conversation = memtrial.Conversation("window", 10**6, tokenizer=count_words, cache="5m", strict=True)
    messages = [{"role": ("user", "assistant")[n % 2], "content": f"line {n}"} for n in range(101)]
    edited = [*messages[:42], {"role": "user", "content": "other"}, *messages[43:]]
    given = copy.deepcopy(messages)
    bodies = [{"messages": conversation.prepare(sent)} for sent in (messages[:41], messages, edited)]
    assert list(reads(bodies)) == [0, 41, 41] and messages == given


def test_empty_text_takes_no_mark_and_the_callers_life_wins():
    own = {"type": "text", "text": "a", "cache_control": {"type": "ephemeral", "ttl": "1h"}}
    last = [{"type": "text", "text": "b"}, {"type": "text", "text": " "}]
    messages = [{"role": r, "content": c} for r, c in (("user", [own]), ("assistant", "x"), ("user", last))]
    marked = marked_messages(messages, [1, 0], "5m", 3)
    assert [block.get("cache_control") for block in marked[2]["content"]] == [own["cache_control"], None]


def test_the_tools_mark_gives_way_only_when_its_slot_is_needed():
    messages = [{"role": ("user", "assistant")[n % 2], "content": "x"} for n in range(7)]
    system, tools = [{"type": "text", "text": "s", "cache_control": MARK}], [{"name": "t", "cache_control": MARK}]
    body = {"messages": messages, "system": system, "tools": tools, "cache_control": MARK}
    for exchanges, marked_tools in (([3, 1], 1), ([3, 0, 1], 0)):
        marked = marked_request(body, exchanges, None)
        assert (len(all_marks(marked)), len(marked["tools"][0]) - 1) == (4, marked_tools)


@pytest.mark.parametrize(("caches", "marks"), [(True, 2), (False, 0)])
def test_the_reader_marks_a_conversation(monkeypatch, caches, marks):
    bodies = []

    def create(_, payload):
        bodies.append(payload)
        raise ConnectionError

    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
    monkeypatch.setattr(ChatAnthropic, "_create", create)
    account = Account(SpendingLimit(None), FREE, count_words)
    reader = LangChainReader(ModelSpec.parse("anthropic:claude-sonnet-4-5"), account, 5, caches=caches)
    with pytest.raises(ConnectionError):
        reader.stream(Request([Turn("s", "system", "Be brief."), Turn("q", "user", "Hi")], conversation="c"), Stream())
    assert len(all_marks(bodies[0])) == marks
