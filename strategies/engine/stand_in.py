"""Stands in for a memory that embeds, by wording alone: what the user laid down, keyword matches and recent turns."""

import heapq
import re
from collections.abc import Iterable, Iterator
from operator import itemgetter

import numpy as np

from memtrial.strategies.engine.selection import Excerpt, Recent, Selection, Stub, Whole
from memtrial.strategies.engine.services import MESSAGE_OVERHEAD, Services
from memtrial.strategies.engine.strategy import Query
from memtrial.strategies.messages.turn import Turn
from memtrial.strategies.text.cues import asks, intents, subject_terms
from memtrial.strategies.text.pieces import pieces
from memtrial.strategies.text.search import KeywordIndex
from memtrial.strategies.text.words import fold, terms

_STANDING_SHARE, _MATCHES_SHARE, _RECENT_SHARE = 0.3, 0.3, 0.4
"""Of the budget. What one leaves goes to the others."""
_LARGEST_RECENT, _LARGEST_OLDER = 0.5, 0.2
"""The share of the budget past which a turn is shortened."""
_AT_A_GAP = 2 * MESSAGE_OVERHEAD
_WEAKEST_MATCH = 0.3
"""Of the best one's score."""
_SHORT_TURN = 200
_FIRST_MESSAGES = 3
_SIGNS = [
    (weight, re.compile(rf"\b(?:{english})\b|{chinese}", re.ASCII))
    for weight, english, chinese in (
        (
            4,
            r"allerg\w+|al[eé]rgi\w+|intoleran\w+|anaphyla\w+|co?eliac|diabet\w+|asthma\w*|epilep\w+|pregnant"
            r"|vegan|vegetarian|halal|kosher|wheelchair|medications?|can(?:not|['’]t) (?:eat|drink|have|take)",
            "过敏|不能吃|素食|吃素|糖尿病|怀孕|轮椅|アレルギー|알레르기|аллерги",
        ),
        (
            2,
            r"always|never|must|avoid|whenever|every time|at all times|going forward|make sure|call me|my name is"
            r"|(?<!i )(?:do not|don['’]t)|(?:reply|answer|respond|write) (?:only )?(?:in|with)|keep (?:your|all|it)"
            r"|no more than|at most",
            "总是|始终|务必|必须|不要|每次|叫我",
        ),
        (1, r"i(?: am|['’]m| have| live| work| use| need)|my|our|only", "我是|我的|我有|我住"),
    )
]
"""Of a statement that lasts: a need of health or diet, a rule, a fact of the user's own."""
_ASKED_TO_KEEP, _PREFERRED = 3, 2
_Sized = tuple[Selection, int]


class StandIn:
    def __init__(self, services: Services, budget: int) -> None:
        self._services = services
        self._budget = budget
        self._turns: list[Turn] = []
        self._tokens = 0
        """Of the turns, counted until they pass the budget."""
        self._keywords = KeywordIndex()
        self._said: dict[str, tuple[int, int]] = {}
        """For each text of the user's, the weight of its weightiest sentence, and its latest position."""

    def observe(self, turn: Turn) -> None:
        if turn.role == "user" and turn.text:
            weight = max(map(_weight, pieces(turn.text)), default=0)
            weight += len(self._said) < _FIRST_MESSAGES
            self._said[turn.text] = max(weight, self._said.get(turn.text, (0, 0))[0]), len(self._turns)
        self._turns.append(turn)
        if self._tokens <= self._budget:
            self._tokens += self._services.turn_tokens(turn)
        self._keywords.add(terms(turn.content))

    def recall(self, query: Query) -> Iterator[Selection]:
        if self._tokens <= self._budget:
            return Recent([Whole(turn.id) for turn in self._turns])
        queues = (
            _queued(self._standing(), _STANDING_SHARE),
            _queued(self._matches(query), _MATCHES_SHARE),
            _queued(self._recent(), _RECENT_SHARE),
        )
        return map(itemgetter(1), heapq.merge(*queues, key=itemgetter(0)))

    def _standing(self) -> Iterator[_Sized]:
        """All that the user said, the likeliest to last first. Of equals the oldest, which a window loses first."""
        for _, position in sorted(self._said.values(), key=lambda said: (-said[0], said[1])):
            turn = self._turns[position]
            if len(turn.text) > _SHORT_TURN and (lasting := _lasting(turn.text)):
                yield self._excerpt(turn, lasting, _LARGEST_OLDER)
            else:
                yield self._fitted(turn, _LARGEST_OLDER)

    def _matches(self, query: Query) -> Iterator[_Sized]:
        wanted = subject_terms(query.search_text)
        scores = self._keywords.match(wanted).own
        rows = np.flatnonzero(scores > _WEAKEST_MATCH * scores.max(initial=0))
        for row in rows[np.argsort(scores[rows], kind="stable")[::-1]].tolist():
            turn = self._turns[row]
            yield self._fitted(turn, _LARGEST_OLDER, wanted)
            # An answer seldom repeats the words of its question, nor a result those of its call.
            if turn.tool_calls or asks(turn.text):
                yield from (self._fitted(reply, _LARGEST_OLDER, wanted) for reply in self._turns[row + 1 : row + 2])

    def _recent(self) -> Iterator[_Sized]:
        return (self._fitted(turn, _LARGEST_RECENT) for turn in reversed(self._turns))

    def _fitted(self, turn: Turn, share: float, wanted: frozenset[str] = frozenset()) -> _Sized:
        """The whole turn or, if it is too large, its pieces that hold the most wanted terms, or else its opening."""
        if (tokens := self._services.turn_tokens(turn)) <= share * self._budget:
            return Whole(turn.id), tokens
        parts = list(dict.fromkeys(pieces(turn.text)))
        if wanted and (holding := [part for part in parts if not wanted.isdisjoint(terms(part))]):
            parts = sorted(holding, key=lambda part: -len(wanted.intersection(terms(part))))
        return self._excerpt(turn, parts, share)

    def _excerpt(self, turn: Turn, parts: Iterable[str], share: float) -> _Sized:
        """The first part is offered whatever its size: packing leaves it out if the budget can't hold it."""
        kept, tokens = list[str](), MESSAGE_OVERHEAD
        for part in parts:
            size = self._services.count_tokens(part) + 1
            if tokens + size > (share if kept else 1) * self._budget:
                break
            kept.append(part)
            tokens += size
        return (Excerpt(turn.id, tuple(kept)), tokens) if kept else (Stub(turn.id), _AT_A_GAP)


def _queued(sized: Iterable[_Sized], share: float) -> Iterator[tuple[float, Selection]]:
    """Each selection with its place in the merged order: what its queue has spent before it, for its share."""
    spent = 0
    for selection, tokens in sized:
        yield spent / share, selection
        spent += tokens + _AT_A_GAP


def _lasting(text: str) -> list[str]:
    """The sentences that may last, weightiest first, each with the next: "Remember this. My code is 7."."""
    parts = pieces(text)
    weights = list(map(_weight, parts))
    ranked = sorted((n for n, weight in enumerate(weights) if weight), key=lambda n: -weights[n])
    return list(dict.fromkeys(part for n in ranked for part in parts[n : n + 1 + ("remember" in intents(parts[n]))]))


def _weight(sentence: str) -> int:
    folded, found = fold(sentence), intents(sentence)
    weight = sum(weight for weight, sign in _SIGNS if sign.search(folded))
    weight += _ASKED_TO_KEEP * ("remember" in found) + _PREFERRED * ("preference" in found)
    return weight // 2 if asks(sentence) else weight
