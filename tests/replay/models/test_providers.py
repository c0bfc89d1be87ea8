"""Each provider's own ways, through its own client where it has one."""

import json
import os
import re
from functools import partial

import pytest
from endpoint import Handler, mock_endpoint, refuses
from typer.testing import CliRunner

import memtrial
from memtrial.cli import app
from memtrial.replay.models import faults, remote
from memtrial.replay.models.endpoints import LangChainReader, OpenAIReader
from memtrial.replay.models.prices import FREE
from memtrial.replay.models.reader import Request
from memtrial.replay.models.spending import Account, SpendingLimit
from memtrial.schema.settings import ModelSpec
from memtrial.strategies import ToolCall, Turn

ACCOUNT = Account(SpendingLimit(None), FREE, lambda text: len(text.split()))
HELLO = Request([Turn("q", "user", "Hello")], max_tokens=7)
LONG = Request([Turn("q", "user", "word " * 5000)])
CALLED = Request(
    [
        Turn("q", "user", "Look"),
        Turn("a", "assistant", "", tool_calls=(ToolCall("call_0123456789", "look", "{}"),)),
        Turn("r", "tool", "Found", tool_call_id="call_0123456789"),
    ]
)


@pytest.fixture
def server(monkeypatch):
    for provider in ("OPENAI", "AZURE_OPENAI", "ANTHROPIC", "GOOGLE"):
        monkeypatch.setenv(f"{provider}_API_KEY", "not-a-real-key")
    monkeypatch.setattr(remote, "_BACKOFF", lambda _: 0)
    with mock_endpoint() as started:
        yield started


def reader(server, name, kind=LangChainReader):
    return kind(ModelSpec.parse(f"{name}@{server.url}"), ACCOUNT, 20)


@pytest.mark.parametrize(("name", "kind"), [("openai:mine", OpenAIReader), ("azure_openai:mine", LangChainReader)])
def test_a_reasoning_deployment_gets_only_what_it_takes(server, monkeypatch, name, kind):
    monkeypatch.setenv("OPENAI_API_VERSION", "2024-12-01-preview")
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", server.url)
    refusal = "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens'"
    server.usually = lambda body: refuses(400, refusal) if {"max_tokens", "temperature"} & set(body) else {}
    azure = kind(ModelSpec("mine", name.split(":")[0], server.url if kind is OpenAIReader else None), ACCOUNT, 20)
    azure.check()
    server.requests.clear()
    assert azure.read(HELLO).status == "ok"
    assert [body["max_completion_tokens"] for body in server.requests] == [7]


def ollama_reply(prompt_tokens):
    message = {"role": "assistant", "content": "ok"}
    end = {"done": True, "done_reason": "stop", "prompt_eval_count": prompt_tokens, "eval_count": 1}
    return {"raw": [json.dumps({"model": "m", "message": message, **end}) + "\n"]}


def test_ollama_gets_the_reply_limit_and_a_cut_prompt_is_an_overflow(server):
    server.script = [ollama_reply(tokens) for tokens in (9, 2050, 4500)]
    ollama = reader(server, "ollama:m")
    assert [ollama.read(request).status for request in (HELLO, LONG, LONG)] == ["ok", "overflow", "ok"]
    assert server.requests[0]["options"]["num_predict"] == 7


def test_ollama_is_known_behind_its_openai_route(server):
    server.script = [{"with_usage": {"system_fingerprint": "fp_ollama"}}]
    assert reader(server, "openai:m", OpenAIReader).read(LONG).status == "overflow"


def test_geminis_statuses_and_overflow(server, monkeypatch):
    from langchain import chat_models

    monkeypatch.setattr(chat_models, "init_chat_model", partial(chat_models.init_chat_model, transport="rest"))
    gemini = reader(server, "google_genai:gemini-2.5-pro")
    too_long = "The input token count (1200293) exceeds the maximum number of tokens allowed (1048576)."
    server.script = [refuses(400, too_long), refuses(400), refuses(429), refuses(400), refuses(404)]
    replies = [gemini.read(HELLO) for _ in range(3)]
    assert [(reply.status, reply.retries) for reply in replies] == [("overflow", 0), ("failed", 0), ("failed", 1)]
    with pytest.raises(memtrial.MemtrialError, match="wrong model"):
        gemini.read(HELLO)


def test_anthropics_overload_in_a_stream_is_retried(server):
    error = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    server.usually = lambda _: {"raw": [f"event: error\ndata: {json.dumps(error)}\n\n"]}
    claude = reader(server, "anthropic:claude-sonnet-4-6")
    claude.check()
    assert claude.read(HELLO).retries == remote.RETRIES


