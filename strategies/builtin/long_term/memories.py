"""A user's memories in a store, each from one turn, and the search among them by meaning."""

from base64 import b64decode, b64encode
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import numpy as np
from langgraph.store.base import PutOp, SearchItem

from memtrial.strategies import Excerpt, Note, Selection, Services, Turn, Whole, pieces
from memtrial.strategies.builtin.long_term.places import (
    FORMAT,
    digest_of,
    forgotten,
    items_under,
    namespace_of,
    next_position,
)
from memtrial.strategies.engine.services import KIND_FIELD, Address
from memtrial.strategies.errors import MemtrialError
from memtrial.strategies.text.facts import facts
from memtrial.strategies.text.pieces import render_excerpt

_LONGEST_TEXT = 100_000


@dataclass(frozen=True, slots=True)
class StoredMemory:
    value: dict[str, Any]
    turn_id: str | None
    """Set if this memory observed the turn. What was said in another history can only be quoted."""
    address: Address


class StoredMemories:
    """A key comes from what the turn says, so no history overwrites another that has the same thread id."""

    def __init__(self, services: Services, kind: str) -> None:
        self._place = services.long_term()
        self.embedder = self._place.embedder
        self._store = self._place.store
        self._namespace = namespace_of(self._place)
        self._kind = kind
        self._unclaimed: dict[str, list[str]] | None = None
        """By digest, the thread's stored keys that no observed turn accounts for."""
        self._subjects: dict[str, frozenset[str]] = {}
        self._forgotten: set[str] = set()
        self._just_listed = False
        self._turn_ids: dict[str, str] = {}
        self._repeats: Counter[str] = Counter()
        self._newly_stated: set[str] = set()
        self._position = 0

    def keep(self, turn: Turn, describe: Callable[[Turn], dict[str, Any]]) -> None:
        """Store the turn's memory, unless it is there already or was forgotten."""
        digest = digest_of(turn)
        key = self._claim(digest)
        if key is None and (digest in self._forgotten or digest in self._place.withheld):
            return
        if key is None:
            key = self._new_key(digest)
            described = describe(turn)
            # An empty memory is kept too, so that it is not worked out again. No recall reads it.
            value = {
                KIND_FIELD: self._kind if described else "nothing",
                "digest": digest,
                "who": turn.speaker or turn.role,
                "time": turn.time and turn.time.isoformat(),
                **described,
                **({"checkpointed": True} if self._place.checkpointed else {}),
            }
            self._write(key, value)
        elif self._subjects[key] & self._newly_stated and (item := self._store.get(self._namespace, key)):
            # An earlier message was edited, and this one still corrects it.
            self._write(key, item.value)
        self._turn_ids[key] = turn.id

    def forget(self, turn_ids: Collection[str]) -> None:
        doomed = set(turn_ids)
        keys = [key for key, turn_id in self._turn_ids.items() if turn_id in doomed]
        self._store.batch([PutOp(self._namespace, key, None) for key in keys])
        for key in keys:
            del self._turn_ids[key]

    def read(self) -> list[StoredMemory]:
        """The user's memories of this kind from all threads, oldest first."""
        self._just_listed = False
        by_thread: dict[tuple[str, ...], list[SearchItem]] = {}
        for item in items_under(self._store, self._namespace[:1], {KIND_FIELD: self._kind}):
            if item.value["format"] > FORMAT:
                raise MemtrialError(f"the store holds memories of format {item.value['format']}, from a newer memtrial")
            by_thread.setdefault(item.namespace, []).append(item)
        dated = []
        for namespace, items in by_thread.items():
            when = datetime.min.replace(tzinfo=UTC)
            turn_ids = self._turn_ids if namespace == self._namespace else {}
            for item in sorted(items, key=_position):
                when = max(when, _when(item))
                dated.append((when, StoredMemory(item.value, turn_ids.get(item.key), (namespace, item.key))))
        return [kept for _, kept in sorted(dated, key=lambda pair: pair[0])]

    def quote(self, kept: StoredMemory, text: str) -> str:
        self._place.quoted.add(kept.address)
        when = f" on {kept.value['time'][:10]}" if kept.value["time"] else ""
        return f"From an earlier conversation{when}, {kept.value['who']}: {text}"

    def _claim(self, digest: str) -> str | None:
        # What was listed before the last recall may have been cleared since.
        if self._unclaimed is None or (
            (self._unclaimed.get(digest) or digest in self._forgotten) and not self._just_listed
        ):
            self._unclaimed = self._list_unclaimed()
            self._forgotten = forgotten(self._store, self._namespace)
        keys = self._unclaimed.get(digest)
        return keys.pop(0) if keys else None

    def _list_unclaimed(self) -> dict[str, list[str]]:
        items = items_under(self._store, self._namespace)
        own = [item for item in items if KIND_FIELD in item.value and item.key.startswith(f"{self._kind}:")]
        unclaimed: dict[str, list[str]] = {}
        for item in sorted(own, key=_position):
            self._position = max(self._position, _position(item))
            if item.key not in self._turn_ids:
                unclaimed.setdefault(item.value["digest"], []).append(item.key)
                self._subjects[item.key] = frozenset(item.value.get("facts", ()))
        self._just_listed = True
        return unclaimed

    def _new_key(self, digest: str) -> str:
        while (key := f"{self._kind}:{digest}:{self._repeats[digest]}") in self._turn_ids:
            self._repeats[digest] += 1
        return key

    def _write(self, key: str, value: dict[str, Any]) -> None:
        self._position = next_position(self._position)
        placed = value | {"format": FORMAT, "position": self._position}
        self._store.batch([PutOp(self._namespace, key, placed, index=False)])
        self._newly_stated.update(value.get("facts", ()))


