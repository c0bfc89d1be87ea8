"""A session of OpenCode, as `opencode export` writes it. Version 2's messages are put into the shape of version 1's."""

from collections.abc import Iterator
from typing import Any

from memtrial.logs.dialogues import DialogueReader, Format, Logged
from memtrial.logs.json_records import Record, fields_of, first
from memtrial.logs.transcripts import Node, Transcript, entries_of

# What OpenCode sends in place of these.
_STAND_INS = {"compaction": "What did we do so far?", "subtask": "The following tool was executed by the user"}
_PRUNED = "[Old tool result content cleared]"
_INTERRUPTED = "[Tool execution was interrupted]"
_INLINED = ("text/plain", "application/x-directory")
_SEALS = ("signature", "thoughtSignature", "reasoningEncryptedContent")


def recognises(record: Record) -> bool:
    is_session = isinstance(record.get("info"), dict) and str(record["info"].get("id")).startswith("ses")
    return is_session and isinstance(record.get("messages"), list) and "time" in record["info"]


def read(record: Record, reader: DialogueReader) -> Iterator[Logged]:
    reader.calls.has_transcripts = reader.is_transcript = True
    info, place = record["info"], reader.place
    session = _Session(Transcript("opencode", info["id"]), reader)
    session.transcript.folder = next(
        filter(None, (fields_of(own).get("directory") for own in (info, info.get("location"), record.get("location")))),
        "",
    )
    for number, message in enumerate(record["messages"], 1):
        with reader.at(f"{place}, message {number}"):
            session.read(message if "info" in message else _as_version_1(message))
    reader.place = place
    yield from session.transcript.dialogues(reader)


class _Session:
    def __init__(self, transcript: Transcript, reader: DialogueReader) -> None:
        self.transcript = transcript
        self._reader = reader
        self._history: list[Record] = []
        self._prunings: list[float] = []
        """When results in the history are cleared. The log keeps their text."""

    def read(self, message: Record) -> None:
        info = message["info"]
        now = info["time"]["created"]
        if not _is_sent(message):
            return
        if info["role"] == "assistant" and any(time <= now for time in self._prunings):
            self._restart(self._history, now)
        if info.get("checkpoint"):
            self._restart([message], now)
            return
        self._add(message, now, is_new=True)
        if info["role"] == "assistant" and info.get("summary") and not info.get("error"):
            self._restart(self._compacted(), now)

    def _compacted(self) -> list[Record]:
        """The request for a summary, the summary, and the newest messages if the request keeps them."""
        *earlier, summary = self._history
        asked = [part for message in earlier[-1:] for part in message["parts"] if part["type"] == "compaction"]
        if not asked:
            return [summary]
        ids = [message["info"].get("id") for message in earlier]
        start = asked[0].get("tail_start_id")
        return [earlier[-1], summary, *(earlier[ids.index(start) : -1] if start and start in ids else ())]

    def _restart(self, history: list[Record], now: float) -> None:
        self._history, self._prunings, self.transcript.tip = [], [], Node(None)
        for message in history:
            self._add(message, now)
        self.transcript.tip.compacts = True

    def _add(self, message: Record, now: float, *, is_new: bool = False) -> None:
        info = message["info"]
        created = info["time"]["created"]
        for number, parts in enumerate(_steps(message["parts"])):
            tokens = next((part["tokens"] for part in parts if part["type"] == "step-finish"), None)
            said = {
                "role": info["role"],
                "content": list(filter(None, map(_block, parts))),
                "usage": (tokens or (None if number else info.get("tokens"))) if is_new else None,
                "model": info.get("modelID"),
            }
            # A fork copies a message under a new id, but with its time.
            call = f"{created}/{number}" if is_new and info["role"] == "assistant" else None
            self.transcript.add(entries_of(said, {"timestamp": created}, self._reader), call)
            for part in (part for part in parts if part["type"] == "tool"):
                times = part["state"].get("time") or {}
                pruned = times.get("compacted") or 0
                self._prunings += [pruned] if pruned > now else []
                result = {"role": "user", "content": [_result(part, is_pruned=0 < pruned <= now)]}
                self.transcript.add(entries_of(result, {"timestamp": times.get("end") or created}, self._reader))
        self._history.append(message)


