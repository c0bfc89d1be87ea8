"""Text that is sent and counted, but never searched."""

import json
from dataclasses import replace

import pytest

from memtrial.corpora.convert import convert
from memtrial.corpora.corpus import open_corpus
from memtrial.replay.folder.corpus_hash import CorpusHash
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
    assert [turn.opaque == URI for turn in turns] == [True, False, False, True, True, False]
    assert not any("AAAA" in turn.content or "Leeds" in turn.content for turn in turns)
    convert(settings, native := tmp_path / "native.jsonl")
    assert case_of(Settings.checked({"corpus": str(native)})).dialogue.turns == turns


def test_it_is_no_part_of_the_hash(settings):
    case, with_it, without = case_of(settings), CorpusHash(), CorpusHash()
    turns = tuple(replace(turn, opaque="") for turn in case.dialogue.turns)
    with_it.add(case)
    without.add(replace(case, dialogue=replace(case.dialogue, turns=turns)))
    assert str(with_it) == str(without)
