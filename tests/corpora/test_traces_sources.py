"""Six conversations, recorded by each tool's own SDK on a fake model, give the same turns and figures."""

import json
import shutil
import sqlite3
from contextlib import closing
from unittest.mock import MagicMock

import httpx
import openai
import pytest
from helpers import need
from langchain_core.messages import convert_to_messages
from langgraph.graph import START, MessagesState, StateGraph

import memtrial
from memtrial.corpora.corpus import open_corpus
from memtrial.schema.settings import Settings
from memtrial.strategies.errors import MemtrialError

SCHEMA = {"name": "track", "description": "Finds an order.", "parameters": {"type": "object", "properties": {}}}
TOOLS = [{"type": "function", "function": SCHEMA}]


def conversation(n):
    call = {"id": f"c{n}", "type": "function", "function": {"name": "track", "arguments": f'{{"order": "OR-{n}71"}}'}}
    return [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Hello"},
        {"role": "assistant", "content": "How can I help?"},
        {"role": "user", "content": f"My order is OR-{n}71."},
        {"role": "assistant", "content": "Shall I look?"},
        {"role": "user", "content": "好的"},
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": f"c{n}", "content": f"Depot DP-{n}40"},
        {"role": "assistant", "content": f"OR-{n}71 is in DP-{n}40."},
    ]


CONVERSATIONS = {f"s{n}": conversation(n) for n in range(6)}
CALLS = [(name, own[:at], own[at]) for at in (2, 4, 6, 8) for name, own in CONVERSATIONS.items()]


def completion(sent, reply):
    usage = {"prompt_tokens": 10 * len(sent), "completion_tokens": 5, "total_tokens": 10 * len(sent) + 5}
    choice = {"index": 0, "message": reply, "finish_reason": "stop"}
    return {"id": "r", "object": "chat.completion", "created": 1, "model": "fake", "choices": [choice], "usage": usage}


def fake_model():
    answers = (httpx.Response(200, json=completion(sent, reply)) for _, sent, reply in CALLS)
    return {"api_key": "none", "http_client": httpx.Client(transport=httpx.MockTransport(lambda _: next(answers)))}


def whole():
    return [{"id": name, "messages": own, "tools": TOOLS} for name, own in CONVERSATIONS.items()]


def requests_without_ids():
    return [{"request": {"messages": sent, "tools": TOOLS}, "response": completion(sent, r)} for _, sent, r in CALLS]


def requests_reversed_in_strings():
    records = zip(CALLS, requests_without_ids(), strict=True)
    return [{"session_id": call[0]} | {k: json.dumps(v) for k, v in own.items()} for call, own in records][::-1]


def langfuse_observations():
    return [
        {"type": "GENERATION", "traceId": f"t{n}", "sessionId": name, "startTime": f"2025-01-01T00:00:{n:02}Z"}
        | {"input": {"messages": sent, "tools": TOOLS}, "output": reply, "model": "fake"}
        | {"usageDetails": {"input": 10 * len(sent), "output": 5}}
        for n, (name, sent, reply) in enumerate(CALLS)
    ]


def langsmith_wrapped_openai():
    from langsmith import traceable, tracing_context
    from langsmith.wrappers import wrap_openai

    client, runs = wrap_openai(openai.OpenAI(**fake_model())), []

    @traceable
    def turn(sent, run_tree):
        runs.append(run_tree)
        client.chat.completions.create(model="fake", messages=sent, tools=TOOLS)

    with tracing_context(enabled="local", client=MagicMock()):
        for name, sent, _ in CALLS:
            turn(sent, langsmith_extra={"metadata": {"thread_id": name}})
    return [run.model_dump() for parent in runs for run in (parent, *parent.child_runs)]


def langsmith_query():
    """The SDK's newer model of a run, with only the fields that the manual selects."""
    from langsmith.types.run import Run

    kept = ("inputs", "outputs", "extra", "error", "start_time")
    return [
        Run(run_type="LLM", thread_id=run["extra"]["metadata"].pop("thread_id"), **{k: run[k] for k in kept}).to_dict()
        for run in langsmith_wrapped_openai()
        if run["run_type"] == "llm"
    ]


def langsmith_langchain():
    from langchain_core.tracers import LangChainTracer
    from langchain_openai import ChatOpenAI

    runs = []

    class Exporter(LangChainTracer):
        def _persist_run_single(self, run):
            pass

        def _update_run_single(self, run):
            runs.append(run.model_dump())

    model, tracer = ChatOpenAI(model="fake", **fake_model()).bind_tools(TOOLS), Exporter(client=MagicMock())
    for name, sent, _ in CALLS:
        model.invoke(sent, {"callbacks": [tracer], "metadata": {"thread_id": name}})
    return runs


