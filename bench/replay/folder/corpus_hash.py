"""The hash by which the gate knows that two runs measured the same probes and labels.

Committed baselines hold it, so it covers a fixed list of fields, in a fixed order. A new field must not change it.
"""

import hashlib
import re
from datetime import datetime

import msgspec

from memtrial.schema.dialogue import Case
from memtrial.strategies.messages.turn import NAME_TAG

_FILE = re.compile(r"\A.*:(?=dialogue-\d+(?:[~+/]|\Z))", re.DOTALL)
"""The file after which a dialogue without an id is named."""


class _ToolCall(msgspec.Struct):
    id: str
    name: str
    arguments: str


class _Turn(msgspec.Struct):
    id: str
    role: str
    text: str
    speaker: str | None
    time: datetime | None
    visit: str | None
    tool_calls: list[_ToolCall]
    tool_call_id: str | None
    tags: dict[str, str]
    attachments: int

    def __post_init__(self) -> None:
        if NAME_TAG in self.tags:
            self.tags = {tag: value for tag, value in self.tags.items() if tag != NAME_TAG}


class _Probe(msgspec.Struct):
    id: str
    at: int
    current: list[_Turn]

    def __post_init__(self) -> None:
        self.id = _FILE.sub("", self.id)


class _Dialogue(msgspec.Struct):
    id: str
    turns: list[_Turn]
    probes: list[_Probe]
    system: str
    tools: str

    def __post_init__(self) -> None:
        self.id = _FILE.sub("", self.id)


class _Fact(msgspec.Struct):
    turns: list[int]
    words: list[str]


class _Labels(msgspec.Struct):
    facts: list[_Fact]
    topics: list[str]
    kind: str
    answer: str | None
    status: str


class _Case(msgspec.Struct):
    dialogue: _Dialogue
    labels: dict[str, _Labels]
    turn_topics: list[list[str]]
    marks: list[str]

    def __post_init__(self) -> None:
        self.labels = {_FILE.sub("", probe): labels for probe, labels in self.labels.items()}


class CorpusHash:
    def __init__(self) -> None:
        self._whole = hashlib.sha256()

    def add(self, case: Case) -> None:
        data = msgspec.json.encode(msgspec.convert(case, _Case, from_attributes=True), order="deterministic")
        self._whole.update(hashlib.sha256(data).hexdigest()[:32].encode())

    def __str__(self) -> str:
        return self._whole.hexdigest()
