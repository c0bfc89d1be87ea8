"""What all remote readers share: retries, time and cost limits, and keeping keys out of errors."""

import hashlib
import os
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import wait
from dataclasses import dataclass, field, replace
from email.utils import parsedate_to_datetime
from typing import TypeVar

from tenacity import RetryCallState, Retrying, retry_if_exception, wait_exponential

from memtrial.replay.models import faults
from memtrial.replay.models.reader import Reply, Request
from memtrial.replay.models.spending import Account
from memtrial.strategies import ToolCall, Turn
from memtrial.strategies.errors import MemtrialError, first_line
from memtrial.strategies.timeouts import in_background

RETRIES = 3
_BACKOFF = wait_exponential(multiplier=0.5)
_LONGEST_WAIT = 120.0
_SMALLEST_CUT_PROMPT = 1024
_WHOLE_PROMPT_SHARE = 0.7  # Tokenizers differ, so a server may count this much less than we do without cutting.
_MOST_TOKENS_PER_CHARACTER = 0.6  # An English tokenizer counts Chinese several times dearer than the server's may.
_Piece = TypeVar("_Piece")
_AFTER_THE_END = 2.0
"""Seconds that a finished reply's stream may go on for, which is where its usage comes."""


def without_keys(text: str) -> str:
    for name, value in os.environ.items():
        if len(value) >= 8 and name.upper().endswith(("KEY", "TOKEN", "SECRET")):
            text = text.replace(value, "[key]").replace(value.strip(), "[key]")
    return text


def describe(error: BaseException) -> str:
    # Keys go before the message is cut, or half of one could stay.
    return f"{type(error).__name__}: {first_line(Exception(without_keys(str(error)))).removeprefix('Exception: ')}"


@dataclass
class Stream:
    """What has arrived of one reply."""

    text: str = ""
    first_token_at: float | None = None
    first_visible_at: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    end_reason: str = ""
    """Empty until the reply has ended."""
    may_be_cut: bool = False
    """The server is Ollama, which drops what doesn't fit its window and answers all the same."""
    advanced_at: float = field(default_factory=time.perf_counter)
    """When the last token or the end came, or else the request began."""
    calls: dict[object, ToolCall] = field(default_factory=dict)

    def count(self, prompt: float | None, output: float | None, cached: float | None) -> None:
        """Some servers write a count as 10.0."""
        counts = (None if tokens is None else int(float(tokens)) for tokens in (prompt, output, cached))
        self.input_tokens, self.output_tokens, self.cached_tokens = counts

    @property
    def finished(self) -> bool:
        return bool(self.end_reason)

    def finish(self, reason: str) -> None:
        if reason and not self.finished:
            self.advanced_at = time.perf_counter()
            self.end_reason = reason

    def add_call(self, index: int | None, call_id: str | None, name: str | None, arguments: str | None) -> None:
        """A piece of a tool call. Servers that give no index send each call whole."""
        key = ("whole", len(self.calls)) if index is None else index
        call = self.calls.get(key, ToolCall("", "", ""))
        self.calls[key] = ToolCall(
            call.id or call_id or "", call.name or name or "", call.arguments + (arguments or "")
        )

    def add(self, text: str | None, *, reasoning: bool, tool_call: bool) -> None:
        now = time.perf_counter()
        self.text += text or ""
        if text or reasoning or tool_call:
            self.advanced_at = now
            self.first_token_at = self.first_token_at or now
        if self.first_visible_at is None and (text or tool_call):
            self.first_visible_at = now


