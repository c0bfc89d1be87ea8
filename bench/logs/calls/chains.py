"""From requests to conversations: which continues which, which continuation is the main line, and which try counted.

A node is a distinct request of a session: its retries are the same node. A node's parent is the request that it
repeats, wholly (a shared prefix) or in its newest messages (an overlap, where the application trims).
"""

from array import array
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

from memtrial.logs.calls.store import CallStore, Stored

_CANDIDATES = 8
"""Of the requests that end alike, the nearest so many before and after are compared."""
_WHOLE, _LAST_TWO, _LAST_AND_REPLY, _LAST, _REPLY, _BUT_LAST = range(6)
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
_SAME_OPENING = 40
"""System prompts that share so many first characters are one prompt with changing parts."""
_TRIES = 50
"""Of the calls with the same request, so many are searched for the reply that the conversation went on with."""
_ANY = "SELECT blob FROM calls WHERE node = ? LIMIT 1"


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
            # An application may put retrieved text into the newest message, and take it out at the next call.
            if session and end >= 1:
                yield from self._matching(session, node, call, end, hash((_BUT_LAST, prefixes[end - 1], keys[end])))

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
    prefixes = _prefixes(keys)
    whole = hash((_WHOLE, prefixes[-1]))
    yield hash((whole, call.system_keys))
    yield hash((_LAST_TWO, *keys[-2:]))
    yield hash((_LAST, keys[-1]))
    if call.reply_key is not None:
        yield hash((whole, call.reply_key))
        yield hash((_LAST_AND_REPLY, keys[-1], call.reply_key))
        yield hash((_REPLY, call.reply_key))
        yield hash((_BUT_LAST, prefixes[-2], call.reply_key))


@dataclass
class Chain:
    session: str
    calls: list[Stored]
    repeated: list[int]
    """For each call, how many of its messages the calls before it have sent."""
    borrowed: int
    """How many of the first call's messages belong to calls of another conversation."""
    trimmed: bool


def _was_paid(call: Stored) -> bool:
    return bool(call.usage and call.usage["input_tokens"])


