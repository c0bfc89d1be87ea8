"""A corpus's calls, from any number of files, given back as dialogues in the order of the records."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import msgspec

from memtrial.logs.calls.chains import Chain, Chains
from memtrial.logs.calls.differences import first_change
from memtrial.logs.calls.store import CallStore, Ref
from memtrial.logs.dialogues import DialogueReader, Logged
from memtrial.logs.limits import check_length
from memtrial.logs.messages import Entry
from memtrial.schema.dialogue import Case, Usage

Found = tuple[str, Logged | Case]
"""A dialogue, after the name of its file."""


def with_stitched(whole: Iterator[Found], store: CallStore) -> Iterator[Found]:
    """Reading `whole` adds the calls to the store. From the first one on, all else has to wait."""
    for found in whole:
        if store.readers:
            store.hold(next(store.positions), found)
        else:
            yield found
    if store.readers:
        _stitch(store)
        yield from store.held()


def _stitch(store: CallStore) -> None:
    chains = Chains(store)
    for position, node in chains.starts():
        calls = chains.unused(node) if chains.is_alone(node) else []
        if calls and all(call.whole for call in calls):
            chains.discard(node)
            for call in calls:
                reader, record = store.readers[call.file], store.get(call.whole or 0)
                with reader.at(call.place):
                    store.hold(call.position, (reader.file, reader.listed(record, record["messages"])))
        else:
            _hold(chains.chain(node), position, store)
    for chain in chains.repeats():
        _hold(chain, next(store.positions), store)
    if retries := chains.retries():
        store.notes["repeated requests were taken as retries"] += retries


def _hold(chain: Chain, position: int, store: CallStore) -> None:
    reader = store.readers[chain.calls[0].file]
    with reader.at(chain.calls[0].place):
        store.hold(position, (reader.file, _conversation(chain, store, reader)))


def _conversation(chain: Chain, store: CallStore, reader: DialogueReader) -> Logged:
    opening, (entries, last_sent) = chain.calls[0], _entries(chain, store)
    check_length(len(entries))
    tools = max((store.get(blob) for blob in dict.fromkeys(call.tools for call in chain.calls)), key=len)
    reader.notes["model calls were stitched into conversations"] += len(chain.calls)
    if chain.trimmed:
        reader.notes["conversations that the application trims were stitched by overlap"] += 1
    if chain.borrowed:
        reader.notes["side calls and abandoned branches are conversations of their own"] += 1
    logged = reader.logged(chain.session or opening.trace, [*map(store.entry, opening.system), *entries], tools)
    changes = {
        last.turn.id: change
        for (before, call), last in zip(pairwise(chain.calls), last_sent[1:], strict=True)
        if last and (change := first_change(before, call, store))
    }
    positions = {turn.id: position for position, turn in enumerate(logged.dialogue.turns)}
    systems = tuple(
        (positions[last.turn.id], "\n\n".join(store.get(blob)[0].turn.text for blob, _, _ in call.system))
        for (before, call), last in zip(pairwise(chain.calls), last_sent[1:], strict=True)
        if call.system_keys != before.system_keys and last and last.turn.id in positions
    )
    dialogue = replace(logged.dialogue, prompt_changes=changes, later_systems=systems)
    return replace(logged, dialogue=dialogue, borrowed=chain.borrowed)


def _entries(chain: Chain, store: CallStore) -> tuple[list[Entry], list[Entry | None]]:
    """All, and the last that each call sent. A reply is taken as the next call sent it back, which the model saw."""
    entries: list[Entry] = []
    last_sent: list[Entry | None] = []
    for call, later, repeated in zip(chain.calls, [*chain.calls[1:], None], [*chain.repeated[1:], 0], strict=True):
        if not entries or call.follows:
            entries += _loaded(call.sent, store)
        last_sent.append(entries[-1] if entries else None)
        for entry in reversed(entries):
            if entry.time is not None or call.time is None:
                break
            entry.time = call.time
        added = _loaded(call.reply if later is None or later.follows else later.sent[repeated:], store)
        for reply in added[:1]:
            if call.usage and (call.usage["input_tokens"] or not reply.usage):
                reply.usage = msgspec.convert(call.usage, Usage)
            reply.time = reply.time or call.time
        entries += added
    return entries, last_sent


def _loaded(refs: list[Ref], store: CallStore) -> list[Entry]:
    entries = list(map(store.entry, refs))
    for entry in entries[1:]:
        # Tracers write a reply's words and each of its calls as separate messages.
        if entry.turn.tool_calls and not entry.turn.text:
            entry.joins = "previous"
    return entries
