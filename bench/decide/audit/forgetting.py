"""The prompts of an agent that compacts earlier, caps a tool's results, or runs `compact`."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from itertools import accumulate
from typing import NamedTuple

from memtrial.corpora.code_facts import CodeFinder
from memtrial.decide.audit.ledger import Stretch, end_of
from memtrial.replay.models.prices import Tokens
from memtrial.replay.player import replay, start_player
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

SUMMARY_TOKENS = 3000
_LEAST_DROPPED = 3 * SUMMARY_TOKENS
"""Else an opening near the limit would be compacted at every call."""


class Cap(NamedTuple):
    tool: str
    tokens: int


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


def with_limits(stretch: Stretch, compact_at: int | None, cap: Cap | None) -> Prompts | None:
    """None if neither limit is reached."""
    sizes, ratio = stretch.calls.sizes, stretch.calls.ratio
    cut = dict(_capped(stretch, cap)) if cap else {}
    records: list[Record] = []
    before = [0, *accumulate(sizes.turns)]
    start, notes, summaries_usd = 0, list[Fragment](), 0.0
    for paid, fixed in zip(stretch.paid, sizes.fixed, strict=True):
        at, end = paid.call.probe.at, end_of(paid.call.probe)
        excerpts = {position: own for position, own in cut.items() if start <= position < end}
        fixed -= sum(sizes.turns[p] - own.tokens for p, own in excerpts.items() if p >= at)
        history = before[at] - before[start] + sum(note.tokens for note in notes)
        history -= sum(sizes.turns[p] - own.tokens for p, own in excerpts.items() if p < at)
        prompt = paid.prompt - ratio * (before[end] + sizes.preamble - history - fixed)
        if compact_at and prompt > compact_at and ratio * history > _LEAST_DROPPED:
            # The summariser finds the cache as warm, or as cold, as the call did.
            read = prompt * paid.tokens.read / paid.tokens.input
            summaries_usd += paid.call.price.charge(Tokens(prompt - read, read, output=SUMMARY_TOKENS))
            # Its text holds no fact, and differs from the summary before.
            notes = [Fragment("…" * (len(records) + 1), round(SUMMARY_TOKENS / ratio))]
            start, history = at, notes[0].tokens
            excerpts = {position: own for position, own in excerpts.items() if position >= at}
        # As with a peer, the agent itself makes the cut, so the thinking of the replies that stay is still sent.
        records.append(Record(Context(history, range(start, at), excerpts, notes), sent=[], fixed_tokens=fixed))
    return Prompts(records, summaries_usd) if start or any(record.context.excerpts for record in records) else None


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
    dialogue, room = stretch.case.dialogue, round(cap.tokens / stretch.calls.ratio)
    for position, call in results(dialogue):
        turn, size = dialogue.turns[position], stretch.calls.sizes.turns[position]
        if call.name == cap.tool and size > room and not turn.attachments:
            yield position, Fragment(turn.text[: len(turn.text) * room // size], room)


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
