"""Named signs that a turn answers a question, for every turn of a history at once."""

import math
import re
from array import array
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from memtrial.strategies.engine.strategy import Query
from memtrial.strategies.messages.turn import Turn
from memtrial.strategies.text.cues import addresses_someone, asks, first_person_count, subject_terms
from memtrial.strategies.text.dates import periods
from memtrial.strategies.text.embedders import Vectors
from memtrial.strategies.text.search import Column, KeywordIndex
from memtrial.strategies.text.words import UNSPACED, fold, holds, terms

Signal = tuple[str, Vectors | NDArray[np.bool_]]

TRAITS = ("first person", "novelty", "lateness", "question", "length", "identifiers", "tool result")
"""Signals that are the turn's own, whatever is asked."""

_NAMED_LINE = re.compile(r"([^\W\d_]{2,20}): ")
_IDENTIFIER = re.compile(r"\d\d")
_PAUSE_ENDS_VISIT = timedelta(hours=6)
_PLANNED_AHEAD = timedelta(days=1).total_seconds()
_TOLD_AFTERWARDS = timedelta(days=7).total_seconds()
_WORD = re.compile(rf"\b[^\W\d_{UNSPACED}]{{3,24}}\b")
_WORDS_PER_CALL = 64
_MOST_WORDS = 8192
_WIDENED_WORDS = 8
_RELATED_WORDS = 128
_NEIGHBOURS = {1: 0.8, 2: 0.7, -1: 0.6}
"""The share of a match that goes to the turn so many places later. An answer follows its question."""
_PADDING = np.zeros(max(_NEIGHBOURS), np.float32)
_REACH = 8
_FADING = np.exp(-abs(np.arange(-_REACH, _REACH + 1, dtype=np.float32)) / 3)


def speaker_of(turn: Turn) -> str | None:
    """A transcript's speaker, a message's `name`, or the name that a line of a group chat opens with."""
    opening = _NAMED_LINE.match(turn.text) if turn.role != "tool" else None
    return turn.speaker or turn.tags.get("name") or (opening[1] if opening and opening[1].istitle() else None)


def same_visit(earlier: Turn, later: Turn) -> bool:
    if earlier.visit and later.visit:
        return earlier.visit == later.visit
    return not paused(earlier.time, later.time)


def paused(since: datetime | None, until: datetime | None) -> bool:
    return bool(since and until and abs(until.timestamp() - since.timestamp()) > _PAUSE_ENDS_VISIT.total_seconds())


@dataclass(frozen=True, slots=True)
class Search:
    query: Query
    subject: str
    speakers: list[int]
    """Those whom the query names."""
    vector: Vectors
    similarity: Vectors


class Vocabulary:
    """Which turns hold each term, and vectors of words, so that "country" also finds "Spain"."""

    def __init__(self, embed: Callable[[Sequence[str]], Vectors]) -> None:
        self._embed = embed
        self._size = 0
        self._holders: dict[str, array[int]] = {}
        self._waiting: dict[str, str] = {}
        self._rows: dict[str, int] = {}
        self._row_holders: list[array[int]] = []
        self._vectors = Column()

    def add(self, turn: Turn) -> None:
        for term in subject_terms(turn.text if turn.speaker else turn.content):
            self._holders.setdefault(term, array("i")).append(self._size)
        self._size += 1
        # An assistant's words are many, and seldom what a vague question is after.
        if turn.role == "user" and len(self._rows) + len(self._waiting) < _MOST_WORDS:
            for term, word in _words(turn.text).items():
                if term not in self._rows and term in self._holders:
                    self._waiting.setdefault(term, word)

    def learn(self) -> None:
        """Embeds one batch of words, if that many are waiting."""
        if len(self._waiting) >= _WORDS_PER_CALL:
            batch = dict(islice(self._waiting.items(), _WORDS_PER_CALL))
            for term, vector in zip(batch, self._embed(list(batch.values())), strict=True):
                self._keep(term, vector)

    def inherit(self, other: "Vocabulary") -> None:
        for term in [term for term in self._waiting if term in other._rows]:
            self._keep(term, other._vectors.values[other._rows[term]])

    def _keep(self, term: str, vector: Vectors) -> None:
        del self._waiting[term]
        self._rows[term] = len(self._rows)
        self._row_holders.append(self._holders[term])
        self._vectors.append(vector)

    def coverage(self, text: str) -> Vectors:
        """For each turn, how well it and its neighbours cover the text's terms, with the same or related words."""
        likeness, total = self._likeness(text), np.zeros(self._size, np.float32)
        # Sorted, because a sum of floats depends on its order.
        for term in sorted(term for term in subject_terms(text) if term in likeness or term in self._holders):
            own = self._related(likeness[term]) if term in likeness else np.zeros(self._size, np.float32)
            holders = np.array(self._holders.get(term, ()), np.intp)
            own[holders] = 1
            best, padded = own, np.concatenate([_PADDING, own, _PADDING])
            for distance, share in _NEIGHBOURS.items():
                best = np.maximum(best, share * padded[len(_PADDING) - distance :][: self._size])
            total += best * math.log((self._size + 1) / (len(holders) + 0.5))
        return total

    def _likeness(self, text: str) -> dict[str, Vectors]:
        """Of the text's rarest words to every embedded word."""
        if len(self._rows) <= _RELATED_WORDS:
            return {}
        words, known = _words(text), self._vectors.values
        rarest = sorted(words, key=lambda term: len(self._holders.get(term, ())))[:_WIDENED_WORDS]
        vectors = {term: known[self._rows[term]] for term in rarest if term in self._rows}
        if new := [term for term in rarest if term not in vectors]:
            vectors.update(zip(new, self._embed([words[term] for term in new]), strict=True))
        return {term: known @ vector for term, vector in vectors.items()}

    def _related(self, likeness: Vectors) -> Vectors:
        """Each turn's best related word, from 0 to 1. A word counts for less the more turns hold it."""
        rows = np.argpartition(likeness, -_RELATED_WORDS)[-_RELATED_WORDS:]
        usual = likeness.mean()
        holders = [self._row_holders[row] for row in rows.tolist()]
        counts = np.array(list(map(len, holders)))
        worth = (likeness[rows] - usual) / max(1 - usual, 1e-3) * (1 - np.log(counts) / math.log(self._size + 1))
        best = np.zeros(self._size, np.float32)
        np.maximum.at(best, np.frombuffer(b"".join(holders), np.intc), worth.astype(np.float32).repeat(counts))
        return best


