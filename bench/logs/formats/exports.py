"""Whole conversations, as ChatGPT, LangGraph and LlamaIndex export them."""

from collections.abc import Iterator
from typing import Any

from memtrial.logs.calls.bodies import session_of
from memtrial.logs.dialogues import DialogueReader, Format, Logged
from memtrial.logs.json_records import Record, fields_of
from memtrial.logs.limits import BadRecord
from memtrial.schema.dialogue import Notes
from memtrial.strategies.messages.blocks import read_content

_REASONING = ("thoughts", "reasoning_recap")


def _read_chatgpt(record: Record, reader: DialogueReader) -> Iterator[Logged]:
    """A conversation of a ChatGPT export: a tree of edits and regenerations, of which one branch is live."""
    yield reader.listed(record, _live_branch(record, reader.notes))


def _live_branch(conversation: dict[str, Any], notes: Notes) -> list[dict[str, Any]]:
    """The branch's messages, in OpenAI's chat shape."""
    nodes = conversation["mapping"]
    written = {key: node["message"] for key, node in nodes.items() if node.get("message")}
    current = conversation.get("current_node") or max(
        written, key=lambda key: written[key].get("create_time") or 0, default=None
    )
    branch: dict[str, None] = {}
    while current is not None:
        if current in branch or current not in nodes:
            raise BadRecord(f"its tree has a loop or a gap at the node {current!r}")
        branch[current] = None
        current = nodes[current].get("parent")
    notes["messages on abandoned branches left out"] += len(written.keys() - branch.keys())
    live = [written[key] for key in reversed(branch) if key in written]
    return [_chat_message(message) for message in live if message["content"].get("content_type") not in _REASONING]


def _chat_message(message: dict[str, Any]) -> dict[str, Any]:
    role, content = message["author"]["role"], message["content"]
    body = next((content[key] for key in ("parts", "text", "result", "user_instructions") if content.get(key)), "")
    if content.get("content_type") == "user_editable_context":
        role, body = (
            "system",
            [content[key] for key in ("user_profile", "user_instructions") if content.get(key)] or body,
        )
    elif content.get("content_type") == "model_editable_context":
        role, body = "system", content.get("model_set_context") or body
    chat = {"role": role, "content": body, "id": message.get("id"), "time": message.get("create_time")}
    if role == "assistant" and message.get("recipient") not in (None, "all"):
        return {
            **chat,
            "content": "",
            "tool_calls": [{"name": message["recipient"], "arguments": {"input": read_content(body).text}}],
        }
    return chat


CHATGPT = Format(lambda record: "mapping" in record, _read_chatgpt)


def _is_thread(record: Record) -> bool:
    if "values" not in record or "messages" in record:
        return False
    return "messages" in fields_of(record["values"]) or "thread_id" in record


def _read_thread(record: Record, reader: DialogueReader) -> Iterator[Logged]:
    """A LangGraph thread or state, exported from a server or read from a checkpointer."""
    if not (messages := fields_of(record["values"]).get("messages")):
        reader.notes["threads without messages left out"] += 1
        return
    name = session_of(record, fields_of(record.get("checkpoint")), fields_of(record.get("metadata")))
    yield reader.listed({"id": name}, messages)


LANGGRAPH = Format(_is_thread, _read_thread)


def _read_chat_store(record: Record, reader: DialogueReader) -> Iterator[Logged]:
    """LlamaIndex's `SimpleChatStore`, as `persist` writes it: lists of messages by key."""
    for key, messages in record["store"].items():
        with reader.at(f"key {key!r:.60}"):
            yield reader.listed({"id": key}, messages)


LLAMAINDEX = Format(
    lambda record: isinstance(record.get("store"), dict) and str(record.get("class_name")).endswith("ChatStore"),
    _read_chat_store,
)
