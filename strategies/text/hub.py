"""Models from a folder or the Hugging Face hub. One that is on disk already costs no request."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from memtrial.strategies.timeouts import downloading

T = TypeVar("T")


def model_file(model: str, name: str) -> str:
    from huggingface_hub import hf_hub_download

    if Path(model).is_dir():
        return str(Path(model, name))
    return load_model(model, lambda on_disk: str(hf_hub_download(model, name, local_files_only=on_disk)))


def load_model(model: str, load: Callable[[bool], T]) -> T:
    """`load` is told whether to keep to the files on disk."""
    from huggingface_hub.constants import HF_HOME, HF_HUB_CACHE

    try:
        return load(True)
    except Exception:
        if Path(model).is_dir():
            raise
    # Parts of a large file may arrive beside the cache first.
    folder = HF_HOME if Path(HF_HUB_CACHE).is_relative_to(HF_HOME) else HF_HUB_CACHE
    return downloading(f"{model} from the Hugging Face hub", lambda: load(False), Path(folder))
