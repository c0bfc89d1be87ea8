"""The first place at which a request differs from the one before, in the order in which providers cache."""

from collections.abc import Sequence

from memtrial.logs.calls.store import CallStore, Ref, Stored
from memtrial.logs.json_records import decoded, fields_of
from memtrial.schema.audit import PromptChange
from memtrial.strategies.engine.changes import common_length

_BEFORE, _AFTER = 2000, 600
"""Characters around the place. Far fewer are shown, but a key is recognised only when it is whole."""


def first_change(before: Stored, call: Stored, store: CallStore) -> PromptChange | None:
    """None if the call only adds messages."""

    def text(refs: Sequence[Ref]) -> str:
        return "\n\n".join(store.get(blob)[0].turn.content for blob, _, _ in refs)

    if before.tools != call.tools and (old := store.get(before.tools)) != (new := store.get(call.tools)):
        old_names, new_names = _names(old), _names(new)
        if old_names != new_names and sorted(old_names) == sorted(new_names):
            return PromptChange("tool_order", ", ".join(old_names), ", ".join(new_names))
        return PromptChange("tools", *_around(old, new))
    if before.system_keys != call.system_keys:
        return PromptChange("system", *_around(text(before.system), text(call.system)))
    same = common_length(before.keys, call.keys)
    if call.follows or before.follows or same == len(before.sent):
        return None
    old, new = (text(own.sent[same : same + 1]) for own in (before, call))
    return PromptChange("message", *_around(old, new), message=same + 1)


def _names(tools: str) -> list[str]:
    listed = decoded(tools)
    return [str(fields_of(tool).get("name")) for tool in listed] if isinstance(listed, list) else []


def _around(old: str, new: str) -> tuple[str, str]:
    place = common_length(old, new)
    window = slice(max(0, place - _BEFORE), place + _AFTER)
    return old[window], new[window]
