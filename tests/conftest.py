import os
from pathlib import Path

import pytest
from helpers import need
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("MEMTRIAL_DATA")
    need(folder and Path(folder).is_dir(), "needs the real corpora: set MEMTRIAL_DATA (see docs/metrics.md)")
    return Path(folder)


@pytest.fixture(scope="session")
def o200k():
    need(os.environ.get("TIKTOKEN_CACHE_DIR"), "needs tiktoken's vocabularies: set TIKTOKEN_CACHE_DIR")
    return "o200k_base"
