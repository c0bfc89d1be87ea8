"""Every shape gives the same turns, and nothing that the model saw is lost."""

import json

import pytest
from corpora.log_forms import read_log, substance
from corpora.log_shapes import CONVERSATIONS, SHAPES, openai, workbook

from memtrial import MemtrialError
from memtrial.logs import limits

ASK = {"role": "user", "content": "Where?"}


def contents(folder, log, **options):
    (case,), _ = read_log(folder, log, **options)
    return [turn.content for turn in case.dialogue.turns]


@pytest.mark.parametrize("shape", SHAPES)
def test_six_conversations_give_the_same_turns(tmp_path, shape):
    (cases, _), (expected, _) = read_log(tmp_path, SHAPES[shape]), read_log(tmp_path, SHAPES["openai"])
    assert substance(cases) == substance(expected) and len(cases) == 6
    assert [case.dialogue.id for case in cases] == list(CONVERSATIONS)


@pytest.mark.parametrize("shape", [shape for shape in SHAPES if shape != "xlsx"])
def test_the_limit_on_a_message_holds_in_every_shape(tmp_path, shape):
    with pytest.raises(MemtrialError, match="limit is 1,000,000"):
        read_log(tmp_path, SHAPES[shape].replace("Depot 1", "x" * (limits.MESSAGE_CHARACTERS + 1), 1))


def test_the_limits_hold_for_pieces_and_for_json_in_strings(tmp_path):
    pieces = [{"type": "assistant", "message": {"id": "m", "content": letter * 600_000}} for letter in "ab"]
    with pytest.raises(MemtrialError, match="limit is 1,000,000"):
        read_log(tmp_path, "\n".join(map(json.dumps, pieces)))
    with pytest.raises(MemtrialError, match="100 levels"):
        read_log(tmp_path, {"state": '{"a":' * 200 + "1" + "}" * 200})
    with pytest.raises(MemtrialError, match="100,000 messages"):
        read_log(tmp_path, {"contents": [{"parts": ["a"]}] * (limits.DIALOGUE_TURNS + 1)})


def test_a_path_chooses_among_lists(tmp_path):
    log = {"runs": [{"draft": [ASK], "final": openai(steps)} for steps in CONVERSATIONS.values()]}
    assert len(read_log(tmp_path, log, messages="runs.*.final")[0]) == 6
    assert contents(tmp_path, log, messages="runs[0].draft") == ["Where?"]
    with pytest.raises(MemtrialError, match="no 'last' where the record has the keys draft, final"):
        read_log(tmp_path, log, messages="runs.0.last")


@pytest.mark.parametrize(
    ("table", "options"),
    [
        ("session_id,Question,Answer\n7,a,b\n8,x,y\n7,c,d\n", {}),
        (workbook([["会话id", "问题", "回答"], [7, "a", "b"], [8, "x", "y"], [7, "c", "d"]]), {}),
        ("who,in,out\n7,a,b\n8,x,y\n7,c,d\n", {"columns": ["dialogue=who", "question=in", "answer=out"]}),
    ],
    ids=["csv", "xlsx", "named"],
)
def test_a_question_and_its_answer_in_each_row(tmp_path, table, options):
    cases, _ = read_log(tmp_path, table, **options)
    read = {case.dialogue.id: [f"{turn.role[0]}:{turn.text}" for turn in case.dialogue.turns] for case in cases}
    assert read == {"7": ["u:a", "a:b", "u:c", "a:d"], "8": ["u:x", "a:y"]}


def test_a_table_without_a_conversation_column_names_the_candidates(tmp_path):
    _, notes = read_log(tmp_path, "n,account,role,text\n1,a,user,x\n2,a,bot,y\n3,b,user,z\n")
    assert any(note.endswith("--column dialogue=NAME, such as account") for note in notes)


USE = {"type": "tool_use", "name": "track", "input": {}}
OLD_CALL = {"function_call": {"name": "track", "arguments": "{}"}}


@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        ([{"sender": "human", "text": "See", "attachments": [{"extracted_content": "Lease"}]}], ["Lease\nSee"]),
        ([{"sender": "human", "text": "See", "content": []}], ["See"]),
        ([{"role": "USER", "content": [{"type": "TEXT", "text": "See"}]}], ["See"]),
        ([{"role": "assistant", "content": None, "audio": {"id": "a", "transcript": "Hello"}}], ["Hello"]),
        (
            [
                {"type": "ai", "data": {"content": "", "additional_kwargs": OLD_CALL}},
                {"type": "function", "data": {"content": "Depot", "name": "track"}},
            ],
            ["track({})", "Depot"],
        ),
        (
            [{"role": "assistant", "content": [USE, {"type": "tool_result", "content": "Depot"}, "There."]}],
            ["track({})", "Depot", "There."],
        ),
    ],
    ids=["pasted", "text beside", "capitals", "audio", "function_call", "call and result"],
)
def test_what_the_model_saw_is_kept(tmp_path, messages, expected):
    assert contents(tmp_path, {"messages": messages}) == expected


@pytest.mark.parametrize(
    "item",
    [
        {"type": "mcp_call", "name": "track", "arguments": "{}", "output": "Depot 7"},
        {
            "role": "assistant",
            "content": [{"type": "mcp_tool_result", "content": [{"type": "text", "text": "Depot 7"}]}],
        },
        {"role": "tool", "content": [{"type": "resource", "resource": {"uri": "a", "text": "Depot 7"}}]},
    ],
)
def test_mcp_results_are_counted(tmp_path, item):
    (case,), _ = read_log(tmp_path, {"messages": [ASK, item]})
    assert any("Depot 7" in turn.text + turn.opaque for turn in case.dialogue.turns)


def test_custom_instructions_are_the_system_prompt(tmp_path):
    custom = {"content_type": "user_editable_context", "user_profile": "A vet.", "user_instructions": "Be brief."}
    nodes = {
        "a": {"message": {"author": {"role": "user"}, "content": custom}},
        "b": {"parent": "a", "message": {"author": {"role": "user"}, "content": {"parts": ["Hi"]}}},
    }
    (case,), _ = read_log(tmp_path, {"mapping": nodes, "current_node": "b"})
    assert case.dialogue.system == "A vet.\nBe brief."


def test_blank_dialogues_are_left_out_and_counted(tmp_path):
    cases, notes = read_log(tmp_path, [{"messages": []}, {"messages": [{**ASK, "content": " "}]}, {"messages": [ASK]}])
    assert (len(cases), notes["blank dialogues left out"]) == (1, 2)


@pytest.mark.parametrize("names", [("input_tokens", "output_tokens"), ("request_tokens", "response_tokens")])
def test_pydantic_ais_usage_under_its_present_and_its_former_names(tmp_path, names):
    asked = {"kind": "request", "parts": [{"part_kind": "user-prompt", "content": "Where?"}]}
    usage = {**dict(zip(names, (50, 5), strict=True)), "cache_read_tokens": 30}
    reply = {"kind": "response", "parts": [{"part_kind": "text", "content": "There."}], "usage": usage}
    (case,), _ = read_log(tmp_path, {"messages": [asked, reply]})
    read = case.dialogue.probes[0].usage
    assert (read.input_tokens, read.output_tokens, read.cached_tokens) == (50, 5, 30)
