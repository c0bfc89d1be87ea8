"""A conversation of a ChatGPT export: a tree of edits and regenerations, of which one branch is live."""

from collections.abc import Iterator
from typing import Any

from memtrial.logs.dialogues import DialogueReader, Record
from memtrial.logs.limits import BadRecord
from memtrial.schema.dialogue import Case, Notes
from memtrial.strategies.messages.blocks import read_content

_REASONING = ("thoughts", "reasoning_recap")


def recognises(record: Record) -> bool:
    return "mapping" in record


def read(record: Record, reader: DialogueReader) -> Iterator[Case]:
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
