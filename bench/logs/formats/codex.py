"""Codex's rollouts: the items of the Responses API in their order, between events that count tokens or cut history."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import takewhile

from memtrial.logs.dialogues import RECORD_ERRORS, DialogueReader, Format, Logged
from memtrial.logs.json_records import Record, fields_of, first
from memtrial.logs.messages import Entry, system_entry
from memtrial.logs.transcripts import REPEATED, Node, Transcript, entries_of, read_events
from memtrial.logs.usage import read_usage
from memtrial.schema.dialogue import Usage
from memtrial.strategies.messages.turn import Turn

_EVENTS = ("session_meta", "response_item", "turn_context", "event_msg", "compacted")
_FIRST_HEADER = {"id", "timestamp", "instructions"}
"""The first versions wrote this, and then bare items."""
_CONTEXT = re.compile(
    r"\s*(# AGENTS\.md instructions"
    r"|<(environment_context|user_instructions|turn_aborted|skill|user_shell_command|subagent_notification"
    r"|goal_context|recommended_plugins|external_[\w-]+)>|<(codex_internal_context|hook_prompt) "
    r"|Warning: (apply_patch was requested via|The maximum number of unified exec|Your account was flagged) )",
    re.IGNORECASE,
)
"""What Codex says in the user's role."""
_EXIT_CODE = re.compile(r'^(?:Exit code:|Process exited with code) (-?\d+)$|"metadata": ?\{"exit_code": ?(-?\d+)', re.M)
_READ_NOTICES = ("token_count", "thread_rolled_back", "thread_settings_applied")
"""The kinds of `event_msg` that say what no item does."""
_FILE_ID = re.compile(r"_([0-9a-f-]{36})\.jsonl[.\w]*$")
"""A thread's later files, as after a revert, have ids of their own, which only their names hold."""
_KEPT_CHARACTERS = 80_000
"""Of the user's messages, by a compaction that doesn't list what it kept."""


def recognises(record: Record) -> bool:
    is_event = record.get("type") in _EVENTS and isinstance(record.get("payload"), dict)
    return is_event or record.keys() - {"git"} == _FIRST_HEADER


def read(record: Record, reader: DialogueReader) -> Iterator[Logged]:
    events: list[tuple[str, Record]] = []

    def collect(event: Record) -> None:
        if event.get("type") != "event_msg" or event["payload"].get("type") in _READ_NOTICES:
            events.append((reader.place, event))

    read_events(record, reader, collect)
    meta, calls = fields_of(record.get("payload")), reader.calls
    is_fork = bool(_parent(meta) or meta.get("history_base"))
    if is_fork or "ordinal" in record:
        named = _FILE_ID.search(reader.file)
        blob = calls.put(events)
        # A copy of the file, or a later page under another name, leaves the id to the first.
        if named or fields_of(meta.get("history_base")).get("thread_id") != meta.get("id"):
            calls.histories[named[1] if named else str(meta.get("id"))] = blob
        if is_fork:
            # The calls that a fork repeats bear its own time, so its parent must be read first, wherever that lies.
            time = str(record.get("timestamp") or "")
            calls.postponed.append((time, reader, partial(_stored_dialogues, blob, reader)))
            return
    yield from _dialogues(events, reader)


def _stored_dialogues(blob: int, reader: DialogueReader) -> Iterator[Logged]:
    return _dialogues(reader.calls.get(blob), reader)


def _dialogues(events: list[tuple[str, Record]], reader: DialogueReader) -> Iterator[Logged]:
    rollouts = [_Rollout(reader)]
    for place, event in events:
        with reader.at(place):
            if event.get("type") == "session_meta" and rollouts[-1].ends_at(event["payload"]):
                rollouts.append(_Rollout(reader))
            rollouts[-1].read(event)
    for rollout in rollouts:
        rollout.close_reply()
        yield from rollout.transcript.dialogues(reader)


def _parent(meta: Record) -> object:
    spawn = fields_of(fields_of(fields_of(meta.get("source")).get("subagent")).get("thread_spawn"))
    return meta.get("forked_from_id") or spawn.get("parent_thread_id")


