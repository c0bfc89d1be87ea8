"""LangChain's and langmem's current tools, set to the run's budget (or 1,000 tokens)."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any, Literal

from langchain.agents.middleware import ClearToolUsesEdit, ContextEditingMiddleware, SummarizationMiddleware
from langchain_core.messages import BaseMessage, trim_messages
from pydantic import Field

from memtrial.replay.peers.peer import (
    MessageCounter,
    Messages,
    Peer,
    allowance,
    optional,
    split_at_the_question,
    summariser,
    tokens_of,
)
from memtrial.strategies import Services

Reply = Annotated[int | None, Field(gt=0, description="The most tokens of a summary (a quarter of the budget, to 256)")]
Trigger = Annotated[int | None, Field(gt=0, description="Summarise at this many tokens (the budget)")]
Keep = Annotated[int | None, Field(gt=0, description="The newest tokens to keep (half of the trigger)")]
Reads = Annotated[int, Field(gt=0, description="The most tokens that the summariser is shown")]


class Trim(Peer):
    """`trim_messages`, keeping the system prompt and the last tokens."""

    def __init__(
        self,
        services: Services,
        messages: Annotated[int | None, Field(gt=0, description="Keep this many messages, in place of tokens")] = None,
        start_on: Annotated[Literal["human", "any"], Field(description="What the kept part may start on")] = "human",
        tokens: Annotated[int | None, Field(gt=0, description="The newest tokens to keep (the budget)")] = None,
    ) -> None:
        self._tokens = tokens or allowance(services)
        self._count = MessageCounter(services)
        self._messages = messages
        self._start_on = None if start_on == "any" else start_on

    def send(self, system: Messages, history: Messages, current: Messages) -> Sequence[BaseMessage]:
        counter: Any = len if self._messages else self._count
        # Our budget leaves out the system prompt and the question, so they are added to the peer's.
        question = split_at_the_question(history, current)[1][0]
        fixed = [*system, question] if question is current[0] else [*system, question, *current]
        limit = self._messages + len(system) if self._messages else self._tokens + counter(fixed)
        everything = [*system, *history, *current]
        return trim_messages(
            everything, max_tokens=limit, token_counter=counter, include_system=True, start_on=self._start_on
        )


def summary_limits(services: Services, trigger: int | None, keep: int | None, reads: int) -> dict[str, Any]:
    tokens = trigger or allowance(services)
    return {
        "trigger": ("tokens", tokens),
        "keep": ("tokens", keep or max(1, tokens // 2)),
        "token_counter": MessageCounter(services),
        "trim_tokens_to_summarize": reads,
    }


def summarization(
    services: Services, reply: Reply = None, trigger: Trigger = None, keep: Keep = None, reads: Reads = 4000
) -> SummarizationMiddleware[Any, Any]:
    """`SummarizationMiddleware`, by default triggered at the budget and keeping half of it."""
    return SummarizationMiddleware(summariser(services, reply), **summary_limits(services, trigger, keep, reads))


def context_editing(
    services: Services,
    keep: Annotated[int, Field(ge=0, description="The newest tool results to keep")] = 3,
    trigger: Annotated[int | None, Field(gt=0, description="Clear past this many tokens (the budget)")] = None,
    clear_at_least: Annotated[int, Field(ge=0, description="Stop once this many tokens are cleared; 0 clears all")] = 0,
    clear_tool_inputs: Annotated[bool, Field(description="Clear the arguments of a cleared result's call too")] = False,
) -> ContextEditingMiddleware:
    """`ContextEditingMiddleware`, by default clearing old tool results past the budget."""
    edit = ClearToolUsesEdit(
        trigger=trigger or allowance(services),
        keep=keep,
        clear_at_least=clear_at_least,
        clear_tool_inputs=clear_tool_inputs,
    )
    return ContextEditingMiddleware(edits=[edit], token_counter=MessageCounter(services))


class LangMem(Peer):
    """langmem's `summarize_messages`, with its running summary."""

    stateful = True

    def __init__(self, services: Services, reply: Reply = None) -> None:
        self._summarize = optional("langmem.short_term").summarize_messages
        self._services = services
        self._model = summariser(services, reply)
        self._running = None

    def send(self, system: Messages, history: Messages, current: Messages) -> Sequence[BaseMessage]:
        result = self._summarize(
            [*system, *history, *current],
            running_summary=self._running,
            model=self._model,
            max_tokens=allowance(self._services),
            max_summary_tokens=self._model.reply_tokens,
            token_counter=partial(tokens_of, self._services),
        )
        self._running = result.running_summary
        return list(result.messages)
