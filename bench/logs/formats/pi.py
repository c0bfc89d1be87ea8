"""The sessions of pi: a header, then entries that name their parents or, in version 1, follow each other."""

from collections.abc import Iterator
from itertools import dropwhile
from typing import Any

from memtrial.logs.dialogues import DialogueReader, Format, Logged
from memtrial.logs.json_records import Record, fields_of
from memtrial.logs.transcripts import Node, Transcript, entries_of, read_events

_DROPS_FAILED_SINCE = "2026-01-19"
"""From pi 0.49.2 on, a reply that was cut off is not sent again. Its files have version 3, as have some older ones."""


def recognises(record: Record) -> bool:
    return record.get("type") == "session" and record.keys() >= {"id", "cwd"}


def read(record: Record, reader: DialogueReader) -> Iterator[Logged]:
    file = _File(reader)
    read_events(record, reader, file.read)
    for transcript in file.transcripts:
        yield from transcript.dialogues(reader)


class _File:
    def __init__(self, reader: DialogueReader) -> None:
        self.transcripts: list[Transcript] = []
        self._reader = reader
        self._version = 1
        self._after: dict[object, Node] = {}
        """By an entry's id or, in version 1, its number: where the history stands after it."""
        self._earlier: dict[object, tuple[object, Node | None]] = {}
        """Likewise: its parent, and its own message."""
        self._last: object = None

    def read(self, event: Record) -> None:
        if event["type"] == "session":
            self._open(event)
            return
        if not self.transcripts:
            self._open({})
        transcript = self.transcripts[-1]
        name, parent = event.get("id", len(self._after)), event.get("parentId", self._last)
        parent = parent if parent in self._after else self._last
        transcript.tip = before = self._after[parent]
        try:
            self._add(transcript, event, parent)
        finally:
            is_message = transcript.tip is not before and event["type"] != "compaction"
            self._earlier.setdefault(name, (parent, transcript.tip if is_message else None))
            self._after[name], self._last = transcript.tip, name

    def _open(self, header: Record) -> None:
        self.transcripts.append(Transcript("pi", str(header.get("id") or "")))
        self.transcripts[-1].folder = str(header.get("cwd") or "")
        self._version = int(header.get("version") or 1)
        self._after, self._earlier, self._last = {None: Node(None)}, {}, None

    def _add(self, transcript: Transcript, event: Record, parent: object) -> None:
        message = fields_of(event.get("message"))
        if event["type"] == "compaction":
            transcript.tip = Node(None)
            transcript.add(entries_of({"role": "user", "content": event["summary"]}, event, self._reader))
            transcript.keep(self._kept(parent, event.get("firstKeptEntryId", event.get("firstKeptEntryIndex"))))
            transcript.tip.compacts = True
        elif message.get("role") == "assistant":
            before = transcript.tip
            call = f"{event.get('timestamp')}/{message.get('timestamp') or event.get('id') or self._reader.place}"
            transcript.add(entries_of(_reply(message), event, self._reader), call)
            drops = self._version >= 3 and str(event.get("timestamp") or _DROPS_FAILED_SINCE) >= _DROPS_FAILED_SINCE
            if drops and message.get("stopReason") in ("aborted", "error"):
                transcript.tip = before
        elif content := _as_the_users(message or event):
            transcript.add(entries_of({"role": "user", "content": content}, event, self._reader))

    def _kept(self, name: object, first_kept: object) -> list[Node]:
        path = []
        while name is not None:
            path.append(name)
            name = self._earlier[name][0]
        kept = dropwhile(lambda name: name != first_kept, reversed(path))
        return [node for name in kept if (node := self._earlier[name][1])]


def _reply(message: Record) -> Record:
    usage = fields_of(message.get("usage"))
    is_counted = any(usage.get(key) for key in ("input", "cacheRead", "cacheWrite"))
    content = _blocks(message.get("content"))
    return {"role": "assistant", "content": content, "model": message.get("model"), "usage": is_counted and usage}


def _as_the_users(entry: Record) -> Any:
    kind = entry.get("role") or entry["type"]
    if kind == "toolResult":
        result = {"tool_use_id": entry["toolCallId"], "content": _blocks(entry.get("content"))}
        return [{"type": "tool_result", **result, "is_error": entry.get("isError")}]
    if kind == "bashExecution":
        return None if entry.get("excludeFromContext") else f"Ran `{entry['command']}`\n{entry.get('output') or ''}"
    if kind in ("branch_summary", "branchSummary", "compactionSummary"):
        return entry["summary"]
    is_sent = kind in ("user", "custom_message", "hookMessage") or entry.get("role") == "custom"
    return _blocks(entry["content"]) if is_sent else None


def _blocks(content: Any) -> Any:
    return list(map(_block, content)) if isinstance(content, list) else content


def _block(block: Record) -> Record:
    if block["type"] == "toolCall":
        return {"type": "tool_use", "id": block["id"], "name": block["name"], "input": block.get("arguments")}
    if block["type"] == "thinking":
        return {"type": "thinking", "thinking": block.get("thinking"), "signature": block.get("thinkingSignature")}
    return block


FORMAT = Format(recognises, read)
