"""What is the same for a call under every strategy: its price, its time, its reply and what the log records of it."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from memtrial.replay.models.prices import Tariff, Tokens
from memtrial.schema.dialogue import Case, Dialogue, Probe, reply_position
from memtrial.schema.records import Record, Sizes
from memtrial.scoring.anchor import Anchor, Mark, first_read, long_shares, prompt_size, recorded_input
from memtrial.scoring.cache_policy import FOREVER, HOUR, CachePolicy, Call, Change
from memtrial.scoring.calibration import Counts, calibrate, falls_short, first_hidden, never_sent, was_trimmed
from memtrial.scoring.prompt_cache import PromptCache
from memtrial.scoring.thinking import Thinking, billed_thinking
from memtrial.strategies.engine.packing import Context
from memtrial.strategies.engine.services import ATTACHMENT_TOKENS

_TELLING_REPLY = 20
"""A recorded output that is short by fewer tokens is believed."""


class Priced(NamedTuple):
    call: Call
    tokens: Tokens
    prompt: float
    """Its size, as the provider would count it."""
    shared_prefix: int
    """With the prompt before, in our tokens, whatever a provider's rules make of it."""
    thinking_tokens: int
    rewritten: bool


@dataclass
class Calls:
    """One dialogue's."""

    dialogue: Dialogue
    sizes: Sizes
    thinking: Thinking
    ratio: float
    hidden: float
    follows_recorded_cache: bool
    each: list[Call] = field(default_factory=list)
    unanchored: list[Call] = field(default_factory=list)
    """The same calls, as if the log didn't say which of them missed the cache."""
    counts: Counts | None = None
    """Of the calls with recorded usage."""

    def price(self, records: Iterable[Record], budget: int | None = None, *, anchored: bool = True) -> Iterator[Priced]:
        """What each call's input is billed as, with these plans. Every bill of a replay or an audit comes from here."""
        cache = PromptCache(self.dialogue, self.sizes, self.thinking, self.ratio, budget)
        each = self.each if anchored else self.unanchored
        if each and self.follows_recorded_cache and (first := each[0]).anchor and first.probe.at:
            # A branch begins with a history that was sent whole. The record says how much of it is still cached.
            cache.request(first.probe, whole_history(first.probe), first.price, first.minute)
        for number, (call, record) in enumerate(zip(each, records, strict=True)):
            size = record.prompt_tokens(self.sizes, number)
            tokens, prompt = self._send(cache, call, record, size)
            # A peer may drop the system prompt, and no prompt shares more than it has.
            shared = min(record.opening_tokens(self.sizes) + cache.shared_tokens, size) if number else 0
            yield Priced(call, tokens, prompt, shared, cache.thinking_tokens, cache.rewritten)

    def under(self, policy: CachePolicy) -> "Calls":
        """The same calls, had the cache been used in that way."""
        if policy == CachePolicy():
            return self
        follows = self.follows_recorded_cache and not policy.turned_on
        modelled = list(policy.applied(self.unanchored, _models(self.dialogue), recorded=follows))
        return replace(self, unanchored=modelled, follows_recorded_cache=follows).anchored()

    def anchored(self) -> "Calls":
        return replace(self, each=list(_anchored(self, self.counts)) if self.counts else self.unanchored)

    def _send(self, cache: PromptCache, call: Call, record: Record, prompt_tokens: float) -> tuple[Tokens, float]:
        """The input that a prompt is billed as, and its size as the provider would count it."""
        shared = cache.request(call.probe, record, call.price, call.minute)
        size = self.ratio * prompt_tokens + cache.thinking_tokens
        prompt = call.anchor.prompt(size) if call.anchor else size + self.hidden
        if call.anchor and self.follows_recorded_cache:
            return call.anchor.tokens(cache, size, shared, call.price, call.hour_share), prompt
        later_passes = call.anchor.usage.input_tokens - prompt_size(call.anchor.usage) if call.anchor else 0
        if record.breakpoints == () and call.price.cache_rule == "breakpoints":
            # Nothing shows that the application marks its prompts, and the memory doesn't.
            return Tokens(prompt + later_passes), prompt
        if call.change == "opening":
            shared = None
        elif call.opening_is_cached if shared is None else call.change:
            shared = cache.tokens_before(0)
        # The hidden part leads every prompt, so it is shared too.
        read = 0 if shared is None else call.price.cacheable(max(0, int(prompt - size + min(shared, size) + 1e-6)))
        return call.price.split(prompt + later_passes, read, call.hour_share), prompt


