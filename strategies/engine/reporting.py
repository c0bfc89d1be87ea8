"""What each model call saved, for the application's callback and the log."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from memtrial.strategies.engine.changes import identical_start
from memtrial.strategies.engine.services import turn_tokens
from memtrial.strategies.errors import first_line
from memtrial.strategies.messages.turn import Turn
from memtrial.strategies.text.tokenizers import TokenCounter

_log = logging.getLogger("memtrial.calls")


@dataclass(frozen=True, kw_only=True)
class CallReport:
    """What the memory did for one model call. It holds no message.

    The counts leave out the system prompt, the application's tools and signed thinking. Both are 0 where the
    messages went out unread.
    """

    strategy: str
    """The SPEC."""
    history_tokens: int
    """Of all the messages so far."""
    prompt_tokens: int
    """Of what the memory chose, which shadow mode doesn't send."""
    seconds: float
    """How long the choice took."""
    fallback: str | None
    """Why the strategy's choice couldn't be used, or None."""
    shadow: bool
    thread: str | None
    """The middleware's `thread_id`."""

    @property
    def saved_tokens(self) -> int:
        """Negative where the memory adds more than it leaves out."""
        return self.history_tokens - self.prompt_tokens


OnCall = Callable[[CallReport], object]


class Reporter:
    def __init__(self, strategy: str, on_call: OnCall | None, *, shadow: bool) -> None:
        self._strategy = strategy
        self._on_call = on_call
        self._shadow = shadow

    @property
    def is_wanted(self) -> bool:
        return self._on_call is not None or _log.isEnabledFor(logging.INFO)

    def report(self, thread: str | None, seconds: float, fallback: str | None, tokens: tuple[int, int]) -> None:
        """`tokens` are the history's and the prompt's."""
        call = CallReport(
            strategy=self._strategy,
            history_tokens=tokens[0],
            prompt_tokens=tokens[1],
            seconds=seconds,
            fallback=fallback,
            shadow=self._shadow,
            thread=thread,
        )
        _log.info(
            "%s %s %d of %d tokens in %.0f ms%s",
            call.strategy,
            "would save" if call.shadow else "saved",
            call.saved_tokens,
            call.history_tokens,
            1000 * seconds,
            f", falling back after {fallback}" if fallback else "",
            extra={"memtrial": call},
        )
        if self._on_call is not None:
            try:
                self._on_call(call)
            except Exception as error:
                _log.warning("on_call raised, and the call goes on: %s", first_line(error), exc_info=True)


class TurnSizes:
    """Counts one thread's history and prompt. A turn that the last call had in its place is not counted again."""

    def __init__(self, count_tokens: TokenCounter) -> None:
        self._count_tokens = count_tokens
        self._history = _Sizes()
        self._prompt = _Sizes()

    def totals(self, history: Sequence[Turn], prompt: Sequence[Turn]) -> tuple[int, int]:
        known = self._history.take_changed(history) | self._prompt.take_changed(prompt)
        for sizes, turns in ((self._history, history), (self._prompt, prompt)):
            for turn in turns[len(sizes.turns) :]:
                known[turn] = known.get(turn) or turn_tokens(turn, self._count_tokens)
                sizes.turns.append(turn)
                sizes.tokens.append(known[turn])
        return sum(self._history.tokens), sum(self._prompt.tokens)


@dataclass
class _Sizes:
    turns: list[Turn] = field(default_factory=list)
    tokens: list[int] = field(default_factory=list)

    def take_changed(self, turns: Sequence[Turn]) -> dict[Turn, int]:
        """Keeps only the start that these turns share, and gives the rest."""
        same = identical_start(self.turns, turns)
        changed = dict(zip(self.turns[same:], self.tokens[same:], strict=True))
        del self.turns[same:], self.tokens[same:]
        return changed
