"""One trial on a history of declared types, and the promises of docs/ship.md that its prompt breaks."""

import pickle
from collections.abc import Callable
from itertools import groupby
from typing import NamedTuple

from anthropic.types.beta import BetaMessage
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from openai.types.chat import ChatCompletionMessage
from openai.types.responses import Response
from providers import declared_rules as rules
from providers.declared import ORIGIN, Anthropic, AnthropicBeta, Bedrock, Chat, Gemini, Responses
from providers.rules import blocks_of
from providers.shapes import is_made_up, nodes
from providers.trials import ROUND, conversation, trial
from pydantic import BaseModel

OVER_BUDGET = "over budget"
_SAID = ("content", "parts", "output", "refusal")
_THINKING = ("thinking", "redacted_thinking", "reasoningContent")
_RESULTS = ("tool_result", "toolResult", "functionResponse", "function_response")
_CALLS = ("tool_use", "toolUse", "functionCall", "function_call")
_SHORTENED = ("text", "refusal", "image", "document", "file", "audio", "video", "search", "citations", "data")
"""A block with one of these words in its type may give way to a stub or an excerpt."""
_STANDING = (
    *("compaction", "configuration_update", "additional_tools", "tool_search_output", "tool_search_tool_result"),
    *("tool_reference", "mcp_list_tools", "mcp_tool_listing", "tool_addition", "tool_removal"),
)


def _as_dicts(value):
    if isinstance(value, BaseModel):
        return value.to_dict(warnings=False)
    if isinstance(value, dict):
        return {key: _as_dicts(inner) for key, inner in value.items()}
    return [_as_dicts(inner) for inner in value] if isinstance(value, list) else value


def _chat_objects(thread):
    def is_reply(message):
        return message["role"] == "assistant" and not isinstance(message.get("content"), list)

    return [ChatCompletionMessage.construct(**m) if is_reply(m) else m for m in thread.messages]


def _responses_objects(thread):
    return [
        Response.construct(output=[item]).output[0] if role in ("reply", "call") and {"id", "type"} <= {*item} else item
        for role, item in zip(thread.roles, thread.messages, strict=True)
    ]


def _anthropic_objects(thread):
    return [
        {**m, "content": BetaMessage.construct(content=m["content"]).content} if m["role"] == "assistant" else m
        for m in thread.messages
    ]


def _to_langchain(thread):
    messages = []
    for message in thread.messages:
        rest = {"additional_kwargs": {key: value for key, value in message.items() if key != "content"}}
        content = message.get("content", [])
        if message["role"] == "assistant":
            calls = [{"id": b["id"], "name": b["name"], "args": b["input"]} for b in content if b["type"] == "tool_use"]
            messages.append(AIMessage(content, tool_calls=calls, **rest))
        elif message["role"] == "system":
            messages.append(SystemMessage(content, **rest))
        else:
            results = [block for block in blocks_of(content) if block["type"] == "tool_result"]
            messages += [
                ToolMessage(block.get("content", ""), tool_call_id=block["tool_use_id"], artifact=block, **rest)
                for block in results
            ]
            messages += [HumanMessage(said, **rest) for said in [content[len(results) :]] if said]
    return messages


def _from_langchain(messages):
    dicts = []
    for _, run in groupby(messages, lambda message: message.additional_kwargs.get(ORIGIN, object())):
        first, *others = run
        content = first.content if first.type != "tool" else []
        for message in [first, *others] if first.type == "tool" else ():
            said = {"content": message.content} if message.content else {}
            content += [{**message.artifact, **said}] if message.type == "tool" else blocks_of(message.content)
        role = "assistant" if first.type == "ai" else "user"
        dicts.append({"role": role, **first.additional_kwargs, **({"content": content} if content else {})})
    return dicts


class Format(NamedTuple):
    thread: type
    judge: Callable
    takes: Callable
    write: Callable = lambda thread: thread.messages
    read: Callable = list
    cache: str | None = None


def _responses_takes(item):
    return is_made_up(item) or Responses.shape.takes(item)


