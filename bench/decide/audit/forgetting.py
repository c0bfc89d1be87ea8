"""The prompts of an agent that compacts earlier, caps a tool's results, or runs `compact`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import accumulate, dropwhile
from typing import NamedTuple

from memtrial.corpora.code_facts import CodeFinder
from memtrial.decide.audit.ledger import Stretch, end_of
from memtrial.replay.models.prices import Tokens
from memtrial.replay.player import replay, start_player
from memtrial.schema.agent_settings import SUMMARY_TOKENS, Way
from memtrial.schema.dialogue import Case, Dialogue, Fact, Probe
from memtrial.schema.records import Record
from memtrial.scoring.cache_policy import FOREVER, HOUR
from memtrial.strategies import Services, ToolCall
from memtrial.strategies.engine.history import Fragment
from memtrial.strategies.engine.packing import Context
from memtrial.strategies.engine.positions import Positions
from memtrial.strategies.engine.registry import format_spec, resolve
from memtrial.strategies.messages.arguments import plain_text, strings
from memtrial.strategies.text.tokenizers import TokenCounter

_LEAST_FREED = 2 * SUMMARY_TOKENS
"""Else an opening near the limit would be compacted at every call."""
_CHARACTERS = 4
"""For each token of a cap that is set in characters or bytes."""


class Cap(NamedTuple):
    tool: str
    tokens: int
    way: Way

    def covers(self, tool: str) -> bool:
        return tool == self.tool or self.way.covers(tool)


class Compaction(NamedTuple):
    at: int
    way: Way
    measured: int | None
    """The tokens that the log's own compactions leave, if it has any."""


class Prompts(NamedTuple):
    records: list[Record]
    summaries_usd: float = 0


def results(dialogue: Dialogue) -> Iterator[tuple[int, ToolCall]]:
    """The position of each, with its call."""
    calls: dict[str | None, ToolCall] = {}
    for position, turn in enumerate(dialogue.turns):
        calls.update((call.id, call) for call in turn.tool_calls)
        if turn.role == "tool" and turn.tool_call_id in calls:
            yield position, calls[turn.tool_call_id]


