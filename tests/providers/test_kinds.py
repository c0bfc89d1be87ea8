"""One small history for each way in which a prompt has been known to go wrong."""

import json

import pytest
from anthropic.types import ToolUseBlock
from openai.types.responses import Response
from providers.shapes import nodes
from providers.trials import conversation

from memtrial.strategies import Stub

LONG = "the boiler hums all night " * 60


class Stubs:
    """Every turn, as a stub."""

    def __init__(self):
        self.turns = []

    def observe(self, turn):
        self.turns.append(turn)

    def recall(self, query):
        return [Stub(turn.id) for turn in self.turns]


def user(content):
    return {"role": "user", "content": content}


def reply(content):
    return {"role": "assistant", "content": content}


def step(name, **shared):
    return [
        {"type": "function_call", "call_id": name, "name": "read", "arguments": "{}", **shared},
        {"type": "function_call_output", "call_id": name, "output": LONG, **shared},
    ]


CHAT = [message for n in range(15) for message in (user(f"Is room {n} warm?"), reply(f"Room {n} is warm."))]
LAST = user("And the attic?")


def window(messages, budget=60):
    return conversation("window", budget, "call").prepare(messages)


def stubbed(messages):
    return conversation(f"{__name__}:Stubs", None, "call").prepare(messages)


def typed(prompt, kind):
    return [node for node in nodes(prompt) if node.get("type") == kind]


def weight(*messages):
    reports = []
    conversation("buffer", None, "call", on_call=reports.append).prepare(list(messages))
    return reports[0].history_tokens


@pytest.mark.parametrize(
    "standing",
    [
        {"role": "developer", "content": "Give degrees in Celsius."},
        {"role": "system", "output_config": {"effort": "low"}},
        {"role": "system", "content": "Hurry.", "clear_at": "next_user_message", "output_config": {"effort": "low"}},
        {"type": "configuration_update", "reasoning": {"effort": "low"}},
        {"type": "additional_tools", "role": "developer", "tools": [{"type": "function", "name": "valve"}]},
        {"type": "tool_search_output", "execution": "server", "tools": [{"type": "function", "name": "valve"}]},
        {"type": "compaction", "encrypted_content": "c2VhbGVk"},
        reply([{"type": "compaction", "content": "The pump was replaced."}]),
    ],
)
def test_what_holds_for_the_rest_of_the_thread_outlives_the_window(standing):
    prompt = window([user("Hello."), standing, reply("Hello."), *CHAT, LAST])
    assert standing in prompt and CHAT[0] not in prompt


def test_two_instructions_that_differ_only_in_their_images_both_stay():
    plans = [{"role": "developer", "content": [{"type": "input_image", "file_id": name}]} for name in "ab"]
    prompt = window([*CHAT[:3], plans[0], *CHAT[3:5], plans[1], *CHAT[5:], LAST])
    assert [message for message in prompt if message["role"] == "developer"] == plans


