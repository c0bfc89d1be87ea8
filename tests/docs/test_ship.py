"""The first example of docs/ship.md runs, and prints what the page shows."""

import re
from pathlib import Path


def test_the_first_example_prints_what_the_page_shows(capsys):
    page = (Path(__file__).parents[2] / "docs/ship.md").read_text(encoding="utf-8")
    code, shown = re.search(r"```python\n(.*?)```\s+```text\n(.*?)```", page, re.DOTALL).groups()
    exec(code, {})
    assert capsys.readouterr().out == shown