def _words(text: str) -> dict[str, str]:
    """The words that say what a text is about, by their terms. Scripts without spaces have none."""
    return {term: word for word in _WORD.findall(fold(text)) for term in subject_terms(word)}


class SignalIndex:
    def __init__(self, embed: Callable[[Sequence[str]], Vectors]) -> None:
        self.turns: list[Turn] = []
        self.vectors = Column()
        self.traits = Column()
        self.tool_results = 0
        self.vocabulary = Vocabulary(embed)
        self.keywords = KeywordIndex()
        self._speaker_numbers: dict[str, int] = {}
        self._speakers = Column(np.int32)
        self._users = Column(np.bool_)
        self._times = Column(np.float64)
        self._lateness = 0

    def add(self, turn: Turn, vector: Vectors, tokens: int) -> None:
        self._lateness = self._lateness + 1 if self.turns and same_visit(self.turns[-1], turn) else 0
        speaker, numbers = speaker_of(turn), self._speaker_numbers
        self._speakers.append(numbers.setdefault(speaker, len(numbers)) if speaker else -1)
        self._users.append(turn.role != "assistant")
        self._times.append(turn.time.timestamp() if turn.time else math.nan)
        found = terms(turn.text if turn.speaker else turn.content)
        new_terms = sum(term not in self.keywords for term in set(found))
        first_person = min(first_person_count(turn.text), 3) / 3
        novelty, identifiers = math.log1p(min(new_terms, 10)), bool(_IDENTIFIER.search(turn.content))
        self.traits.append(
            [
                first_person,
                novelty,
                math.log1p(min(self._lateness, 30)),
                asks(turn.text),
                math.log(tokens),
                identifiers,
                turn.role == "tool",
            ]
        )
        self.vocabulary.add(turn)
        self.keywords.add(found)
        self.vectors.append(vector)
        self.turns.append(turn)
        self.tool_results += turn.role == "tool"

    def subject(self, text: str) -> tuple[str, list[int]]:
        """The question without the speakers' names, which would match every greeting, and who was named."""
        folded = fold(text)
        named = [name for name in self._speaker_numbers if holds(folded, name)]
        for name in named:
            text = re.sub(rf"(?<![a-z]){re.escape(name)}(?:['’]s)?(?![a-z]) ?", "", text, flags=re.IGNORECASE)
        return text, [self._speaker_numbers[name] for name in named]

    def signals(self, search: Search) -> Iterator[Signal]:
        """Those that depend on the question. One that would be the same for all turns is left out."""
        asked, meaning = search.query.search_text, _standardised(search.similarity)
        yield "keywords", _standardised(self.vocabulary.coverage(search.subject))
        yield "meaning", meaning
        yield "neighbours", _standardised(np.convolve(meaning, _FADING)[_REACH:-_REACH])
        if len(search.speakers) == 1:
            yield "speaker", self._speakers.values == search.speakers[0]
        elif not search.speakers and first_person_count(asked) and not addresses_someone(asked):
            yield "speaker", self._users.values
        if (now := search.query.time or self.turns[-1].time) and (named := periods(asked, now)):
            times = self._times.values
            within = [
                (times >= start.timestamp() - _PLANNED_AHEAD) & (times < end.timestamp() + _TOLD_AFTERWARDS)
                for start, end in named
            ]
            yield "date", np.any(within, axis=0)


def _standardised(values: Vectors) -> Vectors:
    centred: Vectors = values - values.sum() / len(values)
    centred /= math.sqrt(centred @ centred / len(values)) + 1e-6
    return centred