def with_compact(stretch: Stretch, count_tokens: TokenCounter, minutes: int | None) -> Prompts:
    """`minutes` is the cache's life, if it is not the log's."""
    call = stretch.calls.each[len(stretch.calls.each) // 2]
    price, life = call.price, minutes or call.price.cache_minutes or FOREVER
    write = (price.cache_write_1h if life == HOUR else None) or price.cache_write or price.input
    rates = {"read": 1.0}
    if price.cache_read is not None and price.input:
        rates = {"read": min(1, price.cache_read / price.input), "write": max(1, write / price.input), "minutes": life}
    spec = format_spec("compact", {name: f"{rate:g}" for name, rate in rates.items()})
    return Prompts(
        replay(lambda: start_player(spec, resolve(spec), Services(count_tokens), stretch.case), stretch.case)
    )


def left_by_compactions(transcript: Sequence[Stretch]) -> Iterator[float]:
    """For each: the next prompt's tokens, less the system prompt and tools that the first call shows."""
    first, *later = transcript
    if not first.case.dialogue.after_compaction:
        said = sum(first.calls.sizes.turns[: end_of(first.paid[0].call.probe)])
        opening = first.paid[0].prompt - first.calls.ratio * said
        for stretch in later:
            if stretch.case.dialogue.after_compaction and stretch.paid[0].prompt > opening:
                yield stretch.paid[0].prompt - opening


def with_limits(stretch: Stretch, compaction: Compaction | None, cap: Cap | None) -> Prompts | None:
    """None if neither limit is reached."""
    sizes, ratio = stretch.calls.sizes, stretch.calls.ratio
    cut = dict(_capped(stretch, cap)) if cap else {}
    sent = [cut[position].tokens if position in cut else size for position, size in enumerate(sizes.turns)]
    logged, before = ([0, *accumulate(own)] for own in (sizes.turns, sent))
    records: list[Record] = []
    # The history is a note, the older messages that a compaction kept, and all from `start` on.
    notes, older, start, summaries_usd = list[Fragment](), list[int](), 0, 0.0
    for paid, fixed in zip(stretch.paid, sizes.fixed, strict=True):
        at, end = paid.call.probe.at, end_of(paid.call.probe)
        fixed -= logged[end] - logged[at] - (before[end] - before[at])
        history = sum(note.tokens for note in notes) + sum(sent[p] for p in older) + before[at] - before[start]
        prompt = paid.prompt - ratio * (logged[end] + sizes.preamble - history - fixed)
        if compaction and prompt > compaction.at:
            kept = _kept(stretch, compaction, [*older, *range(start, at)], sent, history)
            whole = sum(sent[p] for p in kept)
            left = round(compaction.way.leaves / ratio) + whole
            left = round(compaction.measured / ratio) if compaction.measured else left
            if ratio * (history - left) > _LEAST_FREED:
                # The summariser finds the cache as warm, or as cold, as the call did.
                read = prompt * paid.tokens.read / paid.tokens.input
                summary = min(SUMMARY_TOKENS, compaction.measured or SUMMARY_TOKENS)
                summaries_usd += paid.call.price.charge(Tokens(prompt - read, read, output=summary))
                # Its text holds no fact, and differs from the summary before.
                notes = [Fragment("…" * (len(records) + 1), left - whole)]
                older, start, history = kept, at, left
        excerpts = {position: own for position, own in cut.items() if start <= position < end or position in older}
        turns = Positions.of([*older, *range(start, at)]) if older else range(start, at)
        # As with a peer, the agent itself makes the cut, so the thinking of the replies that stay is still sent.
        records.append(Record(Context(history, turns, excerpts, notes), sent=[], fixed_tokens=fixed))
    return Prompts(records, summaries_usd) if start or any(record.context.excerpts for record in records) else None


def _kept(stretch: Stretch, compaction: Compaction, history: list[int], sent: list[int], tokens: int) -> list[int]:
    """The newest messages, or the user's newest, that a compaction keeps whole."""
    way, ratio, turns = compaction.way, stretch.calls.ratio, stretch.case.dialogue.turns
    room = (way.recent_tokens + way.user_tokens) / ratio + way.recent_share * tokens
    if compaction.measured:
        room = min(room, (compaction.measured - SUMMARY_TOKENS) / ratio)
    newest = [position for position in reversed(history) if not way.user_tokens or turns[position].role == "user"]
    kept = [p for p, total in zip(newest, accumulate(sent[p] for p in newest), strict=True) if total <= room]
    # A result can't be sent without its call.
    return list(dropwhile(lambda position: turns[position].role == "tool", reversed(kept)))


def as_judged(case: Case, records: list[Record]) -> tuple[Case, list[Record]]:
    """A cap also cuts the newest result, which recall takes to be whole. There, all of the prompt counts as memory."""
    probes, labels, records = list(case.dialogue.probes), dict(case.labels), list(records)
    text_at = cache(lambda position: plain_text(case.dialogue.turns[position]))
    for number, (probe, record) in enumerate(zip(case.dialogue.probes, list(records), strict=True)):
        context, end = record.context, end_of(probe)
        if newest := [position for position in range(probe.at, end) if position in context.excerpts]:
            facts = (*labels[probe.id].facts, *_taken_from(case.dialogue, probe, newest, text_at))
            labels[probe.id] = replace(labels[probe.id], facts=facts)
            probes[number] = replace(probe, at=end, current=())
            records[number] = replace(
                record,
                context=replace(context, turns=Positions([*Positions.of(context.turns).runs, range(probe.at, end)])),
            )
    return replace(case, dialogue=replace(case.dialogue, probes=tuple(probes)), labels=labels), records


def _capped(stretch: Stretch, cap: Cap) -> Iterator[tuple[int, Fragment]]:
    dialogue, way = stretch.case.dialogue, cap.way
    for position, call in results(dialogue):
        turn, size = dialogue.turns[position], stretch.calls.sizes.turns[position]
        if not cap.covers(call.name) or not turn.text or turn.attachments or (way.spares_failures and turn.failed):
            continue
        text = turn.text
        if way.unit == "tokens":
            share = round(cap.tokens / stretch.calls.ratio) / size
        else:
            share = _CHARACTERS * cap.tokens / len(text.encode(errors="replace") if way.unit == "bytes" else text)
        if share < 1:
            share = share if way.preview is None else min(1, way.preview / len(text))
            head, tail = (round(len(text) * share * part) for part in (way.head, 1 - way.head))
            yield position, Fragment(f"{text[:head]}\n{text[len(text) - tail :]}", max(1, round(size * share)))


def _taken_from(
    dialogue: Dialogue, probe: Probe, positions: list[int], text_at: Callable[[int], str]
) -> Iterator[Fact]:
    """The names and lines of these turns that the reply uses."""
    reply = dialogue.turns[end_of(probe)]
    action = "\n".join(text for call in reply.tool_calls for text in strings(call.arguments))
    finder = CodeFinder(replace(dialogue, turns=tuple(dialogue.turns[position] for position in positions)))
    facts = finder.names(action or reply.text, len(positions), set()) + finder.lines(action, len(positions), set())
    for fact in facts:
        if holders := tuple(position for position in range(end_of(probe)) if fact.words[0] in text_at(position)):
            yield replace(fact, turns=holders)
