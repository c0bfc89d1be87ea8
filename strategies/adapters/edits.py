"""Which messages the application took out of a thread or changed, as against those that middleware trimmed.

The thread's checkpoints say which step made each change, whatever the order of the middleware and however a run ended.
"""

from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise, takewhile
from typing import Any

from langgraph.checkpoint.base import CheckpointTuple

from memtrial.strategies.adapters.checkpoint import SeenMessages, digests_of
from memtrial.strategies.adapters.lineage import is_the_applications, messages_in, written_so_far


def follow_edits(
    seen: SeenMessages, state: Mapping[str, Any], *, starting: bool, nested: bool, actions_in_text: bool
) -> SeenMessages:
    """What to note now, with the digests whose memories must go. The notes of a `nested` agent outlive no run."""
    now = digests_of(state["messages"], actions_in_text=actions_in_text)
    doomed = set(seen.to_delete)
    doomed.update(*(own for name, own in seen.digests.items() if name in now and now[name][:1] != own[:1]))
    missing = set(seen.digests) - set(now)
    steps: Iterable[CheckpointTuple] = ()
    # A run that never ended has stored messages that were never noted.
    if missing or (starting and seen.running):
        noted = state.get("memtrial_seen")
        steps = takewhile(lambda own: own.checkpoint["channel_values"].get("memtrial_seen") == noted, written_so_far())
    elif starting and nested and not seen.digests:
        steps = _since_the_last_run(written_so_far(of_root=True))
    for newer, older in pairwise(steps):
        before, after = messages_in(older), messages_in(newer)
        if not is_the_applications(newer, older):
            missing -= {message.id for message in before} - {message.id for message in after}
        elif after[: len(before)] != before:
            old, new = (digests_of(messages, actions_in_text=actions_in_text) for messages in (before, after))
            doomed.update(*(own for name, own in old.items() if new.get(name, [])[:1] != own[:1]))
    if starting:
        # Where no checkpoint shows a trim, it was a removal.
        doomed.update(*(seen.digests[name] for name in missing))
    return SeenMessages(digests=now, running=starting, to_delete=sorted(doomed.difference(*now.values())))


def _since_the_last_run(checkpoints: Iterable[CheckpointTuple]) -> Iterator[CheckpointTuple]:
    is_before_the_input = False
    for saved in checkpoints:
        yield saved
        if is_before_the_input and saved.metadata.get("source") == "loop":
            return
        is_before_the_input |= saved.metadata.get("source") == "input"
