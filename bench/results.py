"""A finished run, opened from its folder."""

from collections.abc import Iterator
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from memtrial.folder import manifest as manifest_file
from memtrial.folder.database import Database
from memtrial.folder.files import SUMMARY, read_versioned
from memtrial.folder.manifest import Manifest
from memtrial.output.run_tables import run_tables
from memtrial.output.terminal import print_tables
from memtrial.scoring.totals import Replayed, all_replayed, all_timings
from memtrial.strategies.core.errors import MemtrialError

if TYPE_CHECKING:
    from pandas import DataFrame


def read_manifest(folder: Path) -> Manifest:
    path = folder / manifest_file.FILE_NAME
    if not path.exists():
        raise MemtrialError(f"{folder} is not a run folder: it has no {path.name}")
    try:
        manifest = msgspec.convert(read_versioned(path), Manifest)
    except msgspec.ValidationError as error:
        raise MemtrialError(f"{path} is damaged: {error}") from None
    if manifest.status == "unfinished":
        raise MemtrialError(f"the run in {folder} is unfinished: repeat its command to resume it")
    return manifest


class Run:
    """A run's figures as tidy DataFrames. `strategy` is a row's name in all of them."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        self._manifest = read_manifest(self.folder)
        self._summary = read_versioned(self.folder / SUMMARY)

    def __repr__(self) -> str:
        return f"<Run of {len(self._manifest.arms)} strategies on {self._manifest.corpus.title}>"

    @property
    def failures(self) -> dict[str, str]:
        """For each strategy that raised or broke the contract: where, and why."""
        return {arm.name: arm.error for arm in self._manifest.arms if arm.error}

    def show(self) -> None:
        """Print the table of all strategies and the before/after table."""
        print_tables(run_tables(self._summary))

    @cached_property
    def summary(self) -> "DataFrame":
        """One row for each strategy, with `_low` and `_high` columns for the 95% intervals."""
        from memtrial.scoring.frames import summary_frame

        return summary_frame(self._summary)

    @cached_property
    def probes(self) -> "DataFrame":
        """One row for each strategy and probe."""
        from memtrial.scoring.frames import probes_frame

        return probes_frame(self._replayed())

    @cached_property
    def timings(self) -> "DataFrame":
        """One row for each timed request."""
        from memtrial.scoring.frames import timings_frame

        with closing(Database(self.folder)) as database:
            return timings_frame(all_timings(self._manifest, database))

    def _replayed(self) -> Iterator[Replayed]:
        with closing(Database(self.folder)) as database:
            yield from all_replayed(self._manifest, database)


def load(folder: str | Path) -> Run:
    """Open the run that `memtrial run --out folder` made."""
    return Run(folder)
