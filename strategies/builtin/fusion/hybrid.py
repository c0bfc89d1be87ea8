"""The long-term half of `fusion`: a search of every turn.

A turn scores z(meaning) + ½ z(keywords) - ln(tokens), where z is the standard score among all turns. The parts:

- meaning: embeddings of the first 400 characters. Tool traffic and very old talk are found by keywords (BM25) alone.
- cost: favours short turns.
- neighbours: adds a little of the nearest turns' match, as an answer seldom repeats its question.
- traits: favours the user's messages, and statements over questions.
- speaker, date: favours a turn whose speaker or date the question names. The speaker comes from a transcript, a
  message's `name`, or an opening such as "Ada: ".
- stopping: offers only the best tenth.
"""

import math
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import timedelta
from itertools import islice
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from memtrial.strategies import Query, Selection, Services, Strategy, Turn, Whole
from memtrial.strategies.builtin.fusion.room import DEFAULT_BUDGET, long_from, matching_part
from memtrial.strategies.builtin.fusion.visits import is_step
from memtrial.strategies.engine.registry import switched_off
from memtrial.strategies.text.cues import asks, subject_terms
from memtrial.strategies.text.dates import periods
from memtrial.strategies.text.embedders import Vectors
from memtrial.strategies.text.entities import entities
from memtrial.strategies.text.search import Column, KeywordIndex
from memtrial.strategies.text.words import fold, holds, terms

PARTS = ("keywords", "meaning", "neighbours", "speaker", "date", "traits", "cost", "stopping")
_EMBEDDED_IN_ALL = 300_000
"""Characters of the newest messages, so that a restart takes seconds. Older ones are found by their words."""
_PER_TEXT = 60
"""What one more text costs the embedder, in characters."""
_EMBEDDED_OF_A_TURN = 400
_BATCH = 64
_PLANNED_AHEAD, _TOLD_AFTERWARDS = timedelta(days=1).total_seconds(), timedelta(days=7).total_seconds()
# What each sign adds to a score, in standard deviations of the similarity.
_KEYWORDS, _USER, _QUESTION, _NAMED = 0.5, 1.5, -0.5, 3.0
_NEIGHBOURS = np.array([0.1, 0.15, 0, 0.15, 0.1], np.float32)
_CLEAR_SIMILARITY, _CLEAR_SHARE_OF_WORDS, _CLEAR_TERMS = 0.7, 0.8, 4
_RARE = 4
"""A name that a question asks about is a clear match in so few turns."""
_SAME_SUBJECT, _SAME_ANSWER = 0.3, 0.5
_LEAST_CANDIDATES = 20
_NAMED_LINE = re.compile(r"([^\W\d_]{2,20}): ")


