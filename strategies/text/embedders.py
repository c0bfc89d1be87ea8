"""Embedders: the local ones, LangChain's, and batching for a backlog."""

import os
import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib.util import find_spec
from threading import Lock
from typing import TYPE_CHECKING, Protocol

import numpy as np
from numpy.typing import NDArray

from memtrial.strategies.errors import MemtrialError, first_line
from memtrial.strategies.messages.turn import Turn
from memtrial.strategies.text.hub import load_model, model_file
from memtrial.strategies.text.limits import embeddable

if TYPE_CHECKING:
    from langchain_core.embeddings import Embeddings

Vectors = NDArray[np.float32]
MINILM_INT8 = "all-MiniLM-L6-v2-int8"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_BATCH = 64
_SHORTEST_WINDOW = 400
"""Characters that fit an embedder of 512 tokens in most scripts."""


class Embedder(Protocol):
    """Gives vectors of length one. A wrapper has `source`: what it wraps, or a model's name."""

    def embed(self, texts: Sequence[str]) -> Vectors: ...

    def embed_query(self, text: str) -> Vectors: ...


def default_embedder(language: str) -> str:
    """The name of the language's embedder or, with a warning, of the English one where that can't be had."""
    return MINILM_INT8 if language == "en" else _multilingual_if_available()


@cache
def _multilingual_if_available() -> str:
    """Settled once, so that a process never mixes two models' vectors. It loads no weights."""
    try:
        if find_spec("sentence_transformers") is None:
            raise MemtrialError("sentence-transformers is not installed")
        model_file(MULTILINGUAL, "modules.json")
    except Exception as error:
        warnings.warn(
            f"the text is not English, but {MULTILINGUAL} cannot be loaded ({first_line(error)}). "
            "The English embedder is used, which recalls less: name another embedder",
            stacklevel=1,
        )
        return MINILM_INT8
    return MULTILINGUAL


@cache
def load_embedder(name: str) -> Embedder:
    """The 8-bit MiniLM, or any sentence-transformers hub id or folder."""
    try:
        return QuantisedMiniLM() if name == MINILM_INT8 else SentenceEmbedder(name)
    except Exception as error:
        raise MemtrialError(f"cannot load the embedder {name!r} ({first_line(error)})") from error


def unit_length(vectors: object) -> Vectors:
    array = np.asarray(vectors, dtype=np.float32)
    lengths = np.linalg.norm(array, axis=-1, keepdims=True)
    return np.asarray(array / np.maximum(lengths, 1e-12), dtype=np.float32)


