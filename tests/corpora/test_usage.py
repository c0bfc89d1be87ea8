"""Usage in each spelling, and the gateways' and tracers' records that hold it."""

import json
from collections import Counter
from dataclasses import replace

import pytest
from corpora.log_forms import LINE, read_log, substance, table
from genai_prices.data import providers

from memtrial import MemtrialError
from memtrial.logs.usage import read_usage
from memtrial.schema.dialogue import Usage

WHOLE = Usage(5000, 90, 4000, 600, None, 200, 70)
NO_WRITES = replace(WHOLE, cache_write_tokens=None, hour_write_tokens=None)
NO_HOUR = replace(WHOLE, hour_write_tokens=None)
NO_REASONING = replace(WHOLE, reasoning_tokens=None)
ANTHROPIC = {
    **{"input_tokens": 400, "output_tokens": 90, "cache_read_input_tokens": 4000, "cache_creation_input_tokens": 600},
    "cache_creation": {"ephemeral_5m_input_tokens": 400, "ephemeral_1h_input_tokens": 200},
    "output_tokens_details": {"thinking_tokens": 70},
}
BEDROCK = {
    **{"inputTokens": 400, "outputTokens": 90, "cacheReadInputTokens": 4000, "cacheWriteInputTokens": 600},
    "cacheDetails": [{"ttl": "1h", "inputTokens": 200}, {"ttl": "5m", "inputTokens": 400}],
}
CHAT = {
    **{"prompt_tokens": 5000, "completion_tokens": 90, "total_tokens": 5090},
    "prompt_tokens_details": {"cached_tokens": 4000},
    "completion_tokens_details": {"reasoning_tokens": 70},
}
RESPONSES = {
    **{"input_tokens": 5000, "output_tokens": 90, "output_tokens_details": {"reasoning_tokens": 70}},
    "input_tokens_details": {"cached_tokens": 4000, "cache_write_tokens": 600},
}
GEMINI = {"promptTokenCount": 5000, "candidatesTokenCount": 20, "thoughtsTokenCount": 70}
GEMINI |= {"cachedContentTokenCount": 4000}
TOTALS = {"input_tokens": 5000, "output_tokens": 90}
VERCEL = {"inputTokens": 5000, "outputTokens": 90, "totalTokens": 5090}
CACHE = {"cache": {"read": 4000, "write": 600}}
LIVES = {"cache_creation": 0, "ephemeral_5m_input_tokens": 400, "ephemeral_1h_input_tokens": 200}
SPELLINGS = {
    "anthropic": (ANTHROPIC, WHOLE),
    "bedrock": (BEDROCK, NO_REASONING),
    "chat": (CHAT, NO_WRITES),
    "responses": (RESPONSES, NO_HOUR),
    "gemini": (GEMINI, NO_WRITES),
    "gemini's own tools": (
        {**GEMINI, "toolUsePromptTokenCount": 30},
        replace(NO_WRITES, input_tokens=5030, prompt_tokens=5000),
    ),
    "xai": ({**CHAT, "completion_tokens": 20}, NO_WRITES),
    "xai, a long reply": (
        {**CHAT, "completion_tokens": 80, "total_tokens": 5150},
        replace(NO_WRITES, output_tokens=150),
    ),
    "deepseek": ({**CHAT, "prompt_tokens_details": None, "prompt_cache_hit_tokens": 4000}, NO_WRITES),
    "langchain's lives": ({**TOTALS, "input_token_details": {"cache_read": 4000, **LIVES}}, NO_REASONING),
    **{
        f"langchain on {tier}": (
            {**TOTALS, "input_token_details": {f"{tier}_cache_read": 4000, tier: 1000}}
            | {"output_token_details": {f"{tier}_reasoning": 70, tier: 20}},
            NO_WRITES,
        )
        for tier in ("priority", "flex")
    },
    "vercel 5": ({**VERCEL, "cachedInputTokens": 4000, "reasoningTokens": 70}, NO_WRITES),
    "vercel 5 on anthropic": (
        {"inputTokens": 1000, "outputTokens": 90, "cachedInputTokens": 4000, "reasoningTokens": 70},
        NO_WRITES,
    ),
    "vercel 6": (
        {**VERCEL, "inputTokenDetails": {"cacheReadTokens": 4000, "cacheWriteTokens": 600}}
        | {"outputTokenDetails": {"reasoningTokens": 70}},
        NO_HOUR,
    ),
    "pydantic ai": (
        {**TOTALS, "cache_read_tokens": 4000, "cache_write_tokens": 600, "details": {"reasoning_tokens": 70}},
        NO_HOUR,
    ),
    "codex": ({**TOTALS, "cached_input_tokens": 4000, "reasoning_output_tokens": 70}, NO_WRITES),
    "pi": ({"input": 400, "output": 90, "cacheRead": 4000, "cacheWrite": 600, "cacheWrite1h": 200}, NO_REASONING),
    "opencode": ({"input": 400, "output": 90, "reasoning": 70, **CACHE}, NO_HOUR),
    "opencode, reasoning apart": ({"input": 400, "output": 20, "reasoning": 70, "total": 5090, **CACHE}, NO_HOUR),
    "gemini cli": ({"input": 5000, "output": 20, "cached": 4000, "thoughts": 70, "tool": 0}, NO_WRITES),
}


