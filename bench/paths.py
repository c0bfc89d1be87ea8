"""Where memtrial keeps downloads and embeddings."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder() -> Path:
    return Path(os.environ.get("MEMTRIAL_CACHE") or user_cache_path("memtrial"))
