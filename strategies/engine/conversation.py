"""What each model call of one thread sees."""

import asyncio
import json
import logging
import time
from collections.abc import Callable, Sequence
from functools import partial
from threading import Lock
from typing import Any, TypeVar

from memtrial.strategies.engine import fetch, thinking
from memtrial.strategies.engine.breakpoints import ThreadBreakpoints
from memtrial.strategies.engine.config import Config, takes_arguments_of
from memtrial.strategies.engine.core import current_start
from memtrial.strategies.engine.fallback import Fallback
from memtrial.strategies.engine.packing import Context
from memtrial.strategies.engine.prompt import Prompts
from memtrial.strategies.engine.reporting import TurnSizes
from memtrial.strategies.engine.services import LongTerm
from memtrial.strategies.engine.thread_memory import ThreadMemory, is_whole
from memtrial.strategies.engine.transcript import Transcript
from memtrial.strategies.errors import MemtrialError, first_line
from memtrial.strategies.messages.cache_marks import MOST_MARKS, marked_messages
from memtrial.strategies.messages.codecs import sendable
from memtrial.strategies.messages.openai_responses import scatter
from memtrial.strategies.messages.turn import Turn
from memtrial.strategies.text.tokenizers import or_estimate
from memtrial.strategies.timeouts import in_background

Given = TypeVar("Given")
T = TypeVar("T")
_log = logging.getLogger(__name__)


