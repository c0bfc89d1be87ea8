"""What one model call sees, in turns. The replay drives this directly, and `Conversation` gives it messages."""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Literal

from memtrial.strategies.engine import fetch
from memtrial.strategies.engine.history import History
from memtrial.strategies.engine.packing import Context, pack
from memtrial.strategies.engine.selection import Selection
from memtrial.strategies.engine.services import Services
from memtrial.strategies.engine.strategy import Memory, Query, offers_fetch, recall_async
from memtrial.strategies.messages.turn import Turn
from memtrial.strategies.text.limits import OPENING, readable

Per = Literal["call", "turn"]
_STEP_CHARACTERS = 500
"""Of each of the newest step's turns, for the query."""


def current_start(turns: Sequence[Turn], per: Per, end: int | None = None) -> int:
    """Where the end of the prompt for `turns[:end]` begins: at the last user message or, per call, a newer step."""
    is_answered = False
    for position in reversed(range(len(turns) if end is None else end)):
        turn = turns[position]
        if turn.role == "user" or (per == "call" and (turn.tool_calls or (is_answered and _may_call(turn)))):
            return position
        is_answered = turn.role == "tool"
    return 0


def _may_call(turn: Turn) -> bool:
    """A reply may name by its id a call that the provider has stored."""
    return turn.role == "assistant" and bool(turn.tool_calls or turn.rules.ids)


class Loop:
    """Follows the turns before the end of the prompt, one at a time."""

    def __init__(self) -> None:
        self._observed = 0
        self._opener: int | None = None
        self._asked: int | None = None
        self._step: list[int] = []
        self._running = False

    def observe(self, turn: Turn) -> None:
        position, self._observed = self._observed, self._observed + 1
        if turn.role == "user":
            self._asked = position
            # A user's message between a result and the next reply doesn't end the loop. It is part of the step,
            # as frameworks hand over a tool's images in such messages.
            if self._running:
                self._step.append(position)
            else:
                self._opener = position
        elif turn.role == "assistant":
            self._step = [position] if _may_call(turn) else []
            self._running = False
        elif turn.role == "tool" and self._step:
            self._step.append(position)
            self._running = True

    def pinned(self, current: Sequence[Turn]) -> list[int]:
        """The positions of the observed turns that are sent with `current`, outside the budget."""
        if current and current[0].role != "user":
            wanted = {self._opener, self._asked}
        elif self._running:
            has_newer_step = any(turn.tool_calls for turn in current)
            wanted = {self._opener, *(() if has_newer_step else self._step)}
        else:
            return []
        return sorted(position for position in wanted if position is not None)


class ConversationCore:
    """`current` is always the end of the prompt: the turns that follow the observed ones, and are sent whole."""

    def __init__(self, memory: Memory, services: Services, history: History | None = None) -> None:
        self.services = services
        self.history = history or History(services.count_tokens, dates=services.dates)
        self._memory = memory
        self._loop = Loop()
        self.offers_fetch = offers_fetch(memory)
        self._tool_tokens = services.count_tokens(fetch.SCHEMA) if self.offers_fetch else 0

    def observe(self, turn: Turn) -> None:
        self.history.append(turn)
        self._loop.observe(turn)
        self._memory.observe(readable(turn))

    def context(self, current: Sequence[Turn]) -> Context:
        return self._packed(self._memory.recall(self._query(current)), current)

    async def acontext(self, current: Sequence[Turn]) -> Context:
        selections = await recall_async(self._memory, self._query(current))
        return await asyncio.to_thread(self._packed, selections, current)

    def _packed(self, selections: Iterable[Selection], current: Sequence[Turn]) -> Context:
        pinned, needed = self.history.always_sent(self._loop.pinned(current), current)
        context = pack(self.history, selections, self.services.budget, pinned, current[0] if current else None, needed)
        return replace(context, tool_tokens=self._tool_tokens) if self._tool_tokens else context

    def _query(self, current: Sequence[Turn]) -> Query:
        if not current:
            return Query("")
        newest = tuple(map(readable, current))
        sent = [*(self.history.turns[position] for position in self._loop.pinned(current)), *current]
        if len(sent) == len(current) and current[0].role == "user":
            return Query(current[0].text[:OPENING], current[0].time, newest=newest)
        asked = "\n".join(turn.text[:OPENING] for turn in sent if turn.role == "user")
        step = "\n".join(turn.content[:_STEP_CHARACTERS] for turn in sent if turn.role != "user")
        return Query(asked, current[:2][-1].time or current[0].time, step, newest)