def _is_sent(message: Record) -> bool:
    """A reply that failed is not, unless the user stopped it when it had said something."""
    kinds = {part["type"] for part in message["parts"]}
    if error := message["info"].get("error"):
        return "abort" in str(first(error, "name", "type")).lower() and bool(kinds & {"text", "tool"})
    return bool(kinds)


def _steps(parts: list[Record]) -> list[list[Record]]:
    """Early versions wrote all the calls of a loop into one message."""
    steps: list[list[Record]] = [[]]
    for part in parts:
        if part["type"] == "step-start" and any(earlier["type"] == "step-finish" for earlier in steps[-1]):
            steps.append([])
        steps[-1].append(part)
    return steps


def _block(part: Record) -> Record | None:
    match part["type"]:
        case "text" if not part.get("ignored"):
            return {"type": "text", "text": part["text"]}
        case "reasoning":
            held = fields_of(first(part, "metadata", "state", "native"))
            seal = next(filter(None, (first(fields_of(own), *_SEALS) for own in (held, *held.values()))), None)
            return {"type": "thinking", "thinking": part["text"], "signature": seal}
        case "tool":
            return {"type": "tool_use", "id": part["callID"], "name": part["tool"], "input": part["state"].get("input")}
        case "file" if part.get("mime") not in _INLINED:
            return {"type": "media", "mime_type": part.get("mime"), "filename": first(part, "filename", "name")}
        case kind if kind in _STAND_INS:
            return {"type": "text", "text": _STAND_INS[kind]}
    return None


def _result(part: Record, *, is_pruned: bool) -> Record:
    state = part["state"]
    failed = state["status"] != "completed"
    content: Any = _PRUNED
    if failed:
        content = fields_of(state.get("error")).get("message") or state.get("error") or _INTERRUPTED
    elif not is_pruned:
        parts = state.get("content") or [{"type": "text", "text": state.get("output")}, *state.get("attachments", ())]
        content = list(filter(None, map(_block, parts)))
    return {"type": "tool_result", "tool_use_id": part["callID"], "content": content, "is_error": failed}


def _as_version_1(message: Record) -> Record:
    kind, text = message["type"], message.get("text")
    info = {**message, "role": kind if kind in ("assistant", "system") else "user", "summary": None}
    if kind == "assistant":
        if tokens := message.get("tokens"):
            # Version 2 always counts reasoning beside the reply, as a total shows.
            counts = (tokens["input"], tokens["output"], tokens.get("reasoning", 0), *tokens["cache"].values())
            info["tokens"] = {**tokens, "total": sum(counts)}
        info["modelID"] = message["model"]["id"]
        return {"info": info, "parts": list(map(_as_part, message["content"]))}
    if kind == "shell":
        output = fields_of(message.get("output")).get("output") or message.get("output") or ""
        text = f"Shell command: {message['command']}\n\n{output}"
    elif kind == "compaction" and message.get("status", "completed") == "completed":
        info["checkpoint"] = True
        text = "\n\n".join(filter(None, (message.get("summary"), message.get("recent")))) or "[summary]"
    files = [{**file, "type": "file"} for file in message.get("files") or ()]
    return {"info": info, "parts": [{"type": "text", "text": text}, *files] if text else files}


def _as_part(content: Record) -> Record:
    if content["type"] != "tool":
        return content
    times = content.get("time") or {}
    state = {**content["state"], "time": {"end": times.get("completed"), "compacted": times.get("pruned")}}
    return {"type": "tool", "callID": content["id"], "tool": content["name"], "state": state}


FORMAT = Format(recognises, read)