class Log:
    """What takes a pass over all the dialogues to learn."""

    def __init__(self, cases: Iterable[tuple[Case, Sizes]], tariff: Tariff) -> None:
        self._tariff = tariff
        self._thinking: dict[str, Thinking] = {}
        self._counts: dict[str, Counts] = {}
        self._times: defaultdict[int, list[tuple[float, str]]] = defaultdict(list)
        """By opening: the minute of each call, and its dialogue."""
        self._first_stretches: dict[str, str] = {}
        self.untrimmed: dict[str, Counts] = {}
        self.trimmed: list[tuple[float, float]] = []
        """The logged and the recorded tokens of each dialogue whose agent sent less than its history."""
        self.recording_cache: set[str] = set()
        for case, sizes in cases:
            self._survey(case, sizes)
        for times in self._times.values():
            times.sort()
        self.calibration = calibrate(self.untrimmed)

    def calls(self, case: Case, sizes: Sizes) -> Calls:
        name, ratio = case.dialogue.id, self.calibration.ratio
        counts = self._counts.get(name) if self._tariff.anchored else None
        is_trimmed = counts and name not in self.untrimmed
        hidden = first_hidden(counts, ratio) if counts and is_trimmed else self.calibration.hidden(name)
        calls = Calls(
            case.dialogue, sizes, self._thinking[name], ratio, hidden, _source(case.dialogue) in self.recording_cache
        )
        return replace(calls, unanchored=list(self._modelled(case, sizes)), counts=counts).anchored()

    def _survey(self, case: Case, sizes: Sizes) -> None:
        dialogue = case.dialogue
        logged = [own.prompt_tokens(sizes, n) for n, own in enumerate(whole_histories(dialogue, sizes))]
        self._first_stretches.setdefault(transcript_of(dialogue), dialogue.id)
        for probe, model in zip(dialogue.probes, _models(dialogue), strict=True):
            if (minute := _minute_of(case, probe)) is not None:
                self._times[_opening(dialogue, model)].append((minute, dialogue.id))
        counted = [(n, usage) for n, probe in enumerate(dialogue.probes) if (usage := probe.usage)]
        ends = [_end(dialogue.probes[n]) for n, _ in counted]
        counts = Counts(
            logged=np.array([logged[n] for n, _ in counted], float),
            recorded=np.array([prompt_size(usage) for _, usage in counted], float),
        )
        thinking = billed_thinking(dialogue, sizes, counts, ends) if self._tariff.anchored else Thinking()
        self._thinking[dialogue.id] = thinking
        if any(usage.cached_tokens is not None for _, usage in counted):
            self.recording_cache.add(_source(case.dialogue))
        if counted:
            counts = self._counts[dialogue.id] = thinking.taken_from(counts, ends)
            if was_trimmed(counts):
                self.trimmed.append((float(counts.logged.sum()), float(counts.recorded.sum())))
            else:
                self.untrimmed[dialogue.id] = counts
        elif (total := dialogue.recorded_input_tokens) and falls_short(whole := _logged_total(dialogue, sizes), total):
            self.trimmed.append((whole, total))

    def _modelled(self, case: Case, sizes: Sizes) -> Iterator[Call]:
        dialogue, models, anchored = case.dialogue, list(_models(case.dialogue)), self._tariff.anchored
        is_later_stretch = self._first_stretches[transcript_of(dialogue)] != dialogue.id
        minute, then = 0.0, None
        for number, (probe, (hour_share, half_day)) in enumerate(zip(dialogue.probes, _lives(dialogue), strict=True)):
            price = self._tariff.of(models[number], probe.usage).kept_half_a_day(half_day)
            now = _minute_of(case, probe)
            if anchored and hour_share > 0.5:
                price = price.model_copy(update={"cache_minutes": max(HOUR, price.cache_minutes or FOREVER)})
            if anchored and number and models[number] != models[number - 1]:
                minute += FOREVER
            elif now is not None and then is not None:
                minute += max(0, now - then)
            then = now
            if now is None:
                is_cached = is_later_stretch and not number
            else:
                times = self._times[_opening(dialogue, models[number])]
                earlier = bisect_left(times, (now, dialogue.id))
                is_cached = earlier > 0 and now - times[earlier - 1][0] <= (price.cache_minutes or FOREVER)
                is_cached = is_cached and times[earlier - 1][1] != dialogue.id
            output = self._output(dialogue, sizes, probe)
            yield Call(probe, price, hour_share, minute, anchored and is_cached, *output, _change(dialogue, number))

    def _output(self, dialogue: Dialogue, sizes: Sizes, probe: Probe) -> tuple[float, bool]:
        """The recorded count, which includes reasoning, unless it is missing or the reply plainly holds more."""
        recorded = probe.usage.output_tokens if probe.usage else None
        if (position := reply_position(dialogue, probe)) is None:
            return recorded or 0, False
        turn, thinking = dialogue.turns[position], sizes.thinking.get(position, 0)
        if recorded is None:
            return self.calibration.ratio * (sizes.turns[position] + thinking), False
        # What a provider's own tools brought is in the reply, but is no output.
        written = sizes.turns[position] - turn.encrypted_tokens - ATTACHMENT_TOKENS * turn.attachments
        held = thinking + written * (len(turn.content) / len(turn.content + turn.opaque) if turn.opaque else 1)
        if self._tariff.anchored and falls_short(held, recorded) and held - recorded >= _TELLING_REPLY:
            return self.calibration.ratio * held, True
        return recorded, False