def usage_of(fields):
    return read_usage({"usage": fields}, Counter())


def only_dialogue(folder, *records):
    (case,), _ = read_log(folder, "\n".join(map(json.dumps, records)))
    return case.dialogue


@pytest.mark.parametrize("name", SPELLINGS)
def test_each_spelling(name):
    assert usage_of(SPELLINGS[name][0]) == SPELLINGS[name][1]


@pytest.mark.parametrize(
    ("provider", "flavor", "name"),
    [
        *(("anthropic", "default", "anthropic"), ("aws", "default", "bedrock"), ("x-ai", "chat", "xai")),
        *(
            ("openai", "chat", "chat"),
            ("openai", "responses", "responses"),
            ("google", "default", "gemini's own tools"),
        ),
    ],
)
def test_the_providers_spellings_agree_with_genai_prices(provider, flavor, name):
    fields = SPELLINGS[name][0]
    response = {"usage": fields, "usageMetadata": fields, "model": "m", "modelVersion": "m"}
    _, theirs = next(own for own in providers if own.id == provider).extract_usage(response, api_flavor=flavor)
    ours = usage_of(fields)
    counts = (ours.input_tokens, ours.output_tokens, ours.cached_tokens, ours.cache_write_tokens or 0)
    assert counts == (
        theirs.input_tokens,
        theirs.output_tokens,
        theirs.cache_read_tokens,
        theirs.cache_write_tokens or 0,
    )


def test_a_server_tools_passes_are_billed_but_the_prompt_is_the_first():
    passes = [{"type": "message", "input_tokens": size, "output_tokens": 3} for size in (1000, 1200, 1500)]
    assert usage_of({"input_tokens": 3700, "output_tokens": 9, "iterations": passes}) == Usage(
        3700, 9, prompt_tokens=1000
    )
    assert usage_of({**passes[0], "iterations": passes[:1]}) == Usage(1000, 3)


def test_a_compaction_is_added_to_the_counts_that_leave_it_out():
    passes = [{**ANTHROPIC, "type": "compaction"}, {**ANTHROPIC, "type": "message"}]
    assert usage_of({**ANTHROPIC, "iterations": passes}) == Usage(10_000, 180, 8000, 1200, None, 400, 70, 5000)


@pytest.mark.parametrize("sent", [5000, 400])
def test_a_span_may_count_the_cache_inside_the_input_or_beside_it(tmp_path, sent):
    counts = {"input_tokens": sent, "output_tokens": 90, "reasoning.output_tokens": 70}
    counts |= {"cache_read.input_tokens": 4000, "cache_creation.input_tokens": 600}
    attributes = {f"gen_ai.usage.{name}": count for name, count in counts.items()}
    for key, role in (("input", "user"), ("output", "assistant")):
        attributes[f"gen_ai.{key}.messages"] = json.dumps([{"role": role, "content": "Hello"}])
    assert only_dialogue(tmp_path, {"context": {"trace_id": "t"}, "attributes": attributes}).probes[0].usage == NO_HOUR


def generation(sent, reply, **more):
    return {"type": "GENERATION", "traceId": "t", "startTime": f"2026-01-01T00:00:0{len(sent)}Z"} | {
        "input": sent,
        "output": reply,
        **more,
    }


