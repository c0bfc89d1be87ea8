"""What OpenCode, Cline and Gemini CLI store: each call once, with the history that it was sent."""

import json
import sqlite3
from contextlib import closing

import pytest

from memtrial.corpora.corpus import open_corpus
from memtrial.schema.dialogue import Usage
from memtrial.schema.settings import Settings

START = 1_780_000_000_000


def save(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        text = "".join(f"{json.dumps(line)}\n" for line in content) if name.endswith(".jsonl") else json.dumps(content)
        (folder / name).write_text(text)


def read(folder, files=None):
    save(folder, files or {})
    return [case.dialogue for case in open_corpus(Settings(corpus=str(folder))).cases]


def calls(dialogues):
    """By each call's input tokens: the texts that it was sent."""
    found = [
        (probe.usage.input_tokens, [turn.text for turn in (*dialogue.turns[: probe.at], *probe.current) if turn.text])
        for dialogue in dialogues
        for probe in dialogue.probes
    ]
    assert len(dict(found)) == len(found)
    return dict(found)


def results(dialogue):
    names = {call.id: call.name for turn in dialogue.turns for call in turn.tool_calls}
    return [(names[turn.tool_call_id], turn.text, turn.failed) for turn in dialogue.turns if turn.role == "tool"]


def text(words):
    return {"type": "text", "text": words}


def opencode(second, role, *parts, **info):
    if role == "assistant":
        tokens = {"input": second, "output": 5, "reasoning": 0, "cache": {"read": 100, "write": 0}}
        info = {"modelID": "m", "tokens": tokens, **info}
    info = {"id": f"msg_{second:02}", "role": role, "time": {"created": START + 1000 * second}, **info}
    return {"info": info, "parts": [text(part) if isinstance(part, str) else part for part in parts]}


def tool(name, **state):
    return {"type": "tool", "callID": name, "tool": name, "state": {"status": "completed", "input": {}, **state}}


def session(*messages, name="ses_a"):
    return {"info": {"id": name, "directory": "/home/kim/boats", "time": {"created": START}}, "messages": messages}


SAILING = session(
    opencode(1, "user", "Sail?", {**text("Unsent"), "ignored": True}),
    opencode(2, "assistant", tool("tide", output="Low"), tool("wind", status="error", error="Down")),
    opencode(3, "assistant", "Overloaded", error={"name": "APIError"}),
    opencode(4, "assistant", "No"),
)


def as_export(folder):
    save(folder, {"a.json": SAILING})


def as_storage(folder):
    files = {"storage/session/p/ses_a.json": SAILING["info"]}
    for message in SAILING["messages"]:
        name = message["info"]["id"]
        files[f"storage/message/ses_a/{name}.json"] = message["info"]
        files |= {f"storage/part/{name}/prt_{n}.json": part for n, part in enumerate(message["parts"])}
    save(folder, files)


def as_database(folder):
    with closing(sqlite3.connect(folder / "opencode.db")) as database, database:
        database.execute("CREATE TABLE session AS SELECT 'ses_a' id, 'C:\\boats' directory, 1 time_created")
        database.execute("CREATE TABLE message (id, session_id, time_created, data)")
        database.execute("CREATE TABLE part (id, message_id, data)")
        for message in reversed(SAILING["messages"]):
            info = message["info"]
            row = info["id"], info["time"]["created"], json.dumps(info)
            database.execute("INSERT INTO message VALUES (?, 'ses_a', ?, ?)", row)
            parts = [(n, info["id"], json.dumps(part)) for n, part in enumerate(message["parts"])]
            database.executemany("INSERT INTO part VALUES (?, ?, ?)", parts)


def version_2(second, kind, **fields):
    if kind == "assistant":
        tokens = {"input": second, "output": 3, "reasoning": 2, "cache": {"read": 100, "write": 0}}
        fields |= {"model": {"id": "m"}, "tokens": tokens}
    return {"type": kind, "time": {"created": START + 1000 * second}, **fields}


def as_database_2(folder):
    states = {"tide": {"status": "completed", "content": [text("Low")]}}
    states["wind"] = {"status": "error", "error": {"message": "Down"}}
    asked = [{"type": "tool", "id": name, "name": name, "state": state} for name, state in states.items()]
    messages = [version_2(1, "user", text="Sail?"), version_2(2, "assistant", content=asked)]
    messages += [version_2(3, "model-switched"), version_2(4, "assistant", content=[text("No")])]
    with closing(sqlite3.connect(folder / "opencode.db")) as database, database:
        database.execute("CREATE TABLE session_v2 AS SELECT 'ses_a' id, '/boats' directory, 1 time_created")
        database.execute("CREATE TABLE session_message (session_id, seq, type, data)")
        rows = [(n, message.pop("type"), json.dumps(message)) for n, message in enumerate(messages)]
        database.executemany("INSERT INTO session_message VALUES ('ses_a', ?, ?, ?)", rows)


@pytest.mark.parametrize("store", [as_export, as_storage, as_database, as_database_2])
def test_opencode_in_each_store(tmp_path, store):
    store(tmp_path)
    (dialogue,) = read(tmp_path)
    assert calls([dialogue]) == {102: ["Sail?"], 104: ["Sail?", "Low", "Down"]}
    assert results(dialogue) == [("tide", "Low", False), ("wind", "Down", True)]
    usage = dialogue.probes[0].usage
    assert (usage.output_tokens, usage.cached_tokens, usage.model) == (5, 100, "m")
    assert (dialogue.agent, dialogue.project, dialogue.transcript) == ("opencode", "boats", "ses_a")
    assert dialogue.turns[0].time.timestamp() == START / 1000 + 1


def test_opencode_sends_a_pruned_result_until_it_is_pruned(tmp_path):
    pruned = tool("tide", output="Low", time={"compacted": START + 3500})
    messages = opencode(1, "user", "Sail?"), opencode(2, "assistant", pruned), opencode(3, "assistant", "No")
    found = read(tmp_path, {"a.json": session(*messages, opencode(4, "user", "Why?"), opencode(5, "assistant", "Mud"))})
    assert calls(found) == {
        102: ["Sail?"],
        103: ["Sail?", "Low"],
        105: ["Sail?", "[Old tool result content cleared]", "No", "Why?"],
    }


@pytest.mark.parametrize(("start", "tail"), [(None, []), ("msg_03", ["Why?", "Mud"])])
def test_opencodes_compaction(tmp_path, start, tail):
    talk = [
        opencode(n, ("assistant", "user")[n % 2], words) for n, words in enumerate(("Sail?", "No", "Why?", "Mud"), 1)
    ]
    talk += [opencode(5, "user", {"type": "compaction", "tail_start_id": start})]
    talk += [opencode(6, "assistant", "Aground", summary=True), opencode(7, "user", "So?")]
    found = read(tmp_path, {"a.json": session(*talk, opencode(8, "assistant", "Wait"))})
    assert list(calls(found)) == [102, 104, 106, 108] and len(found) == 2
    assert calls(found)[108] == ["What did we do so far?", "Aground", *tail, "So?"]


def test_opencode_2s_compaction(tmp_path):
    talk = [version_2(1, "user", text="Sail?"), version_2(2, "assistant", content=[text("No")])]
    talk += [version_2(3, "compaction", status="completed", summary="Aground"), version_2(4, "user", text="So?")]
    found = read(tmp_path, {"a.json": session(*talk, version_2(5, "assistant", content=[text("Wait")]))})
    assert calls(found) == {102: ["Sail?"], 105: ["Aground", "So?"]}


def test_an_opencode_fork_pays_only_for_its_own_calls(tmp_path):
    fork = session(*SAILING["messages"], opencode(5, "user", "Why?"), opencode(6, "assistant", "Mud"), name="ses_b")
    assert list(calls(read(tmp_path, {"a.json": SAILING, "b.json": fork}))) == [102, 104, 106]


def gemini(name, content, sent=None, **more):
    message = {"id": name, "timestamp": "2026-01-15T10:00:00Z", "type": "user", "content": content}
    counted = {"type": "gemini", "model": "m", "tokens": {"input": sent, "output": 2, "cached": 1, "thoughts": 3}}
    return {**message, **(counted if sent else {}), **more}


def response(**said):
    return [{"functionResponse": {"id": "c", "name": "tide", "response": said}}]


def tide(**said):
    return [{"id": "c", "name": "tide", "args": {}, "result": response(**said) if said else None}]


HEADER = {"sessionId": "s", "projectHash": "0123456789"}
ASKED, ANSWERED = gemini("u", "Sail?"), gemini("h", "No", 20)
CHATS = {
    "a.json": {**HEADER, "messages": [ASKED, gemini("g", "", 10, toolCalls=tide(error="Down")), ANSWERED]},
    "written again.jsonl": [
        *(HEADER, gemini("c", "/model"), ASKED, gemini("g", "", 10, tokens=None), gemini("g", "", 10)),
        *(gemini("g", "", 10, toolCalls=tide(error="Down")), gemini("r", response(error="Down")), ANSWERED),
    ],
    "patched.jsonl": [
        *(HEADER, ASKED, gemini("g", "", 10, toolCalls=tide())),
        *({"$patch": {"id": "g", "toolCalls": tide(error="Down")}}, {"$set": {"lastUpdated": "now"}}, ANSWERED),
    ],
    "split by a notice.jsonl": [
        *(HEADER, ASKED, gemini("g", "", 10), gemini("n", "Update available", type="info")),
        *(gemini("t", "", 10, tokens=None, toolCalls=tide(error="Down")), ANSWERED),
    ],
}


@pytest.mark.parametrize("name", CHATS)
def test_gemini_cli_in_each_form(tmp_path, name):
    (tmp_path / ".project_root").write_text("/home/kim/boats")
    (dialogue,) = read(tmp_path, {f"chats/{name}": CHATS[name]})
    assert calls([dialogue]) == {10: ["Sail?"], 20: ["Sail?", "Down"]}
    assert results(dialogue) == [("tide", "Down", True)]
    assert dialogue.probes[0].usage == Usage(10, 5, 1, model="m", reasoning_tokens=3)
    assert (dialogue.agent, dialogue.project, dialogue.transcript) == ("gemini-cli", "boats", "s")


SNAPSHOT = [gemini("s", [{"text": "<state_snapshot>"}]), gemini("k", [{"text": "Got it"}], type="gemini")]
RESPELT = [{"text": "Hm", "thought": True}, {"text": "No"}]


@pytest.mark.parametrize(
    ("changes", "history", "stretches"),
    [
        ([{"$rewindTo": "u"}], [], 2),
        ([{"$set": {"messages": SNAPSHOT}}], ["<state_snapshot>", "Got it"], 2),
        ([*SNAPSHOT, {"$patch": {"removeIds": ["u", "g", "h"]}}], ["<state_snapshot>", "Got it"], 2),
        ([{"$patch": {"updates": [{"id": "g", "toolCalls": tide(output="Masked")}]}}], ["Sail?", "Masked", "No"], 2),
        ([{"$patch": {"id": "h", "content": RESPELT, "orderIds": ["u", "g", "h"]}}], ["Sail?", "Low", "No"], 1),
    ],
)
def test_gemini_cli_rewrites_its_history(tmp_path, changes, history, stretches):
    before = HEADER, ASKED, gemini("g", "", 10, toolCalls=tide(output="Low")), ANSWERED
    found = read(tmp_path, {"a.jsonl": [*before, *changes, gemini("v", "Why?"), gemini("i", "Mud", 30)]})
    assert calls(found) == {10: ["Sail?"], 20: ["Sail?", "Low"], 30: [*history, "Why?"]} and len(found) == stretches


def test_a_message_of_an_unknown_type_is_named(tmp_path):
    save(tmp_path, {"a.jsonl": [HEADER, ASKED, gemini("x", "Boo", type="ghost"), ANSWERED]})
    corpus = open_corpus(Settings(corpus=str(tmp_path)))
    assert len(list(corpus.cases)) == 1 and corpus.notes["messages of the unknown type 'ghost' left out"] == 1


def test_a_chat_may_end_inside_a_character(tmp_path):
    save(tmp_path, {"a.jsonl": CHATS["patched.jsonl"]})
    with (tmp_path / "a.jsonl").open("ab") as file:
        file.write('{"content": "é'.encode()[:-1])
    assert list(calls(read(tmp_path))) == [10, 20]


DETAILS = (
    "<environment_details>\n# Current Time\n2/3/2026, 1:05:00 PM (Asia/Calcutta, UTC+5:30)\n"
    "# Current Working Directory (/home/kim/boats) Files"
)
LOW, DOWN = "[tide for 'Hull'] Result:\nLow", "[wind] Result:\nThe tool execution failed"


def cline(*blocks, sent=None, **more):
    message = {"role": "user", "content": [text(block) if isinstance(block, str) else block for block in blocks]}
    counted = {"role": "assistant", "modelInfo": {"modelId": "m"}}
    counted["metrics"] = {"tokens": {"prompt": sent, "completion": 2, "cached": 100}}
    return {**message, **(counted if sent else {}), **more}


def use(name, **arguments):
    return {"type": "tool_use", "id": name, "name": name, "input": arguments}


TASK = cline("<task>Sail?</task>", DETAILS)


@pytest.mark.parametrize(
    "asking", [(use("tide", port="Hull"), use("wind")), ("<tide><port>Hull</port></tide>\n<wind></wind>",)]
)
def test_clines_results_keep_their_calls(tmp_path, asking):
    talk = [TASK, cline(*asking, sent=1), cline(LOW, DOWN, "Open tabs", "<feedback>Hurry</feedback>")]
    (dialogue,) = read(tmp_path, {"17/api_conversation_history.json": [*talk, cline("No", sent="2")]})
    assert results(dialogue) == [("tide", LOW, False), ("wind", f"{DOWN}\nOpen tabs", True)]
    assert json.loads(dialogue.turns[1].tool_calls[0].arguments) == {"port": "Hull"}
    assert (dialogue.turns[-2].role, dialogue.turns[-2].text) == ("user", "<feedback>Hurry</feedback>")
    assert [probe.usage for probe in dialogue.probes] == [Usage(101, 2, model="m"), Usage(102, 2, model="m")]
    assert (dialogue.agent, dialogue.project, dialogue.transcript) == ("cline", "boats", "17")
    assert dialogue.turns[0].time.isoformat() == "2026-02-03T07:35:00+00:00"


def test_what_cline_showed_has_the_cache_and_the_cuts(tmp_path):
    talk = [TASK, *(cline(f"Line {n}", sent=n if n % 2 else None) for n in range(1, 8))]
    shown = [
        {"ts": START + n, "type": "say", "say": "api_req_started", "conversationHistoryIndex": n - 2}
        | {"text": json.dumps({"tokensIn": n, "tokensOut": 2, "cacheReads": 60, "cacheWrites": 40})}
        for n in (1, 3, 5, 7)
    ]
    shown.append({"ts": START + 8, "type": "say", "say": "text", "conversationHistoryIndex": 6})
    shown[-1]["conversationHistoryDeletedRange"] = [2, 3]
    found = read(tmp_path, {"17/api_conversation_history.json": talk, "17/ui_messages.json": shown})
    assert found[0].probes[0].usage == Usage(101, 2, 60, 40, "m")
    assert calls(found)[105][1:] == ["Line 1", "Line 2", "Line 3", "Line 4"]
    assert calls(found)[107][1:] == ["Line 1", "Line 4", "Line 5", "Line 6"]


def test_clines_sessions_and_their_compaction(tmp_path):
    def reply(sent, block):
        metrics = {"inputTokens": sent, "outputTokens": 2, "cacheReadTokens": 6, "cacheWriteTokens": 1}
        return cline(block, role="assistant", ts=START + sent, metrics=metrics, modelInfo={"id": "m"})

    failure = {"type": "tool_result", "tool_use_id": "tide", "content": "Down", "is_error": True}
    talk = [cline("Sail?"), reply(10, use("tide")), cline(failure), reply(20, "No"), cline("Why?"), reply(30, "Mud")]
    files = {
        "s.messages.json": {"version": 1, "agent": "lead", "sessionId": "s", "system_prompt": "Help", "messages": talk},
        "s.json": {"session_id": "s", "messages_path": "s.messages.json", "cwd": "/boats", "prompt": "Sail?"},
        "s.compaction.json": {"source_message_count": 4, "messages": [cline("Aground")]},
    }
    found = read(tmp_path, files)
    assert calls(found) == {10: ["Sail?"], 20: ["Sail?", "Down"], 30: ["Aground", "Why?"]}
    assert results(found[0]) == [("tide", "Down", True)] and found[0].probes[0].usage == Usage(10, 2, 6, 1, "m")
    assert {(dialogue.system, dialogue.project, dialogue.transcript) for dialogue in found} == {("Help", "boats", "s")}
