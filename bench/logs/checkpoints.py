"""The newest state of each thread in a LangGraph checkpointer, read through its own saver and never written to."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from memtrial.logs.archives import read_only
from memtrial.logs.json_records import Located
from memtrial.logs.limits import BadRecord
from memtrial.strategies.errors import MemtrialError, first_line
from memtrial.strategies.stores.connection import shown

_THREADS = "SELECT DISTINCT thread_id, checkpoint_ns FROM checkpoints ORDER BY thread_id, checkpoint_ns"


def is_postgres(corpus: str) -> bool:
    return corpus.lower().startswith(("postgresql://", "postgres://"))


def holds_checkpoints(path: Path) -> bool:
    try:
        with closing(read_only(path)) as connection:
            connection.execute("SELECT thread_id, checkpoint_ns, checkpoint FROM checkpoints LIMIT 1")
    except sqlite3.Error:
        return False
    return True


def sqlite_threads(path: Path) -> Iterator[Located]:
    from langgraph.checkpoint.sqlite import SqliteSaver

    try:
        with closing(read_only(path)) as connection:
            saver = SqliteSaver(connection, serde=_serializer())
            saver.is_setup = True  # Its set-up writes.
            yield from _threads(saver, connection.execute(_THREADS).fetchall())
    except sqlite3.Error as error:
        raise MemtrialError(f"cannot read the checkpoints in {path}: {first_line(error)}") from None


def postgres_threads(url: str) -> Iterator[Located]:
    try:
        import psycopg
        from langgraph.checkpoint.postgres import PostgresSaver
        from psycopg.conninfo import conninfo_to_dict
        from psycopg.rows import dict_row
    except ImportError as error:
        raise MemtrialError(f"postgresql:// needs {error.name}: install memtrial's extra [postgres]") from None
    try:
        options: dict[str, Any] = {"connect_timeout": 10, **conninfo_to_dict(url)}
    except psycopg.Error:
        options = {}
    # The driver's messages quote the parts of a URL that it can't parse.
    if not options or url.count("@") > 1 or "@" in url.partition("://")[2].partition("?")[0].partition("/")[2]:
        raise MemtrialError(f"{shown(url)} is no valid URL: percent-encode @, / and % in the password")
    try:
        with psycopg.connect(**options, autocommit=True, row_factory=dict_row) as connection:
            connection.execute("SET default_transaction_read_only = on")
            threads = [(row["thread_id"], row["checkpoint_ns"]) for row in connection.execute(_THREADS)]
            yield from _threads(PostgresSaver(connection, serde=_serializer()), threads)
    except psycopg.Error as error:
        raise MemtrialError(f"cannot read the checkpoints at {shown(url)}: {first_line(error)}") from None


def _serializer() -> Any:
    """It builds only LangGraph's safe types, so a checkpoint can't make it import or run the application's code."""
    from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

    return JsonPlusSerializer(allowed_msgpack_modules=None)


def _threads(saver: Any, threads: list[tuple[str, str]]) -> Iterator[Located]:
    for thread, namespace in threads:
        name = f"{thread}/{namespace}" if namespace else thread
        try:
            messages = _messages(saver, thread, namespace)
            # A subgraph that shares its parent's messages is no conversation of its own.
            if namespace and {m.id for m in messages} <= {m.id for m in _messages(saver, thread, "")}:
                continue
        except (ValueError, TypeError, LookupError, NotImplementedError) as error:
            yield f"thread {name}", BadRecord(f"its checkpoint can't be decoded ({first_line(error)})")
        else:
            yield f"thread {name}", {"thread_id": name, "values": {"messages": [m.model_dump() for m in messages]}}


def _messages(saver: Any, thread: str, namespace: str) -> list[Any]:
    from langchain_core.messages import convert_to_messages
    from langgraph.graph.message import add_messages

    saved = saver.get_tuple({"configurable": {"thread_id": thread, "checkpoint_ns": namespace}})
    if saved is None:
        return []
    if (messages := saved.checkpoint["channel_values"].get("messages")) is not None:
        return convert_to_messages(getattr(messages, "value", messages))
    # A delta channel stores a snapshot now and then, and the writes since.
    history = saver.get_delta_channel_history(config=saved.config, channels=["messages"])["messages"]
    seed = history.get("seed") or []
    state: Any = getattr(seed, "value", seed)
    for _, _, written in history["writes"]:
        state = add_messages(state, written)
    return convert_to_messages(state)
