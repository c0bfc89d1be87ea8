"""The rows of a CSV or TSV file, whatever its separator and whatever stands above its header."""

import csv
from collections.abc import Iterator
from typing import TextIO

from memtrial.logs.columns import Columns, TableRow, plain_name
from memtrial.logs.json_records import BrokenFile, Located
from memtrial.logs.limits import RECORD_CHARACTERS, BadRecord

_SEPARATORS = ",;\t|"
LINES_ABOVE_A_HEADER = 50
_LONGEST_HEADER = 100_000


class NoHeader(BrokenFile):
    pass


def csv_records(file: TextIO, columns: Columns) -> Iterator[Located]:
    csv.field_size_limit(RECORD_CHARACTERS)
    above, separator, header = _find_header(file, columns)
    keys = columns.keys(header)
    check_header(header, columns, f"line {above}")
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
    for number in range(1, LINES_ABOVE_A_HEADER + 1):
        line = file.readline(_LONGEST_HEADER).strip("\ufeff\r\n")
        first = first or line
        for separator in _SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            names = [name.strip() for name in cells]
            if columns.is_header(names):
                return number, separator, names
    raise no_header("line 1: neither JSON nor", first)


def no_header(opening: str, first: str) -> NoHeader:
    if "traceid" in first.lower().replace("_", ""):
        return NoHeader(
            f"{opening} a table with a role and a text column. If it is a tracing tool's export, export it as JSON or "
            "JSONL. Otherwise name the columns with --column role=NAME --column text=NAME"
        )
    return NoHeader(
        f"{opening} a table with a role and a text column (it starts {first[:80]!r}). Name the columns with "
        "--column role=NAME --column text=NAME, or with --column question=NAME --column answer=NAME"
    )


def check_header(header: list[str], columns: Columns, place: str) -> None:
    keys = columns.keys(header)
    if absent := [name for field, name in columns.chosen.items() if field not in keys]:
        raise BrokenFile(f"{place}: no column {absent[0]!r}; the header has {', '.join(header):.300}")
    if twice := [name for name in keys.values() if list(map(plain_name, header)).count(plain_name(name)) > 1]:
        raise BrokenFile(f"{place}: two columns are named {twice[0]!r}")
