"""Makes each call's plan: for a `Conversation`, every adapter, the replay, the gate and the audit."""

import asyncio
import logging
from collections.abc import Callable, Mapping
from functools import partial
from threading import Lock
from typing import TypeVar

from memtrial.strategies.engine.changes import common_length
from memtrial.strategies.engine.config import Config
from memtrial.strategies.engine.core import current_start
from memtrial.strategies.engine.fallback import Fallback
from memtrial.strategies.engine.packing import Context
from memtrial.strategies.engine.plan import Plan, Prompts, Signed, is_whole
from memtrial.strategies.engine.services import LongTerm
from memtrial.strategies.engine.thread_memory import ThreadMemory
from memtrial.strategies.errors import first_line
from memtrial.strategies.messages.turn import Turn

T = TypeVar("T")
_log = logging.getLogger("memtrial.strategies.engine.conversation")


class Planner:
    """For one thread. In a `replay`, observed turns never change, a slow memory is waited for, and a failure raises."""

    def __init__(self, config: Config, long_term: LongTerm | None = None, *, replay: bool = False) -> None:
        self.memory = ThreadMemory(config, long_term, only_grows=replay)
        self.prompts = Prompts()
        self.failure: str | None = None
        """Why the last plan is the fallback's."""
        self._config, self._replay = config, replay
        self._fallback = Fallback(config)
        self._remembering = Lock()
        self._settled, self._unsettled = 0, list[Turn]()
        """How many of the last call's turns can't change, and the others."""

    def plan(
        self,
        turns: list[Turn],
        end: int,
        thinking: Mapping[int, str],
        cache_minutes: float | None = None,
        loop: asyncio.AbstractEventLoop | None = None,
    ) -> Plan:
        """For the call that `turns[end:]` ends. `thinking` is the signed text that a cut makes invalid, by position."""
        config, self.failure = self._config, None
        recalled = self.from_the_memory(partial(self.memory.context, turns, end, cache_minutes, loop))
        context, failure = recalled or self._fallback.context(turns, end), self.failure
        if recalled:
            self._fallback.release()
        unchanged = self._settled + common_length(self._unsettled, turns[self._settled :])
        self._settled = end if self._replay else 0
        self._unsettled = turns[self._settled :]
        signed = None
        if thinking and not config.keep_thinking and not config.shadow:
            after_restart = partial(self._valid_after_restart, turns, end, recalled)
            budget = config.memory_budget if recalled else None
            signed = Signed(thinking, lambda position: config.count_tokens(thinking[position]), budget, after_restart)
        dates = config.dates and recalled is not None
        plan = self.prompts.plan(turns, context, range(end, len(turns)), unchanged, signed, dates=dates)
        if not signed and not config.shadow:
            self.prompts.thinking.last_call = None
            if not recalled:
                # A prompt that the memory would not have chosen must be remembered, as its reply may think.
                self.prompts.thinking.note(self.prompts.last, len(turns), 0)
        # A failure since then cost only thinking, and is no fallback.
        self.failure = failure
        return plan

    def from_the_memory(self, work: Callable[[], T]) -> T | None:
        """None if it fails or takes too long. Slow work goes on, so that a later call finds it done."""
        config = self._config

        def alone() -> T:
            # The wait ends, so that calls don't pile up behind work that hangs.
            if not self._remembering.acquire(timeout=config.time_limit or -1):
                raise TimeoutError(f"no answer in {config.time_limit:g} s")
            try:
                return work()
            finally:
                self._remembering.release()

        try:
            return work() if self._replay else config.in_time(alone, "the strategy")
        except Exception as error:
            if config.strict or self._replay:
                raise
            self.failure = str(error) if isinstance(error, TimeoutError) and str(error) else first_line(error)
            what = "all messages" if config.memory_budget is None else "the messages that fit the budget"
            outcome = "would be sent" if config.shadow else "are sent"
            _log.warning("The memory %r failed, so %s %s: %s", config.strategy, what, outcome, self.failure)
            return None

    def _valid_after_restart(self, turns: list[Turn], end: int, recalled: Context | None) -> int:
        config, last = self._config, self.prompts.thinking.last_call
        if recalled is None or (last and last["turns"] > len(turns)):
            return len(turns)
        if not config.dates and is_whole(recalled, end) and self.from_the_memory(partial(self._never_cut, turns)):
            return 0
        # Per turn, every call of a loop has the same memory before it.
        return end if config.per == "turn" and not config.uses_long_term else len(turns)

    def _never_cut(self, turns: list[Turn]) -> bool:
        """Whether every earlier call was sent its whole history. Those calls are played again to find out."""
        if self._config.uses_long_term:
            return False
        again = ThreadMemory(self._config, only_grows=True)
        again.replies = self.memory.replies
        for reply in (n for n, turn in enumerate(turns) if n and turn.role == "assistant"):
            end = current_start(turns, self._config.per, reply)
            if not is_whole(again.context(turns[:reply], end, self.memory.cache_minutes), end):
                return False
        return True
