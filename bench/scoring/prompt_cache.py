"""A provider's prompt cache through one dialogue, as a tree of the prefixes that were sent."""

from bisect import bisect_left
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from memtrial.replay.models.prices import Price
from memtrial.schema.dialogue import Dialogue, Probe, current_positions, reply_position
from memtrial.schema.record_packing import common_length
from memtrial.schema.records import Record, Sizes
from memtrial.scoring.recall import tokens_as_sent
from memtrial.scoring.thinking import Thinking
from memtrial.strategies import Turn
from memtrial.strategies.engine.breakpoints import LOOK_BACK, Breakpoints, reaches
from memtrial.strategies.engine.history import Fragment
from memtrial.strategies.engine.order import END, Gap
from memtrial.strategies.engine.packing import Context
from memtrial.strategies.engine.prompt import made_up

_Key = tuple[int | str, Fragment | None]
"""A turn's position or a made-up message's role, and the text that stands there if it is not the turn's own."""
_WITH_THINKING = Fragment("", -1)
"""In a key: the whole turn, and its thinking too."""


def shared_prefix(dialogue: Dialogue, sizes: Sizes, records: Sequence[Record], number: int) -> int:
    """The tokens of the leading messages that this prompt shares with the one before."""
    before, now = records[number - 1].context, records[number].context
    if before.notes != now.notes:
        # Our notes are one message, and a peer's are one each.
        alike = 0 if records[number].sent is None else common_length(before.notes, now.notes)
        return sizes.preamble + now.tool_tokens + sum(note.tokens for note in now.notes[:alike])
    earlier, probe = dialogue.probes[number - 1], dialogue.probes[number]
    sent_before, sent_now = sent_positions(dialogue, earlier, before), sent_positions(dialogue, probe, now)
    same = sent_now[: common_length(sent_before, sent_now)]
    bridges_before, bridges_now = bridges_by_position(earlier, before), bridges_by_position(probe, now)
    for old, new in ((before.excerpts, now.excerpts), (bridges_before, bridges_now)):
        if old != new:
            same = same[: common_length(list(map(old.get, same)), list(map(new.get, same)))]
    shared = (
        sizes.preamble
        + now.tool_tokens
        + sum(note.tokens for note in now.notes)
        + tokens_as_sent(same, now, sizes.turns)
    )
    if not bridges_now:
        return shared
    shared += sum(bridges_now[position].tokens for position in bridges_now.keys() & same)
    # The first turns that differ may be led by the same placeholders.
    old_bridge = bridges_before.get(sent_before[len(same)]) if len(same) < len(sent_before) else None
    new_bridge = bridges_now.get(sent_now[len(same)]) if len(same) < len(sent_now) else None
    if old_bridge and new_bridge and new_bridge.roles:
        shared += new_bridge.tokens * common_length(old_bridge.roles, new_bridge.roles) // len(new_bridge.roles)
    return shared


def bridges_by_position(probe: Probe, context: Context) -> dict[int, Gap]:
    """By the position that they precede: one call's end is history at the next."""
    return {probe.at if after == END else after: bridge for after, bridge in context.bridges.items()}


def sent_positions(dialogue: Dialogue, probe: Probe, context: Context) -> list[int]:
    history = sorted([*context.turns, *context.pinned]) if context.pinned else context.turns
    return [*history, *current_positions(dialogue, probe)]


class _Prompt(NamedTuple):
    keys: list[_Key]
    turns: list[Turn]
    positions: list[int]
    """A made-up message has that of the turn that it precedes."""
    shortened: int
    """The length up to the last stub or excerpt."""


@dataclass(slots=True)
class _Prefix:
    tokens: float
    used: float | None = None
    """The minute at which the provider last stored or read it. None if it never did."""
    longer: dict[Hashable, "_Prefix"] = field(default_factory=dict)


