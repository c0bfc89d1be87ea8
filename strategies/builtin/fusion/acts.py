"""What a message does, judged by its likeness to the examples in acts.toml."""

import tomllib
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import numpy as np

from memtrial.strategies.engine.services import Services
from memtrial.strategies.text.cues import asks, subject_terms
from memtrial.strategies.text.embedders import Embedder, Vectors

Acts = dict[str, float]
"""For each act, about 1 for a message like its examples and 0 for one like the others."""
_RIDGE = 0.5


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
