"""The short-term half of `fusion`, with the order in which a budget is spent. docs/strategies.md has its rules."""

from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from typing import Annotated

from pydantic import Field

from memtrial.strategies import Query, Selection, Services, Strategy, Turn, pieces
from memtrial.strategies.builtin.fusion.hybrid import Hybrid, Ranking
from memtrial.strategies.builtin.fusion.room import DEFAULT_BUDGET, PLACEHOLDER_TOKENS, Room
from memtrial.strategies.builtin.fusion.visits import Exchange, Visit, Visits
from memtrial.strategies.engine.selection import Recent
from memtrial.strategies.text.cues import asks, subject_terms
from memtrial.strategies.text.entities import entities
from memtrial.strategies.text.facts import lasting_part

_WORTH_CUTTING = 1000
"""Tokens of history."""
_LEAN_EXCHANGES = 10
_SHORT_RESULT = 150
_SHORT_STATEMENT = 60
_MOST_STANDING = 8
_CLEAR_MATCHES = 2
_FAR_OVER = 8
"""Times the budget."""
_FOLLOWED_UP = 3
"""So many of the best matches bring later statements on their subject."""
_OWN_WORDS, _NEARER = 4, 0.05


class Focus(Strategy):
    """The conversation at hand and the user's standing instructions, without the work that is finished.

    A history that is sent whole loads no model. A `caution` of 2 or 3 keeps the steps of that many exchanges, and that
    many visits. A running tool loop's newest steps get half of the budget. A clear match in finished work brings the
    rest of its visit's talk, and a long message gives its matching part.
    """

    def __init__(
        self,
        services: Services,
        caution: Annotated[
            float, Field(gt=0, description="Above 1 it forgets less and sends more; below 1, the reverse")
        ] = 1.0,
    ) -> None:
        self._services = services
        self._caution = caution
        self._visits = Visits(services)

    def observe(self, turn: Turn) -> None:
        self._visits.add(turn)

    def forget(self, turn_ids: Collection[str]) -> None:
        old, self._visits = self._visits, Visits(self._services)
        for turn in old.turns:
            if turn.id not in turn_ids:
                self._visits.add(turn)

    def recall(self, query: Query, search: Hybrid | None = None) -> Iterator[Selection]:
        """With `search`, that fills in what is finished or doesn't fit."""
        visits, budget = self._visits, self._services.budget or DEFAULT_BUDGET
        is_open = self._caution >= 1 and not any(map(visits.is_errands, visits.all))
        if visits.total <= (budget if is_open else min(budget, _WORTH_CUTTING * self._caution)):
            return Recent(visits.wholes)
        room = Room(visits, budget, self._services.count_tokens, query.search_text)
        _Choice(visits, query, room, self._caution, search).make()
        return iter(room.chosen)


