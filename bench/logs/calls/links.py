"""Which request continues which. The order of the records decides nothing but ties.

A node is a distinct request of a session: its retries are the same node. A node's parent is the request that it
repeats, wholly (a shared prefix) or in its newest messages (an overlap, where the application trims).
"""

from array import array
from collections.abc import Iterator
from itertools import accumulate

from memtrial.logs.calls.store import CallStore, Stored

_CANDIDATES = 8
"""Of the requests that end alike, the nearest so many before and after are compared."""
_WHOLE, _LAST_TWO, _LAST_AND_REPLY, _LAST, _REPLY = range(5)
_NODES = """
    UPDATE calls SET session = coalesce((SELECT session FROM traces WHERE trace = calls.trace), '') WHERE session = '';
    CREATE TABLE nodes (id INTEGER PRIMARY KEY, session, request);
    INSERT INTO nodes (session, request)
        SELECT session, request FROM calls GROUP BY session, request ORDER BY min(time), min(id);
    CREATE INDEX by_request ON nodes (session, request);
    UPDATE calls SET node = (SELECT id FROM nodes WHERE session = calls.session AND request = calls.request);
    CREATE INDEX by_node ON calls (node, time, id);
    CREATE INDEX by_response ON calls (response);
    CREATE TABLE endings (session, key, node, blob, PRIMARY KEY (session, key, node)) WITHOUT ROWID;
"""


class Links:
    """Nodes count from 1, and 0 is no node."""

    def __init__(self, store: CallStore) -> None:
        self._store, self._sql = store, store.sql
        self._sql.executescript(_NODES)
        self.size: int = self._sql.execute("SELECT count(*) + 1 FROM nodes").fetchone()[0]
        self.parent = array("i", [0]) * self.size
        self.repeated = array("i", [0]) * self.size
        """How many of a node's messages come before the reply to its parent."""
        self.trimmed = bytearray(self.size)
        self._tree = array("i", range(self.size))
        for session, node, blob in self._sql.execute("SELECT session, node, blob FROM calls"):
            endings = [(session, key, node, blob) for key in _endings(store.get(blob))]
            self._sql.executemany("INSERT OR IGNORE INTO endings VALUES (?, ?, ?, ?)", endings)
        for session, node, blob in self._sql.execute("SELECT session, node, min(blob) FROM calls GROUP BY node"):
            self._link(session, node, store.get(blob))

    def _link(self, session: str, node: int, call: Stored) -> None:
        for parent, repeated, trimmed in self._parents(session, node, call):
            if (root := self._root(parent)) != self._root(node):
                self._tree[self._root(node)] = root
                self.parent[node], self.repeated[node], self.trimmed[node] = parent, repeated, trimmed
                return

    def _root(self, node: int) -> int:
        while self._tree[node] != node:
            self._tree[node] = self._tree[self._tree[node]]
            node = self._tree[node]
        return node

    def _parents(self, session: str, node: int, call: Stored) -> Iterator[tuple[int, int, bool]]:
        """The likeliest first."""
        if call.follows:
            for (parent,) in self._sql.execute("SELECT node FROM calls WHERE response = ?", (call.follows,)):
                yield parent, 0, False
        keys = call.keys
        prefixes = _prefixes(keys)
        for end in range(len(keys) - 1, -1, -1):
            if call.sent[end][2] != "assistant":
                continue
            whole = hash((_WHOLE, prefixes[end]))
            yield from self._matching(session, node, call, end, hash((whole, call.system_keys)))
            yield from self._matching(session, node, call, end, hash((whole, keys[end])))
            if end >= 1:
                yield from self._matching(session, node, call, end, hash((_LAST_AND_REPLY, *keys[end - 1 : end + 1])))
            if end >= 2:
                yield from self._matching(session, node, call, end, hash((_LAST_TWO, *keys[end - 2 : end])))
            # One message in common is evidence only within a session.
            if session and end <= 1:
                yield from self._matching(session, node, call, end, hash((_LAST if end else _REPLY, keys[0])))

    def _matching(self, session: str, node: int, call: Stored, end: int, key: int) -> Iterator[tuple[int, int, bool]]:
        select = "SELECT node, blob FROM endings WHERE session = ? AND key = ? AND node"
        for nearest in (f"{select} < ? ORDER BY node DESC LIMIT ?", f"{select} > ? ORDER BY node LIMIT ?"):
            for parent, blob in self._sql.execute(nearest, (session, key, node, _CANDIDATES)).fetchall():
                earlier: Stored = self._store.get(blob)
                theirs, ours = earlier.keys, call.keys[:end]
                if theirs == ours:
                    yield parent, end, False
                elif not (earlier.time and call.time and earlier.time > call.time):
                    # Within a session, a summary or a pinned message may stand before the overlap.
                    overlaps = bool(session) or theirs[-end:] == ours
                    same_agent = earlier.system_keys == call.system_keys or earlier.reply_key == call.sent[end][1]
                    if overlaps and same_agent:
                        yield parent, end, True


def _prefixes(keys: list[int]) -> list[int]:
    return list(accumulate(keys, lambda before, key: hash((before, key)), initial=0))


def _endings(call: Stored) -> Iterator[int]:
    keys = call.keys
    if not keys:
        return
    whole = hash((_WHOLE, _prefixes(keys)[-1]))
    yield hash((whole, call.system_keys))
    yield hash((_LAST_TWO, *keys[-2:]))
    yield hash((_LAST, keys[-1]))
    if call.reply_key is not None:
        yield hash((whole, call.reply_key))
        yield hash((_LAST_AND_REPLY, keys[-1], call.reply_key))
        yield hash((_REPLY, call.reply_key))
