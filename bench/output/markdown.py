"""Tables as GitHub-flavoured Markdown. Cells are never read as markup, maths or mentions, and keys are masked."""

import re

from memtrial.schema.masking import masked
from memtrial.schema.table import Table

_MARKUP = re.compile(r"[\\`*\[\]<>|$~&#!]|(?<!\w)_|_(?!\w)")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
"""With those that reorder the text around them."""


def escape(text: str) -> str:
    visible = _CONTROL.sub(lambda match: ascii(match[0])[1:-1], " ".join(masked(text).split()))
    escaped = _MARKUP.sub(r"\\\g<0>", visible)
    return re.sub(r"@(?=[A-Za-z])", "@<!---->", escaped)


def grid(table: Table) -> str:
    rule = ["---" if index in table.text_columns else "--:" for index in range(len(table.columns))]
    lines = [map(escape, table.columns), rule, *(map(escape, row) for row in table.rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def markdown(table: Table, heading: str = "###") -> str:
    title = f"{heading} {escape(table.title)}" if heading else f"**{escape(table.title)}**"
    return "\n\n".join(filter(None, [title, grid(table) if table.rows else "", *map(escape, table.notes)]))
