"""Where in a store a user's memories lie, and the changes to them that no strategy makes."""

import hashlib
import time
from collections.abc import Collection, Iterable

from langgraph.store.base import BaseStore, PutOp, SearchItem

from memtrial.strategies import Turn
from memtrial.strategies.engine.services import KIND_FIELD, LongTerm
from memtrial.strategies.stores.interface import Interface
from memtrial.strategies.stores.store import Store
from memtrial.strategies.text.cues import subject_terms
from memtrial.strategies.text.entities import entities
from memtrial.strategies.text.words import terms

FORMAT = 2
"""Format 1 keyed a memory by its turn's place in the thread. Both are read, and found by their `digest`."""
_FORGOTTEN = ("memtrial-forgotten",)
_THREADS = ("memtrial-threads",)
"""Who speaks in each thread whose checkpoint can't say so, as hashes."""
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
    store, namespace = place.store, namespace_of(place)
    if doomed := [item for item in _memories(items_under(store, namespace)) if item.value.get("digest") in digests]:
        _delete_for_good(store, _echoes(store, doomed))
        _delete(store, doomed)


def own_digests(place: LongTerm) -> set[str]:
    """Of all that was filed as this user's in this thread."""
    namespace = namespace_of(place)
    stored = {item.value["digest"] for item in _memories(items_under(place.store, namespace))}
    return stored | forgotten(place.store, namespace)


def join_thread(store: BaseStore, thread: str, user: str) -> bool:
    """Notes that the user speaks in this thread, and tells whether anyone else does."""
    speakers, own = _speakers(store, thread), _unnamed((thread, user))
    if own not in speakers:
        value = {"format": FORMAT, "speakers": sorted({*speakers, own})}
        store.batch([PutOp(_THREADS, _unnamed((thread,)), value, index=False)])
    return bool(speakers - {own})


def has_other_speakers(store: BaseStore, thread: str, user: str) -> bool:
    return bool(_speakers(store, thread) - {_unnamed((thread, user))})


def _speakers(store: BaseStore, thread: str) -> set[str]:
    item = store.get(_THREADS, _unnamed((thread,)))
    return set(item.value["speakers"]) if item else set()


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


def find_memories(store: BaseStore, user: str | None, thread: str | None) -> list[SearchItem]:
    """A user's, a thread's, or a user's in one thread."""
    labels = tuple(_label(store, name) for name in (user, thread) if name is not None)
    prefixes = [labels]
    if user is None:
        found = store.list_namespaces(suffix=labels, limit=_EVERYTHING)
        prefixes = [namespace for namespace in found if namespace[1:] == labels]
    return [item for prefix in prefixes for item in _memories(items_under(store, prefix))]


def thread_name(store: BaseStore, memory: SearchItem) -> str:
    label = memory.namespace[1]
    return label if isinstance(store, Interface) else label.replace("%2E", ".").replace("%25", "%")


def delete_memories(store: BaseStore, memories: list[SearchItem], user: str | None, thread: str | None) -> None:
    """Those that `find_memories` gave, and the replies that repeat them. The application's own items stay."""
    prefixes = {item.namespace[: 1 if thread is None else 2] for item in memories}
    if user is not None:
        prefixes.add(tuple(_label(store, name) for name in (user, thread) if name is not None))
    for prefix in prefixes:
        own = [item for item in memories if item.namespace[: len(prefix)] == prefix]
        _delete_for_good(store, [*_echoes(store, own), *own])
        if isinstance(store, Store) and not items_under(store, prefix):
            store.clear(prefix)  # This reaches the records that are set aside, too.


def telling_words(forgotten: Iterable[tuple[str, str]], said_elsewhere: Iterable[str]) -> set[str]:
    """The words by which a reply is known to repeat the forgotten messages, each given with its role.

    They are the user's words, and the names and numbers of other messages, less what was also said elsewhere.
    """
    texts = (text if role == "user" else " ".join(entities(text)) for role, text in forgotten)
    return set[str]().union(*map(subject_terms, texts)).difference(*map(terms, said_elsewhere))


def _echoes(store: BaseStore, doomed: list[SearchItem]) -> list[SearchItem]:
    """The later replies and results, in any thread of their user, that repeat these memories."""
    if not doomed:
        return []
    addresses, since = {(item.namespace, item.key) for item in doomed}, min(item.created_at for item in doomed)
    later, elsewhere = list[SearchItem](), list[str]()
    for item in _memories(items_under(store, doomed[0].namespace[:1])):
        if (item.namespace, item.key) in addresses:
            continue
        if item.value["who"] in ("assistant", "tool") and item.created_at >= since:
            later.append(item)
        else:
            elsewhere.append(item.value.get("text", ""))
    words = telling_words(((item.value["who"], item.value.get("text", "")) for item in doomed), elsewhere)
    return [item for item in later if not words.isdisjoint(terms(item.value.get("text", "")))]


def _delete_for_good(store: BaseStore, memories: list[SearchItem]) -> None:
    for namespace in {item.namespace for item in memories}:
        digests = {item.value["digest"] for item in memories if item.namespace == namespace}
        _set_forgotten(store, namespace, forgotten(store, namespace) | digests)
    _delete(store, memories)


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
