"""A chat of Gemini CLI: one JSON object, or lines that add to the list of messages and amend it."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from memtrial.logs.dialogues import DialogueReader, Format, Logged
from memtrial.logs.json_records import Record
from memtrial.logs.transcripts import Node, Transcript, entries_of, read_events

_COMMAND = re.compile(r"/[\w:-]+(\s|$)")
_NOTICES = ("info", "warning", "error", None)
_SUMMARY = "<state_snapshot>"
Step = list[Record]
"""A user's message, or a reply with the messages that hold its calls and their results."""


def recognises(record: Record) -> bool:
    return record.keys() >= {"sessionId", "projectHash"}


def read(record: Record, reader: DialogueReader) -> Iterator[Logged]:
    path = Path(reader.file)
    if reader.is_member and path.suffix == ".json" and path.with_suffix(".jsonl").is_file():
        reader.notes["chats that were resumed in a newer file were read from that"] += 1
        return
    chat = _Chat(Transcript("gemini-cli", str(record["sessionId"])), reader)
    read_events(record, reader, chat.read)
    chat.catch_up()
    roots = (folder.with_name(".project_root") for folder in path.absolute().parents if folder.name == "chats")
    named = (root.read_text("utf-8", "replace").strip() for root in roots if root.is_file())
    chat.transcript.folder = next(named, str(record["projectHash"])[:8])
    yield from chat.transcript.dialogues(reader)


class _Chat:
    """A message is written again as its usage and results arrive, so it enters the transcript as late as it can."""

    def __init__(self, transcript: Transcript, reader: DialogueReader) -> None:
        self.transcript = transcript
        self._reader = reader
        self._root = transcript.tip
        self._messages: dict[str, Record] = {}
        self._path: list[tuple[Step, Node]] = []
        self._entered: set[str] = set()

    def read(self, event: Record) -> None:
        if "$rewindTo" in event:
            ids = list(self._messages)
            kept = ids.index(event["$rewindTo"]) if event["$rewindTo"] in ids else 0
            self._replace(list(self._messages.values())[:kept])
        elif patch := event.get("$patch"):
            self._patch(patch)
        elif "messages" in event.get("$set", ()):
            self._replace(event["$set"]["messages"])
        else:
            for message in event.get("messages") or [event]:
                if _is_sent(message):
                    self._put(message)
                elif (kind := message.get("type")) not in _NOTICES:
                    self._reader.notes[f"messages of the unknown type {kind!r:.40} left out"] += 1

    def _put(self, message: Record) -> None:
        last = next(reversed(self._messages.values()), None)
        is_new = message["id"] not in self._messages and not (last and _continues(last, message))
        if message["id"] in self._entered or (is_new and _is_call(message)):
            self.catch_up()
        self._messages[message["id"]] = message

    def _patch(self, patch: Record) -> None:
        updates = {own["id"]: own for own in (patch, *patch.get("updates", ())) if own.get("id") in self._messages}
        order, removed = patch.get("orderIds", ()), patch.get("removeIds", ())
        if order or removed or updates.keys() & self._entered:
            self.catch_up()
        self._messages |= {name: _patched(self._messages[name], update) for name, update in updates.items()}
        for name in order:
            if name in self._messages:
                self._messages[name] = self._messages.pop(name)
        for name in removed:
            self._messages.pop(name, None)

    def _replace(self, messages: list[Record]) -> None:
        self.catch_up()
        self._messages = {message["id"]: message for message in filter(_is_sent, messages)}

    def catch_up(self) -> None:
        """Makes the transcript's path that of the messages as they stand. It branches where they were changed."""
        steps = self._steps()
        same = 0
        for step, (before, node) in zip(steps, self._path, strict=False):
            if step != before and _contents(step) != _contents(before):
                break
            self._path[same] = step, node
            same += 1
        del self._path[same:]
        self.transcript.tip = self._path[-1][1] if self._path else self._root
        for step in steps[same:]:
            self._path.append((step, self._add(step)))

    def _steps(self) -> list[Step]:
        steps: list[Step] = []
        for message in self._messages.values():
            if steps and steps[-1][0]["type"] == "gemini" and _continues(steps[-1][-1], message):
                steps[-1].append(message)
            else:
                steps.append([message])
        return steps

    def _add(self, step: Step) -> Node:
        opening, last = step[0], [step[-1], *(step[0].get("toolCalls") or ())][-1]
        call = opening["id"] if _is_call(opening) and opening["id"] not in self._entered else None
        self._entered.update(message["id"] for message in step)
        said, *results = _contents(step)
        with self._reader.at(f"message {opening['id']}"):
            counted = {**said, "usage": opening.get("tokens"), "model": opening.get("model")}
            self.transcript.add(entries_of(counted, opening, self._reader) if said["parts"] or call else [], call)
            for content in results:
                self.transcript.add(entries_of(content, last, self._reader))
        self.transcript.tip.compacts |= any(part.get("text", "").startswith(_SUMMARY) for part in said["parts"])
        return self.transcript.tip