class _Choice:
    """For one model call."""

    def __init__(self, visits: Visits, query: Query, room: Room, caution: float, search: Hybrid | None) -> None:
        self._visits, self._query, self._room, self._caution, self._search = visits, query, room, caution, search
        self._ranked: Ranking | None = None
        asker = query.newest[0] if query.newest else Turn("", "user", "")
        # Other people's talk, which the user only asks about, is no conversation at hand.
        is_transcript = bool(visits.turns[-1].speaker) and not asker.speaker
        is_new = is_transcript or (not query.step and visits.ends_before(query.time, asker.visit))
        self._current = Visit(len(visits)) if is_new else visits.all[-1]
        self._is_errands = visits.is_errands(self._current)
        self._last = Exchange() if is_transcript else visits.all[-1].exchanges[-1]
        self._open, self._finished = [self._current], list[Visit]()
        for age, visit in enumerate((visit for visit in reversed(visits.all) if visit is not self._current), 1):
            (self._finished if visits.is_errands(visit) and age >= caution else self._open).append(visit)
        self._steps = [
            position
            for age, exchange in enumerate(reversed(self._current.with_calls))
            if age < caution or exchange.lasts or not self._is_errands
            for position in reversed(exchange.steps)
        ]
        earlier = sum(visit.talk_tokens + visit.step_tokens for visit in self._open[1:])
        self._load = (earlier + self._current.talk_tokens + sum(visits.tokens[p] for p in self._steps)) / room.left
        """What is not finished, as a multiple of the budget."""

    def make(self) -> None:
        room, last = self._room, self._last.talk[::-1]
        searches_first = self._load > _FAR_OVER and self._points_elsewhere()
        for position in last:
            room.take_short(position, room.long) if searches_first else room.take([position])
        if self._query.step:
            room.take(reversed(self._last.steps), room.left / 2)
        if self._load <= 1:
            self._take_what_is_open()
        self._take_standing()
        if searches_first:
            self._take_matches()
            room.take(last)
        if self._load > 1:
            self._take_what_fits()
        if self._ranking and len(room.spent) < len(self._visits):
            self._take_matches(clear=True)
        self._take_what_lasts()
        if self._load > 1:
            room.take(self._talk([self._current]))

    def _take_what_is_open(self) -> None:
        self._room.take(self._talk([self._current]))
        self._take_steps()
        for visit in self._open[1:]:
            self._room.take(p for own in reversed(visit.exchanges) for p in sorted(own.talk + own.steps, reverse=True))

    def _take_what_fits(self) -> None:
        room, turns, tokens = self._room, self._visits.turns, self._visits.tokens
        if self._current.talk_tokens <= room.left + sum(room.spent.get(position, 0) for position in self._last.talk):
            room.take(self._talk([self._current]))
        asked = (own.talk[0] for visit in self._open for own in reversed(visit.exchanges) if own.talk)
        said = [p for p in islice(asked, max(room.left // 2, 0)) if p not in room.spent and _states(turns[p])]
        fits = room.left / max(1, sum(tokens[position] + PLACEHOLDER_TOKENS for position in said))
        # Where few of them fit, the newest are no likelier to be needed than those that a search finds.
        room.take(said, room.left if fits >= 0.5 else room.left * fits**2)
        if self._is_errands:
            self._take_steps()
        self._take_matches()
        self._take_steps()

    def _take_steps(self) -> None:
        if self._caution >= 1 or self._query.step:
            self._room.take(self._steps)
            return
        reply = " ".join(self._visits.turns[position].text for position in self._last.talk)
        for position in self._steps:
            self._room.take_short(position, _SHORT_RESULT, reply)
            if (tokens := self._visits.tokens[position]) > _SHORT_RESULT:
                self._room.take_part(position, "", tokens * self._caution)

    def _take_standing(self) -> None:
        room, floor = self._room, self._room.left - max(self._room.long // 2, _SHORT_STATEMENT * 2)
        for position in self._visits.standing[: -_MOST_STANDING - 1 : -1]:
            if position not in room.spent and room.left > floor:
                lasting = lasting_part(self._visits.turns[position].text)
                room.take_short(position, _SHORT_STATEMENT * 2, lasting)
                for later in self._later_statements(position):
                    room.take_short(later, _SHORT_STATEMENT * 2, lasting)

    def _take_matches(self, *, clear: bool = False) -> None:
        room, ranking, turns = self._room, self._ranking, self._visits.turns
        if not ranking or not self._search:
            return
        # A returning user's first message has nothing else to go by.
        is_any = not clear or not (self._current.exchanges or self._query.step)
        found = (p for p in ranking.best_first() if p not in room.spent and (is_any or ranking.clear[p]))
        for rank, position in enumerate(islice(found, _CLEAR_MATCHES if clear else self._search.most)):
            if room.left <= 2 * PLACEHOLDER_TOKENS:
                return
            is_reply = turns[position].role == "assistant" and not turns[position].speaker
            later = self._later_statements(position) if rank < _FOLLOWED_UP or is_reply else []
            longest = _SHORT_RESULT * 2 if clear and turns[position].role == "tool" else room.long * (1 + (rank == 0))
            for statement in later:
                room.take_short(statement, room.long)
            if clear:
                room.take(self._talk_since(position, *later), room.left / 2)
            if all(statement in room.spent for statement in later):
                room.take_short(position, longest)

    def _take_what_lasts(self) -> None:
        lasting = [own for visit in self._finished for own in reversed(visit.exchanges) if own.lasts]
        if lasting:
            # Any later talk may have changed what they settled.
            first = min(lasting[-1].talk + lasting[-1].steps)
            since = [position for position in self._talk(self._finished) if position >= first]
            if 2 * sum(self._visits.tokens[position] for position in since) <= self._room.left:
                self._room.take(since)
        if lasting and (ranking := self._ranking):
            lasting.sort(key=lambda own: -ranking.scores[own.talk + own.steps].max())
        for exchange in lasting:
            if self._room.left < _SHORT_STATEMENT:
                return
            self._room.take(exchange.talk)
            said = " ".join(self._visits.turns[position].text for position in exchange.talk)
            for position in exchange.steps:
                self._room.take_short(position, _SHORT_RESULT * 2, said)

    def _talk_since(self, *positions: int) -> Iterator[int]:
        """From each of these turns' exchanges to the end of its visit, newest first."""
        for position in sorted(positions, reverse=True):
            visit = next(visit for visit in reversed(self._visits.all) if visit.start <= position)
            for exchange in reversed(visit.exchanges):
                yield from reversed(exchange.talk)
                if position in exchange.talk or position in exchange.steps:
                    break

    def _talk(self, visits: Iterable[Visit]) -> Iterator[int]:
        """Newest first. A low caution leaves out the older replies."""
        for age, exchange in enumerate(own for visit in visits for own in reversed(visit.exchanges)):
            is_lean = self._caution < 1 and age >= _LEAN_EXCHANGES * self._caution
            yield from reversed(exchange.talk[:1] if is_lean else exchange.talk)

    @property
    def _ranking(self) -> Ranking | None:
        # Not a `cached_property`: before Python 3.12 its one lock would make all threads wait for a hung embedder.
        if self._ranked is None and self._search and len(self._room.spent) < len(self._visits):
            self._ranked = self._search.rank(self._query)
        return self._ranked

    def _later_statements(self, position: int) -> list[int]:
        return self._search.later_statements(position) if self._search and self._ranking else []

    def _points_elsewhere(self) -> bool:
        """Whether it is a question in its own words, and nearer to some earlier message than to the last exchange."""
        if not self._last.talk or self._query.step:
            return not self._query.step
        if not asks(self._query.text) or len(subject_terms(self._query.text)) < _OWN_WORDS or not self._ranking:
            return False
        similarity = self._ranking.similarity
        return bool(similarity.max() - similarity[self._last.talk].max() > _NEARER)


def _states(turn: Turn) -> bool:
    """A bare question or "thanks" corrects nothing."""
    if turn.role != "user" or turn.speaker:
        return False
    return bool(entities(turn.text)) or any(
        not asks(part) and len(subject_terms(part)) > 1 for part in pieces(turn.text)
    )
