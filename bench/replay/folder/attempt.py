"""Where a run writes until it ends. Beside an earlier run that is a folder of its own, so a failure costs nothing."""

import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from filelock import FileLock, Timeout

from memtrial.replay.folder.database import RECORDS, REPLIES, Database
from memtrial.replay.folder.files import SUMMARY, disk_errors, read_versioned, write_json
from memtrial.replay.folder.ownership import LABELLED, derived_files, is_database, json_with, refuse_foreign, set_aside
from memtrial.schema.manifest import FILE_NAME as MANIFEST
from memtrial.schema.manifest import Manifest
from memtrial.strategies.errors import MemtrialError

ATTEMPT = ".memtrial-attempt"
"""While it exists, the run beside it is not the last one that was asked for."""
_is_manifest = json_with("arms", "corpus", "sizes_series")
_PRIVATE = [
    f"{RECORDS}*",
    f"{REPLIES}*",
    LABELLED,
    *(f"{n}.{kind}" for n in ("probes", "answers") for kind in ("csv", "parquet")),
]
_DATABASE = [f"{RECORDS}{journal}" for journal in ("", "-wal", "-shm", "-journal")]


@dataclass(frozen=True)
class Attempt:
    home: Path
    earlier: str
    """The status of the run that `home` holds; "unfinished" if it holds none."""

    @property
    def folder(self) -> Path:
        return self.home if self.earlier == "unfinished" else self.home / ATTEMPT

    def begin(self, manifest: Manifest) -> None:
        """All is checked: from here on `folder` holds this run."""
        write_json(self.folder / MANIFEST, replace(manifest, status="unfinished"))
        (self.folder / SUMMARY).unlink(missing_ok=True)
        set_aside(self.home, derived_files(self.folder))

    def end(self, manifest: Manifest) -> Path:
        """Once the database is closed. Returns the folder that holds this run."""
        write_json(self.folder / MANIFEST, manifest)
        if self.earlier == "finished" and manifest.status != "finished":
            return self.folder
        if self.folder != self.home:
            self._take_the_place(manifest)
        shutil.rmtree(self.home / ATTEMPT, ignore_errors=True)
        return self.home

    def _take_the_place(self, manifest: Manifest) -> None:
        """A kill among these steps leaves an unfinished run, never a mixture of two."""
        if _figures(self.home) != _figures(self.folder):
            own = map(self.home.joinpath, (SUMMARY, *_DATABASE, MANIFEST))
            set_aside(self.home, [*derived_files(self.home), *own])
        write_json(self.home / MANIFEST, replace(manifest, status="unfinished"))
        for name in _DATABASE:
            (self.home / name).unlink(missing_ok=True)
        for name in (RECORDS, SUMMARY, MANIFEST):
            (self.folder / name).replace(self.home / name)


def _figures(folder: Path) -> dict[str, object] | None:
    """A run that repeats these has nothing to keep of the one before."""
    return {**read_versioned(folder / SUMMARY), "started": None} if (folder / SUMMARY).exists() else None


@disk_errors()
def announce_run(home: Path) -> None:
    """Before anything can fail, so that the gate never takes the folder's earlier run for this one."""
    if _is_manifest(home / MANIFEST):
        try:
            (home / ATTEMPT).mkdir(exist_ok=True)
        except PermissionError as error:
            raise MemtrialError(f"cannot write to {home}: {error.strerror}") from None


def check_folder(home: Path) -> None:
    refuse_foreign([home / MANIFEST], _is_manifest)
    refuse_foreign([home / RECORDS, home / REPLIES], is_database)
    # A summary with no manifest beside it is someone's baseline.
    refuse_foreign([home / SUMMARY], lambda path: (home / MANIFEST).exists() and json_with("rows", "corpus")(path))


@contextmanager
def open_attempt(home: Path, *, fresh: bool) -> Iterator[Attempt]:
    # Before the lock, so that a refused folder gains no file.
    check_folder(home)
    announce_run(home)
    with disk_errors(), _locked(home):
        _keep_out_of_git(home)
        earlier = read_versioned(home / MANIFEST).get("status") if (home / MANIFEST).exists() else None
        attempt = Attempt(home, earlier or "unfinished")
        if attempt.folder != home:
            _prepare_own_folder(attempt, fresh=fresh)
        yield attempt


def _keep_out_of_git(home: Path) -> None:
    """The files that hold the log's text. Lines that the folder's `.gitignore` has already stay."""
    path = home / ".gitignore"
    held = path.read_bytes() if path.exists() else b""
    if missing := [pattern for pattern in _PRIVATE if pattern.encode() not in held.splitlines()]:
        with path.open("ab") as file:
            file.write(b"\n" * (held[-1:] not in b"\n") + "".join(f"{line}\n" for line in missing).encode())


def _prepare_own_folder(attempt: Attempt, *, fresh: bool) -> None:
    """An attempt that has begun is resumed. A new one starts from the earlier run's records."""
    if (attempt.folder / MANIFEST).exists():
        return
    shutil.rmtree(attempt.folder, ignore_errors=True)
    attempt.folder.mkdir()
    if (attempt.home / RECORDS).exists():
        with closing(Database(attempt.home)) as earlier:
            if not fresh:
                earlier.copy_to(attempt.folder)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    # Locking empties the file.
    refuse_foreign([folder / ".lock"], lambda path: not path.stat().st_size)
    lock = FileLock(folder / ".lock", timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise MemtrialError(f"another run is writing to {folder}: wait for it, or choose another --out") from None
    except OSError as error:
        raise MemtrialError(f"cannot write to {folder}: {error.strerror}") from None
    try:
        yield
    finally:
        lock.release()