@dataclass(frozen=True)
class Ranking:
    """Of every turn, by position."""

    scores: Vectors
    similarity: Vectors
    clear: NDArray[np.bool_]

    def best_first(self) -> list[int]:
        """The tenth that is worth a look. Of equal scores, the newer turn comes first."""
        order: list[int] = np.argsort(self.scores, kind="stable")[::-1].tolist()
        return order[: max(_LEAST_CANDIDATES, len(order) // 10)]


class Hybrid(Strategy):
    """Search by meaning, keywords, speaker and date, ranked by what a turn is worth for each token spent."""

    def __init__(
        self,
        services: Services,
        turns: Annotated[int | None, Field(gt=0, description="At most this many turns (10)")] = None,
        without: Annotated[str, Field(description=f"Parts to turn off, joined by +: {', '.join(PARTS)}")] = "",
    ) -> None:
        self._services = services
        self._limit = services.count_limit(turns, 10)
        self.most = turns
        self._on = frozenset(PARTS) - switched_off(without, PARTS)
        self._known: dict[str, Vectors] = {}
        self._clear()

    def _clear(self) -> None:
        self._turns: list[Turn] = []
        self._keywords = KeywordIndex()
        self._priors, self._times, self._characters = Column(), Column(np.float64), Column(np.int64)
        self._users = Column(np.bool_)
        self._speakers: dict[str, list[int]] = {}
        self._vectors, self._first_embedded = Column(), 0

    def observe(self, turn: Turn) -> None:
        on, is_user = self._on, turn.role == "user" and not turn.speaker
        traits = _USER * is_user + _QUESTION * asks(turn.text)
        self._priors.append(("traits" in on) * traits - ("cost" in on) * math.log(self._services.turn_tokens(turn)))
        self._keywords.add(terms(turn.text if turn.speaker else turn.content))
        self._times.append(turn.time.timestamp() if turn.time else math.nan)
        self._users.append(is_user)
        self._characters.append(self._characters.values[-1:].sum() + len(_embedded(turn)) + _PER_TEXT)
        if speaker := _speaker_of(turn):
            self._speakers.setdefault(speaker, []).append(len(self._turns))
        self._turns.append(turn)

    def forget(self, turn_ids: Collection[str]) -> None:
        kept = [turn for turn in self._turns if turn.id not in turn_ids]
        self._known = {text: self._known[text] for text in map(_embedded, kept) if text in self._known}
        self._clear()
        for turn in kept:
            self.observe(turn)

    def recall(self, query: Query) -> Iterator[Selection]:
        if not self._turns:
            return
        ranking, budget = self.rank(query), self._services.budget or DEFAULT_BUDGET
        found = ranking.best_first() if "stopping" in self._on else np.argsort(ranking.scores)[::-1].tolist()
        for turn in (self._turns[position] for position in islice(found, self._limit)):
            if self._services.turn_tokens(turn) > long_from(budget):
                yield matching_part(turn, query.search_text, budget // 8, self._services.count_tokens)[0]
            else:
                yield Whole(turn.id)

    def rank(self, query: Query) -> Ranking:
        on, (subject, named) = self._on, self._subject(query.search_text)
        similarity, meaning = np.zeros((2, len(self._turns)), np.float32)
        # A loop's steps are matched by their words alone, so all its calls share one vector.
        asked = (query.text if query.step else subject)[: 2 * _EMBEDDED_OF_A_TURN].strip()
        if asked and len(vectors := self._embed_newest()):
            similarity[-len(vectors) :] = vectors @ self._services.shared_embedding(asked, query=True)
            embedded = np.flatnonzero(similarity)
            meaning[embedded] = _standardised(similarity[embedded])
        wanted = subject_terms(subject)
        keywords = self._keywords.match(wanted if "keywords" in on else ())
        match = meaning + _KEYWORDS * _standardised(keywords.own)
        scores = match + self._priors.values
        if "neighbours" in on:
            # An answer seldom repeats the words of its question.
            scores += np.convolve(match, _NEIGHBOURS)[2:-2]
        if "speaker" in on and len(named) == 1:
            scores[self._speakers[named[0]]] += _NAMED
        if "date" in on:
            scores += _NAMED * self._in_named_period(query)
        is_close = (similarity > _CLEAR_SIMILARITY) | (keywords.own > _CLEAR_SHARE_OF_WORDS * keywords.rarity)
        clear = is_close & (len(wanted) >= _CLEAR_TERMS)
        for name in entities(subject) if asks(subject) and "keywords" in on else ():
            holders = self._keywords.match(terms(name)).own > 0
            clear |= holders & (0 < holders.sum() <= _RARE and not name.isdigit())
        return Ranking(scores, similarity, clear)

    def later_statements(self, position: int) -> list[int]:
        """What may correct this turn: the user's later message that is most like it, and a reply's newest version."""
        vectors, start, turn = self._embed_newest(), position + 1, self._turns[position]
        if not 0 <= (own := position - len(self._turns) + len(vectors)) < len(vectors) - 1:
            return []
        likeness = vectors[own + 1 :] @ vectors[own]
        users = self._users.values[start:]
        found = [best] if (likeness * users)[best := int(np.argmax(likeness * users))] > _SAME_SUBJECT else []
        if turn.role == "assistant" and not turn.speaker:
            found += np.flatnonzero(likeness * ~users > _SAME_ANSWER)[-1:].tolist()
        return [start + row for row in found]

    def _in_named_period(self, query: Query) -> NDArray[np.bool_]:
        times, within = self._times.values, np.zeros(len(self._turns), np.bool_)
        now = query.time or self._turns[-1].time
        for start, end in periods(query.search_text, now) if now else ():
            within |= (times >= start.timestamp() - _PLANNED_AHEAD) & (times < end.timestamp() + _TOLD_AFTERWARDS)
        return within

    def _subject(self, text: str) -> tuple[str, list[str]]:
        """The question without the speakers' names, which would match every greeting, and who was named."""
        folded = fold(text)
        named = [name for name in self._speakers if holds(folded, name)]
        for name in named:
            text = re.sub(rf"(?<![a-z]){re.escape(name)}(?:['’]s)?(?![a-z]) ?", "", text, flags=re.IGNORECASE)
        return text, named

    def _embed_newest(self) -> Vectors:
        """Their vectors. Nothing is embedded until a search needs it."""
        if "meaning" not in self._on:
            return self._vectors.values
        characters = self._characters.values
        first = int(np.searchsorted(characters, characters[-1] - _EMBEDDED_IN_ALL))
        if first >= (done := self._first_embedded + len(self._vectors.values)):
            self._vectors, self._first_embedded, done = Column(), first, first
        texts = [_embedded(turn) for turn in self._turns[done:]]
        new = [text for text in dict.fromkeys(texts) if text and text not in self._known]
        for batch in (new[start : start + _BATCH] for start in range(0, len(new), _BATCH)):
            self._known.update(zip(batch, self._services.embed(batch), strict=True))
        if self._known:
            nothing = np.zeros_like(next(iter(self._known.values())))
            for text in texts:
                self._vectors.append(self._known.get(text, nothing))
        return self._vectors.values[first - self._first_embedded :]


def _embedded(turn: Turn) -> str:
    """Tool traffic is long, and is found by its values or by the talk around it."""
    return "" if is_step(turn) else turn.content[:_EMBEDDED_OF_A_TURN].strip()


def _speaker_of(turn: Turn) -> str | None:
    """A transcript's speaker, a message's `name`, or the name that a line of a group chat opens with."""
    opening = _NAMED_LINE.match(turn.text) if turn.role != "tool" else None
    return turn.speaker or turn.tags.get("name") or (opening[1] if opening and opening[1].istitle() else None)


def _standardised(values: Vectors) -> Vectors:
    return np.asarray((values - values.mean()) / (values.std() + 1e-6), np.float32) if len(values) else values
