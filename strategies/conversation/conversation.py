"""One thread's memory, kept in step with its messages."""

import asyncio
import json
import logging
import time
from collections.abc import Callable, Sequence
from functools import partial
from threading import Lock
from typing import TYPE_CHECKING, Any, TypeVar

from langchain_core.messages import BaseMessage

from memtrial.strategies.conversation import fetch, thinking
from memtrial.strategies.conversation.breakpoints import ThreadBreakpoints
from memtrial.strategies.conversation.cache_marks import MOST_MARKS, Ttl, marked_messages
from memtrial.strategies.conversation.fallback import in_background, recent_context, unfailing
from memtrial.strategies.conversation.follower import Follower, is_whole
from memtrial.strategies.conversation.formats import responses
from memtrial.strategies.conversation.formats.registry import format_of
from memtrial.strategies.conversation.prompts import Prompts
from memtrial.strategies.conversation.reporting import OnCall, TurnSizes
from memtrial.strategies.conversation.setup import DEFAULT_TIMEOUT, MemorySetup
from memtrial.strategies.conversation.transcript import Transcript
from memtrial.strategies.core.errors import MemtrialError, first_line
from memtrial.strategies.core.long_term import LongTerm
from memtrial.strategies.core.loop import Per, current_start
from memtrial.strategies.core.packing import Context
from memtrial.strategies.core.services import TokenCounter
from memtrial.strategies.core.turn import Turn

if TYPE_CHECKING:
    from langchain_core.embeddings import Embeddings
    from langchain_core.language_models import BaseChatModel

Message = TypeVar("Message")
T = TypeVar("T")

_log = logging.getLogger(__name__)


