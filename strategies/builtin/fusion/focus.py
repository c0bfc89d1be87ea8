import math
from collections import Counter
from collections.abc import Collection, Iterator
from datetime import timedelta
from itertools import islice
from typing import Annotated

from pydantic import Field

from memtrial.strategies import Excerpt, Query, Selection, Services, Strategy, Turn, Whole, pieces
from memtrial.strategies.builtin.fusion.need_weights import WEIGHTS
from memtrial.strategies.builtin.fusion.needs import Candidate, candidates
from memtrial.strategies.builtin.fusion.signals import paused
from memtrial.strategies.builtin.fusion.standing import Standing
from memtrial.strategies.builtin.fusion.topics import TopicTracker, Utterance, probability
from memtrial.strategies.engine.registry import switched_off
from memtrial.strategies.text.words import fold, holds

PARTS = ("topics", "carry-over", "records", "repeats", "standing")

_SYSTEM_TURNS = 5
_STANDING_ON_A_RETURN = 4
_BREAK = timedelta(minutes=30)
_LOOP_TURNS = 16
_LOOP_TURNS_FIRST = 2
_LEAST_STEP_WORTH = 0.003
_LEAST_WORTH = 0.00003
_DEAREST_TOKENS = 220
_GAP_TOKENS = 8
_COST_POWER = 1.8
_WITH_A_BUDGET = 0.01
"""A tool's results can't be said again, so a budget that has room for them lowers the bar to this share."""
_CHAT_WITH_A_BUDGET = 0.25
_CLEARLY_LIKER = 0.15
"""By how much an earlier exchange must be more like the request than the last is, to be what it refers to."""
_ABOUT_THE_WHOLE = 0.4
_SHARE_AFTER_A_PAUSE = 0.1
_LONG_CHAT = 30
"""Users' messages. Past so many, a search of the whole history has better use for a budget's spare room."""