def _is_sent(message: Record) -> bool:
    """The others are notices to the user."""
    return message.get("type") in ("user", "gemini")


def _is_call(message: Record) -> bool:
    """A reply that the program made up, or copied when it rewrote the history, has parts and no model."""
    is_copy = isinstance(message.get("content"), list) and not (message.get("model") or message.get("tokens"))
    return message["type"] == "gemini" and not is_copy


def _continues(before: Record, message: Record) -> bool:
    """Whether it holds a reply's results, or its calls, which stand apart if a notice came between."""
    if message["type"] == "user":
        return any("functionResponse" in part for part in _parts(message.get("content")))
    is_bare = message.get("toolCalls") and not (message.get("tokens") or message.get("content"))
    return bool(is_bare) and before["type"] == "gemini" and not before.get("toolCalls")


def _patched(message: Record, update: Record) -> Record:
    changes = {call["id"]: call for call in update.get("toolCalls", ())}
    calls = [{**call, **changes.get(call["id"], {})} for call in message.get("toolCalls") or ()]
    return {**message, "content": update.get("content", message.get("content")), "toolCalls": calls}


def _contents(step: Step) -> list[Record]:
    """As the API got them: without thoughts, and with each call and result once."""
    content = step[0].get("content")
    if step[0]["type"] == "user":
        is_command = isinstance(content, str) and _COMMAND.match(content)
        return [{"role": "user", "parts": [] if is_command else _parts(content)}]
    parts = [part for part in _parts(content) if not part.get("thought")]
    text = "".join(part.get("text", "") for part in parts).strip()
    asked = [call for message in step for call in message.get("toolCalls") or ()]
    calls = [
        {"functionCall": {key: call.get(key) for key in ("id", "name", "args")}}
        for call in asked or [part["functionCall"] for part in parts if "functionCall" in part]
    ]
    sent_back = [part for message in step if message["type"] == "user" for part in _parts(message["content"])]
    results = sent_back or [part for call in asked for part in _result(call)]
    # A file that a tool returned follows the responses.
    results.sort(key=lambda part: "functionResponse" not in part)
    reply = {"role": "model", "parts": [{"text": text}, *calls] if text else calls}
    return [reply, {"role": "user", "parts": results}] if results else [reply]


def _result(call: Record) -> list[Record]:
    parts = _parts(call.get("result"))
    if not parts or any("functionResponse" in part for part in parts):
        return parts
    key = "error" if call.get("status") in ("error", "cancelled") else "output"
    response = {key: "\n".join(part["text"] for part in parts if "text" in part)}
    answer = {"functionResponse": {"id": call.get("id"), "name": call.get("name"), "response": response}}
    return [answer, *(part for part in parts if "text" not in part)]


def _parts(content: Any) -> list[Record]:
    listed = content if isinstance(content, list) else [content]
    return [{"text": part} if isinstance(part, str) else part for part in listed if part]


FORMAT = Format(recognises, read)
