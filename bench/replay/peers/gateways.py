"""Libraries that rewrite an Anthropic request on its way out. Only the rewriting runs: no proxy and no client."""

import threading
from abc import abstractmethod
from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import cache
from itertools import groupby, islice
from types import ModuleType
from typing import Annotated, Any, Literal

import tiktoken
from langchain_core.messages import AIMessage, AnyMessage, BaseMessage, ToolMessage
from pydantic import Field

from memtrial.replay.peers.environment import offline
from memtrial.replay.peers.peer import MAKE_PEERS, Messages, Peer, imported, optional
from memtrial.strategies import Services
from memtrial.strategies.engine.changes import common_length
from memtrial.strategies.errors import MemtrialError

Json = dict[str, Any]
_MODEL = "claude-sonnet-4-5-20250929"
"""Only chooses the tokenizer that a library counts with."""
_THREAD_SECONDS = 10


@cache
def _litellm(module: str) -> ModuleType:
    with offline():
        # Its import points tiktoken's cache at its own folder, which has the vocabulary that Headroom would download.
        imported("litellm.litellm_core_utils.default_encoding", MAKE_PEERS)
        tiktoken.get_encoding("o200k_base")
    return optional(module, MAKE_PEERS)


class _Gateway(Peer):
    @abstractmethod
    def rewrite(self, messages: list[Json], system: str | None) -> list[Json]:
        """The same blocks in the same order, whatever has become of each."""

    def send(self, system: Messages, history: Messages, current: Messages) -> Sequence[BaseMessage]:
        messages = [*history, *current]
        request = [
            {"role": "assistant" if is_reply else "user", "content": [b for m in run for b in _blocks(m)]}
            for is_reply, run in groupby(messages, lambda message: message.type == "ai")
        ]
        size = sum(len(message["content"]) for message in request)
        with offline():
            rewritten = [b for m in self.rewrite(request, system[0].text if system else None) for b in m["content"]]
        if len(rewritten) != size:
            raise MemtrialError("the library added or dropped a block, so its prompt can't be matched to the history")
        blocks = iter(rewritten)
        return [*system, *(_rewritten(m, list(islice(blocks, len(_blocks(m))))) for m in messages)]


def _blocks(message: AnyMessage) -> list[Json]:
    if isinstance(message, ToolMessage):
        failed = {"is_error": True} if message.status == "error" else {}
        return [{"type": "tool_result", "tool_use_id": message.tool_call_id, "content": message.content, **failed}]
    calls = message.tool_calls if isinstance(message, AIMessage) else []
    uses: list[Json] = [{"type": "tool_use", "id": c["id"], "name": c["name"], "input": c["args"]} for c in calls]
    return [{"type": "text", "text": message.content}, *uses] if message.content or not uses else uses


def _rewritten(message: AnyMessage, blocks: list[Json]) -> AnyMessage:
    if blocks == _blocks(message):
        return message
    update = {"content": blocks[0].get("text", blocks[0].get("content", ""))}
    if uses := [block for block in blocks if block["type"] == "tool_use"]:
        update["tool_calls"] = [{"id": use["id"], "name": use["name"], "args": use["input"]} for use in uses]
    return message.model_copy(update=update)


class ClearToolUses(_Gateway):
    """LiteLLM's offline version of Anthropic's `clear_tool_uses`."""

    def __init__(
        self,
        trigger: Annotated[int, Field(gt=0, description="Clear past this many tokens")] = 100_000,
        keep: Annotated[int, Field(ge=0, description="The newest tool results to keep")] = 3,
        clear_at_least: Annotated[int, Field(ge=0, description="Clear in batches of this many tokens")] = 0,
        clear_tool_inputs: Annotated[bool, Field(description="Clear a cleared result's arguments too")] = False,
    ) -> None:
        self._editor = _litellm("litellm.llms.anthropic.messages.context_management.editors.clear_tool_uses")
        self._edit = {
            "trigger": {"type": "input_tokens", "value": trigger},
            "keep": {"type": "tool_uses", "value": keep},
            "clear_at_least": {"type": "input_tokens", "value": clear_at_least},
            "clear_tool_inputs": clear_tool_inputs,
        }

    def rewrite(self, messages: list[Json], system: str | None) -> list[Json]:
        edited, _ = self._editor.apply_clear_tool_uses_20250919(
            model=_MODEL, messages=messages, tools=None, system=system, edit_spec=self._edit
        )
        return list(edited)


