"""The sessions of pi: a header, then entries that name their parents or, in version 1, follow each other."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import chain, dropwhile, pairwise
from typing import Any, NamedTuple

from memtrial.logs.calls.bodies import tool_schemas
from memtrial.logs.dialogues import DialogueReader, Format, Logged
from memtrial.logs.json_records import Record, fields_of
from memtrial.logs.messages import Entry
from memtrial.logs.transcripts import Node, Transcript, entries_of, read_events
from memtrial.logs.usage import read_usage
from memtrial.schema.dialogue import Usage
from memtrial.strategies import Turn

_PURPOSES = {
    "compaction": "summaries",
    "branch_summary": "summaries",
    "cache_warm": "cache renewals",
    "message": "tools",
}
_LOCAL_PROVIDERS = ("ollama", "llama.cpp", "lmstudio", "lm-studio", "local")
_DROPS_FAILED_SINCE = "2026-01-19"
"""From pi 0.49.2 on, a reply that was cut off is not sent again. Its files have version 3, as have some older ones."""


def recognises(record: Record) -> bool:
    return record.get("type") == "session" and record.keys() >= {"id", "cwd"}


def read(record: Record, reader: DialogueReader) -> Iterator[Logged]:
    file = _File(reader)
    read_events(record, reader, file.read)
    for session in file.sessions:
        tools = tool_schemas(list(session.tools.values()))
        for logged, following in pairwise(chain(session.transcript.dialogues(reader), [None])):
            if logged:
                _attach(session.side_calls, logged, following)
                yield replace(logged, dialogue=replace(logged.dialogue, tools=tools))
        if session.side_calls:
            reader.notes["side calls of a transcript with no call of its own left out"] += len(session.side_calls)


class _SideCall(NamedTuple):
    time: datetime | None
    purpose: str
    usage: Usage


@dataclass
class _Session:
    transcript: Transcript
    tools: dict[str, Record] = field(default_factory=dict)
    """Those that are declared at its end."""
    side_calls: list[_SideCall] = field(default_factory=list)


def _attach(waiting: list[_SideCall], logged: Logged, following: Logged | None) -> None:
    """Moves each side call that precedes the following dialogue to the last call before it, or else to the first."""
    calls = _call_times(logged)
    end = next(iter(_call_times(following).values()), None) if following else None
    while calls and waiting and not _precedes(end, waiting[0].time):
        side = waiting.pop(0)
        host = max((n for n, time in calls.items() if _precedes(time, side.time)), default=min(calls))
        logged.usage[host] = logged.usage[host].with_side_call(side.purpose, side.usage)


def _call_times(logged: Logged) -> dict[int, datetime | None]:
    return {n: logged.dialogue.turns[n].time for n in sorted(logged.calls or ()) if n in logged.usage}


def _precedes(time: datetime | None, other: datetime | None) -> bool:
    return bool(time and other and time <= other)


class _File:
    def __init__(self, reader: DialogueReader) -> None:
        self.sessions: list[_Session] = []
        self._reader = reader
        self._version = 1
        self._after: dict[object, Node] = {}
        """By an entry's id or, in version 1, its number: where the history stands after it."""
        self._earlier: dict[object, tuple[object, Node | None]] = {}
        """Likewise: its parent, and its own message."""
        self._last: object = None
        self._events: dict[object, Record] = {}
        self._sources: dict[int, tuple[object, Turn]] = {}
        """By a turn's identity: its entry's id, and the turn, held so that no other takes that identity."""

    def read(self, event: Record) -> None:
        if event["type"] == "session":
            self._open(event)
            return
        if not self.sessions:
            self._open({})
        transcript = self.sessions[-1].transcript
        name, parent = event.get("id", len(self._after)), event.get("parentId", self._last)
        parent = parent if parent in self._after else self._last
        transcript.tip = before = self._after[parent]
        self._events.setdefault(name, event)
        try:
            self._add_side_call(event)
            self._add(transcript, event, name, parent)
        finally:
            is_message = transcript.tip is not before and event["type"] not in ("compaction", "context_edit")
            self._earlier.setdefault(name, (parent, transcript.tip if is_message else None))
            self._after[name], self._last = transcript.tip, name

    def _open(self, header: Record) -> None:
        transcript = Transcript("pi", str(header.get("id") or ""))
        transcript.folder = str(header.get("cwd") or "")
        self.sessions.append(_Session(transcript))
        self._events, self._sources = {}, {}
        self._version = int(header.get("version") or 1)
        self._after, self._earlier, self._last = {None: Node(None)}, {}, None

    def _add_side_call(self, event: Record) -> None:
        paid = fields_of(event.get("message")) or event
        if paid.get("role") == "assistant" or not (usage := read_usage(_billed(paid), self._reader.notes)):
            return
        # A fork repeats its parent's entries.
        if (key := hash(("pi", event.get("id"), event.get("timestamp"), usage))) not in self._reader.calls.paid:
            self._reader.calls.paid.add(key)
            kind, time = str(event.get("kind") or event["type"]), self._reader.clock.read(event.get("timestamp"))
            self.sessions[-1].side_calls.append(_SideCall(time, _PURPOSES.get(kind, kind), usage))

    def _add(self, transcript: Transcript, event: Record, name: object, parent: object) -> None:
        message = fields_of(event.get("message"))
        if event["type"] == "compaction":
            self._compact(transcript, event, parent)
        elif event["type"] == "context_edit":
            nodes = transcript.tip.path()
            compacts = next((node.compacts for node in reversed(nodes) if node.call or node.compacts), False)
            transcript.tip = Node(None)
            transcript.keep(self._edited(nodes[1:], [event])).compacts = compacts
        elif message.get("role") == "system":
            transcript.add(self._system(message, event))
        elif message.get("role") == "assistant":
            before = transcript.tip
            call = f"{event.get('timestamp')}/{message.get('timestamp') or event.get('id') or self._reader.place}"
            transcript.add(self._entries(name, event), call)
            drops = self._version >= 3 and str(event.get("timestamp") or _DROPS_FAILED_SINCE) >= _DROPS_FAILED_SINCE
            if drops and message.get("stopReason") in ("aborted", "error"):
                transcript.tip = before
        else:
            transcript.add(self._entries(name, event))

    def _entries(self, name: object, event: Record, **changes: object) -> list[Entry]:
        written = (fields_of(event.get("message")) or event) | changes
        if written.get("role") == "assistant":
            message = {"role": "assistant", "content": _blocks(written.get("content")), **_billed(written)}
        elif content := _as_the_users(written):
            message = {"role": "user", "content": content}
        else:
            return []
        entries = entries_of(message, event, self._reader)
        self._sources |= {id(entry.turn): (name, entry.turn) for entry in entries}
        return entries

    def _system(self, message: Record, event: Record) -> list[Entry]:
        """A later one holds only the sections that changed, and stands where it was sent."""
        tools = self.sessions[-1].tools
        for tool in message.get("toolsRemoved") or ():
            tools.pop(tool["name"], None)
        tools |= {tool["name"]: tool for tool in message.get("toolsAdded") or ()}
        content = message.get("content")
        texts = [block["text"] for block in content] if isinstance(content, list) else [content]
        text = "\n\n".join(filter(None, (*texts, *fields_of(message.get("sections")).values())))
        return entries_of({"role": "system", "content": text}, event, self._reader) if text else []

    def _compact(self, transcript: Transcript, event: Record, parent: object) -> None:
        path = []
        while parent is not None:
            path.append(parent)
            parent = self._earlier[parent][0]
        path.reverse()
        first_kept = event.get("firstKeptEntryId", event.get("firstKeptEntryIndex"))
        kept = [node for name in dropwhile(lambda name: name != first_kept, path) if (node := self._earlier[name][1])]
        edits = [self._events[name] for name in path if self._events[name]["type"] == "context_edit"]
        transcript.tip = Node(None)
        transcript.add(self._system(fields_of(event.get("systemMessage")), event))
        transcript.add(entries_of({"role": "user", "content": event["summary"]}, event, self._reader))
        said = (node for node in kept if not any(entry.turn.role == "system" for entry in node.said))
        transcript.keep(self._edited(said, edits)).compacts = True

    def _edited(self, nodes: Iterable[Node], edits: list[Record]) -> Iterator[Node]:
        """Each edit leaves an entry out or replaces its content. The last edit of an entry holds."""
        replacements = {edit["targetId"]: edit.get("replacement") for edit in edits}

        def edited(entry: Entry) -> list[Entry]:
            name = self._sources.get(id(entry.turn), (None,))[0]
            if name not in replacements:
                return [entry]
            if (new := replacements[name]) is None:
                return []
            content = new["content"] if isinstance(new, dict) else new
            return [replace(entry, turn=own.turn) for own in self._entries(name, self._events[name], content=content)]

        for node in nodes:
            said, results = (list(chain.from_iterable(map(edited, own))) for own in (node.said, node.results))
            # A node that stays as it was goes on collecting its tools' results.
            yield node if (said, results) == (node.said, node.results) else Node(None, said, results)


def _billed(entry: Record) -> Record:
    usage, model, provider = fields_of(entry.get("usage")), entry.get("model"), entry.get("provider")
    is_counted = any(usage.get(key) for key in ("input", "cacheRead", "cacheWrite"))
    return {"model": f"{provider}/{model}" if provider in _LOCAL_PROVIDERS else model, "usage": is_counted and usage}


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
