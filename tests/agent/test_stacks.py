"""One dialogue through each real library, against a server on loopback: all must send the same prompts."""

import asyncio
import json
import runpy
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

import memtrial

QUESTIONS = [f"What is on page {n}?" for n in range(5)]


def read(page: int) -> str:
    """Read a page."""
    return " ".join(f"word{n} of src/page{page}.py" for n in range(60))


def example(name):
    return runpy.run_path(str(Path(__file__).parents[2] / "examples" / f"{name}.py"))


def options(spec):
    return {"strategy": spec, "budget": 300, "per": "call", "tokenizer": lambda t: len(t.split()), "strict": True}


class Handler(BaseHTTPRequestHandler):
    """Answers each question with a call, and each result with text."""

    def log_message(self, *_):
        pass

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        page, answers = divmod(len(self.server.prompts), 2)
        self.server.prompts.append([said for message in body["messages"] for said in plain(message)])
        if self.path.endswith("/messages"):
            call = {"type": "tool_use", "id": f"c{page}", "name": "read", "input": {"page": page}}
            content = [{"type": "text", "text": f"Page {page} is code."} if answers else call]
            reply = {"type": "message", "role": "assistant", "content": content}
        else:
            function = {"name": "read", "arguments": json.dumps({"page": page})}
            calls = [{"id": f"c{page}", "type": "function", "function": function}]
            said = {"content": f"Page {page} is code."} if answers else {"content": None, "tool_calls": calls}
            choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", **said}}
            reply = {"object": "chat.completion", "created": 1, "choices": [choice]}
        data = json.dumps({"id": f"r{len(self.server.prompts)}", "model": "m", **reply}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)


def plain(message):
    content = message.get("content") or []
    for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
        if block["type"] == "tool_use":
            yield "call", block["id"], block["input"]
        elif block["type"] == "tool_result":
            yield "tool", block["tool_use_id"], block["content"]
        else:
            yield message["role"], message.get("tool_call_id"), block["text"]
    for call in message.get("tool_calls") or ():
        yield "call", call["id"], json.loads(call["function"]["arguments"])


@contextmanager
def serving():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.prompts = []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def openai_sdk(client, spec):
    from openai import OpenAI

    reply, messages = example("openai_sdk")["reply"], []
    given = OpenAI(**client), "m", memtrial.Conversation(**options(spec)), messages
    for page, question in enumerate(QUESTIONS):
        messages.append({"role": "user", "content": question})
        reply(*given)
        messages.append({"role": "tool", "tool_call_id": f"c{page}", "content": read(page)})
        reply(*given)
    return messages


def anthropic_sdk(client, spec):
    from anthropic import Anthropic

    reply, messages = example("anthropic_sdk")["reply"], []
    given = Anthropic(**client), "m", memtrial.Conversation(**options(spec)), messages
    for page, question in enumerate(QUESTIONS):
        messages.append({"role": "user", "content": question})
        reply(*given)
        result = {"type": "tool_result", "tool_use_id": f"c{page}", "content": read(page)}
        messages.append({"role": "user", "content": [result]})
        reply(*given)
    return messages


def langgraph(client, spec):
    from langchain_openai import ChatOpenAI

    graph = example("langgraph_graph")["build"](ChatOpenAI(**client), lambda: memtrial.Conversation(**options(spec)))
    for page, question in enumerate(QUESTIONS):
        for message in question, {"role": "tool", "tool_call_id": f"c{page}", "content": read(page)}:
            state = graph.invoke({"messages": [message]}, {"configurable": {"thread_id": "1"}})
    return state["messages"]


def middleware(client, spec):
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    agent = create_agent(ChatOpenAI(**client), [read], middleware=[memtrial.MemoryMiddleware(**options(spec))])
    messages = []
    for question in QUESTIONS:
        messages = agent.invoke({"messages": [*messages, question]})["messages"]
    return messages


def openai_agents(client, spec):
    """In a process of its own, as the tests' module `agents` hides the SDK."""
    return json.loads(subprocess.check_output([sys.executable, __file__, json.dumps(client), spec], timeout=300))


def openai_agents_here(client, spec):
    import agents
    from openai import AsyncOpenAI

    agents.set_tracing_disabled(True)
    model = agents.OpenAIChatCompletionsModel("m", AsyncOpenAI(**client))
    agent = agents.Agent("reader", model=model, tools=[agents.function_tool(read)])
    memory = memtrial.OpenAIAgentsFilter(memtrial.Conversation(**options(spec)))
    config = agents.RunConfig(call_model_input_filter=memory, tracing_disabled=True)

    async def talk():
        session = agents.SQLiteSession("1")
        for question in QUESTIONS:
            await agents.Runner.run(agent, question, session=session, run_config=config)
        return await session.get_items()

    return asyncio.run(talk())


def pydantic_ai(client, spec):
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    agent = Agent(OpenAIChatModel("m", provider=OpenAIProvider(**client)), tools=[read])
    memory = memtrial.PydanticAIMemory(memtrial.Conversation(**options(spec)))

    async def talk():
        messages = []
        for question in QUESTIONS:
            messages = (await agent.run(question, message_history=messages, capabilities=[memory])).all_messages()
        return messages

    return asyncio.run(talk())