FORMATS = {
    "chat": Format(Chat, rules.chat, Chat.shape.takes),
    "chat objects": Format(Chat, rules.chat, Chat.shape.takes, _chat_objects, _as_dicts),
    "responses": Format(Responses, rules.responses, _responses_takes),
    "responses objects": Format(Responses, rules.responses, _responses_takes, _responses_objects, _as_dicts),
    "anthropic": Format(Anthropic, rules.anthropic, Anthropic.shape.takes),
    "beta": Format(AnthropicBeta, rules.anthropic, AnthropicBeta.shape.takes),
    "beta cached": Format(AnthropicBeta, rules.anthropic, AnthropicBeta.shape.takes, cache="1h"),
    "beta objects": Format(AnthropicBeta, rules.anthropic, AnthropicBeta.shape.takes, _anthropic_objects, _as_dicts),
    "beta langchain": Format(AnthropicBeta, rules.anthropic, AnthropicBeta.shape.takes, _to_langchain, _from_langchain),
    "bedrock": Format(Bedrock, rules.bedrock, rules.converse_takes),
    "bedrock cached": Format(Bedrock, rules.bedrock, rules.converse_takes, cache="1h"),
    "gemini": Format(Gemini, rules.gemini, rules.gemini_takes),
}
_DRAWN = (*FORMATS, "responses", "responses", "responses", "beta", "gemini")
RESTARTED = 13
"""One trial in so many also follows the thread from an earlier call."""


