"""What a thread's earlier checkpoints show: which step changed a message, and whose run brought it."""

import time
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from typing import Any

from langchain_core.messages import AnyMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple

from memtrial.strategies.adapters.threads import current_checkpoint, thread_id

Get = Callable[[RunnableConfig], CheckpointTuple | None]
_WAITS, _WAIT_SECONDS = 100, 0.01


def ancestors(get: Get, newest: CheckpointTuple | None) -> Iterator[CheckpointTuple]:
    """That checkpoint and all before it."""
    while newest:
        yield newest
        newest = get(newest.parent_config) if newest.parent_config else None


def written_so_far(*, of_root: bool = False) -> Iterator[CheckpointTuple]:
    """The running agent's checkpoints, newest first, or those of the graph that it is a node of."""
    saver, address = current_checkpoint()
    if saver is None:
        return
    with suppress(NotImplementedError):
        # LangGraph writes them in the background and, with `durability="exit"`, not before the run's end.
        for _ in range(0 if of_root else _WAITS):
            if newest := saver.get_tuple(address):
                break
            time.sleep(_WAIT_SECONDS)
        else:
            graph = "" if of_root else address["configurable"]["checkpoint_ns"]
            newest = saver.get_tuple({"configurable": {"thread_id": thread_id(), "checkpoint_ns": graph}})
        yield from ancestors(saver.get_tuple, newest)


def messages_in(saved: CheckpointTuple) -> list[AnyMessage]:
    held: Any = saved.checkpoint["channel_values"].get("messages", [])
    return [message for message in held if hasattr(message, "id")] if isinstance(held, list) else []


def brought_by(checkpoints: Iterator[CheckpointTuple], ids: Collection[str]) -> dict[str, str]:
    """For each message that an input or an update brought, the `user_id` of its configuration, if it had one."""
    found, newer, waiting = dict[str, str](), None, set(ids)
    for older in checkpoints:
        if newer:
            arrived = waiting - {message.id for message in messages_in(older)}
            if is_the_applications(newer, older):
                found |= _as_users(arrived, newer)
            if not (waiting := waiting - arrived):
                return found
        else:
            waiting &= {message.id for message in messages_in(older)}
        newer = older
    return found | (_as_users(waiting, newer) if newer and newer.metadata.get("source") == "update" else {})


def is_the_applications(newer: CheckpointTuple, older: CheckpointTuple) -> bool:
    """Whether the step between them was `update_state` or a run's input, and not a node."""
    return newer.metadata.get("source") == "update" or older.metadata.get("source") == "input"


def _as_users(ids: Collection[str], saved: CheckpointTuple) -> dict[str, str]:
    user = saved.metadata.get("user_id")
    return {} if user is None else dict.fromkeys(ids, str(user))