class Chains:
    def __init__(self, store: CallStore) -> None:
        self._store, self._sql = store, store.sql
        self._links = links = Links(store)
        self._heir = array("i", [0]) * links.size
        self._served = bytearray(links.size)
        children, height = array("i", self._heir), array("i", self._heir)
        for parent in links.parent:
            children[parent] += 1
        ready = array("i", (node for node in range(1, links.size) if not children[node]))
        while ready:
            node = ready.pop()
            if not (parent := links.parent[node]):
                continue
            rival = self._heir[parent]
            is_longer = not rival or (height[node], node) > (height[rival], rival)
            if is_longer and self._continues(parent, node, goes_on=height[node] > 0):
                self._heir[parent], height[parent] = node, height[node] + 1
            children[parent] -= 1
            if not children[parent]:
                ready.append(parent)
        self._sql.execute("CREATE TABLE starts (node, position)")
        for node in range(1, links.size):
            if self._heir[links.parent[node]] != node:
                self._sql.execute("INSERT INTO starts VALUES (?, ?)", (node, self._first(node).position))

    def starts(self) -> Iterator[tuple[int, int]]:
        """Each conversation's position in the corpus, and its first node."""
        return self._sql.execute("SELECT position, node FROM starts ORDER BY position")

    def retries(self) -> int:
        return int(self._sql.execute("SELECT count(*) FROM calls WHERE node >= 0").fetchone()[0])

    def discard(self, node: int) -> None:
        self._sql.execute("UPDATE calls SET node = -node WHERE node = ?", (node,))

    def unused(self, node: int) -> list[Stored]:
        blobs = self._sql.execute("SELECT blob FROM calls WHERE node = ? ORDER BY id", (node,)).fetchall()
        return [self._store.get(blob) for (blob,) in blobs]

    def is_alone(self, node: int) -> bool:
        return not self._heir[node] and not self._links.parent[node]

    def chain(self, start: int) -> Chain:
        """Uses its calls up."""
        nodes = [start]
        while heir := self._heir[nodes[-1]]:
            nodes.append(heir)
        for node in nodes:
            self._served[node] = True
        return self._through(nodes)

    def repeats(self) -> Iterator[Chain]:
        """Once every chain is taken: the answered calls that are left, as further conversations."""
        left = [node for (node,) in self._sql.execute("SELECT DISTINCT node FROM calls WHERE node > 0")]
        for node in left:
            self._drop_retries(node)
        for node in sorted(left, key=self._depth, reverse=True):
            while self._has_spare(node):
                session = self._session(node)
                if (session or self._heir[node]) and not any(map(_was_paid, self.unused(node)[-1:])):
                    break
                yield self._through([node])

    def _drop_retries(self, node: int) -> None:
        """The tries that failed, and the second records of one call."""
        select = "SELECT id, node, response, blob FROM calls WHERE node IN (?, ?) ORDER BY node, id"
        seen: set[object] = set()
        for row, own, response, blob in self._sql.execute(select, (node, -node)).fetchall():
            call: Stored = self._store.get(blob)
            where = call.trace or call.time or self._session(node)
            marks = {response, where and (where, call.reply_key)} - {"", None}
            if own > 0 and (not call.reply or marks & seen):
                self._sql.execute("UPDATE calls SET node = 0 WHERE id = ?", (row,))
            seen |= marks

    def _depth(self, node: int) -> int:
        depth = 0
        while node := self._links.parent[node]:
            depth += 1
        return depth

    def _session(self, node: int) -> str:
        return str(self._sql.execute("SELECT session FROM nodes WHERE id = ?", (node,)).fetchone()[0])

    def _through(self, nodes: list[int]) -> Chain:
        links, session = self._links, self._session(nodes[0])
        # Without ids, conversations that open alike share their first requests, and each has a call of its own there.
        while not session and (parent := links.parent[nodes[0]]) and self._has_spare(parent):
            nodes.insert(0, parent)
        calls: list[Stored] = []
        kept_reply = None
        for node in reversed(nodes):
            calls.append(call := self._take(node, kept_reply))
            kept_reply = call.keys[links.repeated[node]] if call.sent else None
        borrowed = links.repeated[nodes[0]] + 1 if links.parent[nodes[0]] else 0
        repeated = [0, *(links.repeated[node] for node in nodes[1:])]
        return Chain(session, calls[::-1], repeated, borrowed, any(links.trimmed[node] for node in nodes[1:]))

    def _has_spare(self, node: int) -> bool:
        """Whether a call is left beside the one that the node's main line needs."""
        left = self._sql.execute("SELECT blob FROM calls WHERE node = ? LIMIT 2", (node,)).fetchall()
        return len(left) > (0 if self._served[node] else 1)

    def _take(self, node: int, kept_reply: int | None) -> Stored:
        rows = self._sql.execute("SELECT id, blob FROM calls WHERE node = ? ORDER BY time, id LIMIT ?", (node, _TRIES))
        tries: dict[int, Stored] = {row: self._store.get(blob) for row, blob in rows.fetchall()}
        row = max(reversed(tries), key=lambda row: (bool(tries[row].reply), tries[row].reply_key == kept_reply))
        self._sql.execute("UPDATE calls SET node = -node WHERE id = ?", (row,))
        return tries[row]

    def _first(self, node: int) -> Stored:
        call: Stored = self._store.get(self._sql.execute(_ANY, (node,)).fetchone()[0])
        return call

    def _continues(self, parent: int, node: int, *, goes_on: bool) -> bool:
        """A single call that shows the history to another system prompt, as for a title, is a side call."""
        if goes_on:
            return True
        before, call = self._first(parent), self._first(node)
        is_handoff = bool(call.sent) and call.sent[-1][2] == "tool"
        if before.system_keys == call.system_keys or call.follows or is_handoff:
            return True
        old, new = (" ".join(self._store.get(ref[0])[0].turn.text for ref in own.system) for own in (before, call))
        old_words, new_words = set(old.split()), set(new.split())
        mostly_alike = 2 * len(old_words & new_words) >= len(old_words | new_words)
        return mostly_alike or old[:_SAME_OPENING] == new[:_SAME_OPENING]
