"""What each model call of one thread sees."""

import asyncio
import json
import logging
import time
from collections.abc import Sequence
from functools import partial
from threading import Lock
from typing import Any, TypeVar

from memtrial.strategies.engine import fetch
from memtrial.strategies.engine.breakpoints import exchanges_at
from memtrial.strategies.engine.config import Config, takes_arguments_of
from memtrial.strategies.engine.core import current_start
from memtrial.strategies.engine.plan import Plan
from memtrial.strategies.engine.planner import Planner
from memtrial.strategies.engine.reporting import TurnSizes
from memtrial.strategies.engine.services import LongTerm
from memtrial.strategies.engine.transcript import Transcript
from memtrial.strategies.errors import MemtrialError, first_line
from memtrial.strategies.messages.cache_marks import MOST_MARKS, marked_messages
from memtrial.strategies.messages.codecs import sendable
from memtrial.strategies.messages.openai_responses import scatter
from memtrial.strategies.text.tokenizers import or_estimate
from memtrial.strategies.timeouts import in_background

Given = TypeVar("Given")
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
        self._transcript = self._new_transcript()
        self._planner = Planner(config, long_term)
        self._breakpoints: tuple[int, ...] = ()
        self._preparing = Lock()

    def _new_transcript(self) -> Transcript:
        return Transcript(actions_in_text=self._config.actions_in_text, strict=self._config.strict)

    def _prepare(self, given: Sequence[Given], loop: asyncio.AbstractEventLoop | None) -> list[Given]:
        reporter, started = self._config.reporter, time.perf_counter()
        with self._preparing:
            self._planner.failure, tokens = None, (0, 0)
            if (messages := self._read(given)) is None:
                sent = list(given)
            else:
                plan = self._plan(loop)
                sent = self._encode(plan, messages)
                sent = self._marked(sent) if messages is given else scatter(sent)
            seconds, failure = time.perf_counter() - started, self._planner.failure
            wanted = reporter.is_wanted
            if wanted and messages is not None:
                history, prompt = self._sizes.totals(self._transcript.turns, self._planner.prompts.last)
                tokens = history, prompt + plan.context.tool_tokens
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
            self._planner.failure = first_line(error)
            _log.warning("A message can't be read, so the history is sent as it is: %s", first_line(error))
            return None
        self._transcript = transcript
        return messages

    def _plan(self, loop: asyncio.AbstractEventLoop | None) -> Plan:
        transcript, turns = self._transcript, list(self._transcript.turns)
        thinking = {} if self.unbound_thinking else transcript.thinking
        return self._planner.plan(
            turns, current_start(turns, self._config.per), thinking, transcript.cache_minutes, loop
        )

    def _encode(self, plan: Plan, messages: Sequence[Any]) -> list[Any]:
        prompt, self._breakpoints = self._planner.prompts.last, plan.breakpoints
        if not self._config.shadow:
            return self._transcript.messages_for(prompt, messages, plan.thinking_from)
        # The whole history lacks only the thinking that was made on a cut prompt, before shadow mode was switched on.
        turns, rule, start = self._transcript.turns, self._planner.prompts.thinking, 0
        rule.rewind(0)
        if not (self._config.keep_thinking or self.unbound_thinking):
            start = rule.valid_from(turns, turns) or 0
        rule.last_call = None
        if self._transcript.thinking:
            rule.note(turns, len(turns), start)
        return self._transcript.messages_for(turns, messages, start) if start else list(map(sendable, messages))

    def _marked(self, sent: list[Any]) -> list[Any]:
        if self._config.cache is None or self._config.shadow or not sent:
            return sent
        # One slot is left for the application's system prompt.
        return marked_messages(sent, self._marked_exchanges(), self._config.cache, MOST_MARKS - 1)

    def _marked_exchanges(self) -> list[int]:
        return exchanges_at(self._planner.prompts.last, self._breakpoints)
