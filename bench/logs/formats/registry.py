"""The formats by name, in the order in which they are tried. A plain list of messages is what remains."""

from collections.abc import Iterator
from typing import Protocol

from memtrial.logs.dialogues import DialogueReader, Record
from memtrial.logs.formats import (
    chat_store,
    chatgpt,
    crosswoz,
    langfuse,
    langgraph,
    langsmith,
    locomo,
    longmemeval,
    mini_swe_agent,
    native,
    otel,
    request_log,
    sgd,
    swe_agent,
    tau2,
)
from memtrial.schema.dialogue import Case


class LogFormat(Protocol):
    def recognises(self, record: Record) -> bool: ...

    def read(self, record: Record, reader: DialogueReader) -> Iterator[Case]: ...


FORMATS: dict[str, LogFormat] = {
    "native": native,
    "sgd": sgd,
    "locomo": locomo,
    "longmemeval": longmemeval,
    "crosswoz": crosswoz,
    "chatgpt": chatgpt,
    "mini-swe-agent": mini_swe_agent,
    "swe-agent": swe_agent,
    "tau2": tau2,
    "langfuse": langfuse,
    "langsmith": langsmith,
    "otel": otel,
    "langgraph": langgraph,
    "requests": request_log,
    "llamaindex": chat_store,
}


def format_of(record: Record, chosen: str | None) -> LogFormat | None:
    if chosen is None:
        return next((entry for entry in FORMATS.values() if entry.recognises(record)), None)
    # A ChatGPT tree has no other reading, whatever container `--format` names.
    return FORMATS.get(chosen) or (chatgpt if chatgpt.recognises(record) else None)
