"""Taking a user or a thread out of a checkpointer. What other people said in a shared thread stays."""

import asyncio
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from langchain_core.messages import AnyMessage
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple

from memtrial.strategies.adapters.checkpoint import UNKNOWN, Authors, digests_of
from memtrial.strategies.adapters.lineage import ancestors, brought_by, messages_in
from memtrial.strategies.builtin.long_term.places import telling_words
from memtrial.strategies.text.words import terms

_DERIVED = ("memtrial_seen", "__start__")
"""State that may repeat a message."""


class Checkpoints:
    """`loop` serves a checkpointer that has only async methods."""

    def __init__(self, saver: BaseCheckpointSaver[Any], loop: asyncio.AbstractEventLoop | None) -> None:
        self._saver = saver
        self._loop = loop

    def threads_of(self, user: str | int) -> set[str]:
        """LangGraph notes a `user_id` from the configuration in each checkpoint."""
        with suppress(NotImplementedError):
            found = self._saver.list(None, filter={"user_id": user})
            return {str(saved.config["configurable"]["thread_id"]) for saved in found}
        return set()

    def delete(self, thread: str) -> None:
        with self._overwriting():
            self._call("delete_thread", thread)

    def take_out(
        self, user: str, thread: str, filed: Sequence[Mapping[str, Any]], *, is_theirs: bool, is_shared: bool
    ) -> None:
        """`filed` are the user's memories from it. The flags say what is known from elsewhere."""
        get = partial(self._call, "get_tuple")
        if (saved := get({"configurable": {"thread_id": thread}})) is None:
            return
        values, messages = saved.checkpoint["channel_values"], messages_in(saved)
        noted = Authors.of(values)
        authors = {str(m.id): noted.by_message.get(str(m.id), UNKNOWN) for m in messages if m.type == "human"}
        unknown = [message for message in messages if authors.get(str(message.id)) == UNKNOWN]
        own = {memory["digest"] for memory in filed}
        authors |= {name: user for name, found in digests_of(unknown, actions_in_text=False).items() if own & {*found}}
        authors |= brought_by(ancestors(get, saved), [str(message.id) for message in unknown])
        speakers = {*noted.speakers, *authors.values()} - {UNKNOWN}
        if not (is_theirs or user in speakers):
            return
        if not is_shared and speakers <= {user}:
            self.delete(thread)
            return
        others = {name: author for name, author in authors.items() if author != user}
        kept: dict[str, Any] = {"messages": _without(user, messages, authors, filed)}
        kept["memtrial_authors"] = Authors(by_message=others, speakers=sorted(speakers - {user})).model_dump()
        if "memtrial" in values:
            kept["memtrial"] = {**values["memtrial"], "replies": {}}
        self._replace(thread, saved, {key: values[key] for key in values.keys() - _DERIVED} | kept)

    def _replace(self, thread: str, saved: CheckpointTuple, values: dict[str, Any]) -> None:
        """Earlier checkpoints hold the messages too, so this one becomes the thread's only one."""
        versions = dict(saved.checkpoint["channel_versions"])
        values = {key: value for key, value in values.items() if key in versions}
        metadata = {"source": "update", "step": saved.metadata.get("step", 0), "parents": {}}
        self.delete(thread)
        address = {"configurable": {"thread_id": thread, "checkpoint_ns": ""}}
        self._call("put", address, {**saved.checkpoint, "channel_values": values}, metadata, versions)

    def _call(self, method: str, *arguments: Any) -> Any:
        try:
            return getattr(self._saver, method)(*arguments)
        except NotImplementedError:
            if self._loop is None:
                raise
            return asyncio.run_coroutine_threadsafe(getattr(self._saver, f"a{method}")(*arguments), self._loop).result()

    @contextmanager
    def _overwriting(self) -> Iterator[None]:
        """SQLite leaves deleted text in free pages and in its write-ahead log, unless it is told otherwise."""
        self._pragma("secure_delete=ON")
        yield
        self._pragma("wal_checkpoint(TRUNCATE)")

    def _pragma(self, setting: str) -> None:
        saver: Any = self._saver
        connection = getattr(saver, "conn", None)
        if isinstance(connection, sqlite3.Connection):
            with saver.lock:
                connection.execute(f"PRAGMA {setting}").fetchall()
        elif type(connection).__module__.startswith("aiosqlite"):

            async def execute() -> None:
                async with saver.lock:
                    await saver.conn.execute_fetchall(f"PRAGMA {setting}")

            asyncio.run_coroutine_threadsafe(execute(), saver.loop).result()


def _without(
    user: str, messages: Sequence[AnyMessage], authors: Mapping[str, str], filed: Sequence[Mapping[str, Any]]
) -> list[AnyMessage]:
    """Less the user's exchanges, and whatever repeats them later: an answer to someone else, or a summary."""
    exchanges: list[list[AnyMessage]] = []
    for message in messages:
        if message.type in ("human", "system") or not exchanges:
            exchanges.append([])
        exchanges[-1].append(message)
    whose = [authors.get(str(exchange[0].id)) for exchange in exchanges]
    gone = [
        message for exchange, author in zip(exchanges, whose, strict=True) if author == user for message in exchange
    ]
    said = [("user" if message.type == "human" else message.type, _text(message)) for message in gone]
    said += [(memory["who"], memory.get("text", "")) for memory in filed]
    elsewhere = (_text(own[0]) for own, author in zip(exchanges, whose, strict=True) if author not in (user, UNKNOWN))
    words = telling_words(said, elsewhere)
    kept, is_later = list[AnyMessage](), not gone
    for exchange, author in zip(exchanges, whose, strict=True):
        repeats = [not words.isdisjoint(terms(_text(message))) for message in exchange]
        # With none of the user's words left to look for, any message that nobody wrote may sum them up.
        is_dropped = author == user or (author == UNKNOWN and (repeats[0] or not said))
        is_later |= is_dropped
        kept += [] if is_dropped else exchange[:1]
        kept += [] if author == user or (is_later and any(repeats[1:])) else exchange[1:]
    return kept


def _text(message: AnyMessage) -> str:
    return f"{message.text} {' '.join(str(call['args']) for call in getattr(message, 'tool_calls', ()))}"
