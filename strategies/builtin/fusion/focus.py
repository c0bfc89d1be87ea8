"""The short-term half of `fusion`: the topic at hand, and the values that it takes from other topics."""

from collections import Counter
from collections.abc import Collection, Iterator
from datetime import timedelta
from itertools import islice
from typing import Annotated

from pydantic import Field

from memtrial.strategies import Excerpt, Query, Selection, Services, Strategy, Turn, Whole, pieces
from memtrial.strategies.builtin.fusion.acts import Utterance
from memtrial.strategies.builtin.fusion.choice import Choice
from memtrial.strategies.builtin.fusion.ledger import Ledger
from memtrial.strategies.builtin.fusion.scene import Scene, Topics
from memtrial.strategies.builtin.fusion.signals import paused
from memtrial.strategies.builtin.fusion.standing import Standing
from memtrial.strategies.builtin.fusion.topics import TopicTracker
from memtrial.strategies.engine.registry import switched_off
from memtrial.strategies.text.words import fold, holds

PARTS = ("topics", "carry-over", "records", "repeats", "standing")

_SYSTEM_TURNS = 5
_STANDING_ON_A_RETURN = 4
_BREAK = timedelta(minutes=30)
_LOOP_TURNS = 16
_LOOP_TURNS_FIRST = 2
_ABOUT_THE_WHOLE = 0.4
_SHARE_AFTER_A_PAUSE = 0.1
_LONG_CHAT = 30
"""Users' messages. Past so many, a search of the whole history has better use for a budget's spare room."""


