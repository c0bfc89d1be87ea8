"""Whether a user's message changes the topic: a guess when it arrives, and a better one once it is answered."""

import math
from collections.abc import Sequence

import numpy as np

from memtrial.strategies.topics.exchange import Exchange, Utterance

CONTEXT = 3
"""How many exchanges a message is compared with."""

# Logistic models, from scripts/fit_weights.py.
ON_ARRIVAL = {
    "always": -1.89, "new terms": 2.34, "old share": 0.34, "like the nearest": -2.51, "like the whole": -2.54,
    "request": 1.48, "addition": 1.17, "back-reference": -1.34, "like the last": -2.43, "was asked": -1.57,
}  # fmt: skip
IN_HINDSIGHT = {
    "always": -2.08, "new terms": 2.15, "old share": 0.46, "like the nearest": -1.46, "like the whole": -1.74,
    "request": 1.16, "addition": 1.21, "back-reference": -1.27, "like the last": -1.97, "was asked": -1.67,
    "reply: new terms": 1.01, "reply: old share": 0.89, "reply: like the nearest": -3.64,
    "reply: like the whole": -3.67, "reply: asks": 1.56, "reply: offers more": -2.76, "same tool": -1.07,
}  # fmt: skip


def probability(signs: dict[str, float], weights: dict[str, float]) -> float:
    return 1 / (1 + math.exp(-sum(weight * signs[name] for name, weight in weights.items())))


def signs_on_arrival(earlier: Sequence[Exchange], message: Utterance) -> dict[str, float]:
    context = context_of(earlier)
    last = context[-1]
    return {
        "always": 1,
        **_compared(message, context),
        **{cue: cue in message.cues for cue in ("request", "addition", "back-reference")},
        "like the last": float(message.vector @ last.vector),
        "was asked": "question" in last.cues and "anything else" not in last.cues,
    }


def signs_in_hindsight(earlier: Sequence[Exchange], exchange: Exchange) -> dict[str, float]:
    message, reply = exchange.utterances[0], exchange.utterances[-1]
    used = {tool for before in earlier[-CONTEXT:] for tool in before.tools}
    return {
        **signs_on_arrival(earlier, message),
        **{f"reply: {name}": value for name, value in _compared(reply, context_of(earlier)).items()},
        "reply: asks": "question" in reply.cues,
        "reply: offers more": "anything else" in reply.cues,
        "same tool": bool(exchange.tools & used),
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
