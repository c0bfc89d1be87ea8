"""What is read, counted and sent of providers' content."""

import json

import pytest
from helpers import chat, count_words
from histories import openai

import memtrial

TEXT = {"type": "text", "text": "My receipt"}
DATA = "QUJD" * 5000


class Observer:
    turns = []  # noqa: RUF012

    def observe(self, turn):
        self.turns.append(turn)

    def recall(self, query):
        return []


def read_content(content, role="user"):
    """The turn that a strategy is given."""
    prepared(f"{__name__}:Observer", None, [{"role": role, "content": content}, {"role": "user", "content": "And?"}])
    return Observer.turns[-1]


@pytest.mark.parametrize(
    "image",
    [
        {"type": "image", "base64": DATA, "mime_type": "image/png"},
        {"type": "image", "source": {"type": "base64", "data": DATA, "media_type": "image/png"}},
        {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{DATA}"}},
        {"type": "input_image", "image_url": f"data:image/png;base64,{DATA}"},
        {"type": "media", "data": DATA, "mime_type": "image/png"},
        {"inline_data": {"data": DATA, "mime_type": "image/png"}},
        {"image": {"format": "png", "source": {"bytes": DATA.encode()}}},
    ],
)
def test_an_image_is_one_attachment_in_any_spelling(image):
    read = read_content([TEXT, image, {"cachePoint": {"type": "default"}}])
    assert (read.text, read.attachments, read.opaque) == ("My receipt\n[image]", 1, "")


@pytest.mark.parametrize(
    ("block", "counted"),
    [
        ({"type": "hologram", "beams": ["one", "two"]}, "one\ntwo"),
        ({"type": "mcp_tool_result", "content": [{"type": "text", "text": "a page"}]}, "a page"),
        ({"type": "web_search_tool_result", "content": [{"title": "a page", "encrypted_content": DATA}]}, "a page"),
        ({"type": "reasoning", "summary": [{"text": "hmm"}], "encrypted_content": DATA}, "hmm"),
    ],
)
def test_other_blocks_are_counted_and_leave_the_text_alone(block, counted):
    read = read_content([block, TEXT])
    assert (read.text, read.opaque) == ("My receipt", counted)


def test_a_data_uri_in_a_string_is_counted_as_text():
    read = read_content(f"see data:image/png;base64,{DATA}")
    assert (read.text, read.attachments, DATA in read.opaque) == ("see [file]", 0, True)


def test_records_that_have_a_type_stay_text():
    records = [{"type": "file", "name": "a.py"}, {"type": "folder", "name": "src"}]
    assert json.loads(read_content(records, "tool").text) == records


def prepared(spec, budget, messages, **options):
    return memtrial.Conversation(spec, budget, tokenizer=count_words, strict=True, **options).prepare(messages)


def responses_step(n, argument="x", output="fine"):
    return [
        {"type": "reasoning", "id": f"rs_{n}", "summary": [], "encrypted_content": DATA},
        {
            "type": "function_call",
            "id": f"fc_{n}",
            "call_id": f"c{n}",
            "name": "f",
            "arguments": json.dumps([argument]),
        },
        {"type": "function_call_output", "call_id": f"c{n}", "output": output},
    ]


def test_a_responses_call_goes_with_its_reasoning_or_not_at_all():
    task = {"role": "user", "content": "Fix it."}
    items = [task, *responses_step(0, "word " * 300), *responses_step(1, output="row " * 300), *responses_step(2)]
    sent = prepared("window", 100, items)
    assert [item.get("id") for item in sent] == [None, "rs_1", "fc_1", None, "rs_2", "fc_2", None]
    assert sent[3]["output"] == "[result of 304 tokens left out]"


def thoughtful(replies, thought="hmm"):
    messages = []
    for n in range(replies):
        thinking = {"type": "thinking", "thinking": thought, "signature": f"s{n}"}
        messages += [{"role": "user", "content": "Go on."}, {"role": "assistant", "content": [thinking, TEXT]}]
    return [*messages, {"role": "user", "content": "And?"}]


@pytest.mark.parametrize(
    ("budget", "messages", "options", "kept"),
    [
        (100, thoughtful(3), {}, 3),
        (30, thoughtful(3), {}, 0),
        (30, thoughtful(3), {"keep_thinking": True}, 2),
        (100, thoughtful(3, "hmm " * 50), {}, 0),
    ],
)
def test_signed_thinking_is_sent_while_nothing_was_cut_and_it_fits(budget, messages, options, kept):
    assert json.dumps(prepared("window", budget, messages, **options)).count('"signature"') == kept


def test_placeholders_restore_the_order_and_have_deepseeks_field_if_the_history_does():
    messages = openai(chat("apple", "b", "c", "d", "apple?"))
    messages[1]["reasoning_content"] = "hmm"
    gap = {"role": "assistant", "content": "[…]", "reasoning_content": ""}
    assert prepared("bm25", 10, messages) == [messages[0], gap, messages[-1]]
    assert prepared("bm25", 9, messages) == [messages[-1]]
