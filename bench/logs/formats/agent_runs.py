"""The runs that agent benchmarks record."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from memtrial.logs.dialogues import DialogueReader, Format, Logged
from memtrial.logs.json_records import Record
from memtrial.logs.limits import BadRecord


def _read_mini_swe_agent(record: Record, reader: DialogueReader) -> Iterator[Logged]:
    """A run of mini-swe-agent: messages, with the provider's response beside each reply."""
    messages = [message for message in record["messages"] if message.get("role") != "exit"]
    if reader.settings.per == "turn":
        yield reader.listed(record, messages)
    else:
        yield reader.listed({"id": record.get("instance_id"), **record}, _timed(messages), unattended=True)


def _timed(messages: list[Record]) -> list[Record]:
    """Often only calls have times. Another message then takes that of the call that first sent it."""
    times = list(map(_time, messages))
    later = next(filter(None, reversed(times)), None)
    timed = []
    for message, time in zip(reversed(messages), reversed(times), strict=True):
        later = time or later
        timed.append({**message, "timestamp": later})
    return timed[::-1]


def _time(message: Record) -> Any:
    extra = message.get("extra") or {}
    response = extra.get("response")
    created = response.get("created") if isinstance(response, dict) else None
    return message.get("timestamp") or extra.get("timestamp") or created


MINI_SWE_AGENT = Format(
    lambda record: str(record.get("trajectory_format")).startswith("mini-swe-agent"), _read_mini_swe_agent
)


def _read_swe_agent(record: Record, reader: DialogueReader) -> Iterator[Logged]:
    """A `.traj` file of SWE-agent or MLGym: the messages are its `history`, and usage is one total."""
    if reader.settings.per == "turn":
        yield reader.listed(record, record["history"])
        return
    messages = list(map(_traj_message, record["history"]))
    logged = reader.listed({"id": Path(reader.file).stem, **record}, messages, unattended=True)
    stats = (record.get("info") or {}).get("model_stats") or {}
    sent, calls = _count(stats, "tokens_sent"), _count(stats, "api_calls")
    replies = sum(turn.role == "assistant" for turn in logged.dialogue.turns[1:])
    if sent and calls > replies:
        reader.notes["calls count in a recorded total but are not in the history"] += calls - replies
    yield replace(logged, dialogue=replace(logged.dialogue, recorded_input_tokens=sent or None))


def _traj_message(message: Record) -> Record:
    if message.get("is_demo"):
        # A demonstration is sent with every call, and none of its replies is a call.
        return {"role": "system", "content": message["content"]}
    answers = message.get("tool_call_ids")
    return {**message, "tool_call_id": answers[0]} if answers else message


def _count(stats: Record, name: str) -> int:
    if not str(value := stats.get(name) or 0).removesuffix(".0").isdecimal():
        raise BadRecord(f"info.model_stats.{name} is {value!r:.40}, which is no count")
    return int(float(value))


SWE_AGENT = Format(lambda record: record.keys() >= {"trajectory", "history"}, _read_swe_agent)


def _read_tau2(record: Record, reader: DialogueReader) -> Iterator[Logged]:
    """A results file of τ²-bench: simulations of an agent and a customer, each of whom has tools."""
    environment = record["info"]["environment_info"]
    model = (record["info"].get("agent_info") or {}).get("llm")
    for number, simulation in enumerate(record["simulations"], 1):
        with reader.at(f"simulation {number}"):
            seen = [message for message in simulation["messages"] if not _is_the_customers_own(message)]
            unseen = len(simulation["messages"]) - len(seen)
            reader.notes["of the customer's own tool calls and results left out"] += unseen
            name = f"{environment.get('domain_name') or 'task'}-{simulation.get('task_id', number)}"
            if trial := simulation.get("trial"):
                name = f"{name}.{trial}"
            messages = [_tau2_message(message, model) for message in seen]
            yield reader.listed({"id": name, "system": environment["policy"]}, messages)


def _is_the_customers_own(message: Record) -> bool:
    return message.get("requestor") == "user" or (message["role"] == "user" and bool(message.get("tool_calls")))


def _tau2_message(message: Record, model: str | None) -> Record:
    chat = {key: message.get(key) for key in ("role", "content", "tool_calls", "timestamp", "usage")}
    return {**chat, "model": model, "tool_call_id": message.get("id") if message["role"] == "tool" else None}


TAU2 = Format(lambda record: record.keys() >= {"simulations", "info"}, _read_tau2)
