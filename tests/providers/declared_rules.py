"""What the providers refuse in their own formats, from their SDKs' docstrings and their documents.

Nothing here comes from memtrial's own rules. Each judge yields the names of the rules that a prompt breaks.
"""

from collections import Counter
from itertools import groupby, pairwise

from botocore.validate import ParamValidator
from google.ai.generativelanguage_v1beta import Content
from google.protobuf.json_format import ParseDict, ParseError
from providers.declared import ORIGIN, citable, converse_documents
from providers.rules import blocks_of
from providers.shapes import MADE_UP, converse_model, is_made_up, nodes


def without_made_up(value):
    if isinstance(value, dict):
        return {key: without_made_up(inner) for key, inner in value.items() if not key.startswith(MADE_UP)}
    return [without_made_up(item) for item in value if not is_made_up(item)] if isinstance(value, list) else value


def converse_takes(message):
    report = ParamValidator().validate(without_made_up(message), converse_model().shape_for("Message"))
    return not report.has_errors()


def gemini_takes(message):
    try:
        return bool(ParseDict(without_made_up(message), Content.pb()()))
    except ParseError:
        return False


def chat(sent, whole):
    waiting = []
    for message in sent:
        if message["role"] in ("tool", "function"):
            name = message.get("tool_call_id") or message["name"]
            if name not in waiting:
                yield "a result has its call"
            waiting = [other for other in waiting if other != name]
            continue
        if waiting:
            yield "a call has its results"
        waiting = [call["id"] for call in message.get("tool_calls") or ()]
        waiting += [call["name"] for call in [message.get("function_call")] if call]
        if not waiting and not any(map(message.get, ("content", "refusal", "audio"))):
            yield "no blank content"
    if waiting:
        yield "a call has its results"


def _shared_id(item):
    """What ties a call to its output, and a request for approval to its answer and its call."""
    if "x_call" in item:
        return item["x_call"]
    return item.get("call_id") or item.get("approval_request_id") or item.get("id")


def responses(sent, whole):
    had, has = Counter(map(_shared_id, whole)), Counter(map(_shared_id, sent))
    if any(name and count != had[name] for name, count in has.items()):
        yield "items that share an id go together"
    if any((item.get("caller") or {}).get("caller_id", None) not in {None, *has} for item in sent):
        yield "a call has its program"
    if any(item.get("type") == "compaction_trigger" for item in [*sent[:-1], whole[-1]] if item != sent[-1]):
        yield "a compaction trigger is last"
    if any("content" in item and "role" in item and not item["content"] for item in sent):
        yield "no blank content"
    following = {item.get(ORIGIN): after for item, after in pairwise([*sent, None])}
    for item, after in pairwise(whole):
        if item.get("type") != "reasoning":
            continue
        if item[ORIGIN] in following and following[item[ORIGIN]] != after:
            yield "reasoning keeps its following item"
        if item[ORIGIN] not in following and after.get("id") and after.get(ORIGIN, -1) in following:
            yield "an item keeps its reasoning"


def _turns(sent, blocks):
    """Claude and Bedrock join neighbours of one role."""
    for role, run in groupby(sent, lambda message: message["role"]):
        yield role, [block for message in run for block in blocks(message)]


def _system_messages(turns):
    roles = [None, *(role for role, blocks in turns if role != "system" or blocks), "assistant"]
    if any(r == "system" and (roles[n - 1], roles[n + 1]) != ("user", "assistant") for n, r in enumerate(roles)):
        yield "a system message stands between a user's and a reply"
    if roles[1] != "user" or roles[-2] == "assistant":
        yield "opens and ends with the user"


def anthropic(sent, whole):
    turns, waiting = list(_turns(sent, lambda message: blocks_of(message.get("content")))), []
    yield from _system_messages(turns)
    for role, blocks in turns:
        kinds = [block["type"] for block in blocks]
        results = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
        if sorted(results) != sorted(waiting) or set(kinds[: len(results)]) - {"tool_result"}:
            yield "results come first, and answer the calls just before"
        waiting = [block["id"] for block in blocks if block["type"] == "tool_use"]
        if role != "system" and not set(kinds) - {"thinking", "redacted_thinking", "fallback"}:
            yield "no blank content"
        if any(block["type"] == "text" and not block["text"].strip() for block in blocks):
            yield "no blank content"
    blocks = [block for _, own in turns for block in own]
    had = Counter(b.get("id") or b.get("tool_use_id") for m in whole for b in blocks_of(m.get("content")))
    has = Counter(block.get("id") or block.get("tool_use_id") for block in blocks)
    if any(name and count != had[name] for name, count in has.items()):
        yield "a tool's use and its result go together"
    if any((block.get("caller") or {}).get("tool_id") not in {None, *has} for block in blocks):
        yield "a call has its program"
    if citations := [c for block in blocks if block["type"] == "text" for c in block.get("citations") or ()]:
        now, then = citable(sent), citable(whole)
        for citation in citations:
            if "url" in citation:
                found = any(page["url"] == citation["url"] for page in now["url"])
            else:
                key = "document_index" if "document_index" in citation else "search_result_index"
                found = now[key][citation[key] :][:1] == [then[key][citation[key]]]
            if not found:
                yield "a citation points at its source"


def bedrock(sent, whole):
    yield from _system_messages(list(_turns(sent, lambda message: message["content"])))
    if any(one["role"] == other["role"] != "system" for one, other in pairwise(sent)):
        yield "roles alternate"
    waiting = []
    for message in sent:
        blocks = message["content"]
        if not any(block.keys() - {"cachePoint", "reasoningContent"} for block in blocks) or "cachePoint" in blocks[0]:
            yield "no blank content"
        if any("text" in block and not block["text"].strip() for block in blocks):
            yield "no blank content"
        results = [block["toolResult"]["toolUseId"] for block in blocks if "toolResult" in block]
        calls = [block["toolUse"]["toolUseId"] for block in blocks if "toolUse" in block]
        if sorted(name for name in results if name not in calls) != sorted(waiting):
            yield "results answer the calls just before"
        waiting = [name for name in calls if name not in results]
    points = [
        [block for message in given for block in message["content"] if "cachePoint" in block] for given in (sent, whole)
    ]
    if len(points[0]) > max(3, len(points[1])):
        yield "a cache point is left for the system prompt"
    if len({point["cachePoint"].get("ttl", "5m") for point in points[0]}) > 1:
        yield "cache points have one life"
    for index in (node["documentIndex"] for node in nodes(sent) if "documentIndex" in node):
        if converse_documents(sent)[index:][:1] != [converse_documents(whole)[index]]:
            yield "a citation points at its source"


def gemini(sent, whole):
    def named(message, *keys):
        return [(part[k]["name"], part[k].get("id")) for part in message["parts"] for k in keys if k in part]

    calls = [named(message, "functionCall", "function_call") for message in sent]
    results = [named(message, "functionResponse", "function_response") for message in sent]
    if [[], *calls] != [*results, []]:
        yield "results answer the calls just before, in their order"
    if sent[0]["role"] != "user" or sent[-1]["role"] != "user":
        yield "opens and ends with the user"
    if any(made and sent[n - 1]["role"] != "user" for n, made in enumerate(calls)):
        yield "a call follows a user turn or a result"
    if any(all(part.get("thought") or part.get("text") == "" for part in message["parts"]) for message in sent):
        yield "no blank content"
