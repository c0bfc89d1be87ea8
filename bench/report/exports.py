"""Tidy frames as CSV or Parquet files."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from memtrial.replay.folder.ownership import is_export, refuse_foreign, write_files
from memtrial.strategies.errors import MemtrialError


def export_frames(frames: Mapping[str, pd.DataFrame], folder: Path, file_format: str) -> list[Path]:
    if file_format not in ("csv", "parquet"):
        raise MemtrialError(f"no export format {file_format!r}: choose csv or parquet")
    paths = [folder / f"{name}.{file_format}" for name in frames]
    refuse_foreign(paths, is_export)
    write_files(
        folder, {path: _encoded(frame, file_format) for path, frame in zip(paths, frames.values(), strict=True)}
    )
    return paths


def _encoded(frame: pd.DataFrame, file_format: str) -> bytes:
    if file_format == "parquet":
        return frame.to_parquet(index=False)
    # Excel needs the BOM to read Chinese.
    return frame.map(_never_a_formula).to_csv(index=False).encode("utf-8-sig")


def _never_a_formula(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell
