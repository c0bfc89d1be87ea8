"""`summary`, and the two ways in which it summarises."""

import logging
import math
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal, Protocol

from pydantic import Field

from memtrial.strategies import Excerpt, Note, Query, Selection, Services, Strategy, Tuned, Turn, Whole, pieces
from memtrial.strategies.engine.services import MESSAGE_OVERHEAD
from memtrial.strategies.errors import MemtrialError, first_line
from memtrial.strategies.messages.turn import NAME_TAG, PLACEHOLDER
from memtrial.strategies.text.cues import importance, intents
from memtrial.strategies.text.entities import entities
from memtrial.strategies.text.model_text import CHARACTERS_PER_TOKEN_AT_MOST, shortened, without_reasoning
from memtrial.strategies.text.words import terms

_log = logging.getLogger(__name__)
_PROMPT = """Update the summary of a conversation with its new messages. Keep names, numbers, identifiers and dates, \
whatever the user asked to have remembered, configuration changes and errors. Use the conversation's language. \
Reply with the summary alone.{length}

Summary so far:
{summary}

New messages:
{messages}

Updated summary:"""
_HEADING = "Summary of the conversation so far: "


class Summary(Strategy):
    """A running summary plus the recent turns. It keeps requests to remember, configuration changes and errors.

    A model's summary also keeps those word for word, in up to half of `tokens`, and loses any inline reasoning. If an
    update fails, is refused or cut off, or is no summary, the earlier summary stays.
    """

    def __init__(
        self,
        services: Services,
        summariser: Annotated[
            Literal["extractive", "model"], Field(description="`extractive` (no LLM), or `model` for the chat model")
        ] = "extractive",
        every: Annotated[int, Tuned(20), Field(gt=0, description="Update after this many messages")] = 5,
        recent: Annotated[int, Field(ge=0, description="Messages that an update leaves as they are")] = 4,
        tokens: Annotated[int | None, Field(gt=0, description="The summary's size (300, or the budget)")] = None,
    ) -> None:
        size = tokens or services.budget or 300
        self._summariser: Summariser = (
            ModelSummariser(services, size) if summariser == "model" else ExtractiveSummariser(services, size)
        )
        self._every = every
        self._recent = recent
        self._observed = 0
        self._unfolded: list[Turn] = []

    def observe(self, turn: Turn) -> None:
        self._unfolded.append(turn)
        self._observed += 1
        due = len(self._unfolded) - self._recent
        # After a failed update the turns stay as they are, and the next one takes them in.
        if self._observed % self._every == 0 and due > 0:
            del self._unfolded[: self._summariser.fold(self._unfolded[:due])]

    def recall(self, query: Query) -> Iterator[Selection]:
        recent = [Whole(turn.id) for turn in reversed(self._unfolded)]
        # Under a budget, the last exchange comes first, then what must be kept.
        yield from recent[:2]
        yield from self._summariser.essentials(after=self._unfolded[:-3:-1])
        yield from recent[2:]
        yield from self._summariser.rest()


