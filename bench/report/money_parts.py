"""A row's bill with prompt caching, split by what was paid for. The parts add up to the bill."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from memtrial.replay.folder.database import Database
from memtrial.replay.models.prices import Price, Tariff
from memtrial.schema.manifest import Arm, Manifest
from memtrial.scoring.bill import REQUESTS
from memtrial.scoring.calls import Calls, Log
from memtrial.scoring.costs import Cost, costs
from memtrial.scoring.replayed import Replayed, read_replayed, sized_cases
from memtrial.strategies import Turn

TOOL_RESULTS = "Results of "
_SCHEMAS, _SYSTEM, _NOTES = "Tool schemas", "System prompt", "Summaries and placeholders"
_ROLES = {"user": "User messages", "assistant": "Earlier replies and tool calls", "system": _SYSTEM}

Piece = tuple[str, float]
"""A part's name, and tokens or dollars."""


def money_parts(manifest: Manifest, database: Database, arms: Sequence[Arm]) -> dict[str, dict[str, float]]:
    """By row and part, in dollars for 1,000 requests."""
    tariff = Tariff.model_validate(manifest.tariff)
    log = Log(((case, sizes) for _, case, sizes in sized_cases(manifest, database)), tariff)
    by_name = {arm.name: arm for arm in arms}
    sums = {name: defaultdict[str, float](float) for name in by_name}
    requests = 0
    for key, case, sizes in sized_cases(manifest, database):
        calls = log.calls(case, sizes)
        requests += len(case.dialogue.probes)
        for name, arm in by_name.items():
            for part, dollars in _dollars(read_replayed(manifest, database, arm, key, case), tariff, calls):
                sums[name][part] += dollars
    return {name: {part: total / requests * REQUESTS for part, total in own.items()} for name, own in sums.items()}


def _dollars(replayed: Replayed, tariff: Tariff, calls: Calls) -> Iterator[Piece]:
    dialogue, scores = replayed.case.dialogue, replayed.scores()
    tools = {call.id: call.name for turn in dialogue.turns for call in turn.tool_calls}
    for number, (call, cost) in enumerate(zip(calls.each, costs(replayed, scores, tariff, calls), strict=True)):
        pieces = [(part, tokens * calls.ratio) for part, tokens in _prompt(replayed, number, tools)]
        if cost.thinking_tokens:
            pieces.insert(-len(call.probe.current), ("Earlier thinking", cost.thinking_tokens))
        hidden = round(cost.billed_tokens - sum(tokens for _, tokens in pieces))
        pieces.insert(0, ("Billed, but not in the log", max(0, hidden)))
        yield from _input_dollars(pieces, cost, call.price.at(cost.billed_tokens))
        score = scores[number]
        own = tariff.chat.dollars(score.llm_input_tokens, score.llm_output_tokens)
        own += tariff.embedder.dollars(score.embed_tokens)
        yield "The strategy's embedding and LLM calls", own
        yield "New replies", cost.apart_from_prompt - own


def _input_dollars(pieces: Sequence[Piece], cost: Cost, price: Price) -> Iterator[Piece]:
    """The cache holds the start of a prompt, so the early pieces are the cheap ones."""
    read_rate = price.input if price.cache_read is None else price.cache_read
    fresh_rate = price.cache_write or price.input
    weights, cached = [], float(cost.cached_tokens)
    for part, tokens in pieces:
        read = min(tokens, cached)
        cached -= read
        weights.append((part, read * read_rate + (tokens - read) * fresh_rate))
    if total := sum(weight for _, weight in weights):
        yield from ((part, cost.input_cached * weight / total) for part, weight in weights)


def _prompt(replayed: Replayed, number: int, tools: dict[str, str]) -> Iterator[Piece]:
    """In the order that is sent."""
    dialogue, sizes = replayed.case.dialogue, replayed.sizes
    probe, context = dialogue.probes[number], replayed.records[number].context
    yield _SCHEMAS, context.tool_tokens
    yield from _by_length([(_SCHEMAS, dialogue.tools), (_SYSTEM, dialogue.system)], sizes.preamble)
    yield _NOTES, sum(note.tokens for note in context.notes)
    for position in sorted([*context.turns, *context.pinned]):
        excerpt = context.excerpts.get(position)
        yield _part(dialogue.turns[position], tools), excerpt.tokens if excerpt else sizes.turns[position]
    yield _NOTES, sum(bridge.tokens for bridge in context.bridges.values())
    newest = [(_part(turn, tools), turn.content or " ") for turn in probe.current]
    yield from _by_length(newest, sizes.fixed[number] - sizes.preamble)


def _by_length(texts: Sequence[tuple[str, str]], tokens: int) -> Iterator[Piece]:
    """For texts that a run counts together."""
    length = sum(len(text) for _, text in texts)
    return ((part, tokens * len(text) / length) for part, text in texts if text)


def _part(turn: Turn, tools: dict[str, str]) -> str:
    if turn.role == "tool":
        return TOOL_RESULTS + tools.get(turn.tool_call_id or "", "unnamed tools")
    return _ROLES[turn.role]
