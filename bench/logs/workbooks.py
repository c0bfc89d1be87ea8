"""The sheets of an Excel or OpenDocument workbook, each as a table."""

from collections.abc import Iterator
from datetime import date, time
from itertools import islice
from pathlib import Path

from memtrial.logs.columns import Columns, TableRow
from memtrial.logs.csv_records import LINES_ABOVE_A_HEADER, NoHeader, check_header, no_header
from memtrial.logs.json_records import BrokenFile, Located
from memtrial.logs.limits import NotALog
from memtrial.strategies.errors import MemtrialError, first_line


def sheets(path: Path, name: str, columns: Columns) -> Iterator[tuple[str, Iterator[Located]]]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        # A file object is recognised by content, and a path by its suffix.
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            for title in workbook.sheet_names:
                sheet = workbook.get_sheet_by_name(title)
                rows = ([_text(cell) for cell in row] for row in (sheet.iter_rows() if sheet.height else ()))
                own = name if len(workbook.sheet_names) == 1 else f"{name}/{title}"
                yield own, _records(own, enumerate(rows, 1), columns)
    except CalamineError as error:
        raise MemtrialError(f"cannot read {name} as a workbook: {first_line(error)}") from None


def _records(name: str, rows: Iterator[tuple[int, list[str]]], columns: Columns) -> Iterator[Located]:
    try:
        header = _header(rows, columns)
    except BrokenFile as error:
        raise (NotALog if isinstance(error, NoHeader) else MemtrialError)(f"{name}, {error}") from None
    for number, cells in rows:
        if "".join(cells).strip() and [cell.strip() for cell in cells] != header:
            yield f"row {number}", TableRow(zip(header, cells, strict=True))


def _header(rows: Iterator[tuple[int, list[str]]], columns: Columns) -> list[str]:
    first = ""
    for number, cells in islice(rows, LINES_ABOVE_A_HEADER):
        names = [cell.strip() for cell in cells]
        first = first or ", ".join(filter(None, names))
        if columns.is_header(names):
            check_header(names, columns, f"row {number}")
            return names
    raise no_header("row 1: not", first)


def _text(cell: object) -> str:
    """The cell as a CSV file would have it. A workbook keeps every number as a float."""
    if isinstance(cell, date | time):
        return cell.isoformat()
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
