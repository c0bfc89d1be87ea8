"""Taking a user or a thread out of a checkpointer. What other people said in a shared thread stays."""

import asyncio
import sqlite3
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from langchain_core.messages import AnyMessage
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple

from memtrial.strategies.adapters.authors import UNKNOWN
from memtrial.strategies.adapters.checkpoint import Authors, digests_of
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

    def take_out(self, user: str, thread: str, filed: Collection[str], *, is_theirs: bool, is_shared: bool) -> None:
        """`filed` are the digests of the user's memories from it. The flags say what is known from elsewhere."""
        saved = self._call("get_tuple", {"configurable": {"thread_id": thread}})
        if saved is None:
            return
        values = saved.checkpoint["channel_values"]
        authors, messages = dict(Authors.of(values)), values.get("messages", [])
        if not is_shared and set(authors.values()) <= {user, UNKNOWN}:
            if is_theirs or user in authors.values():
                self.delete(thread)
            return
        for name, digests in digests_of(messages, actions_in_text=False).items():
            if authors.get(name, UNKNOWN) == UNKNOWN and any(digest in filed for digest in digests):
                authors[name] = user
        if is_theirs or user in authors.values():
            others = Authors(by_message={name: author for name, author in authors.items() if author != user})
            kept: dict[str, Any] = {
                "messages": _without(user, messages, authors),
                "memtrial_authors": others.model_dump(),
            }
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


def _without(user: str, messages: Sequence[AnyMessage], authors: Mapping[str, str]) -> list[AnyMessage]:
    """Less the user's exchanges, and the later answers to others that repeat them."""
    exchanges: list[list[AnyMessage]] = []
    for message in messages:
        if message.type in ("human", "system") or not exchanges:
            exchanges.append([])
        exchanges[-1].append(message)
    is_theirs = [exchange[0].type == "human" and authors.get(str(exchange[0].id)) == user for exchange in exchanges]
    gone = [message for exchange, own in zip(exchanges, is_theirs, strict=True) if own for message in exchange]
    others = [exchange for exchange, own in zip(exchanges, is_theirs, strict=True) if not own]
    said = (("user" if message.type == "human" else message.type, _text(message)) for message in gone)
    words = telling_words(said, (_text(exchange[0]) for exchange in others))
    before = is_theirs.index(True) if gone else len(others)
    kept: list[AnyMessage] = []
    for number, exchange in enumerate(others):
        repeats = number >= before and any(words.intersection(terms(_text(reply))) for reply in exchange[1:])
        kept += exchange[:1] if repeats else exchange
    return kept


def _text(message: AnyMessage) -> str:
    return f"{message.text} {' '.join(str(call['args']) for call in getattr(message, 'tool_calls', ()))}"