class RemoteReader(ABC):
    def __init__(self, name: str, account: Account) -> None:
        self.about = {"model": name, "device": "endpoint"}
        self._account = account

    @abstractmethod
    def stream(self, request: Request, into: Stream) -> None: ...

    def excess(self, messages: Sequence[Turn], tools: str) -> float:
        return 0.0

    def check(self) -> None:
        """One tiny request, so that a wrong key, model or URL stops the run before it starts."""
        try:
            self._attempt(Request([Turn("check", "user", "Hi")], max_tokens=16))
        except Exception as error:
            status = faults.status_of(error)
            if status != 429 and (status or 0) < 500:
                raise self._fatal(error) from None

    def read(self, request: Request) -> Reply:
        attempts = Retrying(
            retry=retry_if_exception(faults.may_pass),
            wait=_wait,
            stop=lambda state: state.attempt_number > RETRIES or state.upcoming_sleep > _LONGEST_WAIT,
            sleep=time.sleep,
            reraise=True,
        )
        try:
            reply = attempts(self._attempt, _isolated(request))
        except Exception as error:
            if faults.ends_the_run(error):
                raise self._fatal(error) from None
            reply = Reply("overflow") if faults.is_overflow(error) else Reply("failed", error=describe(error))
        return replace(reply, retries=attempts.statistics["attempt_number"] - 1)

    def _attempt(self, request: Request) -> Reply:
        got = Stream()
        with self._account.paying(request) as bill:
            try:
                self.stream(request, got)
            except Exception as error:
                # Nothing that follows a reply's end undoes the reply.
                if not got.finished:
                    bill.refused = faults.status_of(error) is not None and got.first_token_at is None
                    raise
            bill.usage = got.input_tokens, got.cached_tokens, got.output_tokens
        if not got.finished:
            raise ConnectionError("the stream broke off before the reply's end")
        faults.check_end(got.end_reason)
        if got.may_be_cut and got.input_tokens and self._was_cut(request, got.input_tokens):
            return Reply("overflow")
        counts = got.input_tokens, got.output_tokens, got.cached_tokens
        if got.first_token_at is None:
            return Reply(
                "failed", "", None, *counts, error=f"the reply had no content in its {request.max_tokens} tokens"
            )
        calls = tuple(got.calls.values())
        first, visible = got.first_token_at, got.first_visible_at
        return Reply("ok", got.text, first, *counts, visible, tool_calls=calls, end_reason=got.end_reason)

    def _was_cut(self, request: Request, server_tokens: int) -> bool:
        text = "\n".join(turn.content for turn in request.messages)
        ours = min(self._account.count_tokens(text), len(text) * _MOST_TOKENS_PER_CHARACTER)
        return ours >= _SMALLEST_CUT_PROMPT and server_tokens < ours * _WHOLE_PROMPT_SHARE

    def _fatal(self, error: Exception) -> MemtrialError:
        status = faults.status_of(error)
        cause = faults.SET_UP_FAULTS.get(
            status or 0, "the request was refused" if status else "no usable reply; check the URL"
        )
        return MemtrialError(f"{self.about['model']}: {cause} ({describe(error)})")


def _isolated(request: Request) -> Request:
    """No API can turn every server's prefix cache off, so each conversation starts with a mark of its own."""
    if request.conversation is None:
        return request
    mark = hashlib.sha256(request.conversation.encode()).hexdigest()[:6]
    first, *rest = request.messages
    if first.role not in ("system", "user"):
        first, rest = Turn("mark", "system", ""), [first, *rest]
    return replace(request, messages=[replace(first, text=f"{mark} {first.text}"), *rest])


def _wait(state: RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    asked = _retry_after(error) if error else None
    return asked or _BACKOFF(state)


def _retry_after(error: BaseException) -> float | None:
    header = faults.retry_after_header(error)
    try:
        return (
            float(header) if header[:1].isdigit() else max(0.0, parsedate_to_datetime(header).timestamp() - time.time())
        )
    except ValueError:
        return None


def until_stalled(pieces: Iterable[_Piece], stream: Stream, timeout: float) -> Iterator[_Piece]:
    for piece in pieces:
        yield piece
        _seconds_left(stream, timeout)


def run_until_stalled(read: Callable[[], None], stream: Stream, timeout: float) -> None:
    """For a client that hides the comments. A stalled `read` is left to end on a thread of its own."""
    outcome = in_background(read)
    while not outcome.done():
        wait([outcome], min(_AFTER_THE_END, _seconds_left(stream, timeout)))
    outcome.result()


def _seconds_left(stream: Stream, timeout: float) -> float:
    limit = min(timeout, _AFTER_THE_END) if stream.finished else timeout
    if (left := stream.advanced_at + limit - time.perf_counter()) <= 0:
        raise TimeoutError(f"no token came for {timeout:g} s")
    return left