class Conversation:
    """Decides what each model call of one thread sees.

    `strategy` is a SPEC and `budget` its memory tokens, as in `memtrial run`. The system prompt, the user's message
    that is being worked on and the newest step are always sent, outside the budget. With `per="turn"`, so is all of a
    running tool loop. `tokenizer` is a name or a function from text to a count; `embedder` a name or LangChain
    `Embeddings`. `chat_model` serves strategies that call a model. `actions_in_text` is for an agent that writes its
    command in a fenced block and gets the output as a user's message.

    If the memory fails, or takes longer than `timeout` seconds, that call gets all that fits its budget, and
    a warning is logged. With `strict`, it waits, and raises. `keep_thinking` sends signed thinking even after a cut.
    `cache`, "5m" or "1h", puts cache breakpoints of that life into Anthropic's dicts. With `dates`, a recalled
    message begins with the date of its `timestamp` where that changes.

    `on_call` gets a `CallReport` of each call: its saving, and the cause of any fallback. With `shadow`, the memory
    runs and reports, and the whole history is sent.
    """

    def __init__(
        self,
        strategy: str = "compact",
        budget: int | None = None,
        *,
        per: Per = "call",
        tokenizer: str | TokenCounter | None = None,
        embedder: "str | Embeddings | None" = None,
        chat_model: "BaseChatModel | None" = None,
        actions_in_text: bool = False,
        strict: bool = False,
        timeout: float | None = DEFAULT_TIMEOUT,
        keep_thinking: bool = False,
        cache: Ttl | None = None,
        dates: bool = False,
        on_call: OnCall | None = None,
        shadow: bool = False,
    ) -> None:
        self._open(
            MemorySetup(
                strategy,
                budget,
                per,
                tokenizer,
                embedder,
                chat_model,
                actions_in_text=actions_in_text,
                strict=strict,
                timeout=timeout,
                keep_thinking=keep_thinking,
                cache=cache,
                dates=dates,
                on_call=on_call,
                shadow=shadow,
            )
        )

    def prepare(self, messages: Sequence[Message]) -> list[Message]:
        """What to send, given all the messages so far: LangChain's, or OpenAI's or Anthropic's dicts.

        The result is a new list in the same format. It depends only on the messages, which are left as they are.
        """
        return self._prepare(messages, None)

    async def aprepare(self, messages: Sequence[Message]) -> list[Message]:
        """`prepare`, without blocking the event loop."""
        # Only a plugin's async recall can do more than move the sync one to a thread.
        loop = asyncio.get_running_loop() if self._setup.has_plugins else None
        return await asyncio.wrap_future(in_background(partial(self._prepare, messages, loop)))

    @property
    def tools(self) -> list[dict[str, Any]]:
        """The `name`, `description` and `parameters` of each tool to offer the model: `fetch`, if the strategy asks."""
        return [json.loads(fetch.SCHEMA)] if self._setup.offers_fetch else []

    def fetch(self, messages: Sequence[Any], id: object = None, pattern: object = None, **_: object) -> str:
        """The result of a call of that tool, given all the messages and the call's arguments. Errors are text too."""
        with self._preparing:
            self._read(messages)
            return fetch.fetch(self._transcript.turns, id, pattern)

    def _open(self, setup: MemorySetup, long_term: LongTerm | None = None, thread: str | None = None) -> None:
        self._setup = setup
        self._thread = thread
        self._sizes = TurnSizes(unfailing(setup.count_tokens))
        self._failure: str | None = None
        self._transcript = self._new_transcript()
        self._follower = Follower(setup, long_term)
        self._last_call: thinking.LastCall | None = None
        self._prompts = Prompts()
        self._breakpoints = ThreadBreakpoints()
        self._preparing = Lock()
        self._remembering = Lock()

    def _new_transcript(self) -> Transcript:
        return Transcript(actions_in_text=self._setup.actions_in_text, strict=self._setup.strict)

    def _prepare(self, given: Sequence[Message], loop: asyncio.AbstractEventLoop | None) -> list[Message]:
        reporter, started = self._setup.reporter, time.perf_counter()
        with self._preparing:
            self._failure, tokens = None, (0, 0)
            if (messages := self._read(given)) is None:
                sent = list(given)
            else:
                sent, context = self._choose(messages, loop)
                sent = responses.unfold(sent) if messages is not given else self._marked(sent)
            seconds, failure = time.perf_counter() - started, self._failure
            wanted = reporter.is_wanted
            if wanted and messages is not None:
                tokens = self._tokens(context)
        # Outside the lock, as the callback may use this conversation.
        if wanted:
            reporter.report(self._thread, seconds, failure, tokens)
        return sent

    def _choose(self, messages: Sequence[Any], loop: asyncio.AbstractEventLoop | None) -> tuple[list[Any], Context]:
        setup, turns = self._setup, list(self._transcript.turns)
        end = current_start(turns, setup.per)
        recalled = self._from_the_memory(partial(self._follower.context, turns, end, loop))
        context = recalled or recent_context(turns, end, setup.count_tokens, setup.budget)
        prompt = self._prompts.assemble(turns, context, end, dates=setup.dates and recalled is not None)
        if setup.shadow:
            # The reply's thinking is bound to the whole history, which matters once shadow mode is switched off.
            self._last_call = thinking.describe(turns, len(turns), 0) if self._transcript.thinking else None
            return [format_of(message).sendable(message) for message in messages], context
        failure = self._failure
        thinking_from = self._thinking_from(prompt, turns, end, context, fell_back=recalled is None)
        # A failure in there costs only thinking, and is no fallback.
        self._failure = failure
        return self._transcript.messages_for(prompt, messages, thinking_from), context

    def _tokens(self, context: Context) -> tuple[int, int]:
        history, prompt = self._sizes.totals(self._transcript.turns, self._prompts.last)
        return history, prompt + context.tool_tokens

    def _marked(self, sent: list[Any]) -> list[Any]:
        if self._setup.cache is None or self._setup.shadow or not sent:
            return sent
        if isinstance(sent[-1], BaseMessage):
            raise MemtrialError("cache= is for Anthropic's dicts: for LangChain's messages, use MemoryMiddleware")
        # One slot is left for the application's system prompt.
        return marked_messages(sent, self._next_breakpoints(), self._setup.cache, MOST_MARKS - 1)

    def _next_breakpoints(self) -> list[int]:
        return self._breakpoints.place(self._prompts.last, self._prompts.shortened())

    def _read(self, given: Sequence[Any]) -> Sequence[Any] | None:
        """The messages, now in the transcript. None if one has insides that no provider's format has."""
        if not isinstance(given, Sequence) or isinstance(given, str):
            raise MemtrialError(f"messages must be a list, not a {type(given).__name__}")
        transcript, self._transcript = self._transcript, self._new_transcript()
        try:
            messages = responses.fold(given)
            transcript.follow(messages)
        except MemtrialError:
            raise
        except Exception as error:
            if self._setup.strict:
                raise MemtrialError(f"a message is in no form that memtrial reads ({first_line(error)})") from error
            self._failure = first_line(error)
            _log.warning("A message can't be read, so the history is sent as it is: %s", self._failure)
            return None
        self._transcript = transcript
        return messages

    def _from_the_memory(self, work: Callable[[], T]) -> T | None:
        """None if it fails or takes too long. Slow work goes on, so that a later call finds it done."""
        timeout = self._setup.timeout

        def alone() -> T:
            if not self._remembering.acquire(timeout=timeout or -1):
                raise TimeoutError
            try:
                return work()
            finally:
                self._remembering.release()

        try:
            return alone() if timeout is None else in_background(alone).result(timeout)
        except Exception as error:
            if self._setup.strict:
                raise
            late = isinstance(error, TimeoutError) and not str(error)
            self._failure = f"no answer in {timeout} s" if late else first_line(error)
            outcome = "would be sent" if self._setup.shadow else "are sent"
            spec = self._setup.blueprint.spec
            what = "all messages" if self._setup.budget is None else "the messages that fit the budget"
            _log.warning("The memory %r failed, so %s %s: %s", spec, what, outcome, self._failure)
            return None

    def _thinking_from(
        self, prompt: list[Turn], turns: list[Turn], end: int, context: Context, *, fell_back: bool
    ) -> int:
        """The position from which signed thinking was made on this very prompt, and has room in the budget."""
        setup, last, texts = self._setup, self._last_call, self._transcript.thinking
        if not texts or setup.keep_thinking:
            # A prompt that the memory would not have chosen must be remembered, as its reply may think.
            self._last_call = thinking.describe(prompt, len(turns), 0) if fell_back else None
            return 0
        if last and thinking.precedes(last, turns):
            start = last["thinking_from"] if thinking.continues(last, prompt, turns) else len(turns)
        elif fell_back:
            start = len(turns)
        elif (
            not setup.dates
            and is_whole(context, end)
            and self._from_the_memory(partial(self._follower.never_cut, turns))
        ):
            start = 0
        else:
            # Per turn, every call of a loop has the same memory before it.
            start = end if setup.per == "turn" and not setup.uses_long_term else len(turns)
        if setup.budget is not None and not fell_back:
            kept = (texts.get(p, "") for p in context.turns if p >= start and p not in context.excerpts)
            if context.tokens + sum(map(setup.count_tokens, filter(None, kept))) > setup.budget:
                start = max(start, end)
        self._last_call = thinking.describe(prompt, len(turns), start)
        return start
