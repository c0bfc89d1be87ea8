"""What a strategy sees. Nothing here carries a label, and every time is the dialogue's own."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Literal

Role = Literal["system", "user", "assistant", "tool"]
APPLICATION_TAGS = ("priority", "intent", "entities")
FOR_THE_MEMORY = frozenset({"timestamp", "visit", *APPLICATION_TAGS})
"""The keys of a message that no provider is sent."""
NAME_TAG = "name"
"""Who wrote a message, from its `name` field. A tool message's is the tool's, and is left out."""
PLACEHOLDER = "[…]"
"""What a message says that only holds a place."""


def application_tags(fields: Mapping[str, object]) -> dict[str, str]:
    """The tags that strategies read, from a message's other fields. A list is joined by commas."""
    given = {name: fields[name] for name in APPLICATION_TAGS if fields.get(name)}
    return {name: ", ".join(map(str, tag)) if isinstance(tag, list) else str(tag) for name, tag in given.items()}


def name_tag(role: Role, name: object) -> dict[str, str]:
    return {NAME_TAG: name} if role != "tool" and isinstance(name, str) and name else {}


@dataclass(frozen=True, slots=True)
class ToolCall:
    """The assistant's request to run a tool."""

    id: str
    name: str
    arguments: str = "{}"
    """JSON text, or the free text of a tool that takes that."""


@dataclass(frozen=True, slots=True)
class Rules:
    """What packing must respect of a turn, whatever a strategy selects."""

    standing: bool = False
    """It holds for the rest of the thread, as an instruction or a loaded tool does, so it is always sent."""
    whole: bool = False
    """It can't be shortened in its own shape."""
    ids: tuple[str, ...] = ()
    """Turns that share one of these are sent together or not at all."""
    needs: tuple[str, ...] = ()
    """The ids of earlier turns that it is never sent without."""


NO_RULES = Rules()


@dataclass(frozen=True, slots=True)
class Turn:
    """One message of a dialogue."""

    id: str
    role: Role
    text: str
    speaker: str | None = None
    """Set in a transcript of people, whose turns reach the model as quoted lines."""
    time: datetime | None = None
    visit: str | None = None
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str | None = None
    tags: Mapping[str, str] = field(default_factory=dict, hash=False)
    attachments: int = 0
    """How many images, files or recordings came with the text."""
    opaque: str = ""
    """What else goes with the whole turn, to be counted but never searched: inline data, a provider's own tool use."""
    encrypted_tokens: int = 0
    """An estimate for what a provider has encrypted and bills as input, such as the pages that a search found."""
    rules: Rules = NO_RULES
    thinking: str = ""
    """Signed thinking. It is outside the turn's tokens, as it is sent only while the prompt before it stands."""
    failed: bool = False
    """For a result: whether its message says that the call failed."""

    @property
    def content(self) -> str:
        """All that a model reads of this turn: speaker, text and tool calls."""
        text = f"{self.speaker}: {self.text}" if self.speaker else self.text
        if not self.tool_calls:
            return text
        return "\n".join(filter(None, [text, *(f"{call.name}({call.arguments})" for call in self.tool_calls)]))

    def shortened(self, text: str) -> "Turn":
        """With this text in place of all but its calls."""
        return replace(self, text=text, attachments=0, opaque="", encrypted_tokens=0, thinking="")