class Conversation:
    """Decides what each model call of one thread sees.

    `strategy` is a SPEC and `budget` its memory tokens, as in `memtrial run`. Instructions, the user's message that is
    being worked on and the newest step are always sent, outside the budget. If the memory fails, or takes longer than
    `timeout` seconds, that call gets all that fits the budget. docs/ship.md explains each argument.
    """

    @takes_arguments_of(Config)
    def __init__(self, config: Config) -> None:
        self._open(config)

    def prepare(self, messages: Sequence[Given]) -> list[Given]:
        """What to send, given all the messages so far, in the format of any provider or framework that memtrial reads.

        The result is a new list in the same format. It depends only on the messages, which are left as they are.
        """
        return self._prepare(messages, None)

    async def aprepare(self, messages: Sequence[Given]) -> list[Given]:
        """`prepare`, without blocking the event loop."""
        # Only a plugin's async recall can do more than move the sync one to a thread.
        loop = asyncio.get_running_loop() if self._config.has_plugins else None
        return await asyncio.wrap_future(in_background(partial(self._prepare, messages, loop)))

    @property
    def tools(self) -> list[dict[str, Any]]:
        """The `name`, `description` and `parameters` of each tool to offer the model: `fetch`, if the strategy asks."""
        return [json.loads(fetch.SCHEMA)] if self._config.offers_fetch else []

    def fetch(self, messages: Sequence[Any], id: object = None, pattern: object = None, **_: object) -> str:
        """The result of a call of that tool, given all the messages and the call's arguments. Errors are text too."""
        with self._preparing:
            self._read(messages)
            return fetch.fetch(self._transcript.turns, id, pattern)

    def _open(self, config: Config, long_term: LongTerm | None = None, thread: str | None = None) -> None:
        self._config = config
        self._thread = thread
        self.unbound_thinking = False
        """Set by an adapter whose request shows that `keep_thinking` is right."""
        self._sizes = TurnSizes(or_estimate(config.count_tokens))
        self._failure: str | None = None
        self._transcript = self._new_transcript()
        self._memory = ThreadMemory(config, long_term)
        self._fallback = Fallback(config)
        self._last_call: thinking.LastCall | None = None
        self._prompts = Prompts()
        self._breakpoints = ThreadBreakpoints()
        self._preparing = Lock()
        self._remembering = Lock()

    def _new_transcript(self) -> Transcript:
        return Transcript(actions_in_text=self._config.actions_in_text, strict=self._config.strict)

    def _prepare(self, given: Sequence[Given], loop: asyncio.AbstractEventLoop | None) -> list[Given]:
        reporter, started = self._config.reporter, time.perf_counter()
        with self._preparing:
            self._failure, tokens = None, (0, 0)
            if (messages := self._read(given)) is None:
                sent = list(given)
            else:
                sent, context = self._choose(messages, loop)
                sent = self._marked(sent) if messages is given else scatter(sent)
            seconds, failure = time.perf_counter() - started, self._failure
            wanted = reporter.is_wanted
            if wanted and messages is not None:
                history, prompt = self._sizes.totals(self._transcript.turns, self._prompts.last)
                tokens = history, prompt + context.tool_tokens
        # Outside the lock, as the callback may use this conversation.
        if wanted:
            reporter.report(self._thread, seconds, failure, tokens)
        return sent

    def _read(self, given: Sequence[Any]) -> Sequence[Any] | None:
        """The messages, now in the transcript. None if one has insides that no provider's format has."""
        if not isinstance(given, Sequence) or isinstance(given, str):
            raise MemtrialError(f"messages must be a list, not a {type(given).__name__}")
        transcript, self._transcript = self._transcript, self._new_transcript()
        try:
            messages = transcript.follow(given)
        except MemtrialError:
            raise
        except Exception as error:
            if self._config.strict:
                raise MemtrialError(f"a message is in no form that memtrial reads ({first_line(error)})") from error
            self._failure = first_line(error)
            _log.warning("A message can't be read, so the history is sent as it is: %s", self._failure)
            return None
        self._transcript = transcript
        return messages

    def _choose(self, messages: Sequence[Any], loop: asyncio.AbstractEventLoop | None) -> tuple[list[Any], Context]:
        config, turns = self._config, list(self._transcript.turns)
        end = current_start(turns, config.per)
        minutes = self._transcript.cache_minutes

        def recall() -> Context:
            self._memory.expect_cache(minutes)
            return self._memory.context(turns, end, loop)

        recalled = self._from_the_memory(recall)
        context = recalled or self._fallback.context(turns, end)
        if recalled:
            self._fallback.release()
        prompt = self._prompts.assemble(turns, context, end, dates=config.dates and recalled is not None)
        if config.shadow:
            return self._whole_history(messages, turns), context
        failure = self._failure
        thinking_from = self._thinking_from(prompt, turns, end, context, fell_back=recalled is None)
        # A failure in there costs only thinking, and is no fallback.
        self._failure = failure
        return self._transcript.messages_for(prompt, messages, thinking_from), context

    def _whole_history(self, messages: Sequence[Any], turns: list[Turn]) -> list[Any]:
        """For shadow mode. It lacks only the thinking that was made on a cut prompt, before that was switched on."""
        last, start = self._last_call, 0
        if last and thinking.precedes(last, turns) and not (self._config.keep_thinking or self.unbound_thinking):
            start = last["thinking_from"] if thinking.continues(last, turns, turns) else len(turns)
        self._last_call = thinking.describe(turns, len(turns), start) if self._transcript.thinking else None
        return self._transcript.messages_for(turns, messages, start) if start else list(map(sendable, messages))

    def _from_the_memory(self, work: Callable[[], T]) -> T | None:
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
            return config.in_time(alone, "the strategy")
        except Exception as error:
            if config.strict:
                raise
            self._failure = str(error) if isinstance(error, TimeoutError) and str(error) else first_line(error)
            what = "all messages" if config.memory_budget is None else "the messages that fit the budget"
            outcome = "would be sent" if config.shadow else "are sent"
            _log.warning("The memory %r failed, so %s %s: %s", config.strategy, what, outcome, self._failure)
            return None

    def _marked(self, sent: list[Any]) -> list[Any]:
        if self._config.cache is None or self._config.shadow or not sent:
            return sent
        # One slot is left for the application's system prompt.
        return marked_messages(sent, self._next_breakpoints(), self._config.cache, MOST_MARKS - 1)

    def _next_breakpoints(self) -> list[int]:
        return self._breakpoints.place(self._prompts.last, self._prompts.shortened())

    def _thinking_from(
        self, prompt: list[Turn], turns: list[Turn], end: int, context: Context, *, fell_back: bool
    ) -> int:
        """The position from which signed thinking was made on this very prompt, and has room in the budget."""
        config, last, texts = self._config, self._last_call, self._transcript.thinking
        if not texts or config.keep_thinking or self.unbound_thinking:
            # A prompt that the memory would not have chosen must be remembered, as its reply may think.
            self._last_call = thinking.describe(prompt, len(turns), 0) if fell_back else None
            return 0
        if last and thinking.precedes(last, turns):
            start = last["thinking_from"] if thinking.continues(last, prompt, turns) else len(turns)
        elif fell_back or (last and last["turns"] > len(turns)):
            start = len(turns)
        elif (
            not config.dates
            and is_whole(context, end)
            and self._from_the_memory(partial(self._memory.never_cut, turns))
        ):
            start = 0
        else:
            # Per turn, every call of a loop has the same memory before it.
            start = end if config.per == "turn" and not config.uses_long_term else len(turns)
        if config.memory_budget is not None and not fell_back:
            kept = (texts.get(p, "") for p in context.turns if p >= start and p not in context.excerpts)
            if context.tokens + sum(map(config.count_tokens, filter(None, kept))) > config.memory_budget:
                start = max(start, end)
        self._last_call = thinking.describe(prompt, len(turns), start)
        return start
