"""Tables in a terminal, as Markdown and as HTML. Cells are never read as markup, maths or control sequences."""

import re
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.padding import Padding
from rich.table import Table as RichTable
from rich.text import Text

from memtrial.schema.inert import InertStream
from memtrial.schema.masking import masked
from memtrial.schema.table import Table

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_WIDTH_IN_A_FILE = 100
_NARROWEST_TEXT = 18
_WIDTH_IN_A_PAGE = 104
"""Characters of a table's font, on a page of 800 pixels."""
_SPEC_BREAK = re.compile(r"(?<=[:,/])(?=[^\d\s/])")
"""Where a SPEC or a path may go on to the next line."""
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
    stream: Any = InertStream(sys.stderr if stderr else sys.stdout)
    made = Console(file=stream, highlight=False, force_jupyter=False)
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
    least = [_least_width(table, index) for index in range(len(table.columns))]
    padding = int(sum(least) + 3 * len(least) <= width)
    spaced = [cells + 1 + 2 * padding for cells in least]
    for panel in _panels(spaced, width):
        room = least[0] + max(0, width - sum(spaced[index] for index in panel))
        grid = RichTable(box=box.SIMPLE_HEAD, show_edge=False, padding=(0, padding), pad_edge=False)
        for index in panel:
            text = index in table.text_columns
            fits = max(map(cell_len, _lines(table, index))) <= least[index]
            header = safe_text(table.columns[index])
            grid.add_column(header, justify="left" if text else "right", overflow="fold", no_wrap=fits)
        for row in table.rows:
            grid.add_row(safe_text(_folded(row[0], room)), *(safe_text(row[index]) for index in panel[1:]))
        yield grid


def _panels(widths: list[int], width: int) -> list[list[int]]:
    """No figure is ever broken: columns that don't fit go on in another grid, beside the first column again."""
    panels = [[0]]
    for index in range(1, len(widths)):
        if len(panels[-1]) > 1 and sum(widths[i] for i in (*panels[-1], index)) > width:
            panels.append([0])
        panels[-1].append(index)
    return panels


def _folded(text: str, room: int) -> str:
    """A SPEC that is too long breaks between its parameters. Text with spaces is left to wrap at them."""
    if " " in text.partition(" @")[0]:
        return text
    lines = [""]
    for piece in _SPEC_BREAK.split(masked(text)):
        if lines[-1] and cell_len(lines[-1] + piece) > room:
            lines.append("")
        lines[-1] += piece
    return "\n".join(lines)


def _page_panels(table: Table) -> list[Table]:
    """In a page, every cell may wrap at its spaces and hyphens. The first column keeps room for a SPEC."""
    indexes = range(len(table.columns))
    words = (re.split(r"[\s-]", " ".join(_lines(table, index))) for index in indexes[1:])
    widths = [1 + _NARROWEST_TEXT, *(1 + min(max(map(cell_len, own)), _NARROWEST_TEXT) for own in words)]
    # Of the ways to split it into the fewest grids, the narrowest is the most even.
    panels = min((_panels(widths, width) for width in range(_WIDTH_IN_A_PAGE // 2, _WIDTH_IN_A_PAGE + 1)), key=len)
    return [table.without(*(set(indexes) - set(panel))) for panel in panels]


def _breakable(text: str) -> Markup:
    text = masked(text)
    return Markup("<wbr>").join(_SPEC_BREAK.split(text) if len(text) > _NARROWEST_TEXT else [text])


_TEMPLATES.filters |= {"panels": _page_panels, "breakable": _breakable}


def _lines(table: Table, index: int) -> list[str]:
    return [*table.columns[index].split("\n"), *(row[index] for row in table.rows)]


def _least_width(table: Table, index: int) -> int:
    """Text may wrap, to a point; a figure may not."""
    widest = max(map(cell_len, _lines(table, index)))
    return min(widest, _NARROWEST_TEXT) if index in table.text_columns else widest


def visible(text: str) -> str:
    """One masked line, with its control characters spelled out."""
    return _INVISIBLE.sub(lambda match: ascii(match[0])[1:-1], " ".join(masked(text).split()))


def escape(text: str) -> str:
    escaped = _MARKUP.sub(r"\\\g<0>", visible(text))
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
