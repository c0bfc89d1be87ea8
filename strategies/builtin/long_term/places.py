"""Where in a store a user's memories lie, and the changes to them that no strategy makes."""

import hashlib
import time
from collections.abc import Collection

from langgraph.store.base import BaseStore, PutOp, SearchItem

from memtrial.strategies import Turn
from memtrial.strategies.engine.services import KIND_FIELD, LongTerm
from memtrial.strategies.stores.interface import Interface
from memtrial.strategies.stores.store import Store

FORMAT = 2
"""Format 1 keyed a memory by its turn's place in the thread. Both are read, and found by their `digest`."""
_FORGOTTEN = ("memtrial-forgotten",)
_EVERYTHING = 2**31 - 1


def digest_of(turn: Turn) -> str:
    return hashlib.sha256(f"{turn.role}:{turn.content}".encode(errors="surrogatepass")).hexdigest()[:16]


def next_position(after: int = 0) -> int:
    """Microseconds, so that the writers of one thread agree on an order without asking each other."""
    return max(after + 1, time.time_ns() // 1000)


def namespace_of(place: LongTerm) -> tuple[str, str]:
    return _label(place.store, place.user), _label(place.store, place.thread)


def items_under(store: BaseStore, prefix: tuple[str, ...], wanted: dict[str, str] | None = None) -> list[SearchItem]:
    # Some stores match a prefix by characters, and would give "al" the memories of "alice".
    found = store.search(prefix, filter=wanted, limit=_EVERYTHING)
    return [item for item in found if item.namespace[: len(prefix)] == prefix]


def delete_turns(place: LongTerm, digests: Collection[str]) -> None:
    items = _memories(items_under(place.store, namespace_of(place)))
    _delete(place.store, [item for item in items if item.value.get("digest") in digests])


def restate(place: LongTerm, turn: Turn) -> None:
    """The user has just said this. If it is stored from before, its facts are the newest again."""
    if digest_of(turn) in (digests := forgotten(place.store, namespace_of(place))):
        _set_forgotten(place.store, namespace_of(place), digests - {digest_of(turn)})
    items = _memories(items_under(place.store, namespace_of(place), {"digest": digest_of(turn)}))
    now = {"position": next_position(), "time": turn.time and turn.time.isoformat()}
    stating = [item for item in items if item.value.get("facts")]
    if stating:
        place.store.batch([PutOp(item.namespace, item.key, item.value | now, index=False) for item in stating])


def quotes_are_stored(place: LongTerm) -> bool:
    """Whether all that the memory has quoted, and so may still hold, is in the store."""
    quoted = place.quoted.copy()
    if not quoted:
        return True
    return quoted <= {(item.namespace, item.key) for item in items_under(place.store, namespace_of(place)[:1])}


def delete_memories(store: BaseStore, user: str | None, thread: str | None) -> set[str]:
    """Delete a user's, a thread's or a user's thread's, and name the threads. The application's own items stay."""
    labels = tuple(_label(store, name) for name in (user, thread) if name is not None)
    prefixes = [labels]
    if user is None:
        found = store.list_namespaces(suffix=labels, limit=_EVERYTHING)
        prefixes = [namespace for namespace in found if namespace[1:] == labels]
    threads = set()
    for prefix in prefixes:
        items = items_under(store, prefix)
        memories = _memories(items)
        threads |= {_name(store, item.namespace[1]) for item in memories}
        for namespace in {item.namespace for item in memories}:
            digests = {item.value["digest"] for item in memories if item.namespace == namespace}
            _set_forgotten(store, namespace, forgotten(store, namespace) | digests)
        if isinstance(store, Store) and len(memories) == len(items):
            store.clear(prefix)  # This reaches the records that are set aside, too.
        else:
            _delete(store, memories)
    return threads


def forgotten(store: BaseStore, namespace: tuple[str, ...]) -> set[str]:
    """The digests of a thread's turns that must not be stored again, though its history still holds them."""
    item = store.get(_FORGOTTEN, _unnamed(namespace))
    return set(item.value["digests"]) if item else set()


def _set_forgotten(store: BaseStore, namespace: tuple[str, ...], digests: set[str]) -> None:
    value = {"format": FORMAT, "digests": sorted(digests)} if digests else None
    store.batch([PutOp(_FORGOTTEN, _unnamed(namespace), value, index=False)])


def _unnamed(namespace: tuple[str, ...]) -> str:
    return hashlib.sha256(repr(tuple(namespace)).encode()).hexdigest()


def _memories(items: list[SearchItem]) -> list[SearchItem]:
    return [item for item in items if KIND_FIELD in item.value and len(item.namespace) == 2]


def _delete(store: BaseStore, items: list[SearchItem]) -> None:
    if items:
        store.batch([PutOp(item.namespace, item.key, None) for item in items])


def _label(store: BaseStore, name: str) -> str:
    """LangGraph's own stores refuse a dot."""
    return name if isinstance(store, Interface) else name.replace("%", "%25").replace(".", "%2E")


def _name(store: BaseStore, label: str) -> str:
    return label if isinstance(store, Interface) else label.replace("%2E", ".").replace("%25", "%")
