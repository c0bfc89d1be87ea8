"""A task of Cline: `api_conversation_history.json`, or the `ID.messages.json` of version 4 and its SDK."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

from memtrial.logs.dialogues import DialogueReader, Format, Logged
from memtrial.logs.json_records import Record, fields_of, first, parse
from memtrial.logs.limits import BadRecord
from memtrial.logs.messages import system_entry
from memtrial.logs.transcripts import Node, Transcript, entries_of, read_events

_RESULT = re.compile(r"\[(\w+)\b.*?\] Result:", re.DOTALL)
_FAILURE = re.compile(r"\s*(The tool execution failed|The user denied this operation)")
_USERS_WORDS = re.compile(r"<(task|feedback|user_message)>")
_PARAMETER = re.compile(r"<(\w+)>(.*?)</\1>", re.DOTALL)
_FOLDER = re.compile(r"# Current Working Directory \((.+)\) Files")
# The time is in the user's locale. Only the American one writes AM and PM in capitals after a comma.
_TIME = re.compile(r"# Current Time\n(\d+/\d+/\d{4}), (\d+:\d+:\d+)\s([AP]M) \(.*UTC([+-])(\d+):(\d\d)\)")


def recognises(record: Record) -> bool:
    if record.keys() >= {"messages", "source_message_count"} or _is_session(record):
        return True
    if record.keys() >= {"session_id", "messages_path"} or record.keys() >= {"ts", "type", "say"}:
        return True
    is_message = record.get("role") == "user" and record.keys() <= {"role", "content", "ts", "id"}
    text = _text(record) if is_message and isinstance(record.get("content"), list) else ""
    return "<task>" in text and "<environment_details>" in text


def read(record: Record, reader: DialogueReader) -> Iterator[Logged]:
    path = Path(reader.file)
    transcript = Transcript(
        "cline", record.get("sessionId") or (path.parent.name if path.parent.name.isdigit() else "")
    )
    messages: list[Record] = []
    # By a message's position: the history that replaced all before it.
    cuts: dict[int, list[Record]] = {}
    if _is_session(record):
        reader.calls.has_transcripts = reader.is_transcript = True
        stem = path.name.removesuffix(".messages.json")
        messages = _per_call(record["messages"], reader)
        transcript.folder = fields_of(_beside(path, f"{stem}.json")).get("cwd") or ""
        if compaction := fields_of(_beside(path, f"{stem}.compaction.json")):
            cuts[compaction["source_message_count"]] = compaction["messages"]
    elif "role" in record:
        read_events(record, reader, messages.append)
        transcript.folder = found[1] if (found := _FOLDER.search(_text(record))) else ""
        messages, cuts = _with_requests(_paired(messages), _beside(path, "ui_messages.json") or [], messages)
    else:
        reader.notes["files that an agent keeps beside its transcripts passed over"] += 1
        for _ in reader.records:
            pass
        return
    root = transcript.add([system_entry(record["system_prompt"])] if record.get("system_prompt") else [])
    # `cached` adds up reads and writes. A zero among such sums would make the others count as misses.
    hides_reads = any(fields_of(fields_of(own.get("metrics")).get("tokens")).get("cached") for own in messages)
    opening = hash((transcript.name, _text(record)))
    for position, message in enumerate(messages):
        with reader.at(f"message {position + 1}"):
            if position in cuts:
                transcript.tip = Node(root)
                for kept in cuts[position]:
                    _add(kept, None, transcript, reader, hides_reads=hides_reads)
                transcript.tip.compacts = True
            name = first(message, "id", "ts") or f"{opening}/{position}"
            call = str(name) if message["role"] == "assistant" else None
            _add(message, call, transcript, reader, hides_reads=hides_reads)
    yield from transcript.dialogues(reader)


def _is_session(record: Record) -> bool:
    return record.keys() >= {"version", "agent", "sessionId", "messages"}


def _beside(path: Path, name: str) -> Any:
    other = path.with_name(name)
    if isinstance(value := parse(other.read_text("utf-8-sig", "replace")) if other.is_file() else None, BadRecord):
        raise BadRecord(f"{name} beside it is {value}")
    return value


def _add(
    message: Record, call: str | None, transcript: Transcript, reader: DialogueReader, *, hides_reads: bool
) -> None:
    if message.get("displayOnly") or fields_of(message.get("metadata")).get("displayOnly"):
        return
    metrics = fields_of(message.get("metrics")) if call else {}
    if tokens := metrics.get("tokens"):
        metrics = {"input": tokens["prompt"], "output": tokens["completion"], "cacheRead": tokens.get("cached") or 0}
    model = first(fields_of(message.get("modelInfo")), "modelId", "id")
    said = {"role": message["role"], "content": message["content"], "usage": metrics, "model": model}
    entries = entries_of(said, {"timestamp": message.get("ts") or _stated_time(message)}, reader)
    if tokens and (usage := entries[0].usage) and hides_reads:
        entries[0].usage = replace(usage, cached_tokens=None)
        reader.notes["calls' cache reads are unknown without ui_messages.json"] += 1
    transcript.add(entries, call)


def _per_call(messages: list[Record], reader: DialogueReader) -> list[Record]:
    """Some versions count a whole turn on its last reply. That sum is no call's usage."""
    counted, is_sum = [], False
    for message in messages:
        is_reply = message["role"] == "assistant"
        if is_reply and is_sum and message.get("metrics"):
            reader.notes["usage records that add up several calls left out"] += 1
            message = {**message, "metrics": None}
        elif is_reply:
            is_sum = is_sum or not message.get("metrics")
        is_sum = is_sum and any(block.get("type") in ("tool_use", "tool_result") for block in _blocks(message))
        counted.append(message)
    return counted


