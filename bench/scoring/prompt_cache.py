"""A provider's prompt cache through one dialogue, as a tree of the prefixes that were sent."""

from bisect import bisect_left
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field

from memtrial.replay.models.prices import Price
from memtrial.schema.dialogue import Dialogue, Probe, current_positions, reply_position
from memtrial.schema.records import Record, Sizes
from memtrial.scoring.thinking import Thinking
from memtrial.strategies.engine.breakpoints import LOOK_BACK, reaches
from memtrial.strategies.engine.changes import common_length
from memtrial.strategies.engine.history import Fragment
from memtrial.strategies.engine.layout import Key
from memtrial.strategies.engine.plan import Plan, Prompts, Signed, is_whole

_WITH_THINKING = Fragment("", -1)
"""In a key: the whole turn, and its thinking too."""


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
        self._prompts = Prompts()
        self._layout = self._prompts.layout
        self._keys: list[Key] = []
        """The last prompt's, with its thinking."""
        self._logged = [0]
        """Our own tokens of the last prompt's prefixes."""
        self._path: list[_Prefix] = []
        """The last prompt's prefixes, by their length. The first is the system prompt and the tools."""
        self._minute = 0.0
        self._life: float | None = None
        self.thinking_tokens = 0
        """Of the last prompt."""

    @property
    def rewritten(self) -> bool:
        return self._layout.rewritten

    @property
    def shared_tokens(self) -> int:
        """Of the messages that the last prompt shares with the one before, in our tokens and whatever the rule."""
        return self._logged[self._layout.shared]

    def request(self, probe: Probe, record: Record, price: Price, minute: float) -> float | None:
        """How many leading tokens are read. None if not even the system prompt is."""
        current = current_positions(self._dialogue, probe) or range(probe.at, probe.at)
        plan = self._plan(record, current)
        keys, shared = self._layout.keys, self._layout.shared
        del self._logged[shared + 1 :]
        for place, fragment in keys[shared:]:
            self._logged.append(self._logged[-1] + (fragment.tokens if fragment else self._sizes.turns[int(place)]))
        if self._thinking.tokens:
            keys = self._with_thinking(keys, plan.thinking_from if self._thinking.is_signed else 0, current.stop)
            shared = common_length(self._keys, keys)
        if price.cache_rule == "prefix" and self._path:
            # All of the last prompt was used. What lies before the fork stays on the path, and is dated when it leaves.
            for prefix in self._path[shared:]:
                prefix.used = self._minute
        opening = self._ratio * record.opening_tokens(self._sizes)
        self._path[shared + 1 :] = [] if self._path else [_Prefix(opening)]
        known = shared
        for key in keys[shared:]:
            known += key in self._path[-1].longer
            self._path.append(self._extended(self._path[-1], key))
        self._keys, self._minute, self._life = keys, minute, price.cache_minutes
        if price.cache_rule == "breakpoints":
            read = self._at_breakpoints(plan.breakpoints)
        elif price.cache_rule == "units":
            read = self._in_units(probe, known)
        else:
            read = self._longest_alive(range(known, shared - 1, -1))
        return None if read is None else self._path[read].tokens

    def tokens_before(self, place: float) -> float:
        """Of the last prompt. A place is a turn's position, and a fraction of that turn."""
        position, fraction = divmod(place, 1)
        start, end = (self._path[bisect_left(self._layout.positions, p)].tokens for p in (position, position + 1))
        return start + fraction * (end - start)

    def place_of(self, tokens: float) -> float:
        """How far so many tokens reach in the last prompt, which must be the whole history."""
        length = bisect_left(self._path, tokens, key=lambda prefix: prefix.tokens)
        if length in (0, len(self._path)):
            return min(length, len(self._keys))
        start, end = self._path[length - 1].tokens, self._path[length].tokens
        return length - (end - tokens) / (end - start)

    def _plan(self, record: Record, current: range) -> Plan:
        """Lays the prompt out. The engine completes a record that has no plan of its own."""
        turns, context, thinking, signed = self._dialogue.turns, record.context, self._thinking, None
        if record.breakpoints is not None:
            self._layout.follow(turns, context, current, len(turns))
            return Plan(context, record.thinking_from, record.breakpoints)
        # An agent's own limits, which send nothing of their own, cut before the model has seen the text.
        if thinking.is_signed and record.sent != []:
            start = 0 if is_whole(context, current.start) else current.stop
            signed = Signed(
                thinking.tokens, thinking.tokens.__getitem__, None if record.sent else self._budget, lambda: start
            )
        # Our notes are one message, and a peer's are one each.
        return self._prompts.plan(turns, context, current, len(turns), signed, notes_apart=record.sent is not None)

    def _with_thinking(self, keys: list[Key], start: int, end: int) -> list[Key]:
        """Thinking goes with its reply, if that is sent whole."""
        billed = self._thinking.billed(end)
        sent = {p: billed[p] for p, form in keys if isinstance(p, int) and p in billed and p >= start and form is None}
        self.thinking_tokens = sum(sent.values())
        return [(key[0], _WITH_THINKING) if key[0] in sent else key for key in keys]

    def _at_breakpoints(self, planned: Sequence[int]) -> int | None:
        """A plan without any leaves them to the application, which marks the prompt's end."""
        turns = self._layout.turns
        marks = [0, *(min(mark, len(turns)) for mark in planned or [len(turns)])]
        near = sorted({length for mark in marks for length in range(max(0, mark - LOOK_BACK), mark + 1)}, reverse=True)
        reached = (
            length for length in filter(self._is_alive, near) if any(reaches(turns, mark, length) for mark in marks)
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

    def _extended(self, prefix: _Prefix, key: Key) -> _Prefix:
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