def declared_trial(number):
    return trial(number)._replace(dialect=_DRAWN[(number % ROUND + number // ROUND) % len(_DRAWN)])


def declared_faults(case, damage=None):
    """With `damage`, that function stands in for the memory."""
    form = FORMATS[case.dialect]
    thread = form.thread(case.seed)
    given, whole = form.write(thread), thread.messages
    before = pickle.dumps(whole)
    prepare = damage or conversation(case.spec, case.budget, case.per, cache=form.cache).prepare
    sent = form.read(prepare(given))
    found = {*form.judge(sent, whole)}
    if not all(_is_own(message, whole) or form.takes(message) for message in sent):
        found.add("the SDK's types take it")
    if form.cache:
        sent, whole = _without(sent, "cachePoint"), _without(whole, "cachePoint")
    found.update(_broken_promises(case, thread, sent, whole))
    if case.seed % RESTARTED == 0 and not damage and not _is_same_after_earlier_calls(case, form, given, sent):
        found.add("a new Conversation gives the same prompt")
    if pickle.loads(before) != form.read(given):
        found.add("the history is not changed")
    return sorted(found)


def _is_own(message, whole):
    return ORIGIN in message and message == whole[message[ORIGIN]]


def _is_same_after_earlier_calls(case, form, given, sent):
    running = conversation(case.spec, case.budget, case.per, cache=form.cache)
    running.prepare(given[: len(given) // 2])
    again = form.read(running.prepare(given))
    return _without(again, "cachePoint", *_THINKING) == _without(sent, "cachePoint", *_THINKING)


def _kind(block):
    return block.get("type") or next(iter(block))


def _blocks(message):
    return blocks_of(message.get("content") or message.get("parts"))


def _without(messages, *kinds):
    """Without such blocks and without cache marks, and with content as blocks."""

    def kept(message):
        blocks = (block for block in _blocks(message) if _kind(block) not in kinds)
        return [{key: value for key, value in block.items() if key != "cache_control"} for block in blocks]

    return [{**m, "content": kept(m)} if m.get("content") and "role" in m else m for m in messages]


def _broken_promises(case, thread, sent, whole):
    origins, after = [], 0
    for message in sent:
        # An item of one field has no room for its origin, and may have a twin.
        is_bare = len(message) == 1 and message in whole[after:]
        origins.append(whole.index(message, after) if is_bare else message.get(ORIGIN))
        after = after if origins[-1] is None else origins[-1] + 1
    by_origin = {origin: message for origin, message in zip(origins, sent, strict=True) if origin is not None}
    if [origin for origin in origins if origin is not None] != sorted(by_origin):
        yield "messages keep their order"
    for origin, message in zip(origins, sent, strict=True):
        if origin is not None and message != whole[origin]:
            yield from _losses(message, whole[origin])
        elif origin is None and message.keys() - {"role", "content", "parts"}:
            yield "no field is lost"
    standing = {n: found for n, message in enumerate(whole) if (found := _standing(message))}
    words = {n: [block.get("text") for block in _blocks(whole[n])] for n in standing if whole[n].get("role") != "user"}
    repeated = {n for n, said in words.items() if said and all(said) and any(words[m] == said for m in words if m > n)}
    if any(_standing(by_origin.get(n, {})) != found for n, found in standing.items() if n not in repeated):
        yield "what holds for the rest of the thread is sent"
    task, tail = _task_and_tail(thread, case.per)
    if not by_origin.keys() >= {*task, *tail}:
        yield "the task and the newest step are sent"
    if case.spec == "buffer" and case.budget is None and sent != whole:
        yield "buffer returns its input"
    if case.budget is not None and not case.spec.startswith("buffer"):
        free = _linked(thread, {thread.steps[n] for n in (*standing, *task, *tail)})
        if sum(_words(message) for n, message in by_origin.items() if thread.steps[n] not in free) > case.budget:
            yield OVER_BUDGET


def _standing(message):
    if message.get("role") in ("system", "developer"):
        is_cleared = message.get("clear_at") == "next_user_message"
        # Only its text is cleared.
        lasting = message.get("output_config") or any(_kind(block) != "text" for block in _blocks(message))
        return [message] if lasting or not is_cleared else []
    return [node for node in nodes(message) if node.get("type") in _STANDING]


def _task_and_tail(thread, per):
    roles, steps, end = thread.roles, thread.steps, len(thread.roles)
    users = [n for n, role in enumerate(roles) if role.endswith("user")]
    opener = max(n for n in users if roles[n] == "user")
    calls = [n for n in range(opener, end) if roles[n] == "call"]
    start = min(n for n in calls if steps[n] == steps[calls[-1]]) if calls else opener
    # With per="turn", words beside a result begin a turn.
    return {opener, users[-1]}, range(start if per == "call" else min(start, users[-1]), end)


def _linked(thread, steps):
    """With the steps that they need. A reply of the provider's own calls is one with the reply after it."""
    pairs = zip(thread.steps, thread.steps[1:], thread.roles, thread.roles[1:], strict=False)
    links = [*thread.links, *((a, b) for a, b, *roles in pairs if {*roles} <= {"call", "reply"})]
    for n, message in enumerate(thread.messages[:-1]):
        if message.get("type") == "tool_search_output":
            links.append((thread.steps[n], thread.steps[n + 1]))
    while more := {step for link in links if steps.intersection(link) for step in link} - steps:
        steps |= more
    return steps


def _words(value):
    """A floor, as it counts the spaces between them. Citations are not billed."""
    if isinstance(value, dict):
        return sum(_words(inner) for key, inner in value.items() if key not in ("citations", "annotations"))
    return sum(map(_words, value)) if isinstance(value, list) else value.count(" ") if isinstance(value, str) else 0


def _fields(node, *but):
    return {key: value for key, value in node.items() if key not in but and value is not None}


def _losses(sent, given):
    if _fields(sent, *_SAID) != _fields(given, *_SAID):
        yield "no field is lost"
    outputs = sent.get("output"), given.get("output")
    outcomes = [[node["outcome"] for node in nodes(output) if "outcome" in node] for output in outputs]
    if outcomes[0] != outcomes[1]:
        yield "no field is lost"
    blocks, had = _blocks(sent), _blocks(given) if given.get("role") != "tool" else _blocks(sent)
    for block in had:
        kind = _kind(block)
        if block in blocks or kind in (*_THINKING, "cachePoint", *_RESULTS):
            continue
        is_unread = "tool_" in kind or not any(word in kind.lower() for word in _SHORTENED)
        if kind in _CALLS:
            yield "a call has its arguments"
        # What stands beside a result is a turn of its own, which may be left out.
        elif is_unread and not any(_kind(other) in _RESULTS for other in had):
            yield "what is not understood is kept"
    for block in blocks:
        if block not in had and not any(_stands_for(block, other) for other in had):
            yield "no field is lost"


def _stands_for(new, old):
    kind = _kind(old)
    if kind in _RESULTS[1:]:
        return kind in new and _fields(new[kind], "content", "response") == _fields(old[kind], "content", "response")
    if kind == "tool_result":
        return _fields(new, "content") == _fields(old, "content")
    if kind in ("text", "input_text", "output_text", "refusal"):
        changing = ("text", "refusal", "citations", "annotations", "logprobs")
        return _fields(new, *changing) == _fields(old, *changing)
    return "text" in new and any(word in kind.lower() for word in _SHORTENED)
