"""From linked requests to conversations: which continuation is the main line, and which try counted."""

from array import array
from collections.abc import Iterator
from dataclasses import dataclass

from memtrial.logs.calls.links import Links
from memtrial.logs.calls.store import CallStore, Stored

_SAME_OPENING = 40
"""System prompts that share so many first characters are one prompt with changing parts."""
_TRIES = 50
"""Of the calls with the same request, so many are searched for the reply that the conversation went on with."""
_ANY = "SELECT blob FROM calls WHERE node = ? LIMIT 1"


@dataclass
class Chain:
    session: str
    calls: list[Stored]
    repeated: list[int]
    """For each call, how many of its messages the calls before it have sent."""
    borrowed: int
    """How many of the first call's messages belong to calls of another conversation."""
    trimmed: bool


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
        return int(self._sql.execute("SELECT count(*) FROM calls WHERE node > 0").fetchone()[0])

    def discard(self, node: int) -> None:
        self._sql.execute("UPDATE calls SET node = -node WHERE node = ?", (node,))

    def unused(self, node: int) -> list[Stored]:
        blobs = self._sql.execute("SELECT blob FROM calls WHERE node = ? ORDER BY id", (node,)).fetchall()
        return [self._store.get(blob) for (blob,) in blobs]

    def is_alone(self, node: int) -> bool:
        return not self._heir[node] and not self._links.parent[node]

    def chain(self, start: int) -> Chain:
        """Uses its calls up. What is left in the end are retries."""
        links, nodes = self._links, [start]
        session = self._sql.execute("SELECT session FROM nodes WHERE id = ?", (start,)).fetchone()[0]
        while heir := self._heir[nodes[-1]]:
            nodes.append(heir)
        for node in nodes:
            self._served[node] = True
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
        old, new = (" ".join(self._store.get(ref[0])[0].text for ref in own.system) for own in (before, call))
        old_words, new_words = set(old.split()), set(new.split())
        mostly_alike = 2 * len(old_words & new_words) >= len(old_words | new_words)
        return mostly_alike or old[:_SAME_OPENING] == new[:_SAME_OPENING]
