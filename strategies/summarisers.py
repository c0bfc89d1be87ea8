"""The two ways in which `summary` folds turns in."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from memtrial.strategies import Excerpt, Note, Selection, Services, Turn, pieces
from memtrial.strategies.core.errors import MemtrialError, first_line
from memtrial.strategies.core.services import MESSAGE_OVERHEAD
from memtrial.strategies.text.entities import entities
from memtrial.strategies.text.intents import importance, intents

_log = logging.getLogger(__name__)

_PROMPT = """Update the summary of a conversation with its new messages. Keep names, numbers, identifiers and dates, \
whatever the user asked to have remembered, configuration changes and errors. Use the conversation's language. \
Reply with the summary alone.

Summary so far:
{summary}

New messages:
{messages}

Updated summary:"""


class Summariser(Protocol):
    def fold(self, turns: Sequence[Turn]) -> bool:
        """Take the turns in, or return False and change nothing."""

    def essentials(self) -> list[Selection]: ...

    def rest(self) -> list[Selection]: ...


@dataclass(frozen=True, slots=True)
class _Sentence:
    excerpt: Excerpt
    tokens: int
    importance: int
    entities: frozenset[str]
    worth: float


class ExtractiveSummariser:
    """Keeps important sentences, then those with the most entities for their length, favouring newer ones."""

    _WORTH_DOUBLES_EVERY = 40  # turns

    def __init__(self, services: Services, tokens: int, *, important_only: bool = False) -> None:
        self._services = services
        self._tokens = tokens
        self._important_only = important_only
        self._folded = 0
        self._kept: list[_Sentence] = []

    def fold(self, turns: Sequence[Turn]) -> bool:
        candidates = [*self._kept, *(sentence for turn in turns for sentence in self._sentences(turn))]
        candidates.sort(key=lambda sentence: (sentence.importance, sentence.worth), reverse=True)
        self._kept, room, covered = [], self._tokens, set[str]()
        for sentence in candidates:
            if sentence.tokens <= room and (sentence.importance or not sentence.entities <= covered):
                self._kept.append(sentence)
                room -= sentence.tokens
                covered |= sentence.entities
        return True

    def essentials(self) -> list[Selection]:
        return [sentence.excerpt for sentence in self._kept if sentence.importance]

    def rest(self) -> list[Selection]:
        return [sentence.excerpt for sentence in self._kept if not sentence.importance]

    def _sentences(self, turn: Turn) -> list[_Sentence]:
        self._folded += 1
        found, parts = [], pieces(turn.text)
        for index, part in enumerate(parts):
            cues = intents(part)
            # From anyone but the user, "remember" and "I prefer" are figures of speech.
            weight = importance(cues if turn.role in ("user", "system") else cues & {"configuration", "error"})
            named = entities(part)
            if not weight and (self._important_only or not named or turn.role == "tool"):
                continue
            # "Remember this. My code is 7." has its content in the next sentence.
            kept = tuple(parts[index : index + (2 if weight and "remember" in cues and not named else 1)])
            tokens = sum(map(self._services.count_tokens, kept)) + MESSAGE_OVERHEAD
            worth = math.log2((len(named) + 1) / tokens) + self._folded / self._WORTH_DOUBLES_EVERY
            found.append(_Sentence(Excerpt(turn.id, kept), tokens, weight, named, worth))
        return found


class ModelSummariser:
    """A chat model's summary. Important sentences are also kept word for word, as a model may drop them."""

    _LONGEST_REPLY = 512

    def __init__(self, services: Services, tokens: int) -> None:
        services.require_chat()
        self._services = services
        self._reply_tokens = min(max(1, tokens // 2), self._LONGEST_REPLY)
        self._important = ExtractiveSummariser(services, tokens - self._reply_tokens, important_only=True)
        self._summary = ""

    def fold(self, turns: Sequence[Turn]) -> bool:
        messages = "\n".join(turn.content if turn.speaker else f"{turn.role}: {turn.content}" for turn in turns)
        prompt = _PROMPT.format(summary=self._summary or "(none)", messages=messages)
        try:
            updated = self._services.complete(prompt, self._reply_tokens).strip()
        except MemtrialError:
            raise
        except Exception as error:
            _log.warning("A summary update failed, so its turns stay whole: %s", first_line(error))
            updated = ""
        if not updated:
            self._services.charge(llm_failures=1)
            return False
        self._summary = updated
        return self._important.fold(turns)

    def essentials(self) -> list[Selection]:
        note = [Note(f"Summary of the conversation so far: {self._summary}")] if self._summary else []
        return [*self._important.essentials(), *note]

    def rest(self) -> list[Selection]:
        return []
