"""Which messages the application took out of a thread or changed, as against those that middleware trimmed.

The thread's checkpoints say which step made each change, whatever the order of the middleware and however a run ended.
"""

import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import pairwise
from typing import Any

from langgraph.checkpoint.base import CheckpointTuple

from memtrial.strategies.adapters.checkpoint import SeenMessages, digests_of
from memtrial.strategies.adapters.threads import current_checkpoint

_WAITS, _WAIT_SECONDS = 100, 0.01
"""LangGraph writes checkpoints in the background."""


def follow_edits(
    seen: SeenMessages, state: Mapping[str, Any], *, starting: bool, actions_in_text: bool
) -> SeenMessages:
    """What to note now, with the digests whose memories must go."""
    now = digests_of(state["messages"], actions_in_text=actions_in_text)
    doomed = set(seen.to_delete)
    doomed.update(*(own for name, own in seen.digests.items() if name in now and now[name][:1] != own[:1]))
    missing = seen.digests.keys() - now.keys()
    # A run that never ended has stored messages that were never noted.
    if missing or (starting and seen.running):
        for newer, older in pairwise(_since_last_noted(state)):
            after, before = (own.checkpoint["channel_values"].get("messages", []) for own in (newer, older))
            if newer.metadata.get("source") == "update" or older.metadata.get("source") == "input":
                old, new = (digests_of(messages, actions_in_text=actions_in_text) for messages in (before, after))
                doomed.update(*(own for name, own in old.items() if new.get(name, [])[:1] != own[:1]))
            else:
                missing -= {message.id for message in before} - {message.id for message in after}
    if starting:
        # Where no checkpoint shows a trim, it was a removal.
        doomed.update(*(seen.digests[name] for name in missing))
    return SeenMessages(digests=now, running=starting, to_delete=sorted(doomed.difference(*now.values())))


def _since_last_noted(state: Mapping[str, Any]) -> Iterator[CheckpointTuple]:
    """The checkpoints from the newest back to the one in which the state's `memtrial_seen` was written."""
    saver, address = current_checkpoint()
    if saver is None:
        return
    with suppress(NotImplementedError):
        for _ in range(_WAITS):
            if found := saver.get_tuple(address):
                break
            time.sleep(_WAIT_SECONDS)
        else:
            # With `durability="exit"`, nothing of this run is written yet.
            found = saver.get_tuple({"configurable": {**address["configurable"], "checkpoint_id": None}})
        while found and found.checkpoint["channel_values"].get("memtrial_seen") == state.get("memtrial_seen"):
            yield found
            found = saver.get_tuple(found.parent_config) if found.parent_config else None
