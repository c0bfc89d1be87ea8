"""How each exchange stands to the message at hand: the signs that the two share a topic."""

import math
from collections.abc import Sequence

import numpy as np

from memtrial.strategies.builtin.fusion.acts import Utterance
from memtrial.strategies.builtin.fusion.network import Array, Signs
from memtrial.strategies.builtin.fusion.topics import Exchange, identifiers


def together(exchanges: Sequence[Exchange]) -> Array:
    """For each two exchanges, the chance that no topic opens between them."""
    place = np.cumsum([math.log(1 - min(exchange.shift, 0.999)) for exchange in exchanges])
    return np.asarray(np.exp(-np.abs(place[:, None] - place)))


def message_signs(
    exchanges: Sequence[Exchange], asked: Utterance, opens: float, *, in_a_loop: bool
) -> dict[str, float]:
    """Those that are the same for every exchange. `opens` is the chance that the message opens a topic."""
    replies = [exchange.last for exchange in exchanges[-8:] if len(exchange.said) > 1]
    return {
        "always": 1,
        "opens": opens,
        "in a loop": in_a_loop,
        **{act: asked.acts[act] for act in ("follow-up", "closing", "recollection", "request")},
        "asks": asked.asks,
        "has tools": any(exchange.tools for exchange in exchanges),
        "verbosity": math.log(min(sum(len(reply.terms) for reply in replies) / (len(replies) or 1), 60) + 5) - 2.5,
        "identifiers in use": any(exchange.identifiers for exchange in exchanges),
    }


def exchange_signs(exchanges: Sequence[Exchange], asked: Utterance, opens: float, linked: Array) -> Signs:
    """`linked` is `together(exchanges)`."""
    unbroken, distance = linked[-1] * (1 - opens), np.arange(len(exchanges))[::-1]
    shifts = np.array([exchange.shift for exchange in exchanges])
    vectors = _directions(np.array([0 * asked.vector if e.total is None else e.total for e in exchanges]))
    topics = _directions(linked @ vectors)
    alike, topic_alike = vectors @ asked.vector, topics @ asked.vector

    holds = np.array([[term in exchange.terms for term in sorted(asked.terms)] for exchange in exchanges], float)
    shared = holds @ (1 / np.maximum(holds.sum(axis=0), 1)) / (len(asked.terms) + 2)
    current = [exchange for exchange, chance in zip(exchanges, unbroken, strict=True) if chance > 0.5]
    tools = set[str]().union(*(exchange.tools for exchange in current))
    parameters = set[str]().union(*(exchange.parameters for exchange in current))
    in_use = identifiers(asked.text).union(*(exchange.identifiers for exchange in current))

    def in_its_topic(own: Sequence[float] | Array) -> Array:
        return np.asarray((linked * np.asarray(own, float)).max(axis=1))

    return {
        "unbroken": unbroken,
        "unbroken, in log": np.log(unbroken + 0.01),
        "last": 1.0 * (distance == 0),
        "first": 1.0 * (distance == distance[0]),
        "distance": np.log1p(distance),
        "topics since": np.log1p(np.cumsum(shifts[::-1])[::-1] - shifts),
        "earlier visit": np.array([exchange.visit != exchanges[-1].visit for exchange in exchanges], float),
        "alike": alike,
        "most alike": alike - alike.max(),
        "topic alike": topic_alike,
        "topic most alike": topic_alike - topic_alike.max(),
        "like the current topic": topics @ topics[-1] * (1 - opens),
        "like the last exchange": vectors @ vectors[-1] * (1 - opens),
        "shares words": shared,
        "topic shares words": in_its_topic(shared),
        "topic has called": in_its_topic([bool(exchange.tools) for exchange in exchanges]),
        "current topic has called": np.full(len(exchanges), float(bool(tools))),
        "topic shares a tool": in_its_topic([not tools.isdisjoint(exchange.tools) for exchange in exchanges]),
        "topic shares fields": in_its_topic([len(parameters & e.traffic) / (len(parameters) or 1) for e in exchanges]),
        "topic shares an identifier": in_its_topic([not in_use.isdisjoint(e.identifiers) for e in exchanges]),
    }


def _directions(vectors: Array) -> Array:
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-6))
