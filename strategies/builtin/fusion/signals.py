"""Named signs that a turn answers a question, for every turn of a history at once."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np
from numpy.typing import NDArray

from memtrial.strategies.engine.strategy import Query
from memtrial.strategies.messages.turn import Turn
from memtrial.strategies.text.cues import addresses_someone, asks, first_person_count, subject_terms
from memtrial.strategies.text.dates import periods
from memtrial.strategies.text.embedders import Vectors
from memtrial.strategies.text.search import Column, KeywordIndex, Matches
from memtrial.strategies.text.words import fold, holds, terms

Signal = tuple[str, Vectors | NDArray[np.bool_]]

TRAITS = ("first person", "novelty", "lateness", "question", "length", "identifiers", "tool result")
"""Signals that are the turn's own, whatever is asked."""

_NAMED_LINE = re.compile(r"([^\W\d_]{2,20}): ")
_IDENTIFIER = re.compile(r"\d\d")
_PAUSE_ENDS_VISIT = timedelta(hours=6)
_PLANNED_AHEAD = timedelta(days=1).total_seconds()
_TOLD_AFTERWARDS = timedelta(days=7).total_seconds()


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
    speakers: list[int]
    """Those whom the query names."""
    keywords: Matches
    similarity: Vectors
    acts: Mapping[str, float]


class SignalIndex:
    def __init__(self) -> None:
        self.turns: list[Turn] = []
        self.vectors = Column()
        self.traits = Column()
        self.tool_results = 0
        self._keywords = KeywordIndex()
        self._speaker_numbers: dict[str, int] = {}
        self._speakers = Column(np.int32)
        self._users = Column(np.bool_)
        self._times = Column(np.float64)
        self._tells_when = Column()
        self._visits = Column(np.intp)
        self._visit_starts = Column(np.intp)

    def add(self, turn: Turn, vector: Vectors, tokens: int, tells_when: float) -> None:
        row, speaker = len(self.turns), speaker_of(turn)
        continues = bool(self.turns) and same_visit(self.turns[-1], turn)
        if not continues:
            self._visit_starts.append(row)
        self._visits.append(len(self._visit_starts.values) - 1)
        numbers = self._speaker_numbers
        self._speakers.append(numbers.setdefault(speaker, len(numbers)) if speaker else -1)
        self._users.append(turn.role != "assistant")
        self._times.append(turn.time.timestamp() if turn.time else math.nan)
        found = terms(turn.text if turn.speaker else turn.content)
        new_terms = sum(term not in self._keywords for term in set(found))
        lateness = min(row - self._visit_starts.values[-1], 30)
        first_person = min(first_person_count(turn.text), 3) / 3
        novelty, identifiers = math.log1p(min(new_terms, 10)), bool(_IDENTIFIER.search(turn.content))
        self.traits.append(
            [
                first_person,
                novelty,
                math.log1p(lateness),
                asks(turn.text),
                math.log(tokens),
                identifiers,
                turn.role == "tool",
            ]
        )
        self._tells_when.append(max(tells_when, 0))
        self._keywords.add(found)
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

    def search(
        self, query: Query, subject: str, speakers: list[int], vector: Vectors, acts: Mapping[str, float]
    ) -> Search:
        return Search(query, speakers, self._keywords.match(subject_terms(subject)), self.vectors.values @ vector, acts)

    def signals(self, search: Search) -> Iterator[Signal]:
        """Those that depend on the question. One that would be the same for all turns is left out."""
        keywords, meaning = _standardised(search.keywords.own), _standardised(search.similarity)
        match, asked = keywords + meaning, search.query.search_text
        yield "keywords", keywords
        yield "meaning", meaning
        yield "neighbours", _standardised(search.keywords.nearby)
        if len(self._visit_starts.values) > 1:
            yield "visit", _standardised(np.maximum.reduceat(match, self._visit_starts.values))[self._visits.values]
        if len(search.speakers) == 1:
            yield "speaker", self._speakers.values == search.speakers[0]
        elif not search.speakers and first_person_count(asked) and not addresses_someone(asked):
            yield "speaker", self._users.values
        yield "when", self._tells_when.values * np.float32(max(search.acts["asks-when"], 0))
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
