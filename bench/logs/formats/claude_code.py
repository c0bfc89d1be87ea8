"""Claude Code's transcripts: events that name their parents, with a reply's blocks in one event each."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import PurePath
from typing import Any

from memtrial.logs.dialogues import DialogueReader, Format, Logged
from memtrial.logs.json_records import Record, fields_of, first
from memtrial.logs.messages import Entry
from memtrial.logs.transcripts import Node, Transcript, entries_of, read_events

_OPENINGS = {"summary": "leafUuid", "file-history-snapshot": "snapshot", "queue-operation": "sessionId"}
"""Events that may stand before the first message, with a key that each has."""
_BESIDE = ("memory/*.md", "sessions-index.json", "agent-*.meta.json")
_CLEARED = "[Old tool result content cleared]"
_SENT_ATTACHMENTS = {
    "queued_command": ("prompt",),
    "hook_additional_context": ("content",),
    "skill_listing": ("content",),
    "edited_text_file": ("snippet",),
    "nested_memory": ("content", "content"),
    "file": ("content", "file", "content"),
    "plan_file_reference": ("planContent",),
}
"""Where each keeps what the model is sent of it."""


def recognises(record: Record) -> bool:
    kind = str(record.get("type"))
    if kind in ("user", "assistant"):
        is_linked = "parentUuid" in record or "isSidechain" in record or record.keys() >= {"uuid", "sessionId"}
        return is_linked and isinstance(record.get("message"), dict)
    return _OPENINGS.get(kind) in record or record.keys() >= {"type", "parentUuid", "isSidechain"}


def lies_beside(file: str) -> bool:
    """Whether it is one of the files that Claude Code keeps among its transcripts. A saved result may hold anything."""
    path = PurePath(file)
    return "tool-results" in path.parts[:-1] or any(map(path.match, _BESIDE))


def read(record: Record, reader: DialogueReader) -> Iterator[Logged]:
    file = _File(reader)
    read_events(record, reader, file.read)
    for transcript in file.transcripts:
        yield from transcript.dialogues(reader)
    if file.glimpses:
        # A sub-agent's own file, if there is one, has more of its messages and so must come first.
        reader.calls.postponed.append(("", reader, partial(_glimpsed, reader.calls.put(file.glimpses), reader)))


def _glimpsed(blob: int, reader: DialogueReader) -> Iterator[Logged]:
    file = _File(reader)
    for place, event in reader.calls.get(blob):
        with reader.at(place):
            file.read(event)
    for transcript in file.transcripts:
        yield from (replace(own, marks=("partly logged",)) for own in transcript.dialogues(reader) if own.calls)


class _File:
    def __init__(self, reader: DialogueReader) -> None:
        self.transcripts: list[Transcript] = []
        self.glimpses: list[tuple[str, Record]] = []
        """The sub-agents' events that progress events hold, with their places."""
        self._reader = reader
        self._by_name: dict[str, Transcript] = {}
        self._after: dict[str | None, tuple[Transcript, Node]] = {}
        """By uuid: where the history stands after that event."""
        self._parents: dict[str, str | None] = {}
        self._messages: dict[str, Node] = {}
        self._replying: dict[Transcript, Node] = {}
        self._preserved: dict[str, list[str]] = {}
        """By the uuid of the event that they follow: the events that a compaction kept."""

    def read(self, event: Record) -> None:
        kind, uuid, parent = event.get("type"), event.get("uuid"), event.get("parentUuid")
        if kind == "content-replacement" and (transcript := self._by_name.get(_name(event))):
            shown = {item.get("toolUseId"): item["replacement"] for item in event["replacements"]}
            for node in transcript.tip.ancestry():
                node.results[:] = _replaced(node.results, shown)
        if kind == "progress":
            self._glimpse(event, fields_of(event.get("data")))
        if not (uuid or kind in ("user", "assistant")) or (uuid in self._parents and self._parents[uuid] == parent):
            return
        transcript = self._transcript(event)
        self._move(transcript, event)
        try:
            self._add(transcript, event)
        finally:
            if uuid:
                self._parents[uuid] = parent
                self._keep_preserved(transcript, uuid)
                self._after[uuid] = transcript, transcript.tip

    def _glimpse(self, event: Record, progress: Record) -> None:
        inner = fields_of(progress.get("message"))
        if inner.get("type") in ("user", "assistant") and isinstance(inner.get("message"), dict):
            own = {key: inner.get(key) for key in ("type", "message", "uuid", "requestId")}
            own |= {key: inner.get(key) or event.get(key) for key in ("sessionId", "cwd", "timestamp")}
            agent = progress.get("agentId") or event.get("parentToolUseID") or "progress"
            self.glimpses.append((self._reader.place, {**own, "isSidechain": True, "agentId": agent}))

    def _transcript(self, event: Record) -> Transcript:
        name, is_side = _name(event), bool(event.get("isSidechain"))
        linked = self._after.get(first(event, "parentUuid", "logicalParentUuid"))
        transcript = linked[0] if linked and linked[0].is_side == is_side else self._by_name.get(name)
        # Early versions give sub-agents no id. Each starts with a message that has no parent.
        is_unnamed = is_side and not event.get("agentId")
        if transcript is None or (is_unnamed and _starts_anew(event)):
            others = sum(other.name.startswith(name) for other in self.transcripts) if is_unnamed else 0
            transcript = Transcript("claude-code", f"{name}-{others + 1}" if others else name, is_side=is_side)
            self.transcripts.append(transcript)
        elif not is_side:
            # A resumed transcript begins with events that name the earlier one.
            transcript.name = name
        transcript.folder = transcript.folder or str(event.get("cwd") or "")
        self._by_name[name] = transcript
        return transcript

    def _move(self, transcript: Transcript, event: Record) -> None:
        """To the event's parent. If the file lacks that, the event follows the one before."""
        if _starts_anew(event):
            transcript.tip = Node(None)
        elif (linked := self._after.get(event.get("parentUuid"))) and not self._is_in_step(transcript, event):
            transcript.tip = linked[1]

    def _is_in_step(self, transcript: Transcript, event: Record) -> bool:
        """Each of several parallel calls is the parent of its own result, and that is no rewind."""
        reply = self._replying.get(transcript)
        if reply is None or self._after[event["parentUuid"]][1] is not reply:
            return False
        if not any(piece.turn.tool_calls for piece in reply.said):
            return False
        content = fields_of(event.get("message")).get("content")
        return event["type"] != "user" or (isinstance(content, list) and any("tool_use_id" in b for b in content))

    def _add(self, transcript: Transcript, event: Record) -> None:
        kind, before = event.get("subtype") or event["type"], transcript.tip
        if event["type"] == "assistant":
            self._add_reply(transcript, event)
        elif event["type"] == "user":
            transcript.add(entries_of({"role": "user", **event["message"]}, event, self._reader))
        elif kind == "compact_boundary":
            self._replying.pop(transcript, None)
            self._note_preserved(fields_of(event.get("compactMetadata")))
            transcript.tip = Node(None, compacts=True)
        elif kind == "microcompact_boundary":
            self._clear(transcript, fields_of(event.get("microcompactMetadata")))
        elif content := _sent_beside(event):
            transcript.add(entries_of({"role": "user", "content": content}, event, self._reader))
        if transcript.tip is not before and transcript.tip.said and event.get("uuid"):
            self._messages[event["uuid"]] = transcript.tip

    def _add_reply(self, transcript: Transcript, event: Record) -> None:
        message = {"role": "assistant", **event["message"]}
        if message.get("model") == "<synthetic>" or event.get("isApiErrorMessage"):
            # Claude Code wrote it, and sends it on unless it reports an error.
            if not event.get("isApiErrorMessage"):
                transcript.add(entries_of({**message, "usage": None}, event, self._reader))
            return
        pieces = entries_of(message, event, self._reader)
        name = str(first(message, "id") or event.get("uuid") or (self._reader.file, self._reader.place))
        call = f"{name}/{event.get('requestId')}"
        if (reply := self._replying.get(transcript)) and reply.call == call:
            transcript.extend(reply, pieces)
        else:
            self._replying[transcript] = transcript.add(pieces, call)
            # A side question repeats the main thread's replies under new request ids.
            transcript.tip.message = name

    def _note_preserved(self, metadata: Record) -> None:
        if listed := metadata.get("preservedMessages"):
            self._preserved[listed["anchorUuid"]] = listed["uuids"]
        elif segment := metadata.get("preservedSegment"):
            written = list(self._parents)
            if segment["headUuid"] in self._parents and segment["tailUuid"] in self._parents:
                span = written[written.index(segment["headUuid"]) : written.index(segment["tailUuid"]) + 1]
                path = set(self._after[segment["tailUuid"]][1].ancestry())
                self._preserved[segment["anchorUuid"]] = [uuid for uuid in span if self._after[uuid][1] in path]

    def _keep_preserved(self, transcript: Transcript, anchor: str) -> None:
        for uuid in self._preserved.pop(anchor, ()):
            if uuid in self._messages:
                transcript.keep([self._messages[uuid]])
            self._after[uuid] = transcript, transcript.tip

    def _clear(self, transcript: Transcript, metadata: Record) -> None:
        shown = dict.fromkeys(metadata.get("compactedToolIds") or (), _CLEARED)
        gone = {id(self._messages[u].said) for u in metadata.get("clearedAttachmentUUIDs") or () if u in self._messages}
        path = [node for node in transcript.tip.path() if id(node.said) not in gone]
        if shown or gone:
            self._replying.pop(transcript, None)
            transcript.tip = Node(None)
            transcript.keep(replace(node, results=_replaced(node.results, shown)) for node in path)


def _name(event: Record) -> str:
    session = str(first(event, "sessionId", "session_id") or "")
    is_side = event.get("isSidechain", "agentId" in event)
    return f"{session or 'agent'}.{event.get('agentId') or 'sidechain'}" if is_side else session


def _starts_anew(event: Record) -> bool:
    return event.get("parentUuid", "") is None and event.get("type") in ("user", "attachment")


def _replaced(results: list[Entry], texts: dict[str | None, str]) -> list[Entry]:
    return [
        replace(result, turn=result.turn.shortened(texts[name]))
        if (name := result.turn.tool_call_id) in texts
        else result
        for result in results
    ]


def _sent_beside(event: Record) -> Any:
    """What the model is sent as the user's of an event that is no message. A hook's notice has nothing."""
    if event.get("subtype") == "local_command":
        return event.get("content")
    found: Any = fields_of(event.get("attachment"))
    if rendered := found and event.get("rendered"):
        found = [message["content"] for message in rendered]
    else:
        for key in _SENT_ATTACHMENTS.get(found.get("type"), ("",)):
            found = found.get(key) if isinstance(found, dict) else None
    return "\n".join(found) if isinstance(found, list) and all(isinstance(text, str) for text in found) else found


FORMAT = Format(recognises, read)
