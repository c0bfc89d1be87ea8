"""One conversation in each of the six formats gives the same turns, counts and selections, from a log and live."""

import json
from dataclasses import replace

import pytest
from corpora.log_forms import read_log
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage, messages_to_dict

import memtrial
from memtrial.corpora.convert import convert
from memtrial.schema.settings import Settings
from memtrial.strategies.engine.services import turn_tokens
from memtrial.strategies.messages import codecs
from memtrial.strategies.messages.openai_responses import gather, scatter
from memtrial.strategies.text.tokenizers import load_tokenizer

THOUGHT, RULE, REFUSAL = "Both parcels need a look.", "Answer in metric units.", "I can't give a driver's address."
TRACKED = {"PX-1": "PX-1 is at the depot in Leeds. " * 9, "PX-2": "PX-2 left the depot in Hull. " * 9}
TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"
FORMATS = {}


def conversation(name):
    """`say` writes a plain message. The other steps are those that a format spells in its own way."""
    say, opening, lookups, refusal = FORMATS[name]()
    messages = [
        *(opening, *lookups, say("assistant", "One is in Leeds, and one has left Hull.")),
        *(say("system", RULE), say("User", "Where does the driver live?"), refusal),
        *(say("user", "How far is Hull?"), say("assistant", "About 100 km."), say("user", "And where is PX-1?")),
    ]
    for minute, message in enumerate(messages):
        fields = message.additional_kwargs if name == "langchain" else message
        fields["timestamp"] = f"2025-03-01T10:{0 if minute <= len(lookups) else minute - len(lookups):02}:00Z"
    return messages


def written(function):
    FORMATS[function.__name__] = function
    return function


def _say(role, text):
    return {"role": role, "content": text}


@written
def openai_chat():
    calls = [
        {"id": "PX-1", "type": "function", "function": {"name": "track", "arguments": '{"parcel":"PX-1"}'}},
        {"id": "PX-2", "type": "custom", "custom": {"name": "track", "input": '{"parcel":"PX-2"}'}},
    ]
    image = {"type": "image_url", "image_url": {"url": "https://example.com/label.png"}}
    return (
        _say,
        _say("USER", [{"type": "text", "text": "Where are these?"}, image]),
        [
            {"role": "Assistant", "content": None, "reasoning_content": THOUGHT, "tool_calls": calls},
            *({"role": "tool", "tool_call_id": key, "content": text} for key, text in TRACKED.items()),
        ],
        {"role": "assistant", "content": None, "refusal": REFUSAL},
    )


@written
def openai_responses():
    return (
        _say,
        _say("user", [{"type": "input_text", "text": "Where are these?"}, {"type": "input_image", "file_id": "f"}]),
        [
            {"type": "reasoning", "summary": [{"type": "summary_text", "text": THOUGHT}]},
            {"type": "function_call", "call_id": "PX-1", "name": "track", "arguments": '{"parcel":"PX-1"}'},
            {"type": "custom_tool_call", "call_id": "PX-2", "name": "track", "input": '{"parcel":"PX-2"}'},
            {"type": "function_call_output", "call_id": "PX-1", "output": TRACKED["PX-1"]},
            {"type": "custom_tool_call_output", "call_id": "PX-2", "output": TRACKED["PX-2"]},
        ],
        {"type": "message", "role": "assistant", "content": [{"type": "refusal", "refusal": REFUSAL}]},
    )


@written
def anthropic():
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
    calls = [{"type": "tool_use", "id": key, "name": "track", "input": {"parcel": key}} for key in TRACKED]
    results = [{"type": "tool_result", "tool_use_id": key, "content": text} for key, text in TRACKED.items()]
    return (
        _say,
        _say("user", [{"type": "text", "text": "Where are these?"}, image]),
        [_say("assistant", [{"type": "thinking", "thinking": THOUGHT}, *calls]), _say("user", results)],
        _say("assistant", REFUSAL),
    )


@written
def langchain():
    kinds = {"user": HumanMessage, "assistant": AIMessage, "system": SystemMessage}
    calls = [{"id": key, "name": "track", "args": {"parcel": key}} for key in TRACKED]
    return (
        lambda role, text: kinds[role.lower()](text),
        HumanMessage([{"type": "text", "text": "Where are these?"}, {"type": "image", "url": "https://example.com/a"}]),
        [
            AIMessage("", tool_calls=calls, additional_kwargs={"reasoning_content": THOUGHT}),
            *(ToolMessage(text, tool_call_id=key) for key, text in TRACKED.items()),
        ],
        AIMessage("", additional_kwargs={"refusal": REFUSAL}),
    )


