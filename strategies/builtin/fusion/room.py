"""A budget as it is spent, on whole turns or on the parts of long ones that bear on a text."""

import math
from collections import Counter
from collections.abc import Iterable
from itertools import pairwise

from memtrial.strategies.builtin.fusion.visits import Visits
from memtrial.strategies.engine.selection import Excerpt, Selection, Stub
from memtrial.strategies.messages.turn import Turn
from memtrial.strategies.text.caching import remembered
from memtrial.strategies.text.cues import subject_terms
from memtrial.strategies.text.pieces import pieces, record_values
from memtrial.strategies.text.tokenizers import TokenCounter

DEFAULT_BUDGET = 4000
PLACEHOLDER_TOKENS = 6
_GAP_LINE_TOKENS = 2
_SHORTEST_CUT = 120
"""Tokens. A shorter message says too little in part."""
_OF_THE_BEST = 0.7


def long_from(budget: int) -> int:
    """The tokens past which a turn is long."""
    return max(budget // 4, min(budget // 2, _SHORTEST_CUT))


class Room:
    """Its count of placeholders is an estimate. Packing has the last word on a budget that was given."""

    def __init__(self, visits: Visits, budget: int, count_tokens: TokenCounter, asked: str) -> None:
        self.left = budget
        self.long = long_from(budget)
        self.chosen: list[Selection] = []
        self.spent: dict[int, int] = {}
        """By position."""
        self._visits, self._count_tokens, self._asked = visits, count_tokens, asked
        self._whole: set[int] = set()

    def take(self, positions: Iterable[int], share: float = math.inf) -> None:
        """In order, up to the first that doesn't fit. Of a long turn that doesn't, the matching part goes."""
        floor = max(0, self.left - share)
        for position in (position for position in positions if position not in self._whole):
            tokens = self._visits.tokens[position]
            if self.left - (extra := tokens + self._marks(position) - self.spent.get(position, 0)) >= floor:
                self._whole.add(position)
                self._spend(position, self._visits.wholes[position], extra)
            elif tokens <= self.long or self.left - floor < self.long / 4:
                return
            elif position not in self.spent:
                self.take_part(position, self._asked, min(self.long / 2, self.left - floor))

    def take_short(self, position: int, longest: float, about: str | None = None) -> None:
        """The whole turn or, past so many tokens, its matching part."""
        if self._visits.tokens[position] <= longest:
            self.take([position])
        elif position not in self.spent:
            self.take_part(position, self._asked if about is None else about, longest / 2)

    def take_part(self, position: int, about: str, most: float) -> None:
        frame = PLACEHOLDER_TOKENS + self._marks(position)
        if (most := min(most, self.left - frame)) > 0:
            part, tokens = matching_part(self._visits.turns[position], about, most, self._count_tokens)
            if tokens or self._visits.turns[position].role == "tool":
                self._spend(position, part, tokens + frame)

    def _spend(self, position: int, selection: Selection, tokens: int) -> None:
        self.spent[position] = self.spent.get(position, 0) + tokens
        self.left -= tokens
        self.chosen.append(selection)

    def _marks(self, position: int) -> int:
        """A turn by itself opens one more gap, and one between two others closes theirs."""
        neighbours = (position - 1 in self.spent) + (position + 1 in self.spent or position + 1 == len(self._visits))
        mark = _GAP_LINE_TOKENS if self._visits.turns[position].speaker else PLACEHOLDER_TOKENS
        return 0 if position in self.spent else mark * (1 - neighbours)


def matching_part(turn: Turn, about: str, most: float, count_tokens: TokenCounter) -> tuple[Excerpt | Stub, int]:
    """The pieces with the most of the text's rarer terms, or else the opening, and their tokens."""
    (counts, holders), scores = _index(turn.text), Counter[str]()
    for own in (holders.get(term, ()) for term in sorted(subject_terms(about))):
        if 0 < len(own) < len(counts):
            scores.update(dict.fromkeys(own, 1 / len(own)))
    enough = _OF_THE_BEST * max(scores.values(), default=0)
    ranked = [piece for piece, score in scores.most_common() if score >= enough or piece in about]
    if ranked and (listed := record_values(turn.text)):
        # What stands around the records, such as a warning, may bear on them all.
        ranked += [piece for piece in counts if piece not in listed]
    else:
        # The next sentence may be the exception.
        following = dict(pairwise(counts)) if ranked else {}
        ranked += [following[piece] for piece in ranked if piece in following]
    kept, tokens = list[str](), 0
    for piece in dict.fromkeys(ranked or counts):
        if tokens + (size := counts[piece] * count_tokens(piece)) > most:
            break
        kept.append(piece)
        tokens += size
    return (Excerpt(turn.id, tuple(kept)) if kept else Stub(turn.id)), tokens


@remembered
def _index(text: str) -> tuple[Counter[str], dict[str, list[str]]]:
    """How often each piece occurs, and the pieces that hold each term."""
    counts, holders = Counter(pieces(text)), dict[str, list[str]]()
    for piece in counts:
        for term in subject_terms(piece):
            holders.setdefault(term, []).append(piece)
    return counts, holders
