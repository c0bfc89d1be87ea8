"""Who said what in a thread that several people post in. A memory belongs to whoever said it."""

from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import AnyMessage

from memtrial.strategies.adapters.checkpoint import UNKNOWN, Authors, digests_of
from memtrial.strategies.adapters.lineage import brought_by, written_so_far
from memtrial.strategies.adapters.threads import Thread
from memtrial.strategies.builtin.long_term.places import join_thread, own_digests


def note_authors(state: Mapping[str, Any], thread: Thread) -> Authors:
    """At the start of a run, whose last message is its user's.

    So is any other new one, unless it has another `name` or `user_id`, or someone else is known to speak in the thread.
    """
    known, user, place = Authors.of(state), thread.user or UNKNOWN, thread.long_term
    spoken = {str(message.id): message for message in state["messages"] if message.type == "human"}
    authors = {name: known.by_message[name] for name in spoken if name in known.by_message}
    if not (new := [name for name in spoken if name not in authors]):
        return known.with_messages(authors)
    # These came in runs that noted no author.
    earlier = (state.get("memtrial_seen") or {}).get("digests", ())
    if place and place.checkpointed and not thread.history and (between := set(new[:-1]).difference(earlier)):
        authors |= {name: by for name, by in brought_by(written_so_far(), between).items() if by != user}
    is_shared = bool({*known.speakers, *authors.values()} - {user})
    if place and (thread.history or not place.checkpointed):
        # No checkpoint will bring these notes to the next run.
        opening = digests_of([spoken[new[0]]], actions_in_text=False)[new[0]]
        is_shared |= join_thread(place.store, thread.id or str(opening), user)
    last = list(spoken.values())[-1]
    for name in new:
        if spoken[name].name and last.name and spoken[name].name != last.name:
            authors.setdefault(name, f"name:{spoken[name].name}")
        is_own = name not in earlier and (spoken[name] is last or not is_shared)
        authors.setdefault(name, user if is_own else UNKNOWN)
    if place and (unknown := [spoken[name] for name in new if authors[name] == UNKNOWN]):
        filed = own_digests(place)
        found = digests_of(unknown, actions_in_text=False).items()
        authors |= {name: user for name, digests in found if filed.intersection(digests)}
    return known.with_messages(authors)


def withheld(messages: Sequence[AnyMessage], authors: Authors, user: str, *, actions_in_text: bool) -> set[str]:
    """Once someone else has spoken, the digests of all but the user's own messages: a reply may repeat anyone."""
    if {*authors.speakers, *authors.by_message.values()} <= {user}:
        return set()
    digests = digests_of(messages, actions_in_text=actions_in_text)
    own = (digests.get(name, ()) for name, author in authors.by_message.items() if author == user)
    return set[str]().union(*digests.values()).difference(*own)