class QuantisedMiniLM:
    """all-MiniLM-L6-v2 with 8-bit weights on ONNX Runtime, which needs no torch."""

    _REPOSITORY = "Xenova/all-MiniLM-L6-v2"
    _MAX_TOKENS = 256

    def __init__(self) -> None:
        # It reports to its makers by default, and reads this when it starts.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime
        from tokenizers import Tokenizer

        self._tokenizer = Tokenizer.from_file(model_file(self._REPOSITORY, "tokenizer.json"))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(self._MAX_TOKENS)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._model = onnxruntime.InferenceSession(
            model_file(self._REPOSITORY, "onnx/model_quantized.onnx"), options, providers=["CPUExecutionProvider"]
        )

    def embed(self, texts: Sequence[str]) -> Vectors:
        # Quantisation scales by the whole input, so a text in a batch would get another vector than alone.
        if len(texts) == 1:
            return self.embed_query(texts[0])[None]
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            return np.array(list(pool.map(self.embed_query, texts)), dtype=np.float32)

    def embed_query(self, text: str) -> Vectors:
        ids = np.array([self._tokenizer.encode(text).ids], dtype=np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        return unit_length(self._model.run(None, inputs)[0][0].mean(axis=0))


class SentenceEmbedder:
    def __init__(self, name: str) -> None:
        from sentence_transformers import SentenceTransformer
        from transformers.utils import logging

        logging.disable_progress_bar()
        self._model = load_model(name, lambda on_disk: SentenceTransformer(name, local_files_only=on_disk))
        self._lock = Lock()  # Its tokenizer is not safe under threads.

    def embed(self, texts: Sequence[str]) -> Vectors:
        with self._lock:
            return unit_length(self._model.encode_document(list(texts), show_progress_bar=False))

    def embed_query(self, text: str) -> Vectors:
        with self._lock:
            return unit_length(self._model.encode_query(text, show_progress_bar=False))


class LangChainEmbedder:
    def __init__(self, embeddings: "Embeddings") -> None:
        self._embeddings = self.source = embeddings

    def embed(self, texts: Sequence[str]) -> Vectors:
        return unit_length(self._embeddings.embed_documents(list(texts)))

    def embed_query(self, text: str) -> Vectors:
        return unit_length(self._embeddings.embed_query(text))


class LazyEmbedder:
    """Loads its model on first use, so a strategy that embeds nothing downloads nothing."""

    def __init__(self, name: str) -> None:
        self._name = self.source = name

    def embed(self, texts: Sequence[str]) -> Vectors:
        return load_embedder(self._name).embed(texts)

    def embed_query(self, text: str) -> Vectors:
        return load_embedder(self._name).embed_query(text)


class MultilingualEmbedder:
    """The default for text that isn't English. Nothing is looked for until its name or a vector is asked for."""

    @property
    def name(self) -> str:
        return default_embedder("other")

    def embed(self, texts: Sequence[str]) -> Vectors:
        return load_embedder(self.name).embed(texts)

    def embed_query(self, text: str) -> Vectors:
        return load_embedder(self.name).embed_query(text)


def named_embedder(given: "str | Embeddings") -> tuple[Embedder, str]:
    """The embedder, and a name that tells its vectors from another model's."""
    if isinstance(given, str):
        return LazyEmbedder(given), given
    settings = (getattr(given, name, None) for name in ("model", "model_name", "model_id", "dimensions", "size"))
    name = " ".join([type(given).__name__, *(str(value) for value in settings if isinstance(value, str | int))])
    return LangChainEmbedder(given), name


class BatchingEmbedder:
    def __init__(self, embedder: Embedder) -> None:
        self._embedder = self.source = embedder
        self._expected: dict[str, bool] = {}
        self._ahead: dict[str, Vectors] = {}

    def expect(self, turns: Sequence[Turn]) -> None:
        self._expected = {embeddable(turn.content): turn.role == "tool" for turn in turns if turn.content.strip()}
        self._ahead = {}

    def embed(self, texts: Sequence[str]) -> Vectors:
        if len(texts) != 1 or (texts[0] not in self._expected and texts[0] not in self._ahead):
            return self._embedded(texts)
        if texts[0] not in self._ahead:
            # Some strategies embed no results, so those are fetched only once one is asked for.
            waiting = list(self._expected)
            alike = [
                text for text in waiting[waiting.index(texts[0]) :] if self._expected[text] == self._expected[texts[0]]
            ]
            self._ahead.update(zip(alike[:_BATCH], self._embedded(alike[:_BATCH]), strict=True))
            for text in alike[:_BATCH]:
                del self._expected[text]
        return np.asarray(self._ahead[texts[0]][None])

    def embed_query(self, text: str) -> Vectors:
        try:
            return _finite(self._embedder.embed_query(text))
        except Exception:
            if len(text) <= _SHORTEST_WINDOW:
                raise
            return _finite(self._embedder.embed_query(text[:_SHORTEST_WINDOW]))

    def _embedded(self, texts: Sequence[str]) -> Vectors:
        # An embedder's limit can't be asked for, and a text past it would fail at every call of its thread.
        try:
            return _finite(self._embedder.embed(texts))
        except Exception:
            if all(len(text) <= _SHORTEST_WINDOW for text in texts):
                raise
            return _finite(self._embedder.embed([text[:_SHORTEST_WINDOW] for text in texts]))


def _finite(vectors: Vectors) -> Vectors:
    """One NaN in an index would spoil every later ranking, without an error."""
    if not np.isfinite(vectors).all():
        raise MemtrialError("the embedder gave a vector with NaN or infinity")
    return vectors