def _position(item: SearchItem) -> int:
    return int(item.value["position"])


def _when(item: SearchItem) -> datetime:
    time = datetime.fromisoformat(item.value["time"]) if item.value["time"] else item.updated_at
    return time if time.tzinfo else time.replace(tzinfo=UTC)


class Archive:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._stored = StoredMemories(services, "turn")
        self._re_embedded: dict[str, bytes] = {}

    def add(self, turn: Turn) -> None:
        self._stored.keep(turn, self._describe)

    def forget(self, turn_ids: Collection[str]) -> None:
        self._stored.forget(turn_ids)

    def nearest(self, text: str, wanted: Callable[[StoredMemory], bool] = lambda _: True) -> Iterator[Selection]:
        """Nearest first, and without the sentences that a later one has corrected."""
        memories = self._stored.read()
        current = {subject: said for kept in memories for subject, said in kept.value["facts"].items()}
        if not (memories := list(filter(wanted, memories))):
            return
        closeness = self._vectors(memories) @ self._services.embed_query(text)
        for kept in map(memories.__getitem__, np.argsort(closeness, kind="stable")[::-1]):
            own = kept.value["facts"]
            standing = {part for subject in own if own[subject] == current[subject] for part in own[subject]}
            outdated = {part for said in own.values() for part in said} - standing
            if not outdated:
                yield Whole(kept.turn_id) if kept.turn_id else Note(self._stored.quote(kept, kept.value["text"]))
            elif parts := tuple(part for part in pieces(kept.value["text"]) if part not in outdated):
                rest = render_excerpt(kept.value["text"], parts)
                yield Excerpt(kept.turn_id, parts) if kept.turn_id else Note(self._stored.quote(kept, rest))

    def _describe(self, turn: Turn) -> dict[str, Any]:
        if not turn.content.strip():
            return {}
        plain = not turn.tool_calls and len(turn.text) <= _LONGEST_TEXT
        stated = facts(turn.text) if plain and (turn.speaker or turn.role == "user") else {}
        return {
            "text": turn.text if plain else turn.content[:_LONGEST_TEXT],
            "facts": {f"{turn.speaker or 'user'}: {subject}": said for subject, said in stated.items()},
            "embedder": self._stored.embedder,
            "vector": b64encode(self._embed(turn.content)).decode(),
        }

    def _embed(self, text: str) -> bytes:
        return self._services.embed([text]).astype("<f2").tobytes()

    def _vectors(self, memories: Sequence[StoredMemory]) -> Any:
        def vector(value: dict[str, Any]) -> bytes:
            if value["embedder"] == self._stored.embedder:
                return b64decode(value["vector"])
            if value["text"] not in self._re_embedded:
                self._re_embedded[value["text"]] = self._embed(value["text"])
            return self._re_embedded[value["text"]]

        joined = b"".join(vector(kept.value) for kept in memories)
        return np.frombuffer(joined, "<f2").reshape(len(memories), -1).astype(np.float32)
