"""The rows of a CSV file or a workbook's sheets, whatever the separator and whatever stands above the header."""

import csv
from collections.abc import Iterator
from datetime import date, time
from itertools import islice
from pathlib import Path
from typing import TextIO

from memtrial.logs.columns import Columns, TableRow, plain_name
from memtrial.logs.json_records import Located
from memtrial.logs.limits import RECORD_CHARACTERS, BadRecord, BrokenFile, NotALog
from memtrial.strategies.errors import MemtrialError, first_line

_SEPARATORS = ",;\t|"
_LINES_ABOVE_A_HEADER = 50
_LONGEST_HEADER = 100_000


class NoHeader(BrokenFile):
    pass


def csv_records(file: TextIO, columns: Columns) -> Iterator[Located]:
    csv.field_size_limit(RECORD_CHARACTERS)
    above, separator, header = _find_header(file, columns)
    keys = columns.keys(header)
    _check_header(header, columns, f"line {above}")
    needed = max((header.index(keys[field]) for field in ("role", "text", "question") if field in keys), default=0) + 1
    rows = csv.reader(file, delimiter=separator, strict=True, skipinitialspace=True)
    while True:
        place = f"line {above + rows.line_num + 1}"
        try:
            cells = next(rows)
        except StopIteration:
            return
        except csv.Error as error:
            raise BrokenFile(f"{place}: a quote is not closed, or not doubled inside a quoted cell ({error})") from None
        if not "".join(cells).strip() or [cell.strip("\ufeff ") for cell in cells] == header:
            continue
        if len(cells) < needed or "".join(cells[len(header) :]).strip():
            yield place, BadRecord(f"{len(cells)} cells under a header of {len(header)}; is a {separator!r} unquoted?")
        else:
            yield place, TableRow(zip(header, cells + [""] * len(header), strict=False))


def _find_header(file: TextIO, columns: Columns) -> tuple[int, str, list[str]]:
    first = ""
    for number in range(1, _LINES_ABOVE_A_HEADER + 1):
        line = file.readline(_LONGEST_HEADER).strip("\ufeff\r\n")
        first = first or line
        for separator in _SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            names = [name.strip() for name in cells]
            if columns.is_header(names):
                return number, separator, names
    raise _no_header("line 1: neither JSON nor", first)


def _no_header(opening: str, first: str) -> NoHeader:
    if "traceid" in first.lower().replace("_", ""):
        return NoHeader(
            f"{opening} a table with a role and a text column. If it is a tracing tool's export, export it as JSON or "
            "JSONL. Otherwise name the columns with --column role=NAME --column text=NAME"
        )
    return NoHeader(
        f"{opening} a table with a role and a text column (it starts {first[:80]!r}). Name the columns with "
        "--column role=NAME --column text=NAME, or with --column question=NAME --column answer=NAME"
    )


def _check_header(header: list[str], columns: Columns, place: str) -> None:
    keys = columns.keys(header)
    if absent := [name for field, name in columns.chosen.items() if field not in keys]:
        raise BrokenFile(f"{place}: no column {absent[0]!r}; the header has {', '.join(header):.300}")
    if twice := [name for name in keys.values() if list(map(plain_name, header)).count(plain_name(name)) > 1]:
        raise BrokenFile(f"{place}: two columns are named {twice[0]!r}")


def sheets(path: Path, name: str, columns: Columns) -> Iterator[tuple[str, Iterator[Located]]]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        # A file object is recognised by content, and a path by its suffix.
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            for title in workbook.sheet_names:
                sheet = workbook.get_sheet_by_name(title)
                rows = ([_text(cell) for cell in row] for row in (sheet.iter_rows() if sheet.height else ()))
                own = name if len(workbook.sheet_names) == 1 else f"{name}/{title}"
                yield own, _sheet_records(own, enumerate(rows, 1), columns)
    except CalamineError as error:
        raise MemtrialError(f"cannot read {name} as a workbook: {first_line(error)}") from None


def _sheet_records(name: str, rows: Iterator[tuple[int, list[str]]], columns: Columns) -> Iterator[Located]:
    try:
        header = _sheet_header(rows, columns)
    except BrokenFile as error:
        raise (NotALog if isinstance(error, NoHeader) else MemtrialError)(f"{name}, {error}") from None
    for number, cells in rows:
        if "".join(cells).strip() and [cell.strip() for cell in cells] != header:
            yield f"row {number}", TableRow(zip(header, cells, strict=True))


def _sheet_header(rows: Iterator[tuple[int, list[str]]], columns: Columns) -> list[str]:
    first = ""
    for number, cells in islice(rows, _LINES_ABOVE_A_HEADER):
        names = [cell.strip() for cell in cells]
        first = first or ", ".join(filter(None, names))
        if columns.is_header(names):
            _check_header(names, columns, f"row {number}")
            return names
    raise _no_header("row 1: not", first)


def _text(cell: object) -> str:
    """The cell as a CSV file would have it. A workbook keeps every number as a float."""
    if isinstance(cell, date | time):
        return cell.isoformat()
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
