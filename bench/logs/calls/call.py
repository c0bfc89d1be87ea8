"""One model call as a log records it, and the fields that logs name in many ways."""

from dataclasses import dataclass, field
from typing import Any

from memtrial.logs.json_records import parse
from memtrial.logs.limits import check_nesting

Fields = dict[str, Any]

_SESSION_KEYS = (
    "conversation_id", "conversationId", "thread_id", "threadId", "session_id", "sessionId", "chat_id",
    "gen_ai.conversation.id", "session.id", "langfuse.session.id",
)  # fmt: skip


@dataclass
class Call:
    sent: list[Any] = field(default_factory=list)
    """The messages as written, with the system prompt first."""
    reply: list[Any] = field(default_factory=list)
    tools: list[Any] = field(default_factory=list)
    usage: object = None
    model: object = None
    time: object = None
    session: str = ""
    trace: str = ""
    """Another record of the same trace may name the session."""
    response_id: str = ""
    follows: str = ""
    """The response that it continues, where the provider holds the history."""
    whole: Fields | None = None
    """The record, if it may as well be a whole dialogue. It is read as one unless another call continues it."""


def decoded(value: Any) -> Any:
    """The object or list that a string holds as JSON, even twice over. Anything else stays as it is."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "[", '"'):
        inner = parse(value)
        if isinstance(inner, str):
            return decoded(inner)
        if isinstance(inner, dict | list):
            check_nesting(inner)
            return inner
    return value


def fields_of(value: object) -> Fields:
    inner = decoded(value)
    return inner if isinstance(inner, dict) else {}


def first(fields: Fields, *keys: str) -> Any:
    for key in keys:
        if key in fields and fields[key] not in (None, "", [], {}):
            return fields[key]
    return None


def session_of(*holders: Fields) -> str:
    names = (first(holder, *_SESSION_KEYS) for holder in holders)
    return next((str(name) for name in names if name is not None), "")


def counts(sent: object, received: object, cached: object = None, written: object = None) -> Fields | None:
    """Usage in OpenAI's spelling. `sent` includes what was read from the cache or written to it."""
    details = {"cached_tokens": cached, "cache_write_tokens": written}
    return {"prompt_tokens": sent, "completion_tokens": received, "prompt_tokens_details": details} if sent else None
