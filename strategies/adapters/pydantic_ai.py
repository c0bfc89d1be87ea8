"""A `Conversation` in Pydantic AI."""

from dataclasses import dataclass, replace
from typing import Any

from pydantic_ai import RunContext
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.models import ModelRequestContext

from memtrial.strategies.adapters.model_settings import has_unbound_thinking, server_side_setting
from memtrial.strategies.adapters.refusals import refuse_server_history, require_messages_only
from memtrial.strategies.engine.conversation import Conversation


@dataclass
class PydanticAIMemory(AbstractCapability[Any]):
    """One thread's `Conversation`, as one of an agent's or a run's `capabilities`. `all_messages()` stays whole."""

    conversation: Conversation

    def __post_init__(self) -> None:
        require_messages_only(self.conversation, "PydanticAIMemory")

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        model, settings = request_context.model, request_context.model_settings
        # Some settings, such as a WebSocket transport, turn others on.
        in_effect, _ = model.prepare_request(settings, request_context.model_request_parameters)
        refuse_server_history(self.conversation._config, server_side_setting(None, in_effect or {}))
        self.conversation.unbound_thinking = has_unbound_thinking(None, in_effect or {})
        # Not `process_history`, whose result replaces the run's history: what one call left out would be lost.
        return replace(request_context, messages=await self.conversation.aprepare(request_context.messages))

    @classmethod
    def get_serialization_name(cls) -> None:
        """An agent's spec can't hold a `Conversation`."""