class Focus(Strategy):
    """The last exchange, standing instructions, and the recent turns that the answer is likely to need."""

    def __init__(
        self,
        services: Services,
        without: Annotated[str, Field(description=f"Parts to turn off, joined by +: {', '.join(PARTS)}")] = "",
    ) -> None:
        self._services = services
        self._off = switched_off(without, PARTS)
        self._loop_turns = services.count_limit(None, _LOOP_TURNS)
        self._turns: list[Turn] = []
        self._system: list[Whole] = []
        self._speakers: set[str] = set()
        self._messages_from_users = 0
        self._standing = Standing(services)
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
        self.tracker.forget(turn_ids)

    def recall(self, query: Query) -> Iterator[Selection]:
        exchanges = self.tracker.exchanges
        # A question that names someone in a transcript is about the transcript, not its next line.
        if not exchanges or any(holds(fold(query.text), name) for name in self._speakers):
            yield from self._system
            return
        running = exchanges[-1].turns if query.step else []
        loop = [Whole(turn.id) for turn in islice(reversed(running), self._loop_turns)]
        asked, found = self.candidates(query)
        then, now = exchanges[-1].turns[-1].time, query.time
        comes_back = bool(then and now and not query.step and abs(now - then) > _BREAK and self._is_crowded)
        after_a_pause = comes_back or (not query.step and paused(then, now))
        last = [c for c in found if c.distance == 0 and c.kind != "step" and self._affordable(c, after_a_pause)]
        # A loop's results may fill any budget, so all but the newest come after what was said.
        yield from loop[:_LOOP_TURNS_FIRST]
        for candidate in last:
            yield from candidate.selections
            yield from self._opening(candidate)
        ranked = self._worth_sending([c for c in found if c not in last and self._affordable(c, after_a_pause)])
        if comes_back:
            yield from self._system
            yield from islice(self._standing.bearing_on(asked, has_room=False), _STANDING_ON_A_RETURN)
            return
        yield from ranked[0].least if ranked else ()
        yield from self._system
        yield from self._standing.bearing_on(asked, has_room=bool(self._services.budget) and not self._is_crowded)
        yield from (selection for c in ranked[1:] if not (loop and c.kind == "step") for selection in c.least)
        yield from loop[_LOOP_TURNS_FIRST:]
        yield from (selection for c in ranked if c.kind == "step" for selection in c.selections)
        if self._services.budget and "records" not in self._off:
            in_play = [c for c in ranked if c.kind == "step" and c.same_topic > 0.5]
            yield from (Whole(selection.turn_id) for c in in_play[:1] for selection in c.selections)
        if asked.acts["whole"] > _ABOUT_THE_WHOLE:
            yield from (Whole(turn.id) for turn in reversed(self._turns) if turn.role != "tool" and not turn.tool_calls)
            yield from (Whole(turn.id) for turn in reversed(self._turns))

    def candidates(self, query: Query) -> tuple[Utterance, list[Candidate]]:
        """In a loop, the message being answered is the last exchange's own, and was judged when it was observed."""
        exchanges = self.tracker.exchanges
        if query.step and exchanges[-1].said:
            *exchanges, running = exchanges
            asked, opens = running.utterances[0], running.shift
        else:
            asked = Utterance.of(query.text, self._services, query=True)
            opens = self.tracker.opens_a_topic(asked)
        return asked, list(candidates(exchanges, asked, opens, self._services, whole_results="records" in self._off))

    def _worth_sending(self, found: list[Candidate]) -> list[Candidate]:
        def worth(candidate: Candidate) -> float:
            """Its chance of being needed, over the least that its size asks for."""
            chance = probability(candidate.signs, WEIGHTS[candidate.kind])
            if candidate.kind == "step":
                return chance / (_LEAST_STEP_WORTH * math.sqrt(candidate.tokens))
            return chance / (_LEAST_WORTH * math.pow(min(candidate.tokens + _GAP_TOKENS, _DEAREST_TOKENS), _COST_POWER))

        bar = 1.0
        if self._services.budget and not self._is_crowded:
            bar = _WITH_A_BUDGET if any(exchange.tools for exchange in self.tracker.exchanges) else _CHAT_WITH_A_BUDGET

        def wanted(candidate: Candidate) -> bool:
            same_topic, signs = candidate.same_topic > 0.5, candidate.signs
            if "topics" in self._off or (same_topic and "repeats" in self._off):
                return True
            if not same_topic and "carry-over" in self._off:
                return False
            referred_to = signs["most alike"] == 0 and signs["more alike than the last"] > _CLEARLY_LIKER
            # Long answers are the ones that people come back to, and that the odds alone would find too dear.
            return worth(candidate) >= bar or (referred_to and candidate.kind == "assistant" and signs["verbosity"] > 0)

        return sorted(
            filter(wanted, found), key=lambda c: -probability(c.signs, WEIGHTS[c.kind]) / (c.tokens + _GAP_TOKENS)
        )

    @property
    def _is_crowded(self) -> bool:
        """Whether it is a long chat, without tools, that the budget can't hold."""
        budget = self._services.budget
        if budget is None or self._messages_from_users <= _LONG_CHAT:
            return False
        return not any(exchange.tools for exchange in self.tracker.exchanges) and not self._all_fits(budget)

    def _affordable(self, candidate: Candidate, after_a_pause: bool) -> bool:
        """Whoever comes back after hours may ask about any of the past, so the last visit gets little of a budget."""
        budget = self._services.budget
        return (
            not after_a_pause
            or budget is None
            or candidate.tokens <= _SHARE_AFTER_A_PAUSE * budget
            or self._all_fits(budget)
        )

    def _all_fits(self, budget: int) -> bool:
        return len(self._turns) < budget and sum(map(self._services.turn_tokens, self._turns)) <= budget

    def _opening(self, candidate: Candidate) -> Iterator[Excerpt]:
        """Of a turn that the budget can't hold, as many sentences as half of it can."""
        if (budget := self._services.budget) is None or candidate.tokens <= budget:
            return
        turn = next(turn for turn in reversed(self._turns) if turn.id == candidate.selections[0].turn_id)
        room, parts = budget // 2, []
        for part, times in Counter(pieces(turn.text)).items():
            if (room := room - times * self._services.count_tokens(part)) < 0:
                break
            parts.append(part)
        if parts:
            yield Excerpt(turn.id, tuple(parts))