def test_a_citation_is_sent_only_with_its_source():
    manual = {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": "Bleed it yearly."}}
    answer = {"type": "text", "text": "Yearly.", "citations": [{"type": "char_location", "document_index": 0}]}
    history = [user([manual]), reply("Read."), *CHAT, user("How often?"), reply([answer]), LAST]
    assert window(history)[-2] == reply("Yearly.")
    assert window(history, 1000) == history


def test_a_free_text_call_keeps_its_input_and_a_typed_output_its_shape():
    ran = {"stdout": LONG, "stderr": "", "outcome": {"type": "exit", "exit_code": 2}}
    calls = [
        {"type": "custom_tool_call", "call_id": "a", "name": "sql", "input": f"SELECT '{LONG}'"},
        {"type": "shell_call", "call_id": "b", "action": {"commands": ["dmesg"]}},
    ]
    outputs = [
        {"type": "custom_tool_call_output", "call_id": "a", "output": [{"type": "input_text", "text": LONG}]},
        {"type": "shell_call_output", "call_id": "b", "output": [ran]},
    ]
    prompt = stubbed([user("Look."), *calls, *outputs, reply("Done."), LAST])
    assert prompt[1:3] == calls
    assert "left out" in prompt[3]["output"][0]["text"]
    assert "left out" in prompt[4]["output"][0]["stdout"] and prompt[4]["output"][0]["outcome"] == ran["outcome"]


def test_a_screenshot_weighs_as_an_image_and_is_never_made_text():
    shot = {"type": "computer_screenshot", "image_url": "data:image/png;base64," + "QUJD" * 9000}
    look = [
        {"type": "computer_call", "call_id": "a", "action": {"type": "screenshot"}},
        {"type": "computer_call_output", "call_id": "a", "output": shot},
    ]
    assert 765 < weight(user("Look."), *look) < 800
    assert look[1] in stubbed([user("Look."), *look, reply("Done."), LAST])


def test_encrypted_results_and_the_context_of_a_document_have_weight():
    page = {"type": "web_search_result", "url": "https://example.com", "encrypted_content": "A" * 5000}
    assert weight(LAST, reply([{"type": "web_search_tool_result", "tool_use_id": "s", "content": [page]}])) > 1000
    assert weight(user([{"type": "document", "context": LONG, "source": {"type": "text", "data": "Short."}}])) > 300


def test_a_call_goes_with_its_program_past_the_budget():
    program = {"type": "program", "id": "p", "call_id": "p1", "code": LONG, "fingerprint": "f"}
    steps = [item for name in "abc" for item in step(name, caller={"type": "program", "caller_id": "p1"})]
    prompt = window([user("Sum it."), program, *steps], 1)
    assert program in prompt and steps[2] not in prompt


def test_a_server_call_goes_with_its_result_in_the_next_reply():
    def uses(name, *before):
        asked = {"type": "tool_use", "id": name, "name": "read", "input": {}}
        return [reply([*before, asked]), user([{"type": "tool_result", "tool_use_id": name, "content": LONG}])]

    search = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}
    found = {"type": "web_search_tool_result", "tool_use_id": "s", "content": []}
    assert typed(window([user("Look."), *uses("a", search), *uses("b", found)], 1), "server_tool_use") == [search]


@pytest.mark.parametrize("typed_as", [{}, {"type": "item_reference"}])
def test_a_loop_of_stored_calls_is_cut_by_steps(typed_as):
    steps = [item for name in "abcd" for item in ({"id": f"fc_{name}", **typed_as}, step(name)[1])]
    assert window([LAST, *steps], 400) == [LAST, *steps[4:]]


def test_an_item_that_is_newer_than_the_sdk_is_kept():
    (item,) = Response.construct(output=[{"type": "weather_report", "id": "w", "sky": "clear"}]).output
    assert window([*CHAT, LAST, item])[-1] is item


@pytest.mark.parametrize(
    "write",
    [
        lambda role, n: {"role": role, "content": [{"text": f"Room {n}."}]},
        lambda role, n: {"role": role.replace("assistant", "model"), "parts": [{"text": f"Room {n}."}]},
    ],
)
def test_blocks_without_a_type_are_read(write):
    history = [write(("user", "assistant")[n % 2], n) for n in range(21)]
    assert window(history, 24) == history[-5:]


def test_a_change_inside_an_sdks_object_reaches_the_next_prompt():
    call = ToolUseBlock(type="tool_use", id="a", name="log_in", input={"password": "swordfish"})
    result = user([{"type": "tool_result", "tool_use_id": "a", "content": LONG}])
    history, reports = [user("Log in."), reply([call]), result, reply("Done."), LAST], []
    memory = conversation("buffer", None, "call", on_call=reports.append)
    memory.prepare(history)
    call.input["password"] = LONG
    memory.prepare(history)
    assert reports[1].history_tokens - reports[0].history_tokens == len(json.dumps(LONG).split()) - 1
