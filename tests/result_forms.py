"""A list of records in the forms that tools give."""

import csv
import io
import json
from collections.abc import Callable
from typing import Any

Rows = list[dict[str, Any]]
Form = Callable[[Rows], str]

NO_RESULTS = "No results."


def bare_list(rows: Rows) -> str:
    return json.dumps(rows, ensure_ascii=False)


def wrapped_object(rows: Rows) -> str:
    return json.dumps({"status": "ok", "data": {"results": rows}}, ensure_ascii=False)


def blocks(rows: Rows) -> str:
    return "\n\n".join("\n".join(f"{key}: {value}" for key, value in row.items()) for row in rows) or NO_RESULTS


def _grid(rows: Rows) -> list[list[str]]:
    names = list(dict.fromkeys(name for row in rows for name in row))
    return [names, *([str(row.get(name, "")) for name in names] for row in rows)]


def markdown(rows: Rows) -> str:
    header, *body = _grid(rows)
    lines = [" | ".join(cell.replace("|", "\\|") for cell in line) for line in (header, ["---"] * len(header), *body)]
    return "\n".join(f"| {line} |" for line in lines) if rows else NO_RESULTS


def comma_separated(rows: Rows) -> str:
    written = io.StringIO()
    csv.writer(written, lineterminator="\n").writerows(_grid(rows))
    return written.getvalue().rstrip("\n") if rows else NO_RESULTS


FORMS: dict[str, Form] = {
    "bare-list": bare_list,
    "wrapped-object": wrapped_object,
    "python-literal": repr,
    "key-value-blocks": blocks,
    "markdown": markdown,
    "csv": comma_separated,
}