def _pointed_at(meta: Record, reader: DialogueReader) -> list[Record]:
    """The events that a header's `history_base` stands for, through every file that they lie in."""
    pages: dict[str, list[Record]] = {}
    while (base := fields_of(meta.get("history_base"))) and base["thread_id"] not in pages:
        if (blob := reader.calls.histories.get(base["thread_id"])) is None:
            reader.notes["forks are replayed without their parent's history, which is not among the logs"] += 1
            break
        header, *events = (event for _, event in reader.calls.get(blob))
        pages[base["thread_id"]] = [e for e in events if e.get("ordinal", 0) < base["end_ordinal_exclusive"]]
        meta = header["payload"]
    return [event for page in reversed(pages.values()) for event in page if event.get("type") != "session_meta"]


class _Rollout:
    def __init__(self, reader: DialogueReader) -> None:
        self.transcript = Transcript("codex")
        self._reader = reader
        self._root = self.transcript.tip
        self._origin = reader.file
        """The session that this one was forked from, through however many others."""
        self._model: str | None = None
        self._tier: str | None = None
        self._own_counts: set[int] = set()
        self._parents_counts: set[int] = set()
        """Only a sub-agent has them."""
        self._totals: dict[str, object] = {}
        self._unpaired: tuple[str, Usage] | None = None
        self._alike: Counter[int] = Counter()
        self._reply: Node | None = None
        self._early: tuple[Usage, Record] | None = None
        """Some versions write a call's count before its items."""
        self._counts_follow = False

    def ends_at(self, meta: Record) -> bool:
        """A fork repeats its parent's header directly after its own."""
        return self.transcript.tip is not self._root and meta.get("id") != self.transcript.name

    def read(self, event: Record) -> None:
        payload = event.get("payload", event)
        kind = payload.get("type") if event.get("type") == "event_msg" else event.get("type")
        if kind == "session_meta" or event.keys() >= _FIRST_HEADER:
            self._open(payload)
        elif kind == "turn_context":
            self._model = payload.get("model") or self._model
            self._tier = payload.get("service_tier", self._tier)
        elif kind == "thread_settings_applied":
            # The settings are complete: one that names no tier has the standard one.
            settings = fields_of(payload.get("thread_settings"))
            self._model, self._tier = settings.get("model") or self._model, settings.get("service_tier")
        elif kind == "token_count":
            info = fields_of(payload.get("info"))
            self._count(info.get("last_token_usage"), first(info, "total_token_usage", "last_token_usage"), event)
        elif kind == "token_usage_record":
            self._count(payload.get("usage"), first(payload, "response_id", "usage"), event)
        elif kind == "compacted":
            self._compact(payload, event)
        elif kind == "thread_rolled_back":
            self.close_reply()
            asked = [node for node in self.transcript.tip.path() if _is_question(node)]
            if payload["num_turns"] and asked:
                self.transcript.tip = asked[-payload["num_turns"] :][0].parent or self._root
        elif kind == "response_item" or payload is event:
            self._add(self._entries(payload, event))

    def _open(self, meta: Record) -> None:
        calls, is_first = self._reader.calls, not self.transcript.name
        parent = str(_parent(meta) or meta.get("id") or self._origin)
        if is_first:
            self.transcript.name, self.transcript.folder = str(meta.get("id") or ""), str(meta.get("cwd") or "")
            instructions = meta.get("base_instructions")
            if text := instructions.get("text") if isinstance(instructions, dict) else instructions:
                self._root.said.append(system_entry(str(text)))
        self._origin = calls.origins[self.transcript.name] = calls.origins.get(parent, parent)
        if is_first:
            self._own_counts = calls.token_counts.setdefault(self.transcript.name, set())
            self._inherit(_pointed_at(meta, self._reader))
            if _parent(meta) and (
                "subagent" in fields_of(meta.get("source")) or meta.get("thread_source") == "subagent"
            ):
                self._parents_counts = calls.token_counts.get(parent, set())

    def _inherit(self, events: list[Record]) -> None:
        for event in events:
            # A broken line is reported for the file that holds it.
            with suppress(*RECORD_ERRORS):
                self.read(event)
        self.close_reply()
        for reply in self.transcript.replies:
            reply.inherited = True

    def _entries(self, item: Record, event: Record) -> list[Entry]:
        item = {**item, "type": "compaction"} if item.get("type") == "compaction_summary" else item
        if not self._reader.messages.has_content(item):
            return []
        entries = entries_of(item, event, self._reader)
        for entry in entries:
            if entry.turn.role == "tool" and (code := _EXIT_CODE.search(entry.turn.text)):
                entry.turn = replace(entry.turn, failed=int(code[1] or code[2]) != 0)
        return entries

    def _add(self, entries: list[Entry]) -> None:
        if not entries or entries[0].turn.role != "assistant":
            if any(entry.turn.role != "tool" for entry in entries) and not self._awaits_count():
                self.close_reply()
            self.transcript.add(entries)
        elif self._continues_reply() and self._reply:
            self.transcript.extend(self._reply, entries)
        else:
            self._reply = self.transcript.add(entries, f"{self._origin}/{entries[0].time}")
            if self._early:
                self._charge(self._reply, self._early[0])

    def _awaits_count(self) -> bool:
        """Codex may add a notice of its own between a step and its count."""
        return bool(self._reply and self._reply.results and not self._reply.usage and self._counts_follow)

    def _continues_reply(self) -> bool:
        if self._reply is not self.transcript.tip or self._early:
            return False
        return not self._counts_follow if self._reply.usage else not self._reply.results

    def _count(self, last: Record | None, total: object, event: Record) -> None:
        # The last count is written again as a call starts, and an estimate with no input after a compaction.
        if not last or total == self._totals.get(event["type"]) or not last.get("input_tokens"):
            return
        if not (usage := read_usage({"usage": last, "model": self._model}, self._reader.notes)):
            return
        usage = replace(usage, service_tier=usage.service_tier or self._tier)
        self._totals[event["type"]] = total
        self._own_counts.add(count := hash(repr((last, total))))
        # Newer versions write a call's usage twice, in events of two types.
        if self._unpaired and self._unpaired[0] != event["type"] and self._unpaired[1] == usage:
            self._unpaired = None
            return
        self._unpaired = event["type"], usage
        if self._early:
            self.close_reply()
        if self._reply and not self._reply.usage:
            self._counts_follow = True
            self._charge(self._reply, usage)
            self._reply.inherited = count in self._parents_counts
        elif count in self._parents_counts:
            # A sub-agent's file keeps the counts of its parent's tool calls, and leaves out the calls.
            self._reader.notes[REPEATED] += 1
        else:
            self._early = usage, event
            if self._counts_follow:
                self.close_reply()

    def _charge(self, reply: Node, usage: Usage) -> None:
        """A fork repeats its parent's calls with new times, so a call is known by its counts and its reply."""
        reply.said[0].usage, self._early = usage, None
        self._alike[key := hash((replace(usage, model=None, service_tier=None), reply.said[-1].turn.content))] += 1
        reply.call = f"{self._origin}/{key}/{self._alike[key]}"

    def close_reply(self) -> None:
        """A count that no items follow was a call with an empty reply."""
        if self._early:
            empty = Entry(Turn("", "assistant", ""), time=self._early[1].get("timestamp"), is_empty=True)
            self._charge(self.transcript.add([empty], self._origin), self._early[0])
        self._reply = None

    def _compact(self, payload: Record, event: Record) -> None:
        self.close_reply()
        path, self.transcript.tip = self.transcript.tip.path(), self._root
        if (items := payload.get("replacement_history")) is None:
            self.transcript.keep(_kept(path[1:]))
            items = [{"role": "user", "content": payload["message"]}]
        for item in items:
            self.transcript.add(self._entries(item, event))
        self.transcript.tip.compacts = True


def _kept(path: list[Node]) -> list[Node]:
    """The opening context and the user's newest messages. The oldest of those loses its middle, to fit."""
    said = [node for node in path if node.said and node.said[0].turn.role in ("system", "user") and not node.compacts]
    kept, room = [], _KEPT_CHARACTERS
    for node in filter(_is_question, reversed(said)):
        entry, text = node.said[0], node.said[0].turn.text
        if len(text) > room:
            ends = f"{text[: room // 2]}…{text[len(text) - room // 2 :]}"
            node = replace(node, said=[replace(entry, turn=entry.turn.shortened(ends))])
        kept.append(node)
        if (room := room - len(text)) <= 0:
            break
    return [*takewhile(lambda node: not _is_question(node), said), *reversed(kept)]


def _is_question(node: Node) -> bool:
    return any(entry.turn.role == "user" and not _CONTEXT.match(entry.turn.text) for entry in node.said)


FORMAT = Format(recognises, read)
