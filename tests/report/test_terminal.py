from rich.console import Console

from memtrial.report import render as terminal
from memtrial.schema.table import Table


def test_a_narrow_terminal_breaks_no_figure(monkeypatch, capsys):
    monkeypatch.setattr(terminal, "console", lambda: Console(width=40))
    figures = [f"12,34{n}" for n in range(10)]
    terminal.print_tables([Table("Title", ["Strategy", *"abcdefghij"], [["metadata", *figures]])])
    words = capsys.readouterr().out.split()
    assert [word for word in words if word[0].isdigit()] == figures and words.count("metadata") == 3
