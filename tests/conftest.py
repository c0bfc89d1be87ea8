import gc
import os
from functools import cache
from pathlib import Path

import pytest
from helpers import need
from hypothesis import settings

from memtrial.corpora import corpus
from memtrial.corpora.support import generate_support

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_collection_finish():
    # The command line's threshold for every test, and no collection walks through all the imported libraries.
    gc.set_threshold(50_000)
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def _support_generated_once():
    """A sample of one dialogue needs the whole corpus, and generating it takes most of a small run's time."""
    generated = cache(lambda language, seed: tuple(generate_support(language, seed)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(corpus, "generate_support", lambda language, seed: iter(generated(language, seed)))
        yield


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("MEMTRIAL_DATA")
    need(folder and Path(folder).is_dir(), "needs the real corpora: set MEMTRIAL_DATA (see docs/metrics.md)")
    return Path(folder)


@pytest.fixture(scope="session")
def o200k():
    need(os.environ.get("TIKTOKEN_CACHE_DIR"), "needs tiktoken's vocabularies: set TIKTOKEN_CACHE_DIR")
    return "o200k_base"
