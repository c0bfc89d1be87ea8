"""`search.json`: every configuration that `tune` tried, with what it measured."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from memtrial.replay.folder.files import SCHEMA, read_versioned
from memtrial.replay.folder.ownership import json_with, refuse_foreign, write_files
from memtrial.schema.masking import masked
from memtrial.schema.row import Row
from memtrial.strategies.errors import MemtrialError

FILE_NAME = "search.json"


class Trial(msgspec.Struct, frozen=True):
    """A configuration in the last round that it reached, so on the search half or a part of it."""

    strategy: str
    budget: int | None
    dialogues: int
    probes: int
    evidence_recall: float | None
    bill: float | None
    """For 1,000 requests, as `Row.bill`."""
    bill_change: float | None
    """Against the whole history on the same probes. Unlike `bill`, it is comparable between rounds."""
    repair_calls: float | None
    error: str | None
    stale_prompts: float | None = None

    @classmethod
    def of(cls, row: Row, budget: int | None, dialogues: int) -> "Trial":
        figures = (row.evidence_recall, row.bill, row.bill_change, row.repair_calls)
        error = row.error and masked(row.error)
        return cls(masked(row.strategy), budget, dialogues, row.probes, *figures, error, row.stale_prompts)


def check_folder(folder: Path) -> None:
    refuse_foreign([folder / FILE_NAME], json_with("trials"))


def write_trials(folder: Path, trials: Sequence[Trial]) -> None:
    content = msgspec.json.format(msgspec.json.encode({"schema": SCHEMA, "trials": trials}), indent=1)
    write_files(folder, {folder / FILE_NAME: content + b"\n"})


def read_trials(folder: Path) -> list[Trial]:
    """They describe the folder's run only if its summary has a decision. An earlier version stored none."""
    if not (path := folder / FILE_NAME).is_file():
        return []
    try:
        return msgspec.convert(read_versioned(path).get("trials"), list[Trial])
    except msgspec.ValidationError as error:
        raise MemtrialError(f"{path} is damaged: {error}") from None
