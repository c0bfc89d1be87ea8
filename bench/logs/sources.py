"""From a path or a hub id to streams of records."""

# ruff: noqa: PTH100, PTH110, PTH112 (unlike pathlib, os.path answers in a locked folder, and can leave links as they are)

import io
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

from charset_normalizer.utils import identify_sig_or_bom

from memtrial.logs import archives, opencode_store
from memtrial.logs.checkpoints import holds_checkpoints, is_postgres, postgres_threads, sqlite_threads
from memtrial.logs.columns import Columns, TableRow
from memtrial.logs.formats.claude_code import lies_beside
from memtrial.logs.json_records import Located, json_records
from memtrial.logs.limits import BrokenFile, NotALog
from memtrial.logs.tables import NoHeader, csv_records, sheets
from memtrial.schema.settings import Settings
from memtrial.strategies.errors import MemtrialError, first_line
from memtrial.strategies.timeouts import downloading

_TEXT_SUFFIXES = (".json", ".jsonl", ".ndjson", ".traj", ".csv", ".tsv")
_DATA_SUFFIXES = (*_TEXT_SUFFIXES, ".parquet", ".gz", ".bz2", ".xz", ".zst", ".zip", ".tar", ".tgz", ".xlsx")
# UTF-16 has zero bytes too, but not five in a row.
_BINARY = re.compile(rb"\0{5}")
_JSON_START = re.compile(r'[\s\ufeff]*(\{|\[\s*([\[{\]"\d]|$))')


@dataclass(frozen=True)
class Source:
    name: str
    records: Iterator[Located]


def is_hub_id(corpus: str) -> bool:
    """A mistyped path must not become a request."""
    path = Path(corpus)
    looks_like = re.fullmatch(r"\w[\w.-]*/[\w.-]+", corpus) and path.suffix.lower() not in _DATA_SUFFIXES
    return bool(looks_like) and not path.parent.exists()


def sources(settings: Settings) -> Iterator[Source]:
    path = Path(settings.corpus)
    saved = any((path / name).is_file() for name in ("state.json", "dataset_dict.json")) and any(path.rglob("*.arrow"))
    if is_postgres(settings.corpus):
        yield Source(settings.corpus, postgres_threads(settings.corpus_url))
    elif saved or settings.format == "hf" or not path.exists():
        yield Source(settings.corpus, _dataset(settings, saved))
    elif path.is_dir():
        seen: set[Path] = set()
        for folder in filter(None, (path, archived_rollouts(path))):
            yield from _or_its_error(str(folder), _folder(folder, settings, seen))
    else:
        yield from _file_sources(path, settings)


def archived_rollouts(path: Path) -> Path | None:
    """Codex moves the rollouts that a user archives from `sessions` to a folder beside it."""
    live = Path(os.path.abspath(path))
    archived = live.parent / "archived_sessions"
    return archived if live.name == "sessions" and os.path.isdir(archived) else None


def _folder(path: Path, settings: Settings, seen: set[Path]) -> Iterator[Source]:
    """`seen` has the folders read so far, which links may lead to again."""
    if (real := path.resolve()) in seen:
        return
    seen.add(real)
    if opencode_store.is_storage(path):
        yield Source(str(path / "session"), opencode_store.stored_sessions(path))
        return
    for entry in sorted(path.iterdir(), key=_reading_order):
        yield from _or_its_error(str(entry), _entry(entry, settings, seen))


def _entry(entry: Path, settings: Settings, seen: set[Path]) -> Iterator[Source]:
    if entry.name.startswith("."):
        yield _passed_over(str(entry), "is hidden")
    elif entry.is_dir() and not entry.parent.resolve().is_relative_to(entry.resolve()):
        yield from _folder(entry, settings, seen)
    elif not entry.is_file():
        yield _passed_over(str(entry), "is no ordinary file, or a link to nothing or to a folder above it")
    elif lies_beside(os.path.relpath(entry, settings.corpus)):
        yield _passed_over(str(entry), "is no transcript")
    else:
        yield from _file_sources(entry, settings)


def _reading_order(entry: Path) -> tuple[bool, Path]:
    """A transcript comes before its sub-agents, which may repeat its calls. They lie in its folder or beside it."""
    transcript = entry.with_name(f"{entry.name}.jsonl")
    return entry.match("agent-*.jsonl"), transcript / entry.name if os.path.exists(transcript) else entry


def _or_its_error(name: str, found: Iterator[Source]) -> Iterator[Source]:
    """A member that can't be opened fails when it is read, so that the members after it are still found."""
    try:
        with archives.reading(name):
            yield from found
    except MemtrialError as error:
        yield _failing(name, error)


