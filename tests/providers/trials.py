"""One numbered trial: a history, a strategy and a budget, and what is wrong with the prompts that they give."""

import json
import warnings
from functools import lru_cache
from itertools import dropwhile
from typing import NamedTuple

from agents import Recorder, WordEmbeddings
from helpers import WordEmbedder, count_words
from langchain_anthropic.chat_models import _format_messages
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage, convert_to_messages
from langchain_openai.chat_models.base import _convert_message_to_dict
from providers.generated import DIALECTS, generate
from providers.rules import blocks_of, refusals

import memtrial
from memtrial.strategies.engine.registry import registered

SPECS = (
    *sorted(registered()),
    "summary:summariser=model",
    "window:evict=0.5",
    "fusion:evict=0.5",
    "buffer:tokens=80",
    "providers.generated:Scatter",
)
BUDGETS = (8, 30, 80, 200, 600, None)
PERS = ("call", "turn")
ROUND = len(SPECS) * len(BUDGETS) * len(PERS)


class Trial(NamedTuple):
    seed: int
    spec: str
    budget: int | None
    per: str
    dialect: str


def trial(number):
    """Each run of `ROUND` numbers has every strategy at every budget, in both `per`."""
    rest, spec = divmod(number, len(SPECS))
    rest, budget = divmod(rest, len(BUDGETS))
    dialect = DIALECTS[(number % ROUND + number // ROUND) % len(DIALECTS)]
    return Trial(number, SPECS[spec], BUDGETS[budget], PERS[rest % len(PERS)], dialect)


class _Embeddings(WordEmbeddings):
    """Some strategies embed the same examples for every conversation."""

    def embed_documents(self, texts):
        return list(map(_embedded, texts))


_embedded = lru_cache(4096)(WordEmbedder().embed_query)
_MODELS = {"tokenizer": count_words, "embedder": _Embeddings()}


def conversation(spec, budget, per, **options):
    """Strict, or a strategy that raises would pass on its fallback."""
    models = {**_MODELS, "chat_model": Recorder(echo=True) if "model" in spec else None}
    return memtrial.Conversation(spec, budget, per=per, strict=True, **models, **options)


def faults(case, calls=1, prepare=None):
    """A list of faults for each of the history's last `calls` prompts."""
    history = generate(case.seed, case.dialect)
    ends = [n for n in range(1, len(history)) if history[n].type == "ai" and history[n - 1].type in ("human", "tool")]
    write, read = _FORMATS.get(case.dialect, (list, list))
    found = []
    with warnings.catch_warnings(action="ignore"):
        prepare = prepare or conversation(case.spec, case.budget, case.per).prepare
        for end in [*ends, len(history)][-calls:]:
            given = write(history[:end])
            whole, sent = read(given), read(prepare(given))
            found.append(refusals(sent, whole))
            if _over_budget(case, sent, whole):
                found[-1].append("over budget")
    return found


def _over_budget(case, sent, whole):
    if case.budget is None or case.spec.startswith("buffer"):
        return False
    always = _always_sent(whole, case.per)
    return sum(map(_size, sent)) > max(case.budget, _placeholders(whole)) + sum(map(_size, always))


def _placeholders(whole):
    """The most that later system messages can need. These go even past the budget."""
    later = list(dropwhile(lambda message: message.type == "system", whole))
    count = sum(message.type == "system" for message in later)
    return _size(AIMessage("[…]")) * (2 * count + 2 if count else 0)


def _always_sent(whole, per):
    """As docs/ship.md lists them."""
    systems = [n for n, message in enumerate(whole) if message.type == "system"]
    replied = max((n for n, m in enumerate(whole) if m.type == "ai" and not m.tool_calls), default=-1)
    steps = [n for n in range(replied + 1, len(whole)) if whole[n].type == "ai"]
    users = [n for n, message in enumerate(whole) if message.type == "human"]
    task = max(n for n in users if not steps or n < steps[0])
    tail = steps[-1] if steps and per == "call" else task
    return [whole[n] for n in {*systems, task, users[-1], *range(tail, len(whole))}]


def _size(message):
    """The words that a model reads, and 4. An image counts for nothing, so this is a floor."""
    words, arguments = 4, {call["id"]: call["args"] for call in getattr(message, "tool_calls", ())}
    for block in blocks_of(message.content):
        parts = [block, block.get("reasoning_content", {}), *block.get("summary", ())]
        words += sum(count_words(part.get("text") or part.get("thinking") or "") for part in parts)
        if block["type"] == "function_call":  # The Responses converter sends this copy, not that in tool_calls.
            arguments[block["call_id"]] = json.loads(block["arguments"])
    return words + sum(count_words(str(value)) for given in arguments.values() for value in given.values())


def _to_anthropic(messages):
    said = [message for message in messages if message.type != "system"]
    return _format_messages(said, model=None)[1]


def _from_anthropic(dicts):
    messages = []
    for message in dicts:
        blocks = blocks_of(message["content"])
        if message["role"] == "assistant":
            calls = [{"id": b["id"], "name": b["name"], "args": b["input"]} for b in blocks if b["type"] == "tool_use"]
            messages.append(AIMessage(blocks, tool_calls=calls, response_metadata={"model_provider": "anthropic"}))
            continue
        kind, said = SystemMessage if message["role"] == "system" else HumanMessage, []
        for block in blocks:
            if block["type"] == "tool_result":
                messages += [kind(said)] if said else []
                messages.append(ToolMessage(_standard(block["content"]), tool_call_id=block["tool_use_id"]))
                said = []
            else:
                said += _standard([block])
        messages += [kind(said)] if said or not blocks else []
    return messages


def _standard(content):
    return [
        {"type": "image", "base64": b["source"]["data"], "mime_type": b["source"]["media_type"]} if "source" in b else b
        for b in blocks_of(content)
    ]


_FORMATS = {
    "openai dicts": (lambda messages: [_convert_message_to_dict(m) for m in messages], convert_to_messages),
    "anthropic dicts": (_to_anthropic, _from_anthropic),
}
