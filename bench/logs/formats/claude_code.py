"""Claude Code's transcripts: events that name their parents, with a reply's blocks in one event each."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePath
from typing import Any

from memtrial.logs.dialogues import DialogueReader, Format, Logged
from memtrial.logs.json_records import Record, fields_of, first
from memtrial.logs.messages import Entry
from memtrial.logs.transcripts import Node, Transcript, entries_of, read_events

_OPENINGS = {"summary": "leafUuid", "file-history-snapshot": "snapshot", "queue-operation": "sessionId"}
"""Events that may stand before the first message, with a key that each has."""
_BESIDE = ("tool-results/*", "tool-results/*/*", "memory/*.md", "sessions-index.json", "agent-*.meta.json")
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
    return any(map(PurePath(file).match, _BESIDE))


def read(record: Record, reader: DialogueReader) -> Iterator[Logged]:
    file = _File(reader)
    read_events(record, reader, file.read)
    reader.notes["sub-agents' calls that only progress events show were left out"] += len(file.glimpsed)
    for transcript in file.transcripts:
        yield from transcript.dialogues(reader)


class _File:
    def __init__(self, reader: DialogueReader) -> None:
        self.transcripts: list[Transcript] = []
        self.glimpsed: set[str] = set()
        self._reader = reader
        self._by_name: dict[str, Transcript] = {}
        self._sides: set[Transcript] = set()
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

    def _transcript(self, event: Record) -> Transcript:
        name, is_side = _name(event), bool(event.get("isSidechain"))
        linked = self._after.get(first(event, "parentUuid", "logicalParentUuid"))
        transcript = linked[0] if linked and (linked[0] in self._sides) == is_side else self._by_name.get(name)
        # Early versions give sub-agents no id. Each starts with a message that has no parent.
        is_unnamed = is_side and not event.get("agentId")
        if transcript is None or (is_unnamed and _starts_anew(event)):
            others = sum(other.name.startswith(name) for other in self.transcripts) if is_unnamed else 0
            transcript = Transcript("claude-code", f"{name}-{others + 1}" if others else name)
            self.transcripts.append(transcript)
            self._sides |= {transcript} if is_side else set()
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
        elif kind == "progress":
            reply = fields_of(fields_of(fields_of(event.get("data")).get("message")).get("message"))
            self.glimpsed |= {reply["id"]} if reply.get("usage") and "id" in reply else set()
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
        call = f"{first(message, 'id') or event.get('uuid') or (self._reader.file, self._reader.place)}"
        call += f"/{event.get('requestId')}"
        if (reply := self._replying.get(transcript)) and reply.call == call:
            transcript.extend(reply, pieces)
        else:
            self._replying[transcript] = transcript.add(pieces, call)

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
