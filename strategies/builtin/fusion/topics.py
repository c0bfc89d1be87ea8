"""What each message does, the exchanges of a visit, and where their topics begin."""

import math
import tomllib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files

import numpy as np

from memtrial.strategies.builtin.fusion.signals import same_visit
from memtrial.strategies.engine.services import Services
from memtrial.strategies.messages.turn import Turn
from memtrial.strategies.text.cues import asks, subject_terms
from memtrial.strategies.text.embedders import Embedder, Vectors

Acts = dict[str, float]
"""For each act, about 1 for a message like its examples and 0 for one like the others."""
_RIDGE = 0.5
CONTEXT = 3
"""How many exchanges a message is compared with."""
# Logistic models, from scripts/fit_weights.py.
ON_ARRIVAL: dict[str, float] = {
    "always": -0.94, "new terms": 0.71, "old share": -1.68, "like the nearest": -1.43, "like the whole": -2.89,
    "request": 4.1, "follow-up": -3.12, "alternative": 0.61, "closing": -0.87, "length": 2.68, "like the last": -1.83,
    "was asked": -0.94, "was closed": 3.4,
}  # fmt: skip
IN_HINDSIGHT: dict[str, float] = {
    "always": -1.16, "new terms": 0.5, "old share": -1.27, "like the nearest": -0.85, "like the whole": -2.52,
    "request": 2.53, "follow-up": -3.63, "alternative": 0.65, "closing": -0.01, "length": 3.0, "like the last": -1.76,
    "was asked": -1.15, "was closed": 3.78, "reply: new terms": 0.8, "reply: old share": -0.54,
    "reply: like the nearest": -1.5, "reply: like the whole": -2.08, "reply: asks": 1.63, "reply: offers more": -1.84,
    "same tool": -0.96, "new tool": 1.22,
}  # fmt: skip
_HELD = 12


@cache
def _examples() -> dict[str, list[str]]:
    return tomllib.loads(files(__package__).joinpath("acts.toml").read_text(encoding="utf-8"))


def acts_of(vector: Vectors, services: Services) -> Acts:
    weights, offsets = services.once_for_the_embedder(_fitted)
    return dict(zip(_examples(), (vector @ weights + offsets).tolist(), strict=True))


def _fitted(embedder: Embedder) -> tuple[Vectors, Vectors]:
    """A ridge regression. Centring and scaling take out how alike all texts are to this embedder."""
    examples = _examples()
    vectors = embedder.embed([text for texts in examples.values() for text in texts])
    truth = np.repeat(np.eye(len(examples)), [len(texts) for texts in examples.values()], axis=0)
    centre = vectors.mean(axis=0)
    likeness = (vectors - centre) @ (vectors - centre).T
    ridge = _RIDGE * max(likeness.diagonal().mean(), 1e-6) * np.eye(len(vectors))
    weights = (vectors - centre).T @ np.linalg.solve(likeness + ridge, truth - truth.mean(axis=0))
    return weights.astype(np.float32), (truth.mean(axis=0) - centre @ weights).astype(np.float32)


@dataclass(frozen=True, slots=True)
class Utterance:
    text: str
    vector: Vectors
    acts: Acts

    @classmethod
    def of(cls, text: str, services: Services, *, query: bool = False) -> "Utterance":
        vector = services.shared_embedding(text, query=query)
        return cls(text, vector, acts_of(vector, services))

    @property
    def terms(self) -> frozenset[str]:
        return subject_terms(self.text)

    @property
    def asks(self) -> bool:
        return asks(self.text)


@dataclass(slots=True)
class Exchange:
    turns: list[Turn] = field(default_factory=list)
    said: dict[str, Utterance] = field(default_factory=dict)
    """By turn id: what the user and the assistant said, without the tool traffic."""
    shift: float = 0.0
    """The chance that it opened a topic, as judged once it was answered."""

    @property
    def utterances(self) -> list[Utterance]:
        return list(self.said.values())

    @property
    def tools(self) -> set[str]:
        return {call.name for turn in self.turns for call in turn.tool_calls}


def probability(signs: dict[str, float], weights: dict[str, float]) -> float:
    return 1 / (1 + math.exp(-sum(weight * signs[name] for name, weight in weights.items())))


def signs_on_arrival(earlier: Sequence[Exchange], message: Utterance) -> dict[str, float]:
    context = context_of(earlier)
    last = context[-1]
    return {
        "always": 1,
        **_compared(message, context),
        **{act: message.acts[act] for act in ("request", "follow-up", "alternative", "closing")},
        "length": math.log(min(len(message.text.encode()), 300) + 10) - 4,
        "like the last": float(message.vector @ last.vector),
        "was asked": last.asks,
        "was closed": last.acts["closing"],
    }


def signs_in_hindsight(earlier: Sequence[Exchange], exchange: Exchange) -> dict[str, float]:
    message, reply = exchange.utterances[0], exchange.utterances[-1]
    used = {tool for before in earlier[-CONTEXT:] for tool in before.tools}
    return {
        **signs_on_arrival(earlier, message),
        **{f"reply: {name}": value for name, value in _compared(reply, context_of(earlier)).items()},
        "reply: asks": reply.asks,
        "reply: offers more": reply.acts["closing"],
        "same tool": bool(exchange.tools & used),
        "new tool": bool(used and exchange.tools - used),
    }


def context_of(earlier: Sequence[Exchange]) -> list[Utterance]:
    return [utterance for exchange in earlier[-CONTEXT:] for utterance in exchange.said.values()]


def _compared(utterance: Utterance, context: list[Utterance]) -> dict[str, float]:
    own, vectors = utterance.terms, np.array([other.vector for other in context])
    new = own.difference(*(other.terms for other in context))
    similarities, centre = (vectors @ utterance.vector).tolist(), vectors.sum(axis=0)
    return {
        "new terms": math.log1p(min(len(new), 8)),
        "old share": 1 - len(new) / len(own) if own else 0,
        "like the nearest": max(similarities),
        "like the whole": sum(similarities) / (math.sqrt(centre @ centre) + 1e-6),
    }


class TopicTracker:
    def __init__(self, services: Services) -> None:
        self._services = services
        self.exchanges: list[Exchange] = []

    def observe(self, turn: Turn) -> None:
        if self.exchanges and not same_visit(self.exchanges[-1].turns[-1], turn) and turn.role != "tool":
            # One exchange stays, for a user who answers it the next day.
            self.exchanges = [self.exchanges[-1], Exchange()]
        elif not self.exchanges or (turn.role == "user" and self.exchanges[-1].said):
            self.exchanges = [*self.exchanges[1 - _HELD :], Exchange()]
        *earlier, exchange = self.exchanges
        exchange.turns.append(turn)
        if turn.role == "tool" or not turn.text.strip():
            return
        exchange.said[turn.id] = Utterance.of(turn.content, self._services)
        if turn.role == "assistant" and context_of(earlier):
            exchange.shift = probability(signs_in_hindsight(earlier, exchange), IN_HINDSIGHT)

    def forget(self, turn_ids: Collection[str]) -> None:
        for exchange in self.exchanges:
            exchange.turns = [turn for turn in exchange.turns if turn.id not in turn_ids]
            exchange.said = {turn_id: said for turn_id, said in exchange.said.items() if turn_id not in turn_ids}
        self.exchanges = [exchange for exchange in self.exchanges if exchange.turns]

    def opens_a_topic(self, message: Utterance) -> float:
        if not context_of(self.exchanges):
            return 0
        return probability(signs_on_arrival(self.exchanges, message), ON_ARRIVAL)
