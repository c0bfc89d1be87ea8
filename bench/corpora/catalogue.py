"""The real corpora's files: found in MEMTRIAL_DATA, or downloaded once and checked against a pinned hash."""

import os
import tomllib
from functools import cache, partial
from importlib.resources import files
from pathlib import Path
from typing import Any

from memtrial.schema.settings import cache_folder
from memtrial.strategies.errors import MemtrialError, first_line
from memtrial.strategies.timeouts import downloading


@cache
def catalogue() -> dict[str, dict[str, Any]]:
    return tomllib.loads(files("memtrial").joinpath("datasets/catalogue.toml").read_text(encoding="utf-8"))


def corpus_files(source: str, prefix: str = "") -> list[Path]:
    """The source's files whose names start with `prefix`."""
    entry = catalogue()[source]
    return [
        fetch(f"{entry.get('folder', source)}/{name}", _url(entry, name), sha256)
        for name, sha256 in entry["files"].items()
        if name.startswith(prefix)
    ]


def _url(entry: dict[str, Any], name: str) -> str:
    file = Path(name).name
    stem = file.partition(".")[0]
    if pattern := entry.get("upstream_pattern"):
        return str(entry["url"] + pattern.format(file=file, stem=stem, folders=stem.replace("-", "/")))
    return str(entry["url"] + name.removesuffix(file) + entry.get("upstream_names", {}).get(file, file))


def in_data_folder(relative: str) -> Path | None:
    folder = os.environ.get("MEMTRIAL_DATA")
    return Path(folder, relative) if folder and Path(folder, relative).is_file() else None


def fetch(relative: str, url: str, sha256: str) -> Path:
    import pooch

    if path := in_data_folder(relative):
        if pooch.file_hash(str(path)) != sha256:
            raise MemtrialError(f"{path} is not the pinned file (SHA-256 {sha256}). Replace it with {url}")
        return path
    target = cache_folder() / "corpora" / relative
    pooch.get_logger().setLevel("WARNING")
    try:
        retrieve = partial(pooch.retrieve, url, f"sha256:{sha256}", fname=target.name, path=target.parent)
        return Path(downloading(url, retrieve, target.parent))
    except (OSError, ValueError) as error:
        raise MemtrialError(
            f"cannot download {url} ({first_line(error)}).\n"
            f"Save that file as {target}, or as {relative} in the folder that MEMTRIAL_DATA names."
        ) from error
