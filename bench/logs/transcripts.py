"""A transcript is a tree of messages, in which a call's history is the path to it. Each stretch is a dialogue."""

from collections.abc import Callable, Iterable, Iterator
from copy import copy
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import PureWindowsPath

from memtrial.logs.dialogues import DialogueReader, Logged
from memtrial.logs.json_records import Record
from memtrial.logs.limits import BadRecord, Unfinished, check_length, check_nesting
from memtrial.logs.messages import Entry
from memtrial.schema.dialogue import Usage
from memtrial.strategies.messages.turn import PLACEHOLDER, Turn

REPEATED = "calls that a transcript repeats were counted once"


@dataclass(eq=False)
class Node:
    """What someone said, or a reply in its pieces with the results of its calls."""

    parent: "Node | None" = field(repr=False)
    said: list[Entry] = field(default_factory=list)
    results: list[Entry] = field(default_factory=list)
    call: str | None = None
    """For a model's reply: a name that it has in every file that repeats it."""
    message: str | None = None
    """The name by which a sub-agent's file repeats the reply, where that differs from `call`."""
    inherited: bool = False
    """The reply is known to be a call of the transcript that this one was forked from."""
    compacts: bool = False
    """A compaction of the history ends here."""

    @property
    def usage(self) -> Usage | None:
        return next((entry.usage for entry in reversed(self.said) if entry.usage), None)

    def ancestry(self) -> Iterator["Node"]:
        """From itself to the root."""
        node: Node | None = self
        while node:
            yield node
            node = node.parent

    def path(self) -> list["Node"]:
        return list(self.ancestry())[::-1]


class Transcript:
    """One agent's thread. A sub-agent has its own."""

    def __init__(self, agent: str, name: str = "", *, is_side: bool = False) -> None:
        self.agent = agent
        self.is_side = is_side
        self.name = name
        self.folder = ""
        self.tip = Node(None)
        """Where the next message follows, unless it names another parent."""
        self.replies: list[Node] = []
        self._asked: dict[str | None, Node] = {}

    def add(self, entries: Iterable[Entry], call: str | None = None) -> Node:
        """A result goes to the reply that asked for it, wherever the log hangs it."""
        said = []
        for entry in entries:
            if entry.turn.role == "tool" and (asking := self._asked.pop(entry.turn.tool_call_id, None)):
                asking.results.append(entry)
            else:
                said.append(entry)
        if said or call:
            self.tip = Node(self.tip, call=call)
            self.extend(self.tip, said)
        if call:
            self.replies.append(self.tip)
        return self.tip

    def extend(self, node: Node, pieces: Iterable[Entry]) -> None:
        for piece in pieces:
            node.said.append(replace(piece, id=None, joins=None, reply=_name(node)))
            self._asked |= {call.id: node for call in piece.turn.tool_calls}

    def keep(self, nodes: Iterable[Node]) -> Node:
        """Repeats earlier messages in a new history. Their calls were paid where they first stood."""
        for node in nodes:
            self.tip = Node(self.tip, node.said, node.results)
        return self.tip

    def dialogues(self, reader: DialogueReader) -> Iterator[Logged]:
        stretches = self._stretches(self._unseen_calls(reader))
        for number, calls in enumerate(stretches if self.replies else [[]], 1):
            # What follows the last call was never sent, but it may be a question that `--per turn` measures.
            end = self.tip if not calls or _last_call(self.tip) is calls[-1] else calls[-1]
            entries = [copy(entry) for node in end.path() for entry in (*node.said, *node.results)]
            check_length(len(entries))
            name = f"{self.name}.{number}" if self.name and number > 1 else self.name
            logged = reader.logged(name, _with_opening(entries), calls=set(map(_name, calls)))
            dialogue = replace(
                logged.dialogue,
                transcript=self.name or (f"{self.agent}-{len(reader.calls.paid)}" if calls else ""),
                project=PureWindowsPath(self.folder).name,
                agent=self.agent,
                after_compaction=bool(calls) and _follows_compaction(calls[0]),
            )
            yield replace(logged, dialogue=dialogue)

    def _unseen_calls(self, reader: DialogueReader) -> Iterator[Node]:
        has_usage = any(node.usage for node in self.replies)
        for node in self.replies:
            content = node.usage.input_tokens if node.usage else tuple(entry.turn.content for entry in node.said)
            call, message = (hash((self.agent, name, content)) for name in (node.call, node.message or node.call))
            if has_usage and not node.usage:
                reader.notes["replies with no usage, among others with it, are not measured"] += 1
                node.call = None
            elif node.inherited or (message if self.is_side else call) in reader.calls.paid:
                reader.notes[REPEATED] += 1
            else:
                reader.calls.paid |= {call, message}
                yield node

    def _stretches(self, calls: Iterable[Node]) -> list[list[Node]]:
        """Runs of calls in which each was sent the whole of the one before."""
        stretches: list[list[Node]] = []
        for call in calls:
            if stretches and call.parent and _last_call(call.parent) is stretches[-1][-1]:
                stretches[-1].append(call)
            else:
                stretches.append([call])
        return stretches


def read_events(first: Record, reader: DialogueReader, read: Callable[[Record], None]) -> None:
    """Gives `read` the file's events. The last line may be one that the agent is still writing."""
    reader.calls.has_transcripts = reader.is_transcript = True
    unfinished: tuple[str, BadRecord] | None = None
    for place, event in chain([(reader.place, first)], reader.records):
        if unfinished:
            with reader.at(unfinished[0]):
                raise unfinished[1]
        unfinished = (place, event) if isinstance(event, BadRecord) else None
        if not unfinished:
            with reader.at(place):
                if not isinstance(event, dict):
                    raise BadRecord(f"expected an event, found {event!r:.60}")
                read(event)
    if unfinished:
        with reader.at(unfinished[0]):
            raise Unfinished(str(unfinished[1]))


def entries_of(message: Record, event: Record, reader: DialogueReader) -> list[Entry]:
    """The message's entries, at the time of its event."""
    check_nesting(message)
    entries = reader.messages.read(message)
    for entry in entries:
        entry.time = event.get("timestamp") or entry.time
        reader.clock.read(entry.time)
    return entries


def _name(node: Node) -> str:
    return str(id(node))


def _last_call(node: Node) -> Node | None:
    return next((earlier for earlier in node.ancestry() if earlier.call), None)


def _follows_compaction(call: Node) -> bool:
    earlier = (node for node in call.ancestry() if node is not call and (node.call or node.compacts))
    return next(earlier, call).compacts


def _with_opening(entries: list[Entry]) -> list[Entry]:
    """A log may begin in the middle, and a call is measured only if something stands before it."""
    for position, entry in enumerate(entries):
        if entry.turn.role == "assistant":
            opening = Entry(Turn("", "user", PLACEHOLDER), time=entry.time)
            return [*entries[:position], opening, *entries[position:]]
        if entry.turn.role != "system" and not entry.is_empty:
            break
    return entries