def ending_with(reason):
    choices = [{"delta": {"role": "assistant", "content": "Your"}}, {"delta": {}, "finish_reason": reason}]
    events = [json.dumps({"choices": [{"index": 0, **choice}]}) for choice in choices]
    return {"raw": [f"data: {event}\n\n" for event in (*events, "[DONE]")]}


@pytest.mark.parametrize("kind", [OpenAIReader, LangChainReader])
@pytest.mark.parametrize(
    ("reason", "outcome"),
    [
        *((reason, ("ok", "ok", 1)) for reason in ("error", "insufficient_system_resource", "network_error")),
        ("content_filter", ("failed", "", 0)),
        ("model_context_window_exceeded", ("overflow", "", 0)),
        *((reason, ("ok", "Your", 0)) for reason in ("length", "eos")),
    ],
)
def test_half_a_reply_that_ends_in_a_failure_is_no_reply(server, kind, reason, outcome):
    server.script = [ending_with(reason)]
    reply = reader(server, "openai:m", kind).read(HELLO)
    assert (reply.status, reply.text, reply.retries) == outcome


def test_bedrocks_statuses_and_overflow(server, monkeypatch):
    made_up = dict.fromkeys(("ACCESS_KEY_ID", "SECRET_ACCESS_KEY"), "made-up")
    no_files = dict.fromkeys(("CONFIG_FILE", "SHARED_CREDENTIALS_FILE"), os.devnull)
    where = {"DEFAULT_REGION": "us-east-1", "ENDPOINT_URL": server.url, "EC2_METADATA_DISABLED": "true"}
    for name, value in (made_up | no_files | where).items():
        monkeypatch.setenv(f"AWS_{name}", value)

    def error(status, kind, message, **headers):
        return {"status": status, "message": message, "headers": {"x_amzn_ErrorType": kind, **headers}}

    # Bedrock's body has the message at its top.
    whole = Handler.whole
    monkeypatch.setattr(Handler, "whole", lambda self, status, body, more: whole(self, status, body["error"], more))
    throttled = partial(error, 429, "ThrottlingException", "Too many tokens, please wait before trying again.")
    too_long = error(400, "ValidationException", "Input is too long for requested model.")
    server.script = [throttled(), too_long, throttled(retry_after="999"), error(403, "AccessDeniedException", "No")]
    nova = reader(server, "bedrock_converse:amazon.nova-lite-v1")
    replies = [nova.read(HELLO) for _ in range(2)]
    assert [(reply.status, reply.retries) for reply in replies] == [("overflow", 1), ("failed", 0)]
    with pytest.raises(memtrial.MemtrialError, match="access was refused"):
        nova.read(HELLO)


def test_bedrocks_throttling_inside_a_stream_is_no_overflow():
    from botocore.exceptions import EventStreamError

    details = {"Code": "throttlingException", "Message": "Too many tokens, please wait before trying again."}
    error = EventStreamError({"Error": details}, "ConverseStream")
    assert faults.may_pass(error) and not faults.is_overflow(error)


def test_content_may_be_a_list_and_counts_floats(server):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]}
    deltas = [{"content": [thinking]}, {"content": [{"type": "text", "text": "ok"}]}]
    server.script = [{"deltas": deltas, "usage": {"prompt_tokens": 10.0, "completion_tokens": 2.0}}]
    reply = reader(server, "openai:m", OpenAIReader).read(HELLO)
    assert (reply.text, repr(reply.input_tokens), repr(reply.output_tokens)) == ("ok", "10", "2")
    assert reply.first_token_at < reply.first_visible_at


@pytest.mark.parametrize("kind", [OpenAIReader, LangChainReader])
def test_replayed_calls_suit_mistral_and_deepseek(server, kind):
    for model in ("devstral-small", "deepseek-reasoner", "m"):
        assert reader(server, f"openai:{model}", kind).read(CALLED).status == "ok"
    mistral, deepseek, other = (body["messages"] for body in server.requests)
    assert mistral[1]["tool_calls"][0]["id"] == mistral[2]["tool_call_id"]
    assert re.fullmatch("[a-zA-Z0-9]{9}", mistral[2]["tool_call_id"])
    assert ["reasoning_content" in message for message in deepseek] == [False, True, False]
    assert other[2]["tool_call_id"] == "call_0123456789" and "reasoning_content" not in other[1]


def test_the_command_fails_if_every_request_did(server, tmp_path):
    server.script, server.usually = [{}], lambda _: refuses(400, "never")
    arguments = f"run --strategy buffer --limit 1 --timed 2 --reader openai:m --base-url {server.url}".split()
    error = CliRunner().invoke(app, [*arguments, "--out", str(tmp_path)]).exception
    assert isinstance(error, memtrial.MemtrialError) and re.search("every request.*never", str(error))