def prompts_of(stack, spec):
    with serving() as server:
        history = stack({"base_url": f"http://127.0.0.1:{server.server_port}", "api_key": "none"}, spec)
    assert len(history) == 4 * len(QUESTIONS)
    assert all(read(page) in str(history) for page in range(len(QUESTIONS)))
    return server.prompts


@pytest.mark.slow
@pytest.mark.parametrize("spec", ["window", "compact"])
@pytest.mark.parametrize("stack", [pydantic_ai, openai_agents, anthropic_sdk, langgraph, middleware])
def test_every_stack_sends_the_same_prompts_and_keeps_its_history_whole(stack, spec):
    expected = prompts_of(openai_sdk, spec)
    assert read(0) not in str(expected[-1])
    assert ("left out" in str(expected)) or spec == "window"
    assert prompts_of(stack, spec) == expected


def test_pydantic_ai_keeps_its_own_parts_and_loses_thinking_after_a_cut():
    from pydantic_ai import messages as ai

    system, tools = ai.SystemPromptPart("Be brief."), ai.ToolAvailabilityDeltaPart()
    thought = ai.ThinkingPart("hm", signature="s", provider_name="anthropic")
    history = [
        ai.ModelRequest([system, ai.UserPromptPart(read(0) * 3), tools]),
        ai.ModelResponse([ai.TextPart(read(1) * 3)]),
        ai.ModelRequest([ai.UserPromptPart("Next?")]),
        ai.ModelResponse([thought, ai.TextPart("Yes.")]),
        ai.ModelRequest([ai.UserPromptPart(["Look", ai.BinaryContent(b"1", media_type="image/png")])]),
    ]
    sent = memtrial.Conversation(**options("window")).prepare(history)
    parts = [part for message in sent for part in message.parts if getattr(part, "content", "") != "[…]"]
    assert parts == [system, tools, *history[2].parts, *history[3].parts[1:], *history[4].parts]
    assert sent[-1] is history[-1]


@pytest.mark.parametrize("spec", ["window", "compact", "summary", "none"])
def test_all_that_parallel_tools_show_the_model_is_part_of_the_newest_step(spec):
    from pydantic_ai import Agent, ToolReturn
    from pydantic_ai import messages as ai
    from pydantic_ai.models.function import FunctionModel

    def show(page: int):
        return ToolReturn("shown", content=read(page) * 3)

    def model(messages, _):
        if len(messages) == 1:
            return ai.ModelResponse([ai.ToolCallPart("show", {"page": page}) for page in range(3)])
        seen.extend(part.content for message in messages for part in message.parts if part.part_kind == "user-prompt")
        return ai.ModelResponse([ai.TextPart("Done.")])

    seen, memory = [], memtrial.PydanticAIMemory(memtrial.Conversation(**options(spec)))
    Agent(FunctionModel(model), tools=[show]).run_sync("Compare.", capabilities=[memory])
    assert seen == ["Compare.", *(read(page) * 3 for page in range(3))]


@pytest.mark.parametrize("adapter", ["OpenAIAgentsFilter", "PydanticAIMemory"])
def test_an_adapter_refuses_what_it_cannot_serve(adapter):
    for given, message in (
        ("compact", "takes a Conversation"),
        (memtrial.Conversation(**options("compact:fetch=true")), "fetch tool"),
        (memtrial.Conversation(**options("window"), cache="5m"), "own cache settings"),
    ):
        with pytest.raises(memtrial.MemtrialError, match=message):
            getattr(memtrial, adapter)(given)


def test_a_tokenizer_that_returns_tokens_is_refused():
    with pytest.raises(memtrial.MemtrialError, match="must return a count, not a list"):
        memtrial.Conversation("window", tokenizer=str.split)


if __name__ == "__main__":
    print(json.dumps(openai_agents_here(json.loads(sys.argv[1]), sys.argv[2])))


@pytest.mark.slow
def test_a_history_that_the_provider_holds_is_refused():
    from pydantic_ai import Agent
    from pydantic_ai.models.test import TestModel

    memory = memtrial.PydanticAIMemory(memtrial.Conversation())
    with pytest.raises(memtrial.MemtrialError, match="with openai_previous_response_id, the provider keeps"):
        Agent(TestModel(settings={"openai_previous_response_id": "auto"})).run_sync("Hi", capabilities=[memory])
    program = """
import memtrial
from agents import Agent, OpenAIResponsesModel, RunConfig, Runner
from openai import AsyncOpenAI
agent = Agent("a", model=OpenAIResponsesModel("m", AsyncOpenAI(api_key="none", base_url=input(), max_retries=0)))
config = RunConfig(call_model_input_filter=memtrial.OpenAIAgentsFilter(memtrial.Conversation()), tracing_disabled=True)
Runner.run_sync(agent, "Hi", previous_response_id="r", run_config=config)
"""
    with serving() as server:
        url = f"http://127.0.0.1:{server.server_port}"
        done = subprocess.run([sys.executable, "-Pc", program], input=url, capture_output=True, text=True)
    assert "the provider keeps the whole conversation" in done.stderr and not server.prompts
