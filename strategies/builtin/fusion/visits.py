"""A history as visits and exchanges, with what shows that work is finished."""

import re
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from memtrial.strategies.engine.selection import Whole
from memtrial.strategies.engine.services import Services
from memtrial.strategies.messages.turn import Turn
from memtrial.strategies.text.facts import lasts
from memtrial.strategies.text.limits import OPENING

_PAUSE = timedelta(hours=6)
_EXCHANGES_PER_CALL = 8
_CODE = r"(?!\d++[A-Za-z]{1,2}\b)(?=[\d_-]*+[A-Za-z])(?=(?:[A-Za-z_-]*+\d){2})[\w-]{6,}"
_IN_AN_ANSWER = re.compile(rf"(?<![\w-]){_CODE}", re.ASCII)
_IN_A_REQUEST = re.compile(rf"(?<![\w-])(?:{_CODE}|(?<!\d[.,])\d{{5,}}+(?![.,]\d))", re.ASCII)


def has_identifier(turn: Turn) -> bool:
    """An order number, say: nothing else names that thing. A bare number in an answer is as often a price."""
    pattern = _IN_A_REQUEST if turn.role == "user" or turn.tool_calls else _IN_AN_ANSWER
    return bool(pattern.search(turn.content[:OPENING]))


def is_step(turn: Turn) -> bool:
    return turn.role == "tool" or bool(turn.tool_calls)


@dataclass
class Exchange:
    """A user's message and all that answers it, by position."""

    talk: list[int] = field(default_factory=list)
    steps: list[int] = field(default_factory=list)
    lasts: bool = False
    """It holds an identifier, or a reply of several lines such as a draft or a list. People come back to those."""


@dataclass
class Visit:
    start: int
    exchanges: list[Exchange] = field(default_factory=list)
    with_calls: list[Exchange] = field(default_factory=list)
    talk_tokens: int = 0
    step_tokens: int = 0


class Visits:
    def __init__(self, services: Services) -> None:
        self._services = services
        self.turns: list[Turn] = []
        self.tokens: list[int] = []
        self.wholes: list[Whole] = []
        self.standing: list[int] = []
        """The positions of the user's instructions and constraints."""
        self.all: list[Visit] = []
        self.total = 0
        self._in_steps = 0

    def __len__(self) -> int:
        return len(self.turns)

    def add(self, turn: Turn) -> None:
        position, tokens = len(self.turns), self._services.turn_tokens(turn)
        if not self.all or (turn.role == "user" and self.ends_before(turn.time, turn.visit)):
            self.all.append(Visit(position))
        visit = self.all[-1]
        if turn.role == "user" or not visit.exchanges:
            visit.exchanges.append(Exchange())
        exchange = visit.exchanges[-1]
        if is_step(turn):
            if not exchange.steps:
                visit.with_calls.append(exchange)
            exchange.steps.append(position)
            visit.step_tokens += tokens
            self._in_steps += tokens
        else:
            exchange.talk.append(position)
            visit.talk_tokens += tokens
        if not exchange.lasts and (has_identifier(turn) or (turn.role == "assistant" and "\n" in turn.text.strip())):
            exchange.lasts = True
        if turn.role == "user" and not turn.speaker and lasts(turn.text):
            self.standing.append(position)
        self.wholes.append(Whole(turn.id))
        self.turns.append(turn)
        self.tokens.append(tokens)
        self.total += tokens

    def is_errands(self, visit: Visit) -> bool:
        """Whether it calls tools again and again, in a thread that is mostly tool traffic. A look-up shows nothing."""
        calls = len(visit.with_calls)
        return calls > 1 and _EXCHANGES_PER_CALL * calls >= len(visit.exchanges) and 2 * self._in_steps > self.total

    def ends_before(self, time: datetime | None, visit: str | None) -> bool:
        """Whether a message with this time and label opens a new visit."""
        last = self.turns[-1]
        if last.visit and visit:
            return last.visit != visit
        return bool(last.time and time and abs(time.timestamp() - last.time.timestamp()) > _PAUSE.total_seconds())