class Summariser(Protocol):
    def fold(self, turns: Sequence[Turn]) -> int:
        """Take in the first of the turns, all if it can, and return how many."""

    def essentials(self, after: Sequence[Turn]) -> list[Selection]:
        """What must be kept. It is packed after those turns."""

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

    def fold(self, turns: Sequence[Turn]) -> int:
        candidates = [*self._kept, *(sentence for turn in turns for sentence in self._sentences(turn))]
        candidates.sort(key=lambda sentence: (sentence.importance, sentence.worth), reverse=True)
        self._kept, room, covered = [], self._tokens, set[str]()
        for sentence in candidates:
            if sentence.tokens <= room and (sentence.importance or not sentence.entities <= covered):
                self._kept.append(sentence)
                room -= sentence.tokens
                covered |= sentence.entities
        return len(turns)

    @property
    def tokens_used(self) -> int:
        return sum(sentence.tokens for sentence in self._kept)

    def essentials(self, after: Sequence[Turn]) -> list[Selection]:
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
    _LONGEST_SUMMARY = 1500
    _LARGEST_INPUT = 6000
    """Tokens of messages in one prompt. With the summary and the reply, that fits a window of 8,192."""
    _SMALLEST_INPUT = 1000
    _CALLS_PER_UPDATE = 4
    _STUB_TOKENS = 40
    _GROUNDED = 0.3
    """The least share of a reply's words that the new messages must have, for it to be added to the summary."""
    _CARRIED_ON = 0.6
    """A reply replaces the summary only if it has this share of the summary's words."""

    def __init__(self, services: Services, tokens: int) -> None:
        services.require_chat()
        self._services = services
        self._tokens = tokens
        self._reply_tokens = min(max(1, tokens // 2), self._LONGEST_REPLY)
        self._important = ExtractiveSummariser(services, tokens - self._reply_tokens, important_only=True)
        self._input_tokens = self._LARGEST_INPUT
        self._summary = ""
        self._length = ""

    def fold(self, turns: Sequence[Turn]) -> int:
        """A backlog is taken in parts, and a long one over several updates."""
        folded = 0
        for _ in range(self._CALLS_PER_UPDATE):
            lines, tokens = self._fitting(turns[folded:])
            if not self._update("\n".join(lines)):
                if tokens > self._SMALLEST_INPUT:
                    # The model's window may be smaller than most.
                    self._input_tokens = max(self._SMALLEST_INPUT, tokens // 2)
                break
            folded += self._important.fold(turns[folded : folded + len(lines)])
            if folded == len(turns):
                self._input_tokens = self._LARGEST_INPUT
                break
        return folded

    def essentials(self, after: Sequence[Turn]) -> list[Selection]:
        important = self._important.essentials(after)
        if not self._summary:
            return important
        count_tokens = self._services.count_tokens
        # A gap in the prompt may take two placeholders: before each sentence, and before the last exchange.
        placeholders = 2 * (len(important) + 1) * (count_tokens(PLACEHOLDER) + MESSAGE_OVERHEAD)
        room = min(self._tokens, self._left(after) - placeholders) - self._important.tokens_used - MESSAGE_OVERHEAD
        note = shortened(_HEADING + self._summary, room, count_tokens)
        return [*important, Note(note)] if note.startswith(_HEADING) else important

    def rest(self) -> list[Selection]:
        return []

    def _fitting(self, turns: Sequence[Turn]) -> tuple[list[str], int]:
        """The first turns that fit one prompt, and their tokens. One that is too large alone loses its middle."""
        lines: list[str] = []
        used = 0
        for turn in turns:
            who = f"{turn.tags[NAME_TAG]} ({turn.role})" if NAME_TAG in turn.tags else turn.role
            whole = turn.content if turn.speaker else f"{who}: {turn.content}"
            line = shortened(whole, self._input_tokens, self._services.count_tokens)
            tokens = self._services.count_tokens(line) + 1
            if lines and used + tokens > self._input_tokens:
                break
            lines.append(line)
            used += tokens
        return lines, used

    def _update(self, messages: str) -> bool:
        prompt = _PROMPT.format(summary=self._summary or "(none)", messages=messages, length=self._length)
        try:
            if not (reply := without_reasoning(self._services.complete(prompt, self._reply_tokens, whole=True))):
                raise ValueError("the reply had no text, or only reasoning")
        except MemtrialError:
            raise
        except Exception as error:
            _log.warning("A summary update failed, so its turns stay whole: %s", first_line(error))
            self._services.charge(llm_failures=1)
            # It may have been cut off. Half a word for each token leaves room in any language.
            self._length = f" Use at most {self._reply_tokens // 2 + 1} words."
            return False
        if _share_in(reply, self._summary) < self._CARRIED_ON:
            # It may sum up the new messages alone. Anything else, such as "Nothing to add", is no summary.
            if _share_in(messages, reply) < self._GROUNDED:
                return False
            reply = f"{self._summary}\n{reply}"
        self._summary = shortened(reply, self._LONGEST_SUMMARY, self._services.count_tokens)
        return True

    def _left(self, after: Sequence[Turn]) -> int:
        """What the budget has left once these turns are packed."""
        left = self._services.budget
        if left is None:
            return sys.maxsize
        for turn in after:
            if len(turn.content) <= left * CHARACTERS_PER_TOKEN_AT_MOST:
                tokens = self._services.turn_tokens(turn)
                if tokens <= left:
                    left -= tokens
            if turn.tool_calls or turn.role == "tool":
                left -= self._STUB_TOKENS * max(1, len(turn.tool_calls))
        return left


def _share_in(text: str, source: str) -> float:
    """The share of the source's words that the text has too."""
    words = set(terms(source))
    return len(words.intersection(terms(text))) / len(words) if words else 1.0
