"""The OpenAI Agents SDK's tool-output trimmer. Only its filter runs: no runner, no client and no tracing."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib import import_module, metadata, util
from threading import Lock
from types import ModuleType
from typing import Annotated, Any

from langchain_core.messages import BaseMessage
from pydantic import Field

from memtrial.replay.peers.peer import Messages, Peer
from memtrial.strategies import Turn
from memtrial.strategies.errors import MemtrialError
from memtrial.strategies.messages.codecs import to_turn, turns_of
from memtrial.strategies.messages.openai_responses import gather

_lock = Lock()


@cache
def _sdk() -> ModuleType:
    try:
        source = str(metadata.distribution("openai-agents").locate_file("agents/__init__.py"))
    except metadata.PackageNotFoundError:
        raise MemtrialError("it needs openai-agents: install memtrial's extra, as in pip install '.[peers]'") from None
    found = util.find_spec("agents")
    return _imported() if found and found.origin == source else _imported_past_a_namesake(source)


def _imported() -> ModuleType:
    import_module("agents.extensions")
    return import_module("agents")


def _imported_past_a_namesake(source: str) -> ModuleType:
    """Many projects have an `agents` module of their own. It has its name back once the SDK is loaded."""
    hidden = _taken_out()
    spec = util.spec_from_file_location("agents", source)
    assert spec and spec.loader
    sys.modules["agents"] = util.module_from_spec(spec)
    try:
        spec.loader.exec_module(sys.modules["agents"])
        return _imported()
    finally:
        _taken_out()
        sys.modules.update(hidden)


def _taken_out() -> dict[str, ModuleType]:
    return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] == "agents"}


@contextmanager
def _importable(module: ModuleType) -> Iterator[None]:
    """The trimmer imports this module again at each call, when its name may be a namesake's."""
    with _lock:
        namesake, sys.modules[module.__name__] = sys.modules.get(module.__name__), module
        try:
            yield
        finally:
            if namesake:
                sys.modules[module.__name__] = namesake
            else:
                del sys.modules[module.__name__]


class Trimmer(Peer):
    """The OpenAI Agents SDK's `ToolOutputTrimmer`. It knows no budget, and spares all since the last user message."""

    def __init__(
        self,
        recent_turns: Annotated[int, Field(gt=0, description="The newest user messages whose results stay whole")] = 2,
        max_output_chars: Annotated[int, Field(gt=0, description="Longer results are trimmed")] = 500,
        preview_chars: Annotated[int, Field(ge=0, description="Characters that a trimmed result keeps")] = 200,
    ) -> None:
        self._run_config = _sdk().run_config
        self._trim = _sdk().extensions.ToolOutputTrimmer(
            recent_turns=recent_turns, max_output_chars=max_output_chars, preview_chars=preview_chars
        )

    def send(self, system: Messages, history: Messages, current: Messages) -> Sequence[BaseMessage]:
        messages = [*history, *current]
        given = self._run_config.ModelInputData(
            input=[item for message in messages for item in _items(to_turn(message, ""))],
            instructions=system[0].text if system else None,
        )
        # It never looks at the agent, and making one would import modules under a name that may be the project's.
        with _importable(self._run_config):
            trimmed = self._trim(self._run_config.CallModelData(model_data=given, agent=None, context=None))
        # It changes results alone, and keeps their order.
        outputs = (turn.text for item in gather(trimmed.input) for turn in turns_of(item) if turn.role == "tool")
        sent = [m.model_copy(update={"content": next(outputs)}) if m.type == "tool" else m for m in messages]
        return [*system, *sent]


def _items(turn: Turn) -> list[dict[str, Any]]:
    """As the Responses API has it."""
    if turn.role == "tool":
        return [{"type": "function_call_output", "call_id": turn.tool_call_id, "output": turn.text}]
    calls = [
        {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments}
        for call in turn.tool_calls
    ]
    said = [{"type": "message", "role": turn.role, "content": turn.text}] if turn.text or not calls else []
    return [*said, *calls]
