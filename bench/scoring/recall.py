"""Whether each fact reached the prompt, and the figures of one probe.

Where text can't be judged, a figure is the pessimistic end and its `_best` twin the other.
"""

import math
import re
from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache, cached_property
from typing import Literal, NamedTuple

from memtrial.schema.dialogue import Case, Dialogue, Fact, Probe, ProbeLabels, current_positions
from memtrial.schema.records import FAULTS, MALFORMED, PROVIDER_RULES, Record, Sizes
from memtrial.strategies.engine.history import Fragment
from memtrial.strategies.engine.order import END
from memtrial.strategies.engine.packing import Context
from memtrial.strategies.engine.services import MODEL_USE
from memtrial.strategies.messages.arguments import plain_text
from memtrial.strategies.text.entities import names
from memtrial.strategies.text.words import fold, holds

State = Literal["kept", "unjudged", "lost"]
NOT_MEASURED = math.nan
_METERED = ("llm_input_tokens", "llm_output_tokens", "embed_tokens")


class _Text:
    """A shortened turn or a note."""

    def __init__(self, text: str) -> None:
        self._text = text

    @cached_property
    def _names(self) -> frozenset[str]:
        return frozenset(names(self._text))

    @cached_property
    def _folded(self) -> str:
        return fold(self._text)

    @cached_property
    def _spaced(self) -> str:
        return " ".join(self._folded.split())

    def quotes(self, other: "_Text") -> bool:
        """Whether it holds all of the other text, whatever the case and spacing."""
        return bool(other._spaced) and other._spaced in self._spaced

    def holds(self, fact: Fact) -> bool:
        if fact.kind == "name":
            return not self._names.isdisjoint(fact.words)
        if fact.kind == "line":
            return any(line in self._text for line in fact.words)
        return any(holds(self._folded, words) for words in fact.words)


class FactFinder:
    """For one dialogue. It reads each shortened turn and note once, as the same ones are sent call after call."""

    def __init__(self, dialogue: Dialogue) -> None:
        self._dialogue = dialogue
        self._note = cache(_Text)
        self._shortened: dict[tuple[int, Fragment], _Text] = {}

    def states(self, facts: Sequence[Fact], probe: Probe, context: Context) -> list[State]:
        """Any one whole supporting turn is enough; a shortened one, or a note, must hold the fact's words."""
        if not facts:
            return []
        whole = {*context.turns, *current_positions(self._dialogue, probe)}.difference(context.excerpts)
        whole.update(context.pinned)
        return [self._state(fact, context) if whole.isdisjoint(fact.turns) else "kept" for fact in facts]

    def is_fetchable(self, fact: Fact, context: Context) -> bool:
        """Whether the model has the fetch tool, and a stub gives the id of a turn that states the fact."""
        if not context.tool_tokens:
            return False
        stubs = ((self._dialogue.turns[p].id, context.excerpts[p]) for p in context.excerpts.keys() & fact.turns)
        return any(stub.stub and re.search(rf"\[[^]\n]* {re.escape(name)}(?!\w)", stub.text) for name, stub in stubs)

    def copies(self, context: Context) -> list[Fragment]:
        """The notes that hold the whole text of each turn that they name, and so can be judged as those turns."""
        return [note for note in context.notes if note.sources and all(self._quotes(note, p) for p in note.sources)]

    def _state(self, fact: Fact, context: Context) -> State:
        """Of a fact that no whole turn supports. A note that only names a supporting turn leaves it unjudged."""
        notes = [note for note in context.notes if note.text]
        shortened = list(self._shortened_support(fact, context))
        if fact.words and any(text.holds(fact) for text in [*shortened, *(self._note(note.text) for note in notes)]):
            return "kept"
        named = [(note, position) for note in notes for position in note.sources if position in fact.turns]
        if any(self._quotes(note, position) for note, position in named):
            return "kept"
        could_hold_it = bool(shortened) or any(not note.sources for note in notes)
        return "unjudged" if named or (could_hold_it and not fact.words) else "lost"

    def _quotes(self, note: Fragment, position: int) -> bool:
        turn = self._dialogue.turns[position]
        return self._note(note.text).quotes(self._note(turn.content if turn.tool_calls else turn.text))

    def _shortened_support(self, fact: Fact, context: Context) -> Iterable[_Text]:
        for position in context.excerpts.keys() & fact.turns:
            fragment = context.excerpts[position]
            if (text := self._shortened.get((position, fragment))) is None:
                sent = fragment.in_place_of(self._dialogue.turns[position])
                text = self._shortened[position, fragment] = _Text(plain_text(sent))
            yield text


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
    cache_hits: float
    cache_misses: float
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
        states = finder.states(labels.facts, probe, record.context)
        prompt_tokens = record.prompt_tokens(sizes, number)
        score = _score(labels, states, on_topic, sizes.turns, prompt_tokens, record, finder.copies(record.context))
        if record.context.tool_tokens and not math.isnan(score.evidence_recall):
            missed = [fact for fact, state in zip(labels.facts, states, strict=True) if state != "kept"]
            fetchable = sum(finder.is_fetchable(fact, record.context) for fact in missed)
            score = score._replace(fetchable=fetchable / len(states))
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
        if turns[index : index + 1] == [after]:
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
        sent = tokens_as_sent(positions.intersection(context.turns), context, sizes)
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
        cache_hits=recalled.get("cache_hits", 0),
        cache_misses=recalled.get("cache_misses", 0),
        **{name: float(name in record.faults) for name in FAULTS},
        name_recall=_recall_of("name", labels, states),
        line_recall=_recall_of("line", labels, states),
        malformed_prompts=float(any(name in record.faults for name in MALFORMED)),
        provider_rules=float(PROVIDER_RULES in record.faults),
    )
