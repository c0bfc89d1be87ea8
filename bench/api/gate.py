"""The gate from Python."""

import warnings
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from memtrial.api.results import Run
from memtrial.decide.gate import Verdict, check_run, read_config
from memtrial.replay.folder.attempt import ATTEMPT
from memtrial.replay.folder.database import RECORDS, Database
from memtrial.replay.folder.files import SUMMARY, read_manifest, read_summary
from memtrial.replay.models.prices import Tariff
from memtrial.report.gate import describe, headline
from memtrial.running.retiming import time_again
from memtrial.schema.inert import inert
from memtrial.schema.masking import masked
from memtrial.schema.summary import Summary
from memtrial.scoring.summary import summarise
from memtrial.strategies.errors import MemtrialError

_FURTHER_ROUNDS = 4


def gate(path: Path, baseline: Path, config: Path | None) -> Verdict:
    folder = path.parent if path.name == SUMMARY else path
    run, accepted, rules = read_summary(path), read_summary(baseline), read_config(config)
    if (folder / ATTEMPT).exists():
        raise MemtrialError(f"the last run into {folder} failed or is unfinished: repeat it before the gate")
    price_alike = partial(_priced_as, accepted, run, folder)
    return check_run(run, accepted, rules, price_alike, partial(time_again, folder, rounds=_FURTHER_ROUNDS))


def _priced_as(baseline: Summary, run: Summary, folder: Path) -> Summary:
    same_rules = run.recorded is None or run.tariff.get("anchored") == baseline.tariff.get("anchored")
    if same_rules and _rates(run.tariff) == _rates(baseline.tariff):
        return run
    if not (folder / RECORDS).is_file():
        raise MemtrialError(
            f"cannot compare with the baseline: the prices differ, and {folder} has no {RECORDS} to price again. "
            "Give the gate the whole run folder, or renew the baseline."
        )
    Tariff.checked(baseline.tariff, "the baseline's tariff")
    with closing(Database(folder)) as database:
        return summarise(replace(read_manifest(folder), tariff=baseline.tariff), database)


def _rates(tariff: dict[str, Any]) -> dict[str, Any]:
    """A price's name, date and source don't change a bill, nor does a rate that it lacks."""
    return {
        key: _rates(value) if isinstance(value, dict) else value
        for key, value in tariff.items()
        if key not in ("name", "anchored", "dated", "source") and value not in (None, {})
    }


def assert_no_regression(run: Run | str | Path, baseline: str | Path, config: str | Path | None = None) -> None:
    """`memtrial gate` as one assertion. Where that exits with 2, this raises `MemtrialError`."""
    __tracebackhide__ = True
    verdict = gate(run.folder if isinstance(run, Run) else Path(run), Path(baseline), Path(config) if config else None)
    notable = [describe(check) for check in verdict.checks if check.outcome != "ok"]
    message = inert(masked("\n".join([headline(verdict), *notable])))
    if not verdict.passed:
        raise AssertionError(message)
    if notable:
        warnings.warn(message, stacklevel=2)