def spans(instrumentor):
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    instrumentor.instrument(tracer_provider=provider, skip_dep_check=True)
    try:
        client = openai.OpenAI(**fake_model())
        for name, sent, _ in CALLS:
            with provider.get_tracer("app").start_as_current_span("turn", attributes={"session.id": name}):
                client.chat.completions.create(model="fake", messages=sent, tools=TOOLS)
    finally:
        instrumentor.uninstrument()
    return exporter.get_finished_spans()


def openinference_sdk_json():
    from openinference.instrumentation.openai import OpenAIInstrumentor

    return [json.loads(span.to_json()) for span in spans(OpenAIInstrumentor())]


def genai_otlp():
    from google.protobuf.json_format import MessageToDict
    from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
    from opentelemetry.instrumentation._semconv import _OpenTelemetrySemanticConventionStability as Stability
    from opentelemetry.instrumentation.openai_v2 import OpenAIInstrumentor

    with pytest.MonkeyPatch.context() as patch:
        # The opt-in is read once in a process, and an earlier instrumentor may have done so.
        patch.setattr(Stability, "_initialized", False)
        patch.setenv("OTEL_SEMCONV_STABILITY_OPT_IN", "gen_ai_latest_experimental")
        patch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "SPAN_ONLY")
        return [MessageToDict(encode_spans(spans(OpenAIInstrumentor())))]


def written(folder, source):
    path = folder / f"{source.__name__}.jsonl"
    path.write_text("".join(json.dumps(record, default=str) + "\n" for record in source()))
    return path


def dialogues(corpus):
    return [case.dialogue for case in open_corpus(Settings(corpus=str(corpus))).cases]


def turns(corpus):
    return sorted((d.system, [(t.role, t.content, t.tool_call_id or "") for t in d.turns]) for d in dialogues(corpus))


def measured(corpus, out):
    memtrial.run(corpus=str(corpus), strategies=["window:messages=2"], reader="none", tokenizer="estimate", out=out)
    row = json.loads((out / "summary.json").read_bytes())["rows"][-1]
    return [row[name] for name in ("probes", "memory_tokens", "evidence_recall")]


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    path = written(folder, whole)
    return turns(path), measured(path, folder / "run"), dialogues(path)[0].tools


@pytest.mark.parametrize(
    "source",
    [
        requests_without_ids,
        requests_reversed_in_strings,
        langfuse_observations,
        langsmith_wrapped_openai,
        langsmith_query,
        langsmith_langchain,
        openinference_sdk_json,
        genai_otlp,
    ],
)
def test_calls_give_the_same_turns_and_figures(source, expected, tmp_path):
    path = written(tmp_path, source)
    assert turns(path) == expected[0]
    for dialogue in dialogues(path):
        assert [(p.usage.input_tokens, p.usage.model) for p in dialogue.probes] == [
            (n, "fake") for n in (20, 40, 60, 80)
        ]
        # The GenAI instrumentation records no tool schemas.
        assert dialogue.tools == ("" if source is genai_otlp else expected[2])
    assert measured(path, tmp_path / "run") == expected[1]


def fill(saver):
    graph = StateGraph(MessagesState).add_node("idle", lambda _: {}).add_edge(START, "idle").compile(saver)
    for name, own in CONVERSATIONS.items():
        for part in (own[:3], own[3:]):
            graph.invoke({"messages": convert_to_messages(part)}, {"configurable": {"thread_id": name}})
    return graph


def test_sqlite_checkpoints_and_exported_threads(expected, tmp_path):
    from langgraph.checkpoint.sqlite import SqliteSaver

    path = tmp_path / "saved" / "checkpoints.db"
    path.parent.mkdir()
    with closing(sqlite3.connect(path, check_same_thread=False)) as connection:
        graph = fill(SqliteSaver(connection))
        assert turns(path) == expected[0]
        states = {name: graph.get_state({"configurable": {"thread_id": name}}).values for name in CONVERSATIONS}

    def threads():
        for name, state in states.items():
            yield {"thread_id": name, "values": {"messages": [m.model_dump() for m in state["messages"]]}}

    before = path.read_bytes()
    assert turns(path) == turns(written(tmp_path, threads)) == expected[0]
    assert measured(path, tmp_path / "run") == expected[1]
    assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])


@pytest.mark.slow
def test_postgres_checkpoints_and_their_password(expected, tmp_path):
    need(shutil.which("postgres"), "needs postgres on PATH (see docs/stores.md)")
    from langgraph.checkpoint.postgres import PostgresSaver
    from servers import database_server

    with database_server("postgresql") as plain:
        url = plain.replace("postgres@", "postgres:hunter2@")
        with pytest.raises(MemtrialError, match="checkpoints") as refused:
            turns(url)
        with PostgresSaver.from_conn_string(url) as saver:
            saver.setup()
            fill(saver)
        assert turns(url) == expected[0]
        assert measured(url, tmp_path / "run") == expected[1]
    assert "hunter2" not in str(refused.value) + repr(Settings(corpus=url))
    assert not any(b"hunter2" in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