def test_langfuse_takes_each_kind_out_of_the_input(tmp_path):
    details = {"input": 400, "output": 20, "total": 5090, "input_priority_cache_read": 4000, "output_reasoning": 70}
    details |= {f"input_{name}": count for name, count in LIVES.items()}
    usage = only_dialogue(tmp_path, generation("Hello", "Hi", usageDetails=details)).probes[0].usage
    assert usage == replace(WHOLE, service_tier="priority")


def test_langgraph_js_names_a_results_role_after_its_tool(tmp_path):
    calls = [{"id": f"c{n}", "name": name, "args": {}} for n, name in enumerate(("tide", "wind"))]
    sent = [{"role": "user", "content": "Can we sail?"}, {"role": "assistant", "content": "", "tool_calls": calls}]
    sent += [{"role": name, "content": f"The {name} is low.", "additional_kwargs": {}} for name in ("wind", "tide")]
    turns = only_dialogue(tmp_path, generation(sent[:1], sent[1]), generation(sent, "No.")).turns
    names = {call.id: call.name for call in turns[1].tool_calls}
    results = [(names[turn.tool_call_id], turn.text) for turn in turns if turn.role == "tool"]
    assert results == [("wind", "The wind is low."), ("tide", "The tide is low.")] and turns[-1].text == "No."


def test_bedrock_converse_keeps_its_call_tools_model_and_usage(tmp_path):
    sent = [
        {"role": "user", "content": [{"text": "Can we sail?"}]},
        {"role": "assistant", "content": [{"toolUse": {"toolUseId": "u", "name": "tide", "input": {}}}]},
        {"role": "user", "content": [{"toolResult": {"toolUseId": "u", "content": [{"text": "Low."}]}}]},
    ]
    tools = [{"toolSpec": {"name": "tide", "inputSchema": {"json": {"type": "object"}}}}, {"cachePoint": {}}]
    request = {"modelId": "m", "messages": sent, "toolConfig": {"tools": tools}}
    response = {"output": {"message": {"role": "assistant", "content": [{"text": "No."}]}}, "usage": BEDROCK}
    dialogue = only_dialogue(tmp_path, {"request": request, "response": response})
    assert [(turn.role, turn.text) for turn in dialogue.turns[2:]] == [("tool", "Low."), ("assistant", "No.")]
    assert json.loads(dialogue.tools) == [{"name": "tide", "description": None, "parameters": {"type": "object"}}]
    assert dialogue.probes[-1].usage == replace(NO_REASONING, model="m")


@pytest.mark.parametrize("cell", [lambda value: value, json.dumps], ids=["objects", "text"])
def test_litellms_spend_rows_are_stitched(tmp_path, cell):
    talk = [{"role": ("user", "assistant")[n % 2], "content": f"Line {n}"} for n in range(4)]
    rows = [
        {"request_id": f"r{n}", "model": "m", "startTime": f"2026-03-01T10:0{n}:00Z", "prompt_tokens": 20 * n}
        | {"messages": cell({}), "proxy_server_request": cell({"messages": talk[:n]})}
        | {"response": cell({"choices": [{"message": talk[n]}]}), "metadata": cell({"usage_object": usage})}
        for n, usage in ((1, None), (3, CHAT))
    ]
    dialogue = only_dialogue(tmp_path, *rows)
    assert [turn.text for turn in dialogue.turns] == [message["content"] for message in talk]
    assert [probe.usage for probe in dialogue.probes] == [Usage(20, model="m"), replace(NO_WRITES, model="m")]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize(
    "text", [table(), LINE, json.dumps([json.loads(LINE)], indent=1)], ids=["csv", "jsonl", "json"]
)
def test_a_byte_order_mark_decides_the_encoding(tmp_path, text, encoding):
    marked = read_log(tmp_path, f"\ufeff{text}".encode(encoding), encoding="cp1252")[0]
    assert substance(marked) == substance(read_log(tmp_path, LINE)[0])


def test_a_marked_file_that_is_cut_inside_a_character_says_so(tmp_path):
    with pytest.raises(MemtrialError, match="byte-order mark of utf-16, but is cut off"):
        read_log(tmp_path, table().encode("utf-16")[:-1], "log.csv")
