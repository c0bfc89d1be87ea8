"""pydantic-ai-harness's ways of clearing results. Each runs in a real `Agent`, whose model notes what it is sent."""

import json
from collections.abc import Sequence
from types import ModuleType
from typing import Annotated, Any

from langchain_core.messages import AIMessage, AnyMessage, BaseMessage, HumanMessage, ToolMessage
from pydantic import Field

from memtrial.replay.peers.peer import MAKE_PEERS, MessageCounter, Messages, Peer, optional
from memtrial.strategies import Services

Trigger = Annotated[int, Field(gt=0, description="Clear past this many tokens")]


def _compaction() -> ModuleType:
    return optional("pydantic_ai_harness.compaction", MAKE_PEERS)


class _Capability(Peer):
    stateful = True

    def __init__(self, services: Services, trigger: int, capability: object) -> None:
        self._sdk = optional("pydantic_ai")
        threshold = optional("pydantic_ai.capabilities").CompactionThreshold(tokens=trigger)
        model = optional("pydantic_ai.models.function").FunctionModel(self._listen)
        self._agent = self._sdk.Agent(model, name="memtrial", capabilities=[threshold, capability])
        self._agent.instrument = False
        self._render = optional("pydantic_ai.models").sendable_request_parts
        self._count = MessageCounter(services)
        self._given: Messages = []
        self._held: list[Any] = []
        """The history as the agent keeps it: what is cleared stays cleared."""
        self._heard: list[Any] = []
        self._sent: list[BaseMessage] = []

    async def _listen(self, messages: list[Any], _: object) -> Any:
        self._heard = [part for message in messages for part in message.parts]
        # Given no usage, the model would read the whole prompt to estimate it.
        return self._sdk.ModelResponse([self._sdk.TextPart("Done.")], usage=self._sdk.RequestUsage(input_tokens=1))

    def send(self, system: Messages, history: Messages, current: Messages) -> Sequence[BaseMessage]:
        messages = [*history, *current]
        if [message.id for message in messages[: len(self._given)]] != [message.id for message in self._given]:
            # The last question was not part of the dialogue.
            self._given, self._held, self._sent = [], [], []
        tokens = self._count(self._sent or system)
        for message in messages[len(self._given) :]:
            self._held.append(self._as_theirs(message, tokens))
            tokens += self._count([message])
        self._given, self._held = messages, self._agent.run_sync(message_history=self._held).all_messages()[:-1]
        self._sent = [*system, *self._as_heard(messages)]
        return self._sent

    def _as_theirs(self, message: AnyMessage, tokens_before: int) -> Any:
        sdk = self._sdk
        if isinstance(message, AIMessage):
            said = [sdk.TextPart(message.text)] if message.text else []
            calls = [sdk.ToolCallPart(call["name"], call["args"], call["id"]) for call in message.tool_calls]
            # The threshold starts from the usage that the provider reported.
            usage = sdk.RequestUsage(input_tokens=tokens_before, output_tokens=self._count([message]))
            return sdk.ModelResponse([*said, *calls], usage=usage)
        if isinstance(message, ToolMessage):
            parts = (part for held in reversed(self._held) for part in held.parts if part.part_kind == "tool-call")
            name = next((call.tool_name for call in parts if call.tool_call_id == message.tool_call_id), "")
            return sdk.ModelRequest([sdk.ToolReturnPart(name, message.content, message.tool_call_id)])
        return sdk.ModelRequest([sdk.UserPromptPart(message.content)])

    def _as_heard(self, messages: Messages) -> list[BaseMessage]:
        """These capabilities change results and arguments in place, and put a note before everything."""
        parts = {(part.part_kind, getattr(part, "tool_call_id", None)): part for part in self._heard}
        notes = self._render([part for part in self._heard if isinstance(part, self._sdk.CompactionPart)])

        def heard(message: AnyMessage) -> AnyMessage:
            if isinstance(message, ToolMessage):
                return message.model_copy(update={"content": parts["tool-return", message.tool_call_id].content})
            if isinstance(message, AIMessage):
                calls = [{**call, "args": parts["tool-call", call["id"]].args_as_dict()} for call in message.tool_calls]
                return message.model_copy(update={"tool_calls": calls})
            return message

        return [*(HumanMessage(note.content) for note in notes), *map(heard, messages)]


class ClearToolResults(_Capability):
    """pydantic-ai-harness's `ClearToolResults`, under a `CompactionThreshold`."""

    def __init__(
        self,
        services: Services,
        trigger: Trigger = 100_000,
        keep: Annotated[int, Field(ge=0, description="The newest tool results to keep")] = 3,
        clear_at_least: Annotated[int | None, Field(ge=0, description="Clear only if it frees so many tokens")] = None,
        clear_tool_inputs: Annotated[bool, Field(description="Clear a cleared result's arguments too")] = False,
    ) -> None:
        capability = _compaction().ClearToolResults(
            keep_pairs=keep,
            min_clear_tokens=clear_at_least,
            clear_tool_inputs=clear_tool_inputs,
            tokenizer=services.count_tokens,
        )
        super().__init__(services, trigger, capability)


class DeduplicateFileReads(_Capability):
    """pydantic-ai-harness's `DeduplicateFileReads`, under a `CompactionThreshold`."""

    def __init__(
        self,
        services: Services,
        trigger: Trigger = 100_000,
        tool: Annotated[str, Field(description="The tool that reads files")] = "Read",
        path: Annotated[str, Field(description="Its argument that names the file")] = "file_path",
        ranges: Annotated[bool, Field(description="Reads of different parts of a file are different reads")] = False,
    ) -> None:
        def file_key(call: Any) -> str | None:
            arguments = call.args_as_dict()
            if call.tool_name != tool or path not in arguments:
                return None
            return json.dumps(arguments if ranges else arguments[path], sort_keys=True)

        capability = _compaction().DeduplicateFileReads(file_key=file_key, tokenizer=services.count_tokens)
        super().__init__(services, trigger, capability)
