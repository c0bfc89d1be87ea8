"""A `.traj` file of SWE-agent or MLGym: the messages are its `history`, and usage is one total."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from memtrial.logs.dialogues import DialogueReader, Record
from memtrial.logs.limits import BadRecord
from memtrial.schema.dialogue import Case


def recognises(record: Record) -> bool:
    return record.keys() >= {"trajectory", "history"}


def read(record: Record, reader: DialogueReader) -> Iterator[Case]:
    if reader.settings.per == "turn":
        yield reader.listed(record, record["history"])
        return
    messages = list(map(_chat_message, record["history"]))
    case = reader.listed({"id": Path(reader.file).stem, **record}, messages, unattended=True)
    stats = (record.get("info") or {}).get("model_stats") or {}
    sent, calls = _count(stats, "tokens_sent"), _count(stats, "api_calls")
    if sent and calls > len(case.dialogue.probes):
        reader.notes["calls count in a recorded total but are not in the history"] += calls - len(case.dialogue.probes)
    yield replace(case, dialogue=replace(case.dialogue, recorded_input_tokens=sent or None))


def _chat_message(message: Record) -> Record:
    if message.get("is_demo"):
        # A demonstration is sent with every call, and none of its replies is a call.
        return {"role": "system", "content": message["content"]}
    answers = message.get("tool_call_ids")
    return {**message, "tool_call_id": answers[0]} if answers else message


def _count(stats: Record, name: str) -> int:
    if not str(value := stats.get(name) or 0).removesuffix(".0").isdecimal():
        raise BadRecord(f"info.model_stats.{name} is {value!r:.40}, which is no count")
    return int(float(value))
