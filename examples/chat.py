"""Chat with SmolLM2 through the middleware: python examples/chat.py. Ctrl-D ends it."""

import sys

from langchain.agents import create_agent
from langchain_core.language_models import SimpleChatModel
from langchain_core.messages import convert_to_openai_messages
from langgraph.checkpoint.memory import InMemorySaver
from transformers import logging, pipeline

import memtrial

logging.set_verbosity_error()
generate = pipeline("text-generation", "HuggingFaceTB/SmolLM2-135M-Instruct")


class SmolLM(SimpleChatModel):
    """Any LangChain chat model can stand here."""

    @property
    def _llm_type(self):
        return "smollm"

    def _call(self, messages, *_, **__):
        print(f"[the model sees {len(messages)} messages]")
        reply = generate(convert_to_openai_messages(messages), max_new_tokens=40, do_sample=False)
        return reply[0]["generated_text"][-1]["content"]


memory = memtrial.MemoryMiddleware("fusion", budget=200)
agent = create_agent(SmolLM(), middleware=[memory], checkpointer=InMemorySaver())

print("Type a message.")
for line in sys.stdin:
    state = agent.invoke({"messages": [("user", line.strip())]}, {"configurable": {"thread_id": "demo"}})
    print(f"{state['messages'][-1].text}\n[the thread holds {len(state['messages'])} messages]")
