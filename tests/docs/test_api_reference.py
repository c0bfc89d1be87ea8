"""The reference is generated from the lists of public names."""

from pathlib import Path

import pytest
from api_reference import reference

import memtrial
from memtrial import strategies
from memtrial.strategies.engine.strategy import recall_async


def test_the_page_is_current():
    page = (Path(__file__).parents[2] / "docs/api.md").read_text(encoding="utf-8")
    current = f"<!-- api -->\n{reference()}\n<!-- end -->" in page
    assert current, "run make docs"


def test_every_public_name_and_method_has_an_entry():
    text = reference()
    titles = [f"memtrial.{name}" for name in [*memtrial.__all__, "ChainMemory"]]
    titles += [f"memtrial.strategies.{name}" for name in strategies.__all__]
    assert [title for title in [*titles, "Conversation.prepare"] if f"### `{title}`" not in text] == []
    assert "async def arecall(self, query: Query) -> Iterable[Selection]" in text
    assert "    min_recall: float | str = 0.98,\n" in text and "        keep_thinking: bool = False,\n" in text


def test_a_new_name_is_listed_and_needs_a_docstring(monkeypatch):
    monkeypatch.setattr(strategies, "__all__", ["added"])
    monkeypatch.setattr(strategies, "added", recall_async, raising=False)
    assert recall_async.__doc__ in reference()
    monkeypatch.setattr(strategies, "added", memtrial.__getattr__)
    with pytest.raises(ValueError, match=r"without a docstring: memtrial\.strategies\.added"):
        reference()