def _file_sources(path: Path, settings: Settings, name: str = "", depth: int = 0) -> Iterator[Source]:
    """`name` is what the user knows a member by, where `path` is its temporary copy."""
    name = name or str(path)
    if depth > archives.DEPTH:
        raise MemtrialError(f"{name} is packed more than {archives.DEPTH} times over, which is the limit")
    columns = Columns(settings.columns, settings.messages)
    with archives.reading(name):
        kind = archives.kind_of(lambda: path.open("rb"))
        if kind == "parquet" or (settings.format == "parquet" and kind is None):
            yield Source(name, _parquet(path, name))
        elif kind == "a SQLite database" and holds_checkpoints(path):
            yield Source(name, sqlite_threads(path))
        elif kind == "a SQLite database" and opencode_store.is_database(path):
            yield Source(name, opencode_store.database_sessions(path))
        elif kind is None:
            yield Source(name, _text(name, lambda: path.open("rb"), settings))
        elif name.lower().endswith(".xls") or (kind == "zip" and archives.is_workbook(path)):
            yield from (Source(*sheet) for sheet in sheets(path, name, columns))
        elif kind in ("zip", "tar"):
            yield from _archive(path, kind, name, settings, depth)
        elif kind in archives.DECOMPRESSORS:
            open_bytes = partial(archives.DECOMPRESSORS[kind], path)
            # Text is read twice from its start, and a zstd stream can't go back.
            if kind != "zstd" and archives.kind_of(open_bytes) is None:
                yield Source(name, _text(name, open_bytes, settings))
            else:
                yield from _unpacked(open_bytes, settings, name, depth)
        else:
            yield _passed_over(name, f"is {kind}, and no log that memtrial reads: export its messages as JSON or CSV")


def _archive(path: Path, kind: str, name: str, settings: Settings, depth: int) -> Iterator[Source]:
    for member, open_bytes in archives.members(path, kind, name):
        if open_bytes is None or Path(member).name.startswith("."):
            yield _passed_over(f"{name}/{member}", "is hidden, or no ordinary file")
        else:
            yield from _or_its_error(f"{name}/{member}", _unpacked(open_bytes, settings, f"{name}/{member}", depth))


def _unpacked(open_bytes: archives.Opener, settings: Settings, name: str, depth: int) -> Iterator[Source]:
    with archives.unpacked(open_bytes) as copy:
        yield from _file_sources(copy, settings, name, depth + 1)


def _passed_over(name: str, cause: str) -> Source:
    return _failing(name, NotALog(f"{name} {cause}"))


def _failing(name: str, error: MemtrialError) -> Source:
    def fail() -> Iterator[Located]:
        yield from ()
        raise error

    return Source(name, fail())


def _text(name: str, open_bytes: Callable[[], IO[bytes]], settings: Settings) -> Iterator[Located]:
    start, marked = b"", None
    try:
        with open_bytes() as binary:
            marked, _ = identify_sig_or_bom(start := binary.read(4096))
        # A line of JSON that is cut inside a character spoils only itself.
        errors = "strict" if _BINARY.search(start) else "surrogateescape"
        with io.TextIOWrapper(open_bytes(), marked or settings.encoding, errors) as file:
            head = file.read(4096)
            file.seek(0)
            if "\0" in head[:8]:
                raise UnicodeError
            is_json = _JSON_START.match(head) or name.lower().endswith((".jsonl", ".json", ".traj"))
            if settings.format in ("csv", "tsv") or not (is_json or settings.format):
                file.reconfigure(errors="strict")
                yield from csv_records(file, Columns(settings.columns, settings.messages))
            else:
                yield from json_records(file)
    except UnicodeError:
        if _BINARY.search(start) and not settings.encoding.lower().startswith("utf-32"):
            raise NotALog(f"{name} is a binary file, and no log that memtrial reads") from None
        cause = f"is not {settings.encoding} text: name its encoding, as in --encoding gb18030, cp1252 or utf-16"
        if marked:
            cause = f"starts with the byte-order mark of {marked.replace('_', '-')}, but is cut off or mixes encodings"
        raise (MemtrialError if name.lower().endswith(_DATA_SUFFIXES) else NotALog)(f"{name} {cause}") from None
    except BrokenFile as error:
        kind = NotALog if isinstance(error, NoHeader) else MemtrialError
        raise kind(f"{name}, {error}") from None
    except archives.READ_ERRORS as error:
        raise MemtrialError(f"cannot read {name}: {first_line(error)}") from None


def _parquet(path: Path, name: str) -> Iterator[Located]:
    import pyarrow
    from pyarrow import parquet

    try:
        with parquet.ParquetFile(path) as file:
            yield from _numbered(row for batch in file.iter_batches(256) for row in batch.to_pylist())
    except (pyarrow.ArrowException, OSError) as error:
        raise MemtrialError(f"cannot read {name} as Parquet: {first_line(error)}") from None


def _dataset(settings: Settings, saved: bool) -> Iterator[Located]:
    import datasets

    name = settings.corpus
    try:
        if saved:
            splits = datasets.load_from_disk(name)
        else:
            splits = downloading(f"the dataset {name}", lambda: datasets.load_dataset(name, streaming=True))
        if isinstance(splits, dict):
            if (split := settings.split or (next(iter(splits)) if len(splits) == 1 else None)) not in splits:
                raise MemtrialError(f"{name} has the splits {', '.join(splits)}: choose one with --split")
            splits = splits[split]
        yield from _numbered(splits)
    except MemtrialError:
        raise
    except Exception as error:
        raise MemtrialError(f"cannot load {name!r} as a Hugging Face dataset ({first_line(error)})") from error


def _numbered(rows: Any) -> Iterator[Located]:
    return ((f"row {number}", TableRow(row)) for number, row in enumerate(rows, 1))
