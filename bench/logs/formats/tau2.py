"""A results file of τ²-bench: simulations of an agent and a customer, each of whom has tools."""

from collections.abc import Iterator

from memtrial.logs.dialogues import DialogueReader, Record
from memtrial.schema.dialogue import Case


def recognises(record: Record) -> bool:
    return record.keys() >= {"simulations", "info"}


def read(record: Record, reader: DialogueReader) -> Iterator[Case]:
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
            messages = [_chat_message(message, model) for message in seen]
            yield reader.listed({"id": name, "system": environment["policy"]}, messages)


def _is_the_customers_own(message: Record) -> bool:
    return message.get("requestor") == "user" or (message["role"] == "user" and bool(message.get("tool_calls")))


def _chat_message(message: Record, model: str | None) -> Record:
    chat = {key: message.get(key) for key in ("role", "content", "tool_calls", "timestamp", "usage")}
    return {**chat, "model": model, "tool_call_id": message.get("id") if message["role"] == "tool" else None}