def _anchored(calls: Calls, counts: Counts) -> Iterator[Call]:
    """Sends the whole history, to find where in it each recorded part ends."""
    ratio, hidden = calls.ratio, first_hidden(counts, calls.ratio)
    opening, unsent_tokens = hidden + ratio * calls.sizes.preamble, iter(never_sent(counts, ratio).tolist())
    cache = PromptCache(calls.dialogue, calls.sizes, calls.thinking, ratio)
    minute, before = 0.0, None
    for call in calls.unanchored:
        probe, usage = call.probe, call.probe.usage
        pause = call.minute - before.minute if before else 0.0
        if usage and calls.follows_recorded_cache:
            # The record knows better than the clock whether the history was still cached.
            has_expired = pause > (call.price.cache_minutes or FOREVER)
            pause = FOREVER if first_read(usage) <= opening else 0 if has_expired else pause
        minute += pause
        shared = cache.request(probe, whole_history(probe), call.price, minute)
        anchor = None
        if usage:
            prompt, paid, unsent = prompt_size(usage), recorded_input(usage, call.price), next(unsent_tokens)
            end = Mark(_end(probe), cache.tokens_before(_end(probe)))
            # A hit reads the prompt before, whose recorded size and end are both known.
            earlier = before and before.probe.usage
            known = (
                (min(prompt, prompt_size(earlier)), _end(before.probe)) if before and earlier else (prompt, end.place)
            )
            read_to = _mark(cache, first_read(usage), opening, *known)
            if before is None and probe.at:
                shared = end.tokens
            anchor = Anchor(
                usage=usage,
                paid=paid,
                opening=opening,
                never_sent=unsent,
                shrink=min(1, max(0, prompt - hidden) / max(1, end.tokens - unsent)),
                end=end,
                read_to=read_to,
                written_to=_mark(cache, prompt - paid.uncached, opening, prompt, end.place),
                reusable_to=None if shared is None else min(read_to.place, cache.place_of(shared)),
            )
        yield call._replace(minute=minute, anchor=anchor)
        before = call


def _mark(cache: PromptCache, recorded: float, opening: float, known_tokens: float, known_place: float) -> Mark:
    """How far so many recorded tokens reach, in proportion between the opening and a place whose count is known."""
    share = 0 if recorded <= opening else min(1, (recorded - opening) / max(1, known_tokens - opening))
    start = cache.tokens_before(0)
    place = cache.place_of(start + share * (cache.tokens_before(known_place) - start)) if share < 1 else known_place
    return Mark(place, cache.tokens_before(place))


def _source(dialogue: Dialogue) -> str:
    """Within one, a missing count of cached tokens is a miss if any other call has a count.

    A provider may leave out a zero, but a coding agent writes it, so each of its transcripts speaks for itself.
    """
    return transcript_of(dialogue) if dialogue.agent else ""


def transcript_of(dialogue: Dialogue) -> str:
    """The unit of independence."""
    return dialogue.transcript or dialogue.id


def whole_history(probe: Probe, tokens: int = 0) -> Record:
    return Record(Context(tokens, range(probe.at)))


def whole_histories(dialogue: Dialogue, sizes: Sizes) -> Iterator[Record]:
    history = [0, *accumulate(sizes.turns)]
    return (whole_history(probe, history[probe.at]) for probe in dialogue.probes)


def _logged_total(dialogue: Dialogue, sizes: Sizes) -> int:
    """What all its calls, measured or not, would take with the whole history."""
    replies = zip(dialogue.turns[1:], accumulate(sizes.turns), strict=False)
    return sum(sizes.preamble + history for turn, history in replies if turn.role == "assistant")


def _change(dialogue: Dialogue, number: int) -> Change | None:
    probe = dialogue.probes[number]
    if number and dialogue.system_at(probe) != dialogue.system_at(dialogue.probes[number - 1]):
        return "opening"
    logged = dialogue.prompt_changes.get(probe.current[-1].id)
    return None if logged is None else "message" if logged.place == "message" else "opening"


def _end(probe: Probe) -> int:
    return probe.at + len(probe.current)


def _models(dialogue: Dialogue) -> Iterator[str | None]:
    """A call that names none has that of the call before, or else the first that is named."""
    named = [probe.model or None for probe in dialogue.probes]
    model = next(filter(None, named), None)
    for own in named:
        yield (model := own or model)


def _lives(dialogue: Dialogue) -> Iterator[tuple[float, float]]:
    """A call that wrote nothing has the `long_shares` of the call before, or else of the first that wrote."""
    shares = [long_shares(probe.usage) if probe.usage else None for probe in dialogue.probes]
    share = next(filter(None, shares), (0.0, 0.0))
    for own in shares:
        yield (share := share if own is None else own)


def _opening(dialogue: Dialogue, model: str | None) -> int:
    """The cache is the account's. An opening that the log doesn't show is the same only within a transcript."""
    is_logged = dialogue.system or dialogue.tools
    return hash((model, dialogue.system, dialogue.tools, "" if is_logged else transcript_of(dialogue)))


def _minute_of(case: Case, probe: Probe) -> float | None:
    time = probe.query.time
    if case.per_call:
        # A call is made when the last message of its prompt arrives. Some logs date only the replies.
        reply = reply_position(case.dialogue, probe)
        time = probe.current[-1].time or (None if reply is None else case.dialogue.turns[reply].time)
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp() / 60 if time else None
