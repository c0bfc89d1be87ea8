"""Tables in a terminal. Cells are never read as markup or as control sequences."""

import re
from collections.abc import Iterable

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from memtrial.output.table import Table

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_WIDTH_IN_A_FILE = 140


def plain(text: str, style: str = "") -> Text:
    return Text(_CONTROL.sub(lambda match: f"\\x{ord(match[0]):02x}", text.replace("\r\n", "\n")), style)


def console(*, stderr: bool = False) -> Console:
    made = Console(stderr=stderr, highlight=False, force_jupyter=False)
    if not made.is_terminal:
        made.width = _WIDTH_IN_A_FILE
    return made


def print_tables(tables: Iterable[Table]) -> None:
    out = console()
    for table in tables:
        grid = RichTable(box=box.SIMPLE_HEAD, show_edge=False, padding=(0, int(out.width >= 110)), pad_edge=False)
        for index, column in enumerate(table.columns):
            grid.add_column(plain(column), justify="left" if index in table.text_columns else "right", overflow="fold")
        for row in table.rows:
            grid.add_row(*map(plain, row))
        out.print()
        out.print(plain(table.title, "bold"))
        if table.rows:
            out.print(grid)
        for note in table.notes:
            out.print(plain(note, "dim"), soft_wrap=not out.is_terminal)
