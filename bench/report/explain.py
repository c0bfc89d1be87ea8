"""One probe under one strategy: the exact prompt, and what became of each fact."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby

from memtrial.schema.dialogue import Fact, question
from memtrial.schema.table import Table, count
from memtrial.scoring.facts import FactFinder, State
from memtrial.scoring.replayed import Replayed
from memtrial.strategies import Turn
from memtrial.strategies.engine.packing import Context
from memtrial.strategies.engine.prompt import made_up, shown

STALE = "stale: sent without its correction"
_BRIEF_CHARACTERS = 160
_BRIEF_FACTS = 10
_BRIEF_EVIDENCE = 6
_BRIEF_ENDS = 4
"""Messages at each end of the prompt."""


@dataclass(frozen=True)
class Line:
    mark: str
    role: str
    turn: str
    tokens: int | None
    text: str


@dataclass(frozen=True)
class Fate:
    words: str
    fate: str
    turn: str
    text: str

    @property
    def quote(self) -> str:
        """The part of the turn that states it."""
        return clipped(self.text, self.words.partition(" / ")[0])


@dataclass(frozen=True)
class Explanation:
    strategy: str
    probe: str
    question: str
    prompt: list[Line]
    facts: list[Fate]

    @property
    def lost(self) -> list[Fate]:
        return [fact for fact in self.facts if fact.fate != "kept"]

    def without_text(self) -> "Explanation":
        """For a page that is shared: where each fact was, and what became of it."""
        return replace(self, question="", prompt=[], facts=[replace(fact, words="", text="") for fact in self.facts])

    def brief_tables(self, corpus: str) -> list[Table]:
        """The prompt's ends and evidence, and the lost facts first, with every text cut to a line or two."""
        ordered = [*self.lost, *(fact for fact in self.facts if fact.fate == "kept")]
        shortened = [replace(fact, words=clipped(fact.words), text=fact.quote) for fact in ordered[:_BRIEF_FACTS]]
        brief = replace(self, prompt=list(_brief_prompt(self.prompt)), facts=shortened)
        prompt, facts = brief.tables(corpus)
        if brief.prompt != self.prompt or shortened != ordered:
            needed = sum(fact.fate != STALE for fact in self.facts)
            kept = f"{len(self.facts) - len(self.lost)} of {needed} facts were kept."
            facts = replace(facts, notes=[f"{kept} This is shortened: --full shows every message and fact, whole."])
        return [prompt, facts]

    def tables(self, corpus: str) -> list[Table]:
        prompt = [[line.mark, line.role, line.turn, count(line.tokens), line.text] for line in self.prompt]
        facts = [[fact.fate, fact.words, fact.turn, fact.text] for fact in self.facts]
        title = f"The prompt of {self.strategy} at probe {self.probe} of {corpus}"
        return [
            Table(title, ["Mark", "Role", "Turn", "Tokens", "Text"], prompt, text_columns=(0, 1, 2, 4)),
            Table("Facts", ["Fate", "Words", "Stated in", "Text"], facts, [] if facts else ["None."], range(4)),
        ]


