"""Compressed files and archives, known by their first bytes, and their members as temporary files."""

import bz2
import gzip
import lzma
import re
import shutil
import sqlite3
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

from memtrial.strategies.errors import MemtrialError, first_line

Opener = Callable[[], IO[bytes]]

READ_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError)
DEPTH = 8
"""Of archives inside archives."""

_SIGNATURES = {
    "gzip": rb"\x1f\x8b",
    "bzip2": rb"BZh\d(1AY&SY|\x17rE8P)",
    "xz": rb"\xfd7zXZ\x00",
    "zstd": rb"\x28\xb5\x2f\xfd",
    "zip": rb"PK(\x03\x04|\x05\x06)",
    "tar": rb".{257}ustar(\x00|  \x00)",
    "parquet": rb"PAR1",
    "a SQLite database": rb"SQLite format 3\x00",
    "an Office file of before 2007, or one with a password": rb"\xd0\xcf\x11\xe0",
    "a PDF file": rb"%PDF-",
    "an image": rb"\x89PNG|\xff\xd8\xff|GIF8[79]a",
    "a 7z or RAR archive": rb"7z\xbc\xaf|Rar!\x1a",
    "a Python pickle": rb"\x80[\x02-\x05]",
}
_WORKBOOK_MEMBERS = frozenset({"xl/workbook.xml", "xl/workbook.bin"})


def _open_zstd(path: Path) -> Any:
    import pyarrow

    return pyarrow.CompressedInputStream(str(path), "zstd")


DECOMPRESSORS: dict[str, Callable[[Path], Any]] = {
    "gzip": gzip.open,
    "bzip2": bz2.open,
    "xz": lzma.open,
    "zstd": _open_zstd,
}


@contextmanager
def reading(name: str) -> Iterator[None]:
    try:
        yield
    except READ_ERRORS as error:
        raise MemtrialError(f"cannot read {name}: {first_line(error)}") from None


def kind_of(open_bytes: Opener) -> str | None:
    """None for what may be text."""
    with open_bytes() as file:
        head = file.read(512)
    return next((kind for kind, start in _SIGNATURES.items() if re.match(start, head, re.DOTALL)), None)


def is_workbook(path: Path) -> bool:
    with zipfile.ZipFile(path) as archive:
        names = set(archive.namelist())
        is_open_document = "mimetype" in names and archive.read("mimetype").endswith(b".spreadsheet")
        return is_open_document or bool(names & _WORKBOOK_MEMBERS)


def members(path: Path, kind: str, name: str) -> Iterator[tuple[str, Opener | None]]:
    """Each member's name, and how to open it unless it is a link or a device."""
    if kind == "zip":
        with zipfile.ZipFile(path) as archive:
            for entry in sorted(archive.infolist(), key=lambda entry: entry.filename):
                if not entry.is_dir():
                    yield entry.filename, partial(_open_zipped, archive, entry, name)
    else:
        with tarfile.open(path) as tar:
            for member in sorted(tar, key=lambda member: member.name):
                extract: Any = partial(tar.extractfile, member)
                if not member.isdir():
                    yield member.name.removeprefix("./"), extract if member.isfile() else None


def _open_zipped(archive: zipfile.ZipFile, entry: zipfile.ZipInfo, name: str) -> IO[bytes]:
    try:
        return archive.open(entry)
    except RuntimeError:
        cause = "it has a password" if entry.flag_bits & 1 else "its compression is not supported"
        raise MemtrialError(f"cannot read {name}/{entry.filename}: {cause}; unpack it first") from None


@contextmanager
def unpacked(open_bytes: Opener) -> Iterator[Path]:
    """A member's own name is never used as a path."""
    with TemporaryDirectory(prefix="memtrial-") as folder:
        path = Path(folder, "member")
        with open_bytes() as packed, path.open("wb") as file:
            shutil.copyfileobj(packed, file)
        yield path


def read_only(path: Path) -> sqlite3.Connection:
    # Unless it is told that nothing changes, SQLite creates a write-ahead log beside the file.
    mode = "mode=ro" if Path(f"{path.resolve()}-wal").exists() else "immutable=1"
    return sqlite3.connect(f"{path.resolve().as_uri()}?{mode}", uri=True, check_same_thread=False)
