"""A memory that follows a thread's turns, and is rebuilt when they are not those that it observed."""

import asyncio
import hashlib
from collections import Counter
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import replace

from memtrial.strategies.engine.config import Config
from memtrial.strategies.engine.core import ConversationCore
from memtrial.strategies.engine.history import History
from memtrial.strategies.engine.packing import Context
from memtrial.strategies.engine.services import Chat, Completion, LongTerm
from memtrial.strategies.errors import MemtrialError
from memtrial.strategies.messages.turn import Turn
from memtrial.strategies.text.embedders import BatchingEmbedder, MultilingualEmbedder
from memtrial.strategies.text.language import LanguageWatch

Replies = Mapping[str, str | None]
"""What the chat model answered, by a digest of the prompt. None for a call that failed."""
EMBEDDINGS_METER = ContextVar[Callable[..., None] | None]("embeddings_meter", default=None)
"""Where the harness counts the embeddings of a memory that is deep inside an agent."""


class RememberedChat:
    def __init__(self, chat: Chat, history: History) -> None:
        self.known: Replies = {}
        self.used: dict[str, str | None] = {}
        self._chat = chat
        self._history = history

    def complete(self, prompt: str, max_tokens: int) -> Completion:
        key = hashlib.sha256(f"{len(self._history.turns)}:{prompt}".encode()).hexdigest()[:24]
        end = f"{key}:unfinished"
        if key in self.known:
            text = self.used[key] = self.known[key]
            if text is None:
                raise RuntimeError("this call failed when it was first made")
            completion = Completion(text, 0, 0, self.known.get(end) or "")
        else:
            self.used[key] = None
            completion = self._chat.complete(prompt, max_tokens)
            self.used[key] = completion.text
        if completion.unfinished:
            self.used[end] = completion.unfinished
        return completion


class ThreadMemory:
    def __init__(self, config: Config, long_term: LongTerm | None = None, *, only_grows: bool = False) -> None:
        self._only_grows = only_grows
        self._config = config
        self._long_term = long_term
        self._embedder = BatchingEmbedder(config.embedder_and_name[0])
        self._language = LanguageWatch()
        self._multilingual: MultilingualEmbedder | None = None
        self._core: ConversationCore | None = None
        self._chat: RememberedChat | None = None
        self.replies: Replies = {}
        self.cache_minutes: float | None = None
        self.usage = Counter[str]()
        """Its own use of models, until a caller clears this."""

    def observe(self, turns: list[Turn]) -> ConversationCore:
        self._choose_embedder(turns)
        return self._observe(turns, len(turns))

    def _choose_embedder(self, turns: list[Turn]) -> None:
        if self._config.embedder:
            return
        english = self._language.is_english(
            turns, len(self._core.history.turns) if self._only_grows and self._core else 0
        )
        if english != (self._multilingual is None):
            self._multilingual = None if english else MultilingualEmbedder()
            self._embedder, self._core = BatchingEmbedder(self._multilingual or self._config.embedder_and_name[0]), None

    def _place(self) -> LongTerm | None:
        if self._long_term and self._multilingual and self._config.uses_long_term:
            return replace(self._long_term, embedder=self._multilingual.name)
        return self._long_term

    def _observe(self, turns: list[Turn], end: int) -> ConversationCore:
        # The core is taken out while it is in use, so that one that has raised is never seen again.
        core, self._core = self._core, None
        seen = core.history.turns if core else []
        if core is None or len(seen) > end or not (self._only_grows or turns[: len(seen)] == seen):
            history = History(self._config.count_tokens, dates=self._config.dates)
            self._chat = RememberedChat(self._config.chat, history) if self._config.chat else None
            core = self._config.start(history, self._embedder, self._chat, self._place(), self.cache_minutes)
        new = turns[len(core.history.turns) : end]
        self._embedder.expect(new)
        if self._chat:
            self._chat.known = self.replies
        try:
            for turn in new:
                core.observe(turn)
        finally:
            self._embedder.expect(())
            self._keep_replies(complete=len(core.history.turns) == end)
        self._check(core)
        self._core = core
        return core

    def context(
        self, turns: list[Turn], end: int, cache_minutes: float | None, loop: asyncio.AbstractEventLoop | None = None
    ) -> Context:
        """For the call that `turns[end:]` ends. With `loop`, the recall is the strategy's async one, and runs there."""
        if cache_minutes != self.cache_minutes:
            # Earlier choices may have depended on it.
            self.cache_minutes, self._core = cache_minutes, None
        self._choose_embedder(turns)
        core, self._core = self._observe(turns, end), None
        if loop:
            context = asyncio.run_coroutine_threadsafe(core.acontext(turns[end:]), loop).result()
        else:
            context = core.context(turns[end:])
        self._keep_replies(complete=True)
        self._check(core)
        self._core = core
        return context

    def _keep_replies(self, *, complete: bool) -> None:
        if self._chat:
            used = dict(self._chat.used)
            if self._config.strict:
                # A strict call has raised, and the next one asks again.
                used = {key: text for key, text in used.items() if text is not None and f"{key}:unfinished" not in used}
            self.replies = used if complete else {**self.replies, **used}

    def _check(self, core: ConversationCore) -> None:
        self.usage.update(usage := core.services.take_usage())
        if meter := EMBEDDINGS_METER.get():
            meter(**{name: amount for name, amount in usage.items() if name.startswith("embed")})
        if usage.get("llm_failures") and self._config.strict:
            raise MemtrialError("the strategy's call to its chat model failed")