def clipped(text: str, around: str = "") -> str:
    """The text on one line, cut to its start or to the place that holds `around`."""
    text = " ".join(text.split())
    if len(text) <= _BRIEF_CHARACTERS:
        return text
    start = max(0, text.lower().find(" ".join(around.lower().split())) - _BRIEF_CHARACTERS // 4)
    end = start + _BRIEF_CHARACTERS
    return ("…" if start else "") + text[start:end] + ("…" if end < len(text) else "")


def _brief_prompt(prompt: list[Line]) -> Iterator[Line]:
    evidence = [index for index, line in enumerate(prompt) if line.mark in ("evidence", "old value")][-_BRIEF_EVIDENCE:]

    def is_shown(index: int) -> bool:
        return index < _BRIEF_ENDS or index >= len(prompt) - _BRIEF_ENDS or index in evidence

    for show, indices in groupby(range(len(prompt)), is_shown):
        lines = [prompt[index] for index in indices]
        if show or len(lines) == 1:
            yield from (replace(line, text=clipped(line.text)) for line in lines)
        else:
            yield Line("", "", "", sum(line.tokens or 0 for line in lines), f"({len(lines)} more messages)")


def explain(replayed: Replayed, probe_id: str, mask: Callable[[str], str]) -> Explanation:
    """Every text goes through `mask` while it is whole."""
    case, dialogue = replayed.case, replayed.case.dialogue
    number, probe = next((n, probe) for n, probe in enumerate(dialogue.probes) if probe.id == probe_id)
    labels, context = case.labels[probe_id], replayed.records[number].context
    supporting = {position for fact in labels.facts for position in fact.turns}
    replaced = {position for fact in labels.facts for old in fact.replaces for position in old.turns}

    def mark(position: int) -> str:
        if position in supporting:
            return "evidence"
        if position in replaced:
            return "old value"
        if position in context.pinned:
            return "fixed"
        if not labels.topics:
            return "other"
        return "irrelevant" if set(labels.topics).isdisjoint(case.turn_topics[position]) else "on topic"

    opening = {"tools": dialogue.tools, "system": dialogue.system_at(probe)}
    lines = [Line("fixed", role, "", None, text) for role, text in opening.items() if text]
    positions, recalled = sorted([*context.turns, *context.pinned]), []
    for position in positions:
        turn, excerpt = shown(dialogue.turns, context, position), context.excerpts.get(position)
        tokens = excerpt.tokens if excerpt else replayed.sizes.turns[position]
        recalled.append(Line(mark(position), "quoted" if turn.speaker else turn.role, turn.id, tokens, turn.content))
    for index, turn, tokens in reversed(made_up(context, positions)):
        kind, name = ("unjudged", "note") if turn.id == "notes" else ("placeholder", "")
        recalled.insert(index, Line(kind, turn.role, name, tokens, turn.text))
    lines += recalled
    ending = "question" if probe.current[0].role == "user" else "newest step"
    lines += [Line(ending, turn.role, turn.id, None, turn.content) for turn in probe.current]
    if (sent := replayed.records[number].sent) is not None:
        by_id = {line.turn: line for line in lines}
        lines = [line for line in lines if line.role == "tools"] + [
            by_id[dialogue.turns[message].id] if isinstance(message, int) else _peers_own(message, by_id)
            for message in sent
        ]
    finder, facts = FactFinder(dialogue), []
    for fact, state in zip(labels.facts, finder.states(labels.facts, probe, context, labels.answer), strict=True):
        facts.append(_fate(fact, state, dialogue.turns, context, replayed.arm.summarises))
        for old, held in zip(fact.replaces, finder.states(fact.replaces, probe, context), strict=True):
            if state != "kept" and held != "lost":
                facts.append(replace(_fate(old, held, dialogue.turns, context, summarises=False), fate=STALE))
    lines = [replace(line, text=mask(line.text)) for line in lines]
    facts = [replace(fact, words=mask(fact.words), text=mask(fact.text)) for fact in facts]
    return Explanation(replayed.arm.name, probe_id, mask(question(dialogue, probe)), lines, facts)


def _peers_own(message: Turn, by_id: dict[str, Line]) -> Line:
    known = by_id.get(message.id)
    return (
        known
        if known and known.text == message.content
        else Line("rewritten", message.role, message.id, None, message.content)
    )


def _fate(fact: Fact, state: State, turns: tuple[Turn, ...], context: Context, summarises: bool) -> Fate:
    packed = {*context.turns, *context.pinned}
    is_noted = any(not note.sources or not set(note.sources).isdisjoint(fact.turns) for note in context.notes)
    if state == "kept":
        fate = "kept"
    elif not set(context.cut).isdisjoint(fact.turns):
        fate = "cut by the budget"
    elif any(context.excerpts[position].stub for position in context.excerpts.keys() & fact.turns):
        fate = "replaced by a stub"
    elif summarises or is_noted or not packed.isdisjoint(fact.turns):
        fate = "summarised away (unjudged)" if state == "unjudged" else "summarised away"
    else:
        fate = "cut by the budget" if context.filled else "never selected"
    turn = turns[max(packed.intersection(fact.turns) or fact.turns)]
    return Fate(" / ".join(fact.words), fate, turn.id, turn.content)
