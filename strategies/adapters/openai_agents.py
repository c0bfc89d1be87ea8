"""A `Conversation` in the OpenAI Agents SDK."""

from dataclasses import replace
from traceback import walk_stack
from typing import TYPE_CHECKING, Any

from memtrial.strategies.adapters.refusals import refuse_server_history, require_messages_only
from memtrial.strategies.engine.conversation import Conversation
from memtrial.strategies.errors import MemtrialError

if TYPE_CHECKING:
    from agents.run_config import CallModelData, ModelInputData

_TRACKER = "server_conversation_tracker"


def _provider_keeps_the_history() -> bool:
    """The SDK has no public way to tell a filter that it gets only the newest items. Its run loop has a variable."""
    callers = [frame for frame, _ in walk_stack(None) if frame.f_globals.get("__name__", "").startswith("agents.")]
    trackers = [frame.f_locals[_TRACKER] for frame in callers if _TRACKER in frame.f_locals]
    if callers and not trackers:
        raise MemtrialError(
            "with this release of openai-agents, OpenAIAgentsFilter can't tell whether the provider keeps the history: "
            "upgrade memtrial, or call Conversation.prepare in a filter of your own"
        )
    return any(trackers)


class OpenAIAgentsFilter:
    """One thread's `Conversation`, as `RunConfig(call_model_input_filter=...)`. The run's items stay whole."""

    def __init__(self, conversation: Conversation) -> None:
        require_messages_only(conversation, "OpenAIAgentsFilter")
        self._conversation = conversation

    async def __call__(self, call: "CallModelData[Any]") -> "ModelInputData":
        """What this model call is sent. The SDK calls it."""
        if _provider_keeps_the_history():
            refuse_server_history(self._conversation._config, "previous_response_id or conversation_id")
        return replace(call.model_data, input=await self._conversation.aprepare(call.model_data.input))