class Headroom(_Gateway):
    """Headroom's `compress`, without the text model that it would download."""

    stateful = True

    def __init__(
        self,
        mode: Annotated[Literal["default", "agent"], Field(description="`agent` makes only lossless changes")] = (
            "default"
        ),
        frozen: Annotated[bool, Field(description="Leave what was sent before as it was sent")] = True,
        protect_recent: Annotated[int, Field(ge=0, description="The newest messages whose code stays whole")] = 4,
        min_tokens: Annotated[int, Field(ge=0, description="Shorter messages stay whole")] = 250,
    ) -> None:
        _litellm("litellm")
        self._compress = optional("headroom", MAKE_PEERS).compress
        self._options = {
            "mode": None if mode == "default" else mode,
            "protect_recent": protect_recent,
            "min_tokens_to_compress": min_tokens,
        }
        self._frozen = frozen
        self._given: list[Json] = []
        self._sent: list[Json] = []

    def rewrite(self, messages: list[Json], system: str | None) -> list[Json]:
        frozen = common_length(self._given, messages) if self._frozen else 0
        running = set(threading.enumerate())
        result = self._compress(
            [*self._sent[:frozen], *messages[frozen:]],
            model=_MODEL,
            kompress_model="disabled",
            frozen_message_count=frozen,
            **self._options,
        )
        # It warms a model up on a thread, which would download it if the environment were restored first.
        for thread in set(threading.enumerate()) - running:
            if thread.daemon and thread.is_alive():
                thread.join(_THREAD_SECONDS)
        if not result.tokens_before:
            # It hides its own failure by sending everything, which would pass for a result.
            raise MemtrialError("Headroom failed to compress the prompt")
        self._given, self._sent = messages, result.messages
        return list(self._sent)


class Distil(_Gateway):
    """Distil's `compress_messages` for Anthropic's requests, as its proxy calls it."""

    stateful = True

    def __init__(
        self,
        services: Services,
        verbatim: Annotated[bool, Field(description="Make only lossless changes")] = False,
        marked: Annotated[bool, Field(description="The request has a cache mark at its end")] = True,
        cold: Annotated[bool, Field(description="Clear old results once the cache has expired")] = True,
    ) -> None:
        self._adapter = optional("distil.adapters.anthropic", MAKE_PEERS)
        self._expiry = timedelta(
            minutes=services.cache_minutes or 5, seconds=optional("distil.coldpoint", MAKE_PEERS).MARGIN_S
        )
        self._verbatim = verbatim
        self._marked = marked
        self._cold = cold
        self._expired = False
        self._evicted: frozenset[str] = frozenset()

    def send(self, system: Messages, history: Messages, current: Messages) -> Sequence[BaseMessage]:
        # Its proxy reads the wall clock for this, so a replay has to tell it of the pause.
        reply = next((message for message in reversed([*history, *current]) if message.type == "ai"), current[-1])
        then, now = (message.additional_kwargs.get("timestamp") for message in (reply, current[-1]))
        self._expired = bool(then and now and datetime.fromisoformat(now) - datetime.fromisoformat(then) > self._expiry)
        return super().send(system, history, current)

    def rewrite(self, messages: list[Json], system: str | None) -> list[Json]:
        if self._marked:
            messages[-1]["content"][-1]["cache_control"] = {"type": "ephemeral"}
        if self._cold and self._expired:
            self._evicted |= self._adapter.cold_candidates(messages)
        sent, _ = self._adapter.compress_messages(messages, verbatim=self._verbatim, evict=self._evicted, persist=False)
        return list(sent)
