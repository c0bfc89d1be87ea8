"""A `Conversation` in the OpenAI Agents SDK."""

from dataclasses import replace
from traceback import walk_stack
from typing import TYPE_CHECKING, Any

from memtrial.strategies.adapters.refusals import refuse_server_history, require_messages_only
from memtrial.strategies.engine.conversation import Conversation

if TYPE_CHECKING:
    from agents.run_config import CallModelData, ModelInputData


class OpenAIAgentsFilter:
    """One thread's `Conversation`, as `RunConfig(call_model_input_filter=...)`. The run's items stay whole."""

    def __init__(self, conversation: Conversation) -> None:
        require_messages_only(conversation, "OpenAIAgentsFilter")
        self._conversation = conversation

    async def __call__(self, call: "CallModelData[Any]") -> "ModelInputData":
        """What this model call is sent. The SDK calls it."""
        # The SDK doesn't tell a filter that it is given only the newest items. Its run loop knows.
        callers = (frame for frame, _ in walk_stack(None) if frame.f_globals.get("__name__", "").startswith("agents."))
        if any(frame.f_locals.get("server_conversation_tracker") for frame in callers):
            refuse_server_history(self._conversation._config, "previous_response_id or conversation_id")
        return replace(call.model_data, input=await self._conversation.aprepare(call.model_data.input))