@written
def bedrock():
    calls = [{"toolUse": {"toolUseId": key, "name": "track", "input": {"parcel": key}}} for key in TRACKED]
    results = [{"toolResult": {"toolUseId": key, "content": [{"text": text}]}} for key, text in TRACKED.items()]
    image = {"image": {"format": "png", "source": {"bytes": "AAAA"}}}
    return (
        lambda role, text: _say(role, [{"text": text}]),
        _say("user", [{"text": "Where are these?"}, image, {"cachePoint": {"type": "default"}}]),
        [
            _say("assistant", [{"reasoningContent": {"reasoningText": {"text": THOUGHT}}}, *calls]),
            _say("user", results),
        ],
        _say("assistant", [{"text": REFUSAL}]),
    )


@written
def gemini():
    def say(role, *parts):
        parts = [{"text": part} if isinstance(part, str) else part for part in parts]
        return {"role": "model" if role == "assistant" else role, "parts": parts}

    calls = [{"functionCall": {"name": "track", "args": {"parcel": key}}} for key in TRACKED]
    results = [{"functionResponse": {"name": "track", "response": {"output": text}}} for text in TRACKED.values()]
    return (
        say,
        say("user", "Where are these?", {"inlineData": {"mimeType": "image/png", "data": "AAAA"}}),
        [say("assistant", {"text": THOUGHT, "thought": True}, *calls), say("user", *results)],
        say("assistant", REFUSAL),
    )


def comparable(turns):
    """A log gives turns and calls ids of its own."""
    return [
        replace(turn, id="", tool_call_id=None, tool_calls=tuple(replace(call, id="") for call in turn.tool_calls))
        for turn in turns
    ]


def live_turns(messages):
    return comparable(turn for message in gather(messages) for turn in codecs.turns_of(message))


def live_prompts(messages, strategy):
    """What is sent for each reply."""
    memory, gathered = memtrial.Conversation(strategy, tokenizer=TOKENIZER), gather(messages)
    replies = [number for number, message in enumerate(gathered) if codecs.decode(message).role == "assistant"]
    return [live_turns(memory.prepare(scatter(gathered[:number]))) for number in replies]


def as_stored(name):
    return messages_to_dict(conversation(name)) if name == "langchain" else conversation(name)


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("form", ["a list", "a message a line", "a request"])
def test_the_turns_are_the_same(tmp_path, name, form):
    stored = as_stored(name)
    logs = {
        "a list": {"messages": stored},
        "a message a line": "\n".join(map(json.dumps, stored)),
        "a request": {"request": {"messages": stored}},
    }
    (case,), _ = read_log(tmp_path, logs[form])
    expected = live_turns(conversation("openai_chat"))
    assert (expected[0].attachments, expected[1].opaque, expected[5].rules.standing) == (1, THOUGHT, True)
    assert len(expected[1].tool_calls) == 2 and expected[7].text == REFUSAL and expected[-1].time.minute == 7
    assert comparable(case.dialogue.turns) == live_turns(conversation(name)) == expected


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("strategy", ["buffer", "window:messages=2"])
def test_the_counts_and_selections_are_the_same(tmp_path, name, strategy):
    messages = conversation(name)
    (log := tmp_path / "log.json").write_text(json.dumps({"messages": as_stored(name)}))
    replayed = memtrial.run(log, [strategy], reader="none", timed=0, tokenizer=TOKENIZER, out=tmp_path / "run").probes
    count = load_tokenizer(TOKENIZER)
    prompts = live_prompts(messages, strategy)
    assert list(replayed.prompt_tokens) == [sum(turn_tokens(turn, count) for turn in prompt) for prompt in prompts]
    expected = live_prompts(conversation("openai_chat"), strategy)
    assert [[turn.content for turn in prompt] for prompt in prompts] == [[t.content for t in p] for p in expected]
    last = [turn.text for turn in prompts[-1]]
    assert RULE in last and (TRACKED["PX-1"].strip() in last) == (strategy == "buffer")


def test_rules_and_encrypted_tokens_survive_each_kind_of_log_and_the_native_format(tmp_path):
    items = [
        {"type": "compaction", "id": "cmp", "encrypted_content": "A" * 500},
        _say("user", "Start the build."),
        {"type": "reasoning", "id": "rs", "summary": []},
        {"type": "function_call", "call_id": "job", "name": "build", "arguments": "{}", "async": True},
        _say("user", "Is it done?"),
        _say("assistant", "Not yet."),
    ]
    for log in ({"input": items}, "\n".join(map(json.dumps, items)), {"request": {"input": items}}):
        (case,), _ = read_log(tmp_path, log)
        turns = case.dialogue.turns
        assert comparable(turns) == live_turns(items)
        assert (turns[0].encrypted_tokens, turns[0].rules.standing) == (100, True)
        assert turns[2].rules.whole and turns[2].tool_calls[0].id in turns[2].rules.ids
    convert(Settings(corpus=str(tmp_path / "log")), tmp_path / "native")
    assert (tmp_path / "native").read_text().count('"rules"') == 2
    assert read_log(tmp_path, (tmp_path / "native").read_text())[0] == [case]
