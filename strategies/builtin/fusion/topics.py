"""The recent exchanges, and where their topics begin."""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np

from memtrial.strategies.builtin.fusion.acts import Utterance
from memtrial.strategies.builtin.fusion.network import networks
from memtrial.strategies.builtin.fusion.signals import same_visit
from memtrial.strategies.engine.services import Services
from memtrial.strategies.messages.arguments import as_object
from memtrial.strategies.messages.turn import Turn
from memtrial.strategies.text.embedders import Vectors
from memtrial.strategies.text.entities import entities, names

_HELD = 60
_CONTEXT = 3
"""How many exchanges a message is compared with."""
_WORD = re.compile(r"\w+")
_READ = 2000
"""Characters of a turn that are searched for fields and identifiers."""


@dataclass(slots=True)
class Exchange:
    """A user's message and all that answers it."""

    visit: int
    shift: float = 1.0
    """The chance that it opened a topic."""
    turns: list[Turn] = field(default_factory=list)
    said: dict[str, Utterance] = field(default_factory=dict)
    """By turn id: what the user and the assistant said, without the tool traffic."""
    terms: set[str] = field(default_factory=set)
    identifiers: set[str] = field(default_factory=set)
    tools: set[str] = field(default_factory=set)
    parameters: set[str] = field(default_factory=set)
    traffic: set[str] = field(default_factory=set)
    """The words of its calls and results. Tools of one service share the names of their fields."""
    total: Vectors | None = None
    """The sum of the vectors of all that was said."""

    @property
    def first(self) -> Utterance:
        return next(iter(self.said.values()))

    @property
    def last(self) -> Utterance:
        return next(reversed(self.said.values()))

    def likeness_to(self, message: Utterance) -> float:
        return max((float(said.vector @ message.vector) for said in self.said.values()), default=0)

    def add(self, turn: Turn, said: Utterance | None) -> None:
        self.turns.append(turn)
        self.identifiers |= identifiers(turn.content)
        for call in turn.tool_calls:
            self.tools.add(call.name)
            self.parameters.update(as_object(call.arguments))
        if turn.tool_calls or turn.role == "tool":
            self.traffic.update(_WORD.findall(turn.content[:_READ]))
        if said:
            self.said[turn.id] = said
            self.terms |= said.terms
            self.total = said.vector if self.total is None else self.total + said.vector


def identifiers(text: str) -> set[str]:
    return {name for name in names(text[:_READ]) if any(map(str.isdigit, name))}


def _cosine(one: Vectors, other: Vectors) -> float:
    return float(one @ other) / (math.sqrt(float(one @ one) * float(other @ other)) + 1e-6)


class Context:
    """The exchanges that a message follows."""

    def __init__(self, exchanges: Sequence[Exchange]) -> None:
        self._near = [exchange for exchange in exchanges[-_CONTEXT:] if exchange.said]
        self._topic, self._age, unbroken = list[Exchange](), 0.0, 1.0
        for exchange in reversed(exchanges):
            self._topic.append(exchange)
            self._age += unbroken
            if (unbroken := unbroken * (1 - exchange.shift)) < 0.3:
                break
        self._vectors = np.array([said.vector for exchange in self._near for said in exchange.said.values()])

    def __bool__(self) -> bool:
        return bool(self._near)

    def opens_a_topic(self, message: Utterance) -> float:
        return float(networks()["on arrival"].chances(self.signs_on_arrival(message))) if self else 1.0

    def opened_a_topic(self, exchange: Exchange) -> float:
        return float(networks()["in hindsight"].chances(self.signs_in_hindsight(exchange))) if self else 1.0

    def signs_on_arrival(self, message: Utterance) -> dict[str, float]:
        before = self._near[-1]
        opener = next((exchange for exchange in reversed(self._topic) if exchange.said), before).first
        return {
            "always": 1,
            **self._compared(message),
            **{act: message.acts[act] for act in ("request", "follow-up", "alternative", "closing", "recollection")},
            "correction": message.acts["correction"],
            "asks": message.asks,
            "names": math.log1p(min(len(entities(message.text)), 6)),
            "like the last": float(message.vector @ before.last.vector),
            "like the opener": float(message.vector @ opener.vector),
            "was asked": before.last.asks,
            "was closed": before.last.acts["closing"],
            "user had closed": before.first.acts["closing"],
            "just opened": before.shift,
            "just called": bool(before.tools),
            "topic has called": any(exchange.tools for exchange in self._topic),
            "topic's age": math.log(self._age),
        }

    def signs_in_hindsight(self, exchange: Exchange) -> dict[str, float]:
        reply = exchange.last
        used = [earlier for earlier in self._topic if earlier.tools]
        known = sum(any(name in earlier.traffic for earlier in used) for name in exchange.parameters)
        return {
            **self.signs_on_arrival(exchange.first),
            **{f"reply: {name}": value for name, value in self._compared(reply).items()},
            **{f"reply: {act}": reply.acts[act] for act in ("closing", "follow-up", "request", "other")},
            "reply: asks": reply.asks,
            "calls": bool(exchange.tools),
            "same tool": any(exchange.tools & earlier.tools for earlier in used),
            "calls again": bool(used and exchange.tools),
            "known parameters": known / (len(exchange.parameters) or 1),
            "known identifier": any(exchange.identifiers & earlier.identifiers for earlier in self._topic),
        }

    def _compared(self, said: Utterance) -> dict[str, float]:
        new = said.terms.difference(*(exchange.terms for exchange in self._near))
        return {
            "length": math.log(min(len(said.text.encode()), 300) + 10) - 4,
            "new terms": math.log1p(min(len(new), 8)),
            "old share": 1 - len(new) / len(said.terms) if said.terms else 0,
            "like the nearest": float((self._vectors @ said.vector).max()),
            "like the whole": _cosine(self._vectors.sum(axis=0), said.vector),
        }


class TopicTracker:
    def __init__(self, services: Services) -> None:
        self._services = services
        self.exchanges: list[Exchange] = []

    def observe(self, turn: Turn) -> None:
        last = self.exchanges[-1] if self.exchanges else None
        returns = last is not None and turn.role != "tool" and not same_visit(last.turns[-1], turn)
        if last is None or returns or (turn.role == "user" and last.said):
            self.exchanges = [*self.exchanges[1 - _HELD :], Exchange(last.visit + returns if last else 0)]
        *earlier, exchange = self.exchanges
        speaks = turn.role != "tool" and bool(turn.text.strip())
        exchange.add(turn, Utterance.of(turn.content, self._services) if speaks else None)
        if speaks:
            context = Context(earlier)
            is_answered = len(exchange.said) > 1
            exchange.shift = context.opened_a_topic(exchange) if is_answered else context.opens_a_topic(exchange.first)

    def forget(self, turn_ids: Collection[str]) -> None:
        kept = [Exchange(old.visit, old.shift) for old in self.exchanges]
        for exchange, old in zip(kept, self.exchanges, strict=True):
            for turn in old.turns:
                if turn.id not in turn_ids:
                    exchange.add(turn, old.said.get(turn.id))
        self.exchanges = [exchange for exchange in kept if exchange.turns]
