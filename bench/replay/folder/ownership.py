"""Telling memtrial's files from other people's, by what they hold. Its own are set aside, never deleted."""

import json
import re
import sqlite3
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from itertools import count
from pathlib import Path

from memtrial.replay.folder.files import disk_errors, write_whole
from memtrial.strategies.errors import MemtrialError

EARLIER = "earlier"
LABELLED = "labelled.jsonl"
_EXPORTS = [f"{name}.{kind}" for name in ("summary", "probes", "timings", "answers") for kind in ("csv", "parquet")]
_EXPORT_COLUMNS = ({"strategy", "spec", "synthetic"}, {"strategy", "dialogue", "probe"})
_REPORT_TITLE = "Memory strategies on "
_PLOT_LINK = re.compile(r"^!\[.*\]\((plots/[\w-]+\.svg)\)$", re.MULTILINE)


def refuse_foreign(paths: Iterable[Path], is_own: Callable[[Path], bool]) -> None:
    for path in paths:
        if (path.exists() or path.is_symlink()) and not (path.is_file() and is_own(path)):
            raise MemtrialError(f"{path} was not written by memtrial, or is damaged: move it, or write elsewhere")


def json_with(*keys: str) -> Callable[[Path], bool]:
    def is_own(path: Path) -> bool:
        try:
            value = json.loads(path.read_bytes())
        except (OSError, ValueError, RecursionError):
            return False
        return isinstance(value, dict) and all(key in value for key in ("schema", *keys))

    return is_own


def is_database(path: Path) -> bool:
    """One with no table counts, as a run that is killed at its start leaves it so."""
    try:
        with disk_errors(), closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=rw", uri=True, timeout=60)) as sql:
            tables = {name for (name,) in sql.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
            columns = [row[1] for row in sql.execute("PRAGMA table_info(cases)")]
    except sqlite3.Error:
        return False
    return not tables or (tables <= {"cases", "records"} and columns == ["id", "digest", "probes", "data"])


def is_export(path: Path) -> bool:
    if path.suffix == ".parquet":
        import pandas as pd

        try:
            columns = set(pd.read_parquet(path).columns)
        except (OSError, ValueError):
            return False
    else:
        columns = set(_start(path).partition("\n")[0].strip().split(","))
    return any(expected <= columns for expected in _EXPORT_COLUMNS)


def report_files(folder: Path) -> list[Path]:
    """The report's plots and pages. The plots are known by the links of report.md, so it comes last."""
    page, text, found = folder / "report.html", folder / "report.md", []
    if page.is_file() and "<title>memtrial: " in _start(page):
        found.append(page)
    if text.is_file() and _start(text).startswith(f"# {_REPORT_TITLE}"):
        links = _PLOT_LINK.findall(text.read_text(encoding="utf-8", errors="replace"))
        found += [*(folder / link for link in links), text]
    return found


def derived_files(folder: Path) -> list[Path]:
    """The report and the exports, which belong with the run that they describe."""
    exports = [path for path in map(folder.joinpath, _EXPORTS) if path.is_file() and is_export(path)]
    return [*report_files(folder), *exports]


def set_aside(folder: Path, paths: Iterable[Path]) -> None:
    """Move those of the folder's files that exist into the next free `earlier/N`."""
    kept = next(place for number in count(1) if not (place := folder / EARLIER / str(number)).exists())
    for path in filter(Path.is_file, paths):
        target = kept / path.relative_to(folder)
        target.parent.mkdir(parents=True, exist_ok=True)
        path.rename(target)


@disk_errors()
def write_files(
    folder: Path, contents: Mapping[Path, bytes], earlier: Iterable[Path] = (), *, private: bool = False
) -> None:
    """If that changes a file, all are set aside first, with the `earlier` ones that belong with them."""
    existing = [path for path in dict.fromkeys([*earlier, *contents]) if path.is_file()]
    if any(path.read_bytes() != contents.get(path) for path in existing):
        set_aside(folder, existing)
    for path, content in contents.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, content, private=private)


def _start(path: Path) -> str:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(8192)
