"""Histories of every type that the SDKs declare. `scripts/provider_trials.py` runs many more."""

import copy

import pytest
from helpers import matrix
from providers.declared import ORIGIN, Anthropic, AnthropicBeta, Bedrock, Responses
from providers.declared_trials import FORMATS, declared_faults, declared_trial
from providers.shapes import nodes
from providers.trials import ROUND, SPECS, Trial


@pytest.mark.parametrize("spec", matrix(SPECS))
def test_a_valid_history_gives_a_valid_prompt_that_keeps_every_promise(spec):
    cases = map(declared_trial, range(SPECS.index(spec), 2 * ROUND, len(SPECS)))
    assert {case: found for case in cases if (found := declared_faults(case))} == {}


@pytest.mark.parametrize("name", FORMATS)
def test_the_histories_are_valid_and_buffer_returns_them(name):
    form = FORMATS[name]
    for seed in range(10):
        messages = form.thread(seed).messages
        assert all(map(form.takes, messages)) and not list(form.judge(messages, messages))
        assert declared_faults(Trial(seed, "buffer", None, "call", name)) == []


@pytest.mark.parametrize(
    ("thread", "declared"),
    [
        (Responses, Responses.by_kind),
        (Anthropic, Anthropic.blocks("user")),
        (AnthropicBeta, AnthropicBeta.blocks("user") | AnthropicBeta.blocks("system")),
        (Bedrock, Bedrock.blocks),
    ],
)
def test_every_declared_type_is_drawn(thread, declared):
    drawn = {node.get("type") or next(iter(node), "") for seed in range(150) for node in nodes(thread(seed).messages)}
    assert len(declared) > 10 and declared.keys() - drawn == set()


def _dropping(*kinds):
    def is_kept(node):
        return not isinstance(node, dict) or (node.get("type") or next(iter(node), "")) not in kinds

    def damage(value):
        if isinstance(value, dict):
            return {key: damage(inner) for key, inner in value.items()}
        return [damage(inner) for inner in value if is_kept(inner)] if isinstance(value, list) else value

    return damage


def _setting(key, new):
    def damage(messages):
        messages = copy.deepcopy(messages)
        for node in [node for node in nodes(messages) if key in node]:
            node[key] = new
        return messages

    return damage


def _changing_in_place(messages):
    messages[0]["x_changed"] = True
    return messages


@pytest.mark.parametrize(
    ("name", "damage", "fault"),
    [
        ("chat", lambda messages: messages[-1:], "a result has its call"),
        ("chat", list, "over budget"),
        ("chat", _changing_in_place, "the history is not changed"),
        ("chat", _setting("arguments", "{}"), "no field is lost"),
        ("chat", lambda messages: messages[:-1], "the task and the newest step are sent"),
        ("responses", _setting("output", "text"), "the SDK's types take it"),
        ("responses", _setting("x_field", None), "no field is lost"),
        ("responses", _dropping("program"), "a call has its program"),
        ("responses", _dropping("reasoning"), "an item keeps its reasoning"),
        ("responses", _dropping("mcp_approval_response"), "items that share an id go together"),
        ("responses", _dropping("compaction_trigger"), "a compaction trigger is last"),
        ("responses", _dropping("configuration_update"), "what holds for the rest of the thread is sent"),
        ("beta", _dropping("server_tool_use"), "a tool's use and its result go together"),
        ("beta", _dropping("document"), "a citation points at its source"),
        ("beta", _dropping("fallback"), "what is not understood is kept"),
        ("beta", _setting("input", {}), "a call has its arguments"),
        ("beta", lambda messages: sorted(messages, key=lambda m: -m[ORIGIN]), "messages keep their order"),
        ("bedrock", _setting("toolUseId", 1), "the SDK's types take it"),
        ("bedrock", lambda messages: messages[::2], "roles alternate"),
        ("gemini", _setting("text", ["text"]), "the SDK's types take it"),
        ("gemini", _setting("thoughtSignature", None), "no field is lost"),
        ("gemini", _dropping("functionResponse"), "results answer the calls just before, in their order"),
    ],
)
def test_damage_is_noticed(name, damage, fault):
    assert any(fault in declared_faults(Trial(seed, "window", 30, "call", name), damage) for seed in range(200))
