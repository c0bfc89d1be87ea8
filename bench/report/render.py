"""Tables in a terminal, as Markdown and as HTML. Cells are never read as markup, maths or control sequences."""

import re
from collections.abc import Iterable, Iterator

from jinja2 import Environment, PackageLoader, StrictUndefined
from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.padding import Padding
from rich.table import Table as RichTable
from rich.text import Text

from memtrial.schema.masking import masked
from memtrial.schema.table import Table

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_WIDTH_IN_A_FILE = 100
_NARROWEST_TEXT = 18
_MARKUP = re.compile(r"[\\`*\[\]<>|$~&#!]|(?<!\w)_|_(?!\w)")
_INVISIBLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
"""With those that reorder the text around them."""
_TEMPLATES = Environment(
    loader=PackageLoader("memtrial.report", "."),
    autoescape=True,
    undefined=StrictUndefined,
    # Markup is a plot or a macro's output, whose texts are masked already.
    finalize=lambda value: masked(value) if type(value) is str else value,
)


def safe_text(text: str, style: str = "") -> Text:
    return Text(_CONTROL.sub(lambda match: f"\\x{ord(match[0]):02x}", masked(text).replace("\r\n", "\n")), style)


def console(*, stderr: bool = False) -> Console:
    made = Console(stderr=stderr, highlight=False, force_jupyter=False)
    if not made.is_terminal:
        made.width = _WIDTH_IN_A_FILE
    return made


def print_tables(tables: Iterable[Table]) -> None:
    out = console()
    for table in tables:
        out.print()
        out.print(safe_text(table.title, "bold"))
        for number, grid in enumerate(_grids(table, out.width) if table.rows else ()):
            out.print(Padding(grid, (min(number, 1), 0, 0, 0), expand=False))
        for note in table.notes:
            out.print(safe_text(note, "dim"))


def _grids(table: Table, width: int) -> Iterator[RichTable]:
    """No figure is ever broken: columns that don't fit go on in another grid, beside the first column again."""
    least = [_least_width(table, index) for index in range(len(table.columns))]
    padding = int(sum(least) + 3 * len(least) <= width)
    panels = [[0]]
    for index in range(1, len(least)):
        if len(panels[-1]) > 1 and sum(least[i] + 1 + 2 * padding for i in (*panels[-1], index)) > width:
            panels.append([0])
        panels[-1].append(index)
    for panel in panels:
        grid = RichTable(box=box.SIMPLE_HEAD, show_edge=False, padding=(0, padding), pad_edge=False)
        for index in panel:
            text = index in table.text_columns
            fits = max(map(cell_len, _lines(table, index))) <= least[index]
            header = safe_text(table.columns[index])
            grid.add_column(header, justify="left" if text else "right", overflow="fold", no_wrap=fits)
        for row in table.rows:
            grid.add_row(*(safe_text(row[index]) for index in panel))
        yield grid


def _lines(table: Table, index: int) -> list[str]:
    return [*table.columns[index].split("\n"), *(row[index] for row in table.rows)]


def _least_width(table: Table, index: int) -> int:
    """Text may wrap, to a point; a figure may not."""
    widest = max(map(cell_len, _lines(table, index)))
    return min(widest, _NARROWEST_TEXT) if index in table.text_columns else widest


def escape(text: str) -> str:
    visible = _INVISIBLE.sub(lambda match: ascii(match[0])[1:-1], " ".join(masked(text).split()))
    escaped = _MARKUP.sub(r"\\\g<0>", visible)
    return re.sub(r"@(?=[A-Za-z])", "@<!---->", escaped)


def grid(table: Table) -> str:
    rule = ["---" if index in table.text_columns else "--:" for index in range(len(table.columns))]
    lines = [map(escape, table.columns), rule, *(map(escape, row) for row in table.rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def markdown(table: Table, heading: str = "###") -> str:
    title = f"{heading} {escape(table.title)}" if heading else f"**{escape(table.title)}**"
    return "\n\n".join(filter(None, [title, grid(table) if table.rows else "", *map(escape, table.notes)]))


def html(template: str, **values: object) -> str:
    return _TEMPLATES.get_template(template).render(values)