def _with_requests(
    paired: list[Record], events: list[Record], written: list[Record]
) -> tuple[list[Record], dict[int, list[Record]]]:
    """What was shown to the user has each request's time and counts, and the range that was cut from its history."""
    replies = [position for position, message in enumerate(paired) if message["role"] == "assistant"]
    ends: dict[int, int] = {}
    for event in events:
        if (following := bisect_right(replies, event.get("conversationHistoryIndex", len(paired)))) == len(replies):
            continue
        position = replies[following]
        ends[position] = (event.get("conversationHistoryDeletedRange") or [0])[-1]
        if event.get("say") == "api_req_started" and "tokensIn" in (counts := fields_of(event.get("text"))):
            usage = {"input": counts["tokensIn"], "output": counts.get("tokensOut")}
            usage |= {"cacheRead": counts.get("cacheReads") or 0, "cacheWrite": counts.get("cacheWrites")}
            paired[position] = {**paired[position], "metrics": usage, "ts": event["ts"]}
            paired[position - 1] = {**paired[position - 1], "ts": event["ts"]}
    cuts, before = {}, 0
    for position, end in sorted(ends.items()):
        if end != before:
            cuts[position] = _cut(paired[:position], written, end)
        before = end
    return paired, cuts


def _cut(history: list[Record], written: list[Record], end: int) -> list[Record]:
    """The task and the first reply stay, and the results whose calls are gone lose their place as results."""
    if not 1 < end < len(history) - 1:
        return history
    rest = [block for block in _blocks(written[end + 1]) if block.get("type") != "tool_result"]
    return [*history[:2], {**history[end + 1], "content": rest}, *history[end + 2 :]]


def _paired(messages: list[Record]) -> list[Record]:
    """Cline writes most results as text under their tool's name, and for some models the calls as XML."""
    paired: list[Record] = []
    for message in messages:
        if message["role"] == "user" and paired and paired[-1]["role"] == "assistant":
            reply = [dict(block) for block in _blocks(paired[-1])]
            message = {**message, "content": _with_results(_blocks(message), reply, f"call_{len(paired)}")}
            paired[-1] = {**paired[-1], "content": reply}
        paired.append(message)
    return paired


def _with_results(blocks: list[Record], reply: list[Record], prefix: str) -> list[Record]:
    """What the program adds after a result, such as the open files, is part of it and not the user's turn."""
    answered = {block.get("tool_use_id") for block in blocks}
    waiting = [block for block in reply if block.get("type") == "tool_use" and block["id"] not in answered]
    results: list[Record] = []
    said: list[Record] = []
    for block in blocks:
        text = block.get("text") or ""
        call = None
        if heading := _RESULT.match(text):
            named = [own for own in waiting if heading[1] in (own["name"], "use_mcp_tool")]
            call = named[0] if named else _call_in_text(reply, heading[1], f"{prefix}_{len(results)}")
            waiting = [own for own in waiting if own is not call]
        if call:
            results.append({"type": "tool_result", "tool_use_id": call["id"], "content": [block]})
        elif block.get("type") == "tool_result":
            results.append({**block, "content": list(_blocks(block))})
        elif results and not said and not _USERS_WORDS.search(text):
            results[-1]["content"].append(block)
        else:
            said.append(block)
    for result in results:
        text = _text(result)
        start = heading.end() if (heading := _RESULT.match(text)) else 0
        result["is_error"] = result.get("is_error") or bool(_FAILURE.match(text, start))
    return [*results, *said]


def _call_in_text(reply: list[Record], name: str, call_id: str) -> Record | None:
    """Moves the first call of that tool out of the reply's text."""
    for block in reply:
        before, opened, rest = (block.get("text") or "").partition(f"<{name}>")
        inside, closed, after = rest.partition(f"</{name}>")
        if opened and closed:
            block["text"] = (before + after).strip()
            reply.append({"type": "tool_use", "id": call_id, "name": name, "input": dict(_PARAMETER.findall(inside))})
            return reply[-1]
    return None


def _stated_time(message: Record) -> str | None:
    if message["role"] != "user" or not (found := _TIME.findall(_text(message))):
        return None
    day, clock, half, sign, hours, minutes = found[-1]
    return datetime.strptime(f"{day} {clock} {half} {sign}{hours:0>2}{minutes}", "%m/%d/%Y %I:%M:%S %p %z").isoformat()


def _blocks(message: Record) -> list[Record]:
    content = message.get("content") or []
    return (
        [own for own in content if isinstance(own, dict)]
        if isinstance(content, list)
        else [{"type": "text", "text": content}]
    )


def _text(message: Record) -> str:
    """Also of its results."""
    return "\n".join(str(block.get("text") or _text(block)) for block in _blocks(message))


FORMAT = Format(recognises, read)
