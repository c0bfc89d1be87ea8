from dataclasses import replace
from functools import cache
from itertools import cycle, islice

import pytest

from memtrial.corpora.support import generate_support
from memtrial.replay.models.embedding_cache import CachedEmbedder
from memtrial.schema import defaults
from memtrial.schema.settings import cache_folder
from memtrial.strategies import Services
from memtrial.strategies.text.embedders import MINILM_INT8, load_embedder
from memtrial.strategies.text.tokenizers import load_tokenizer


@pytest.fixture(scope="session")
def history():
    """Gives the synthetic corpus as one history of any length."""
    turns = [turn for case in generate_support("en", 0) for turn in case.dialogue.turns]
    return cache(lambda size: [replace(turn, id=str(n)) for n, turn in enumerate(islice(cycle(turns), size))])


@pytest.fixture(scope="session")
def services():
    """Real models, with embeddings served from memory after their first use."""
    embedder = CachedEmbedder(MINILM_INT8, load_embedder, cache_folder())
    return Services(load_tokenizer(defaults.READER), embedder, budget=1000)
