"""What an audit charges for is what the agents sent, by the rules in their sources."""

import json

import pytest

from memtrial.corpora.corpus import open_corpus
from memtrial.schema.settings import Settings


def last_prompt(tmp_path, events):
    (path := tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, events)))
    dialogue = list(open_corpus(Settings(corpus=str(path))).cases)[-1].dialogue
    return [turn.text for turn in dialogue.turns[:-1]]


def codex(*steps):
    yield {"type": "session_meta", "payload": {"id": "s"}}
    for number, step in enumerate(steps):
        if isinstance(step, str):
            role = "assistant" if step == "ok" else "user"
            step = {"type": "response_item", "payload": {"type": "message", "role": role, "content": step}}
        yield {"timestamp": f"2026-01-05T09:00:{number:02}Z", **step}


@pytest.mark.parametrize(
    "notice",
    [
        "<TURN_ABORTED>x</TURN_ABORTED>",
        '<codex_internal_context source="goal">x</codex_internal_context>',
        "<external_browser>x</external_browser>",
        "Warning: apply_patch was requested via shell. Use the apply_patch tool instead of exec_command.",
    ],
)
def test_a_codex_rollback_does_not_count_a_notice_as_a_turn(tmp_path, notice):
    rollback = {"type": "event_msg", "payload": {"type": "thread_rolled_back", "num_turns": 1}}
    assert last_prompt(tmp_path, codex("A", "ok", "B", "ok", notice, rollback, "C", "ok")) == ["A", "ok", "C"]


def test_an_unlisted_codex_compaction_keeps_the_opening_and_cuts_the_message_that_overflows(tmp_path):
    opening, long = "<environment_context>x</environment_context>", "b" * 79_996
    compacted = {"type": "compacted", "payload": {"message": "Summary"}}
    before = [opening, "Oldest", "ok", "12345678", "ok", "<turn_aborted>x</turn_aborted>", long, "ok"]
    assert last_prompt(tmp_path, codex(*before, compacted, "C", "ok")) == [opening, "12…78", long, "Summary", "C"]


@pytest.mark.parametrize(("day", "sent"), [("2026-01-10", ["A", "a", "B"]), ("2026-01-20", ["A", "B"])])
def test_pi_sent_aborted_replies_again_in_its_first_files_of_version_3(tmp_path, day, sent):
    events = [{"type": "session", "id": "s", "cwd": "/shop", "version": 3}]
    for number, (role, text) in enumerate(zip(["user", "assistant"] * 2, "AaBb", strict=True)):
        message = {"role": role, "content": text, "stopReason": "aborted" if text == "a" else "stop"}
        events.append({"type": "message", "timestamp": f"{day}T09:00:0{number}Z", "message": message})
    assert last_prompt(tmp_path, events) == sent
