"""The figures of one probe. Where text can't be judged, a figure is the pessimistic end, and `_best` the other."""

import math
from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from memtrial.schema.dialogue import Case, ProbeLabels
from memtrial.schema.records import FAULTS, MALFORMED, PROVIDER_RULES, Record, Sizes
from memtrial.scoring.facts import FactFinder, State
from memtrial.strategies.engine.history import Fragment
from memtrial.strategies.engine.order import END
from memtrial.strategies.engine.packing import Context
from memtrial.strategies.engine.services import MODEL_USE

NOT_MEASURED = math.nan
_METERED = ("llm_input_tokens", "llm_output_tokens", "embed_tokens")


class Score(NamedTuple):
    memory_tokens: float
    prompt_tokens: float
    evidence_recall: float
    evidence_recall_best: float
    all_facts: float
    unanswerable_recall: float
    irrelevant_ratio: float
    irrelevant_ratio_best: float
    evidence_precision: float
    empty_contexts: float
    invalid_prompts: float
    total_tokens: float
    llm_calls: float
    llm_failures: float
    llm_input_tokens: float
    llm_output_tokens: float
    embed_calls: float
    embed_tokens: float
    observe_tokens: float
    recall_tokens: float
    orphaned_tool_messages: float
    question_missing: float
    order_broken: float
    misplaced_replies: float
    budget_exceeded: float
    name_recall: float
    line_recall: float
    malformed_prompts: float
    provider_rules: float
    fetchable: float = NOT_MEASURED
    stale_prompts: float = NOT_MEASURED
    stale_prompts_best: float = NOT_MEASURED


def score_dialogue(
    case: Case, sizes: Sizes, records: Sequence[Record], finder: FactFinder | None = None
) -> Iterator[Score]:
    by_topic: dict[str, set[int]] = {}
    for position, topics in enumerate(case.turn_topics):
        for topic in topics:
            by_topic.setdefault(topic, set()).add(position)
    finder = finder or FactFinder(case.dialogue)
    for number, (probe, record) in enumerate(zip(case.dialogue.probes, records, strict=True)):
        labels = case.labels[probe.id]
        on_topic = set().union(*(by_topic.get(topic, ()) for topic in labels.topics)) if labels.topics else None
        states = finder.states(labels.facts, probe, record.context, labels.answer)
        prompt_tokens = record.prompt_tokens(sizes, number)
        score = _score(labels, states, on_topic, sizes.turns, prompt_tokens, record, finder.copies(record.context))
        if record.context.tool_tokens and not math.isnan(score.evidence_recall):
            missed = [fact for fact, state in zip(labels.facts, states, strict=True) if state != "kept"]
            fetchable = sum(finder.is_fetchable(fact, record.context) for fact in missed)
            score = score._replace(fetchable=fetchable / len(states))
        if labels.status == "scored" and any(fact.replaces for fact in labels.facts):
            may, surely = finder.staleness(labels.facts, states, probe, record.context)
            score = score._replace(stale_prompts=float(may), stale_prompts_best=float(surely))
        yield score


def tokens_as_sent(positions: Collection[int], context: Context, sizes: Sequence[int]) -> int:
    whole = sum(map(sizes.__getitem__, positions))
    shortened = context.excerpts.keys() & positions if context.excerpts else ()
    return whole - sum(sizes[position] - context.excerpts[position].tokens for position in shortened)


def _bridge_tokens(context: Context) -> list[tuple[int, int]]:
    """Each bridge's tokens, with the packed turn that it leads to, or else the one before it."""
    turns, owed = context.turns, []
    for after, bridge in context.bridges.items():
        index = len(turns) if after == END else bisect_left(turns, after)
        if index < len(turns) and turns[index] == after:
            owed.append((after, bridge.tokens))
        elif index:
            owed.append((turns[index - 1], bridge.tokens))
    return owed


def _recall_of(kind: str, labels: ProbeLabels, states: list[State]) -> float:
    own = [state for fact, state in zip(labels.facts, states, strict=True) if fact.kind == kind]
    return own.count("kept") / len(own) if own and labels.status != "unanswerable" else NOT_MEASURED


def _score(
    labels: ProbeLabels,
    states: list[State],
    on_topic: set[int] | None,
    sizes: list[int],
    prompt_tokens: int,
    record: Record,
    copies: list[Fragment],
) -> Score:
    context = record.context
    bridges = _bridge_tokens(context)

    def share(positions: set[int]) -> float:
        """The share of memory tokens that came from these turns."""
        bridging = sum(tokens for position, tokens in bridges if position in positions)
        copied = sum(min(note.tokens, sum(sizes[p] for p in positions.intersection(note.sources))) for note in copies)
        is_short = len(positions) * 10 < len(context.turns)
        packed = {p for p in positions if p in context.turns} if is_short else positions.intersection(context.turns)
        sent = tokens_as_sent(packed, context, sizes)
        return (sent + bridging + copied) / context.tokens

    # Placeholders alone are no memory.
    has_memory = context.tokens > sum(bridge.tokens for bridge in context.bridges.values())
    recall = best = every = unanswerable = irrelevant = irrelevant_best = precision = NOT_MEASURED
    supporting = set[int]().union(*(fact.turns for fact in labels.facts))
    if states and labels.status == "unanswerable":
        unanswerable = states.count("kept") / len(states)
    elif states:
        recall, best = states.count("kept") / len(states), 1 - states.count("lost") / len(states)
        every = float(recall == 1)
        precision = share(supporting) if has_memory else NOT_MEASURED
    if on_topic is not None and labels.status == "scored" and has_memory:
        irrelevant = 1 - share(on_topic | supporting)
        judged = sum(min(note.tokens, sum(map(sizes.__getitem__, note.sources))) for note in copies)
        unjudged = sum(note.tokens for note in context.notes) - judged
        irrelevant_best = max(0.0, irrelevant - unjudged / context.tokens)

    observed, recalled = record.observe_usage, record.recall_usage
    observe_tokens, recall_tokens = (sum(usage.get(name, 0) for name in _METERED) for usage in (observed, recalled))
    return Score(
        context.tokens,
        prompt_tokens,
        recall,
        best,
        every,
        unanswerable,
        irrelevant,
        irrelevant_best,
        precision,
        float(not has_memory),
        float(any(name in record.faults for name in FAULTS)),
        prompt_tokens + observe_tokens + recall_tokens,
        **{name: observed.get(name, 0) + recalled.get(name, 0) for name in MODEL_USE},
        observe_tokens=observe_tokens,
        recall_tokens=recall_tokens,
        **{name: float(name in record.faults) for name in FAULTS},
        name_recall=_recall_of("name", labels, states),
        line_recall=_recall_of("line", labels, states),
        malformed_prompts=float(any(name in record.faults for name in MALFORMED)),
        provider_rules=float(PROVIDER_RULES in record.faults),
    )
