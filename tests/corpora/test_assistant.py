"""The embedded chats are what the manual says, and every label's words are in its turns."""

import pytest

from memtrial.corpora.corpus import open_corpus
from memtrial.schema.settings import Settings
from memtrial.scoring.facts import Text
from memtrial.strategies.messages.arguments import plain_text
from memtrial.strategies.text.language import language_of


@pytest.mark.parametrize("name", ["assistant", "assistant-tune"])
def test_the_chats_and_their_labels(name):
    cases = list(open_corpus(Settings(corpus=name)).cases)
    chats = [case.dialogue.turns for case in cases]
    assert len(chats) >= 120 and all(10 <= len(turns) <= 120 for turns in chats)
    assert sum(any(turn.tool_calls for turn in turns) for turns in chats) >= len(chats) / 4
    assert sum(bool(turns[0].time) and (turns[-1].time - turns[0].time).days > 0 for turns in chats) >= len(chats) / 4
    assert sum(language_of(turn.text for turn in turns if turn.role == "user") != "en" for turns in chats) >= 24
    for case, turns in zip(cases, chats, strict=True):
        assert set(case.marks) == {"model-written", "model-labelled facts"}
        facts = [fact for labels in case.labels.values() for fact in labels.facts]
        for fact in [*facts, *(old for own in facts for old in own.replaces)]:
            assert all(Text(plain_text(turns[position])).holds(fact) for position in fact.turns)
