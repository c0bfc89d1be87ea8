"""One kind of a user's memories, each from one turn and under the namespace `(user, thread)`."""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from langgraph.store.base import PutOp, SearchItem

from memtrial.strategies import Services, Turn
from memtrial.strategies.core.errors import MemtrialError
from memtrial.strategies.core.long_term import KIND_FIELD, Address
from memtrial.strategies.long_term.places import FORMAT, digest_of, forgotten, items_under, namespace_of, next_position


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
        if key is None and digest in self._forgotten:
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
