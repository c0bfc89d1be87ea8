"""The Chat Completions format as servers speak it: what is sent, and what a stream's events mean."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from memtrial.replay.models.faults import StreamError
from memtrial.replay.models.remote import Stream
from memtrial.schema.settings import ModelSpec
from memtrial.strategies import Turn
from memtrial.strategies.messages.openai_chat import REASONING

_MISTRAL = re.compile(r"[sx]tral", re.I)  # Also Codestral, Devstral, Mixtral and Pixtral.
_MISTRAL_ID = re.compile(r"[a-zA-Z0-9]{9}")


def tool_schemas(tools: str) -> list[dict[str, Any]]:
    try:
        listed = json.loads(tools or "[]")
        functions = [
            {key: value for key, value in tool.get("function", tool).items() if value is not None} for tool in listed
        ]
    except (ValueError, AttributeError, TypeError):
        return []
    return [{"type": "function", "function": function} for function in functions]


def with_accepted_ids(turns: Sequence[Turn], spec: ModelSpec) -> Sequence[Turn]:
    """Mistral takes only call ids of nine letters and digits. An id always maps to the same one, so prefixes hold."""
    if not _MISTRAL.search(str(spec)):
        return turns
    return [
        replace(
            turn,
            tool_calls=tuple(replace(call, id=_mistral_id(call.id)) for call in turn.tool_calls),
            tool_call_id=None if turn.tool_call_id is None else _mistral_id(turn.tool_call_id),
        )
        for turn in turns
    ]


def _mistral_id(call_id: str) -> str:
    return call_id if _MISTRAL_ID.fullmatch(call_id) else hashlib.sha256(call_id.encode()).hexdigest()[:9]


def needs_reasoning(spec: ModelSpec, turns: Sequence[Turn], tools: str) -> bool:
    """With tools, DeepSeek asks for `reasoning_content` on every earlier reply. Its other hosts may refuse it."""
    is_deepseek = (
        spec.provider == "deepseek" or "deepseek" in (spec.base_url or "") or spec.model.startswith("deepseek-")
    )
    return is_deepseek and (bool(tools) or any(turn.tool_calls for turn in turns))


def wire_messages(turns: Sequence[Turn], spec: ModelSpec, tools: str) -> list[dict[str, Any]]:
    # A replayed turn has no reasoning of this model's to give back.
    reasoning = {REASONING: " "} if needs_reasoning(spec, turns, tools) else {}
    return [
        _wire_message(turn) | (reasoning if turn.role == "assistant" else {}) for turn in with_accepted_ids(turns, spec)
    ]


def _wire_message(turn: Turn) -> dict[str, Any]:
    message: dict[str, Any] = {"role": turn.role, "content": turn.content if turn.speaker else turn.text}
    if turn.tool_calls:
        message["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in turn.tool_calls
        ]
    return message | ({"tool_call_id": turn.tool_call_id} if turn.role == "tool" else {})


def events(body: Iterable[bytes]) -> Iterator[dict[str, Any]]:
    """The events before [DONE]. The rest of `body` is left unread, and its connection open."""
    from httpx2 import EventSource, Request, Response

    # A response of our own, so that closing it closes nothing and a server's wrong content type doesn't matter.
    headers = {"content-type": "text/event-stream"}
    response = Response(200, headers=headers, content=(piece for piece in body), request=Request("POST", "/"))
    for event in EventSource(response):
        if (data := event.data.strip()) == "[DONE]":
            return
        if data:
            yield json.loads(data)


def take(event: dict[str, Any], into: Stream) -> None:
    if error := event.get("error"):
        raise StreamError(error)
    into.may_be_cut |= event.get("system_fingerprint") == "fp_ollama"
    for choice in event.get("choices") or ():
        if delta := choice.get("delta"):
            _take_delta(delta, into)
        into.finish(str(choice.get("finish_reason") or ""))
    if usage := event.get("usage"):
        cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
        into.count(
            usage.get("prompt_tokens"), usage.get("completion_tokens"), usage.get("prompt_cache_hit_tokens", cached)
        )


def _take_delta(delta: dict[str, Any], into: Stream) -> None:
    reasoning = bool(delta.get("reasoning_content") or delta.get("reasoning"))
    text = delta.get("content") or delta.get("refusal")
    if isinstance(text, list):
        parts = [part if isinstance(part, dict) else {"text": part} for part in text]
        reasoning |= any(part.get("thinking") for part in parts)
        text = "".join(part.get("text") or "" for part in parts if part.get("type", "text") == "text")
    into.add(text, reasoning=reasoning, tool_call=bool(delta.get("tool_calls")))
    for call in delta.get("tool_calls") or ():
        function = call.get("function") or {}
        into.add_call(call.get("index"), call.get("id"), function.get("name"), function.get("arguments"))
