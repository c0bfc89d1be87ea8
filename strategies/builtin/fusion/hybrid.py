from collections.abc import Collection, Iterator
from itertools import islice
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from memtrial.strategies import Query, Selection, Services, Strategy, Turn, Whole
from memtrial.strategies.builtin.fusion.acts import acts_of
from memtrial.strategies.builtin.fusion.records import matching_records
from memtrial.strategies.builtin.fusion.signals import TRAITS, Search, SignalIndex
from memtrial.strategies.engine.registry import switched_off
from memtrial.strategies.text.cues import asks, subject_terms
from memtrial.strategies.text.embedders import Vectors
from memtrial.strategies.text.search import Column

# Log-odds that a turn is evidence, from scripts/fit_search.py.
WEIGHTS = {
    "keywords": 0.68, "meaning": 0.29, "neighbours": 0.63, "speaker": 2.75, "date": 2.94, "first person": 0.53,
    "novelty": 0.47, "lateness": -0.33, "question": -0.55, "length": -0.2, "identifiers": 1.73, "tool result": 0.92,
}  # fmt: skip
PARTS = (*(name for name in WEIGHTS if name not in TRAITS), "related", "traits", "cost", "stopping")
_RETIRED = ("reply", "visit", "when")
"""Names that `without` still takes, of signals that are no longer used."""

_SHORT_HISTORY = 30
_LONG_HISTORY = 150
"""Related words repay their embedding only where there is much to search."""
_TURNS_PER_GUESS = 4
_TURNS_PER_RARE_RESULT = 25
_CLEAR_SIMILARITY = 0.6
_CLEAR_COVERAGE = 0.6
_CLEAR_MATCHES = 2
_RECOLLECTS = 0.2


class Hybrid(Strategy):
    """Search by keywords, meaning, speaker and date, ranked by the odds of being evidence for each token spent."""

    def __init__(
        self,
        services: Services,
        turns: Annotated[int | None, Field(gt=0, description="At most this many turns (10)")] = None,
        without: Annotated[str, Field(description=f"Parts to turn off, joined by +: {', '.join(PARTS)}")] = "",
    ) -> None:
        self._services = services
        self._limit = services.count_limit(turns, 10)
        self._off = switched_off(without, (*PARTS, *_RETIRED))
        self._trait_weights = np.array([WEIGHTS[name] * ("traits" not in self._off) for name in TRAITS])
        self._trait_weights[TRAITS.index("length")] -= "cost" not in self._off
        self.index = SignalIndex(services.embed)
        self._priors = Column()

    def observe(self, turn: Turn) -> None:
        if not turn.text.strip():
            return
        if len(self.index.turns) >= _LONG_HISTORY and "related" not in self._off:
            self.index.vocabulary.learn()
        if turn.role == "tool":
            # Tool traffic is long, and found by its values or by the words around it, so it is not worth embedding.
            if self.index.turns:
                self._add(turn, self.index.vectors.values[-1])
        else:
            self._add(turn, self._services.shared_embedding(turn.content))

    def _add(self, turn: Turn, vector: Vectors) -> None:
        self.index.add(turn, vector, self._services.turn_tokens(turn))
        self._priors.append(self.index.traits.values[-1] @ self._trait_weights)

    def forget(self, turn_ids: Collection[str]) -> None:
        old, self.index, self._priors = self.index, SignalIndex(self._services.embed), Column()
        for turn, vector in zip(old.turns, old.vectors.values, strict=True):
            if turn.id not in turn_ids:
                self._add(turn, vector)
        self.index.vocabulary.inherit(old.vocabulary)

    def search(self, query: Query) -> Search:
        subject, speakers = self.index.subject(query.search_text)
        vector = self._services.shared_embedding(subject, query=True)
        return Search(query, subject, speakers, vector, self.index.vectors.values @ vector)

    def recall(self, query: Query) -> Iterator[Selection]:
        if not self.index.turns:
            return
        search, scores = self.search(query), self._priors.values.copy()
        for name, values in self.index.signals(search):
            if name not in self._off:
                scores += np.float32(WEIGHTS[name]) * values
        for row in islice(self._worth_sending(search, scores), self._limit):
            turn = self.index.turns[row]
            yield matching_records(turn, query.search_text) if turn.role == "tool" else Whole(turn.id)

    def _worth_sending(self, search: Search, scores: Vectors) -> Iterator[int]:
        """Some turn always ranks first. The shorter the history, the more likely that it is no answer at all."""
        asked, best = search.query.search_text, _best_first(scores)
        if "stopping" in self._off:
            yield from best
            return
        if not subject_terms(asked) and not asks(asked):
            return
        guesses = max(0, len(scores) - _SHORT_HISTORY) // _TURNS_PER_GUESS
        recalled = _CLEAR_MATCHES * (acts_of(search.vector, self._services)["recollection"] > _RECOLLECTS)
        if not search.query.step and self.index.tool_results * _TURNS_PER_RARE_RESULT >= len(scores):
            # An agent's user seldom needs more of an earlier task than the values that `focus` carries over.
            guesses, matches = recalled, _CLEAR_MATCHES
        else:
            guesses += recalled * (guesses < _SHORT_HISTORY)
            matches = _CLEAR_MATCHES - guesses
        yield from islice(best, guesses)
        if matches > 0:
            keywords = self.index.keywords.match(subject_terms(search.subject))
            covered = keywords.own > _CLEAR_COVERAGE * keywords.rarity
            clear = covered | (search.similarity > _CLEAR_SIMILARITY)
            yield from islice((row for row in best if clear[row]), matches)


def _best_first(scores: Vectors) -> Iterator[int]:
    """Sorts only as far as is read. Of equal scores, the newer turn comes first."""
    count, ceiling = 96, np.inf
    while ceiling > -np.inf:
        floor = np.partition(scores, -count)[-count] if count < len(scores) else -np.inf
        rows: NDArray[np.intp] = np.flatnonzero((scores >= floor) & (scores < ceiling))
        yield from rows[np.argsort(scores[rows], kind="stable")[::-1]].tolist()
        count, ceiling = count * 8, floor
