"""Cache breakpoints in the messages of Anthropic and of Bedrock. What is given is never changed."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any, Literal

from langchain_core.messages import BaseMessage

from memtrial.strategies.errors import MemtrialError
from memtrial.strategies.messages import anthropic, bedrock, openai_chat
from memtrial.strategies.messages.anthropic import CACHE_KEY
from memtrial.strategies.messages.blocks import as_dict

Ttl = Literal["5m", "1h"]
MOST_MARKS = 4


def marked_messages(messages: Sequence[Any], exchanges: Sequence[int], ttl: str, room: int) -> list[Any]:
    """With marks at the end of these exchanges, in their order, while the messages have fewer than `room`."""
    marked = list(messages)
    if any(isinstance(message, BaseMessage) for message in messages[-1:]):
        raise MemtrialError(
            "cache= is for Anthropic's and Bedrock's dicts: for LangChain's messages, use MemoryMiddleware"
        )
    if not all(map(openai_chat.recognises, messages)):
        return marked  # The other providers cache without marks.
    codec = bedrock if all(map(bedrock.recognises, messages)) else anthropic
    given = list(codec.cache_lives(messages))
    room -= len(given)
    # A longer life may not follow a shorter one, so the caller's own marks decide.
    lives = set(given) or {ttl}
    if len(lives) > 1:
        return marked
    ends, life = _exchange_ends(messages), lives.pop()
    for index in (ends[number] for number in exchanges if 0 <= number < len(ends)):
        message = as_dict(marked[index])
        if room > 0 and (content := codec.with_cache_mark(message.get("content"), life)):
            marked[index] = {**message, "content": content}
            room -= 1
    return marked


def marked_request(request: Mapping[str, Any], exchanges: Sequence[int], ttl: Ttl | None) -> dict[str, Any]:
    """A whole request to Anthropic, which shows the free slots. Without `ttl`, only one that caches is marked."""
    marked = dict(request)
    automatic = request.get(CACHE_KEY) or (request.get("extra_body") or {}).get(CACHE_KEY)
    given = list(anthropic.cache_lives([{CACHE_KEY: automatic}, *map(request.get, ("tools", "system", "messages"))]))
    lives: set[str | None] = {*given} or {ttl}
    life = lives.pop()
    if life is None or lives:
        return marked
    if ttl and not given and (system := anthropic.with_cache_mark(request.get("system"), life)):
        marked["system"] = system
    # The request's own `cache_control` marks the end, which is the first of the exchanges.
    wanted = exchanges[1:] if automatic else exchanges
    system_marks, tool_marks = _count(marked.get("system")), _count(marked.get("tools"))
    room = MOST_MARKS - bool(automatic) - system_marks
    marked["messages"] = marked_messages(request["messages"], wanted, life, room - (0 if system_marks else tool_marks))
    if _count(marked["messages"]) > room - tool_marks >= _count(request["messages"]):
        # Tools come before the system prompt, so its mark holds them too, and theirs can give up its slot.
        marked["tools"] = [{key: value for key, value in tool.items() if key != CACHE_KEY} for tool in request["tools"]]
    elif len(given) > MOST_MARKS:
        return dict(request)
    return marked


def is_cached_for_an_hour(node: object) -> bool:
    """Whether a message has a mark with that life, or a reply's usage counts such writes."""
    if not isinstance(node, (dict, list)) and isinstance(node, BaseMessage):
        node = vars(node)
    if not isinstance(node, list):
        if not isinstance(node, (dict, Mapping)):
            return False
        if node.get("ephemeral_1h_input_tokens"):
            return True
        for key in (CACHE_KEY, "cachePoint"):
            if (mark := node.get(key)) and isinstance(mark, Mapping) and mark.get("ttl") == "1h":
                return True
        node = list(node.values())
    return any(is_cached_for_an_hour(inner) for inner in node if type(inner) is not str)


def _count(node: object) -> int:
    return len(list(anthropic.cache_lives(node)))


def _exchange_ends(messages: Sequence[Any]) -> list[int]:
    roles = [as_dict(message).get("role") for message in messages]
    runs = groupby(range(len(roles)), key=lambda index: roles[index] == "assistant")
    asked = ([index for index in run if roles[index] == "user"] for is_reply, run in runs if not is_reply)
    return [indices[-1] for indices in asked if indices]
