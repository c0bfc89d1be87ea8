"""Text that is sent and counted, but never searched."""

import json

import pytest

from memtrial.corpora.convert import convert
from memtrial.corpora.corpus import open_corpus
from memtrial.schema.settings import Settings

URI = "data:image/png;base64," + "A" * 200
SEARCH = {"type": "web_search_tool_result", "tool_use_id": "s", "content": [{"title": "Trains to Leeds"}]}
MESSAGES = [
    {"role": "user", "content": f"See {URI}"},
    {"role": "assistant", "content": [{"type": "reasoning", "reasoning": "Hmm."}]},
    {"role": "assistant", "content": [SEARCH]},
    {"role": "user", "content": "Save it."},
    {"role": "assistant", "tool_calls": [{"id": "x", "name": "save", "args": {"file": URI}}]},
    {"role": "tool", "tool_call_id": "x", "content": f"Saved {URI}"},
    {"role": "assistant", "content": "Done."},
]


@pytest.fixture
def settings(tmp_path):
    (log := tmp_path / "log.jsonl").write_text(json.dumps({"messages": MESSAGES}))
    return Settings.checked({"corpus": str(log)})


def case_of(settings):
    return next(iter(open_corpus(settings).cases))


def test_a_log_and_its_native_copy_keep_it(settings, tmp_path):
    turns = case_of(settings).dialogue.turns
    assert "Trains to Leeds" in turns[1].opaque
    assert [turn.opaque == URI for turn in turns] == [True, False, False, False, True, False]
    assert not any("AAAA" in turn.text or "Leeds" in turn.text for turn in turns)
    assert URI in turns[3].tool_calls[0].arguments, "a call keeps the arguments that the model wrote"
    convert(settings, native := tmp_path / "native.jsonl")
    assert case_of(Settings.checked({"corpus": str(native)})).dialogue.turns == turns