class Focus(Strategy):
    """The topic at hand, standing instructions, and the values of other topics that the answer is likely to need."""

    def __init__(
        self,
        services: Services,
        without: Annotated[str, Field(description=f"Parts to turn off, joined by +: {', '.join(PARTS)}")] = "",
        caution: Annotated[
            float, Field(gt=0, description="Above 1 it forgets less and sends more; below 1, the reverse")
        ] = 1.0,
    ) -> None:
        self._services = services
        self._off = switched_off(without, PARTS)
        self._prices = 1 / caution
        self._loop_turns = services.count_limit(None, _LOOP_TURNS)
        self._turns: list[Turn] = []
        self._system: list[Whole] = []
        self._speakers: set[str] = set()
        self._messages_from_users = 0
        self._standing = Standing(services)
        self._ledger = Ledger(services)
        self.tracker = TopicTracker(services)

    def observe(self, turn: Turn) -> None:
        self._turns.append(turn)
        if turn.role == "system":
            self._system = [Whole(turn.id), *self._system][:_SYSTEM_TURNS]
            return
        self.tracker.observe(turn)
        said = self.tracker.exchanges[-1].said.get(turn.id)
        self._messages_from_users += turn.role == "user" and not turn.speaker
        if turn.speaker:
            self._speakers.add(turn.speaker)
        elif said and turn.role == "user" and "standing" not in self._off:
            self._standing.observe(turn, said)

    def forget(self, turn_ids: Collection[str]) -> None:
        self._turns = [turn for turn in self._turns if turn.id not in turn_ids]
        self._system = [whole for whole in self._system if whole.turn_id not in turn_ids]
        self._standing.forget(turn_ids)
        self._ledger = Ledger(self._services)
        self.tracker.forget(turn_ids)

    def recall(self, query: Query) -> Iterator[Selection]:
        exchanges = self.tracker.exchanges
        # A question that names someone in a transcript is about the transcript, not its next line.
        if not exchanges or any(holds(fold(query.text), name) for name in self._speakers):
            yield from self._system
            return
        asked, last = self._asked(query), exchanges[-1].turns
        loop = [Whole(turn.id) for turn in islice(reversed(last if query.step else []), self._loop_turns)]
        then, now, is_crowded = last[-1].time, query.time, self._is_crowded
        comes_back = bool(then and now and not query.step and abs(now - then) > _BREAK and is_crowded)
        after_a_pause = comes_back or (not query.step and paused(then, now))
        # A loop's results may fill any budget, so all but the newest come after what was said.
        yield from loop[:_LOOP_TURNS_FIRST]
        for turn in reversed(last):
            if turn.role != "tool" and not turn.tool_calls and self._affordable(turn, after_a_pause):
                yield Whole(turn.id)
                yield from self._opening(turn)
        yield from self._system
        if comes_back:
            yield from islice(self._standing.bearing_on(asked, has_room=False), _STANDING_ON_A_RETURN)
            return
        # Without tools there are no results to pay for, so a budget has room for what may be an instruction.
        has_room = bool(self._services.budget) and not is_crowded and not any(exchange.tools for exchange in exchanges)
        yield from self._standing.bearing_on(asked, has_room=has_room)
        if scene := self.scene(query, asked):
            choice = self.choice(scene, has_room=has_room)
            for selection in choice.selections(self._prices, self._services.budget):
                if self._affordable(scene.turns[selection.turn_id], after_a_pause):
                    yield selection
        yield from loop[_LOOP_TURNS_FIRST:]
        if asked.acts["whole"] > _ABOUT_THE_WHOLE:
            yield from (Whole(turn.id) for turn in reversed(self._turns) if turn.role != "tool" and not turn.tool_calls)
            yield from (Whole(turn.id) for turn in reversed(self._turns))

    def _asked(self, query: Query) -> Utterance:
        running = self.tracker.exchanges[-1]
        return running.first if query.step and running.said else Utterance.of(query.text, self._services, query=True)

    def scene(self, query: Query, asked: Utterance | None = None) -> Scene | None:
        exchanges = self.tracker.exchanges
        if not (units := self._ledger.units(exchanges)):
            return None
        topics = Topics(exchanges, asked or self._asked(query), in_a_loop=bool(query.step))
        # Per turn, every call of a loop must get the same memory, or its signed thinking is refused.
        given = query.newest if query.step else query.newest[:1]
        return Scene(topics, units, "\n".join([query.text, *(turn.content for turn in given)]))

    def choice(self, scene: Scene, *, has_room: bool = False) -> Choice:
        standing = self._standing.bearing_on(scene.topics.asked, has_room=has_room)
        whole = {selection.turn_id for selection in standing if isinstance(selection, Whole)}
        if scene.topics.in_a_loop:
            whole.update(turn.id for turn in scene.topics.exchanges[-1].turns[-_LOOP_TURNS:])
        return Choice(scene, whole, self._off)

    @property
    def _is_crowded(self) -> bool:
        """Whether it is a long chat, without tools, that the budget can't hold."""
        budget = self._services.budget
        if budget is None or self._messages_from_users <= _LONG_CHAT:
            return False
        return not any(exchange.tools for exchange in self.tracker.exchanges) and not self._all_fits(budget)

    def _affordable(self, turn: Turn, after_a_pause: bool) -> bool:
        """Whoever comes back after hours may ask about any of the past, so the last visit gets little of a budget."""
        budget = self._services.budget
        return (
            not after_a_pause
            or budget is None
            or self._services.turn_tokens(turn) <= _SHARE_AFTER_A_PAUSE * budget
            or self._all_fits(budget)
        )

    def _all_fits(self, budget: int) -> bool:
        return len(self._turns) < budget and sum(map(self._services.turn_tokens, self._turns)) <= budget

    def _opening(self, turn: Turn) -> Iterator[Excerpt]:
        """Of a turn that the budget can't hold, as many sentences as half of it can."""
        if (budget := self._services.budget) is None or self._services.turn_tokens(turn) <= budget:
            return
        room, parts = budget // 2, []
        for part, times in Counter(pieces(turn.text)).items():
            if (room := room - times * self._services.count_tokens(part)) < 0:
                break
            parts.append(part)
        if parts:
            yield Excerpt(turn.id, tuple(parts))