class PromptCache:
    """Each prompt is walked only from where it leaves the one before.

    Tokens are the provider's, `ratio` for each of ours, without the part that the log doesn't show.
    """

    def __init__(
        self, dialogue: Dialogue, sizes: Sizes, thinking: Thinking, ratio: float = 1, budget: int | None = None
    ) -> None:
        self._dialogue = dialogue
        self._sizes = sizes
        self._thinking = thinking
        self._ratio = ratio
        self._budget = budget
        self._last = _Prompt([], [], [], 0)
        self._keys: list[_Key] = []
        """The last prompt's, with its thinking."""
        self._path: list[_Prefix] = []
        """The last prompt's prefixes, by their length. The first is the system prompt and the tools."""
        self._minute = 0.0
        self._life: float | None = None
        self._breakpoints = Breakpoints()
        self._end = self._thinking_from = 0
        self.rewritten = False
        """Whether the last prompt changed or dropped a message of the one before."""
        self.thinking_tokens = 0
        """Of the last prompt."""

    def request(self, probe: Probe, record: Record, price: Price, minute: float) -> float | None:
        """How many leading tokens are read. None if not even the system prompt is."""
        prompt = _prompt(self._dialogue, probe, record)
        shared = common_length(self._last.keys, prompt.keys)
        self.rewritten = shared < len(self._last.keys)
        keys = prompt.keys
        if self._thinking.tokens:
            keys = self._with_thinking(probe, record, keys)
            shared = common_length(self._keys, keys)
        if price.cache_rule == "prefix" and self._path:
            # All of the last prompt was used. What lies before the fork stays on the path, and is dated when it leaves.
            for prefix in self._path[shared:]:
                prefix.used = self._minute
        opening = self._ratio * (self._sizes.preamble + record.context.tool_tokens)
        self._path = self._path[: shared + 1] or [_Prefix(opening)]
        known = shared
        for key in keys[shared:]:
            known += key in self._path[-1].longer
            self._path.append(self._extended(self._path[-1], key))
        self._last, self._keys, self._minute, self._life = prompt, keys, minute, price.cache_minutes
        if price.cache_rule == "breakpoints":
            read = self._at_breakpoints(prompt, shared)
        elif price.cache_rule == "units":
            read = self._in_units(probe, known)
        else:
            read = self._longest_alive(range(known, shared - 1, -1))
        return None if read is None else self._path[read].tokens

    def tokens_before(self, place: float) -> float:
        """Of the last prompt. A place is a turn's position, and a fraction of that turn."""
        position, fraction = divmod(place, 1)
        start, end = (self._path[bisect_left(self._last.positions, p)].tokens for p in (position, position + 1))
        return start + fraction * (end - start)

    def place_of(self, tokens: float) -> float:
        """How far so many tokens reach in the last prompt, which must be the whole history."""
        length = bisect_left(self._path, tokens, key=lambda prefix: prefix.tokens)
        if length in (0, len(self._path)):
            return min(length, len(self._keys))
        start, end = self._path[length - 1].tokens, self._path[length].tokens
        return length - (end - tokens) / (end - start)

    def _with_thinking(self, probe: Probe, record: Record, keys: list[_Key]) -> list[_Key]:
        """Thinking goes with its reply. Claude's also goes after any cut, unless the prompt is a peer's."""
        thinking, end = self._thinking, current_positions(self._dialogue, probe).stop or probe.at
        new = [key for key in keys[len(self._last.keys) :] if isinstance(key[0], int)]
        is_bound = thinking.is_signed and record.sent is None
        if is_bound and (self.rewritten or new != [(position, None) for position in range(self._end, end)]):
            self._thinking_from = end
        self._end = end
        sent = {p: n for p, n in thinking.billed(end).items() if p >= self._thinking_from}
        sent = {p: sent[p] for p, fragment in keys if isinstance(p, int) and p in sent and fragment is None}
        remembered = record.context.tokens + sum(tokens for p, tokens in sent.items() if p < probe.at)
        if is_bound and self._budget is not None and remembered > self._budget:
            self._thinking_from = max(self._thinking_from, probe.at)
            sent = {p: tokens for p, tokens in sent.items() if p >= probe.at}
        self.thinking_tokens = sum(sent.values())
        return [(key[0], _WITH_THINKING) if key[0] in sent else key for key in keys]

    def _at_breakpoints(self, prompt: _Prompt, shared: int) -> int | None:
        marks = [0, *self._breakpoints.place(prompt.turns, shared, prompt.shortened)]
        near = sorted({length for mark in marks for length in range(max(0, mark - LOOK_BACK), mark + 1)}, reverse=True)
        reached = (
            length
            for length in filter(self._is_alive, near)
            if any(reaches(prompt.turns, mark, length) for mark in marks)
        )
        read = next(reached, None)
        # Nothing documents that a new breakpoint inside what is read gets written, so it isn't assumed.
        self._use([mark for mark in marks if read is None or mark > read or self._is_alive(mark)])
        self._use([] if read is None else [read])
        return read

    def _in_units(self, probe: Probe, known: int) -> int | None:
        read = self._longest_alive(range(known, -1, -1))
        common = [known] if len(self._path[known].longer) > 1 else []
        self._use([len(self._keys), *common, *([] if read is None else [read])])
        if (reply := reply_position(self._dialogue, probe)) is not None:
            self._extended(self._path[-1], (reply, None)).used = self._minute
        return read

    def _extended(self, prefix: _Prefix, key: _Key) -> _Prefix:
        if (longer := prefix.longer.get(key)) is None:
            place, fragment = key
            if fragment is _WITH_THINKING:
                tokens = self._ratio * self._sizes.turns[int(place)] + self._thinking.tokens[int(place)]
            else:
                tokens = self._ratio * (fragment.tokens if fragment else self._sizes.turns[int(place)])
            longer = prefix.longer[key] = _Prefix(prefix.tokens + tokens)
        return longer

    def _longest_alive(self, longest_first: Iterable[int]) -> int | None:
        return next(filter(self._is_alive, longest_first), None)

    def _is_alive(self, length: int) -> bool:
        used, life = self._path[length].used, self._life
        return used is not None and (life is None or self._minute - used <= life)

    def _use(self, lengths: Iterable[int]) -> None:
        for length in lengths:
            self._path[length].used = self._minute


def _prompt(dialogue: Dialogue, probe: Probe, record: Record) -> _Prompt:
    context = record.context
    sent = sent_positions(dialogue, probe, context)
    keys: list[_Key] = list(zip(sent, map(context.excerpts.get, sent), strict=True))
    turns = list(map(dialogue.turns.__getitem__, sent))
    shortened = bisect_left(sent, max(context.excerpts)) + 1 if context.excerpts else 0
    if record.sent is None:
        added = made_up(context, sent[: len(context.turns) + len(context.pinned)])
    else:
        # Our notes are one message, and a peer's are one each.
        added = [(0, Turn("", "user", note.text), note.tokens) for note in context.notes]
    for index, turn, tokens in reversed(added):
        keys.insert(index, (turn.role, Fragment(turn.text, tokens)))
        turns.insert(index, turn)
        sent.insert(index, sent[index] if index < len(sent) else probe.at)
        shortened += index < shortened
    return _Prompt(keys, turns, sent, shortened)
