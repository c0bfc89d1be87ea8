"""What a run's figures depend on besides its settings: code, library versions and the machine."""

import hashlib
import os
import platform
import re
import sys
import sysconfig
from functools import cache
from importlib.metadata import PackageNotFoundError, requires, version
from pathlib import Path
from typing import Any

import memtrial.strategies
from memtrial.strategies.engine.registry import Blueprint, parse_spec


@cache
def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for name in sorted({"memtrial", *(re.split(r"[^\w.-]", line)[0] for line in requires("memtrial") or ())}):
        try:
            found[name] = version(name)
        except PackageNotFoundError:
            continue
    return found


def machine() -> dict[str, Any]:
    cpuinfo = Path("/proc/cpuinfo")
    described = cpuinfo.read_text() if cpuinfo.exists() else ""
    model = re.search(r"model name\s*: (.*)", described)
    return {
        "system": f"{platform.system()} {platform.machine()}",
        "processor": model[1] if model else platform.processor(),
        # Cloud machines share a name across generations, which differ in these.
        "features": " ".join(sorted(set(re.findall(r"\b(?:avx2|avx512_vnni|avx512_bf16|amx_bf16)\b", described)))),
        "cores": os.cpu_count(),
    }


@cache
def own_code() -> str:
    folders = {Path(__file__).parents[2], Path(memtrial.strategies.__file__).parent}
    return _hash_files({path for folder in folders for path in folder.rglob("*.py")})


def is_built_in(blueprint: Blueprint) -> bool:
    """Only then do the SPEC and the source settle what it does: other code may read a file or the environment."""
    return all(
        part.factory.__module__.partition(".")[0] == "memtrial" and ":" not in parse_spec(part.spec)[0]
        for part in blueprint.walk()
    )


def plugin_code(blueprint: Blueprint) -> str:
    """A digest of the third-party source behind a strategy: its package, or the modules loaded from beside it."""
    files: set[Path] = set()
    for part in blueprint.walk():
        top = sys.modules.get(part.factory.__module__.partition(".")[0])
        if top is None or top.__name__ == "memtrial":
            continue
        if not (homes := [Path(folder) for folder in getattr(top, "__path__", ())]):
            if not getattr(top, "__file__", None):
                # Defined in a notebook: there is no source to compare, so it matches no other process's.
                return os.urandom(16).hex()
            homes = [Path(str(top.__file__))]
        for home in homes:
            files.update(home.rglob("*.py") if home.is_dir() else [home])
            if not home.is_relative_to(sysconfig.get_path("purelib")):
                files.update(_loaded_from(home.parent))
    return _hash_files(files)


def _loaded_from(folder: Path) -> set[Path]:
    loaded = {name: vars(module).get("__file__") for name, module in list(sys.modules.items()) if module is not None}
    return {
        Path(file)
        for name, file in loaded.items()
        if isinstance(file, str) and file.startswith(str(folder / name.partition(".")[0]))
    }


def _hash_files(paths: set[Path]) -> str:
    digests = sorted(hashlib.sha256(path.read_bytes()).digest() for path in paths if path.is_file())
    return hashlib.sha256(b"".join(digests)).hexdigest()
