"""Collects a corpus's calls, from any number of files, and gives back its dialogues in the order of the records."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from datetime import UTC
from itertools import count
from typing import Any, Protocol

from memtrial.logs.calls.call import Call
from memtrial.logs.calls.chains import Chain, Chains
from memtrial.logs.calls.store import CallStore, Stored
from memtrial.logs.messages import Message
from memtrial.logs.repair import check_length
from memtrial.schema.dialogue import Case, Notes, Usage
from memtrial.schema.settings import Settings
from memtrial.strategies.messages.message import valid_text
from memtrial.strategies.messages.times import Clock


class FileReader(Protocol):
    file: str
    place: str
    clock: Clock

    def at(self, place: str) -> AbstractContextManager[None]: ...

    def listed(self, record: dict[str, Any], listed: list[Any]) -> Case: ...

    def case(self, name: str, messages: list[Message], tools: str) -> Case: ...


class Stitcher:
    def __init__(self, settings: Settings, notes: Notes) -> None:
        self._store = CallStore(settings, notes)
        self._store.sql.execute("CREATE TABLE held (position INTEGER PRIMARY KEY, blob)")
        self._notes = notes
        self._readers: list[FileReader] = []
        self._positions = count()

    def close(self) -> None:
        self._store.sql.close()

    def add(self, call: Call, reader: FileReader) -> None:
        if not call.sent:
            self._notes["model calls recorded without their messages left out"] += 1
            return
        if reader not in self._readers[-1:]:
            self._readers.append(reader)
        time = reader.clock.read(call.time)
        written = time.astimezone(UTC).isoformat(timespec="microseconds") if time else None
        call = replace(call, session=valid_text(call.session))
        self._store.add(call, len(self._readers) - 1, reader.place, next(self._positions), written)

    def name_trace(self, trace: str, session: str) -> None:
        self._store.name_trace(trace, valid_text(session))

    def in_order(self, whole: Iterator[tuple[str, Case]]) -> Iterator[tuple[str, Case]]:
        """Each dialogue with its file. Reading `whole` adds the calls; from the first one on, all else has to wait."""
        for found in whole:
            if self._readers:
                self._hold(next(self._positions), found)
            else:
                yield found
        if self._readers:
            self._stitch()
            for (blob,) in self._store.sql.execute("SELECT blob FROM held ORDER BY position"):
                yield self._store.get(blob)

    def _hold(self, position: int, found: tuple[str, Case]) -> None:
        self._store.sql.execute("INSERT INTO held VALUES (?, ?)", (position, self._store.put(found)))

    def _stitch(self) -> None:
        chains = Chains(self._store)
        for position, node in chains.starts():
            calls = chains.unused(node) if chains.is_alone(node) else []
            if calls and all(call.whole for call in calls):
                chains.discard(node)
                for call in calls:
                    self._hold_whole(call)
                continue
            chain = chains.chain(node)
            reader = self._readers[chain.calls[0].file]
            with reader.at(chain.calls[0].place):
                self._hold(position, (reader.file, self._case(chain, reader)))
        if retries := chains.retries():
            self._notes["repeated requests were taken as retries"] += retries

    def _hold_whole(self, call: Stored) -> None:
        reader, record = self._readers[call.file], self._store.get(call.whole or 0)
        with reader.at(call.place):
            self._hold(call.position, (reader.file, reader.listed(record, record["messages"])))

    def _case(self, chain: Chain, reader: FileReader) -> Case:
        opening = chain.calls[0]
        messages = self._messages(chain)
        check_length(len(messages))
        system = [self._store.message(ref) for ref in opening.system]
        tools = max((self._store.get(blob) for blob in dict.fromkeys(call.tools for call in chain.calls)), key=len)
        self._notes["model calls were stitched into conversations"] += len(chain.calls)
        if chain.trimmed:
            self._notes["conversations that the application trims were stitched by overlap"] += 1
        if any(call.system_keys != opening.system_keys for call in chain.calls):
            self._notes["conversations whose system prompt changes keep the first one"] += 1
        case = reader.case(chain.session or opening.trace, [*system, *messages], tools)
        if not chain.borrowed:
            return case
        self._notes["side calls and abandoned branches are conversations of their own"] += 1
        return _from_turn(case, chain.borrowed)

    def _messages(self, chain: Chain) -> list[Message]:
        """A reply is taken as the next call sent it back, as that is what the model went on to see."""
        messages: list[Message] = []
        for call, later, repeated in zip(chain.calls, [*chain.calls[1:], None], [*chain.repeated[1:], 0], strict=True):
            if not messages or call.follows:
                messages += _joined([self._store.message(ref) for ref in call.sent])
            asked = len(messages)
            for message in reversed(messages):
                if message.time is not None or call.time is None:
                    break
                message.time = call.time
            refs = call.reply if later is None or later.follows else later.sent[repeated:]
            messages += _joined([self._store.message(ref) for ref in refs])
            if reply := next(iter(messages[asked:]), None):
                reply.usage = Usage(**call.usage) if call.usage else reply.usage
                reply.time = reply.time or call.time
        return messages


def _joined(messages: list[Message]) -> list[Message]:
    """The Responses API writes one reply's words and calls as separate items."""
    joined: list[Message] = []
    for message in messages:
        if joined and joined[-1].role == "assistant" and message.calls and not message.text:
            joined[-1].calls += message.calls
            joined[-1].opaque += message.opaque
        else:
            joined.append(message)
    return joined


def _from_turn(case: Case, start: int) -> Case:
    """The calls before `start` are measured in the conversation that made them."""
    kept = tuple(probe for probe in case.dialogue.probes if probe.at + len(probe.current) >= start)
    labels = {probe.id: case.labels[probe.id] for probe in kept}
    return replace(case, dialogue=replace(case.dialogue, probes=kept), labels=labels)
