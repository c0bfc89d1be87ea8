"""Who said what in a thread that several people post in. A memory belongs to whoever said it."""

from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import AnyMessage

from memtrial.strategies.adapters.checkpoint import Authors, digests_of
from memtrial.strategies.adapters.threads import Thread
from memtrial.strategies.builtin.long_term.places import join_thread, own_digests

UNKNOWN = ""


def note_authors(state: Mapping[str, Any], thread: Thread) -> dict[str, str]:
    """At the start of a run, whose last message is its user's.

    So is any other new one, unless it has another `name` or someone else is known to speak in the thread.
    """
    known, user, place = Authors.of(state), thread.user or UNKNOWN, thread.long_term
    spoken = {str(message.id): message for message in state["messages"] if message.type == "human"}
    authors = {name: known[name] for name in spoken if name in known}
    if not (new := [name for name in spoken if name not in known]):
        return authors
    is_shared = any(author != user for author in known.values())
    if place and (thread.history or not place.checkpointed):
        # No checkpoint will bring these notes to the next run.
        opening = digests_of([spoken[new[0]]], actions_in_text=False)[new[0]]
        is_shared |= join_thread(place.store, thread.id or str(opening), user)
    # These came in runs that noted no author.
    earlier = (state.get("memtrial_seen") or {}).get("digests", ())
    last = list(spoken.values())[-1]
    for name in new:
        if spoken[name].name and last.name and spoken[name].name != last.name:
            authors[name] = f"name:{spoken[name].name}"
        else:
            authors[name] = user if name not in earlier and (spoken[name] is last or not is_shared) else UNKNOWN
    if place and (unknown := [spoken[name] for name in new if authors[name] == UNKNOWN]):
        filed = own_digests(place)
        found = digests_of(unknown, actions_in_text=False).items()
        authors |= {name: user for name, digests in found if filed.intersection(digests)}
    return authors


def withheld(
    messages: Sequence[AnyMessage], authors: Mapping[str, str], user: str, *, actions_in_text: bool
) -> set[str]:
    """The digests of other people's messages, and of every reply from the first of them on, as it may repeat them."""
    first = next((n for n, message in enumerate(messages) if authors.get(str(message.id), user) != user), None)
    if first is None:
        return set()
    digests = digests_of(messages, actions_in_text=actions_in_text)
    others = set[str]().union(*(digests.get(str(message.id), ()) for message in messages[first:]))
    return others.difference(*(digests.get(name, ()) for name, author in authors.items() if author == user))
