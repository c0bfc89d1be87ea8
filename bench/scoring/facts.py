"""Whether a fact, or an old value that it replaced, reached the prompt."""

import re
from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from typing import Literal

from memtrial.schema.dialogue import Dialogue, Fact, Probe, current_positions
from memtrial.strategies.engine.history import Fragment
from memtrial.strategies.engine.packing import Context
from memtrial.strategies.messages.arguments import plain_text
from memtrial.strategies.text.cues import subject_terms
from memtrial.strategies.text.entities import names
from memtrial.strategies.text.words import fold, holds

State = Literal["kept", "unjudged", "lost"]


class Text:
    """A turn, a shortened turn or a note, read once."""

    def __init__(self, text: str) -> None:
        self._text = text

    @cached_property
    def _names(self) -> frozenset[str]:
        return frozenset(names(self._text))

    @cached_property
    def _spaced(self) -> str:
        return " ".join(fold(self._text).split())

    @cached_property
    def content_words(self) -> frozenset[str]:
        return subject_terms(self._text)

    def quotes(self, other: "Text") -> bool:
        """Whether it holds all of the other text, whatever the case and spacing."""
        return bool(other._spaced) and other._spaced in self._spaced

    def holds(self, fact: Fact) -> bool:
        if fact.kind == "name":
            return not self._names.isdisjoint(fact.words)
        if fact.kind == "line":
            return any(line in self._text for line in fact.words)
        return any(holds(self._spaced, " ".join(words.split())) for words in fact.words)


class FactFinder:
    """For one dialogue. It reads each shortened turn and note once, as the same ones are sent call after call."""

    def __init__(self, dialogue: Dialogue) -> None:
        self._dialogue = dialogue
        self._text = cache(Text)
        self._shortened: dict[tuple[int, Fragment], Text] = {}

    def states(self, facts: Sequence[Fact], probe: Probe, context: Context, answer: str | None = None) -> list[State]:
        """Any one whole supporting turn is enough. Other text needs the fact's words, or else half of the answer's."""
        if not facts:
            return []
        current = current_positions(self._dialogue, probe)

        def is_whole(at: int) -> bool:
            return at in context.pinned or (at not in context.excerpts and (at in current or at in context.turns))

        return ["kept" if any(map(is_whole, fact.turns)) else self._state(fact, context, answer) for fact in facts]

    def staleness(
        self, facts: Sequence[Fact], states: Sequence[State], probe: Probe, context: Context
    ) -> tuple[bool, bool]:
        """Whether the prompt may hold an old value without the fact that replaced it, and whether it surely does."""
        may = surely = False
        for fact, state in zip(facts, states, strict=True):
            old = self.states(fact.replaces, probe, context) if state != "kept" else []
            may |= any(own != "lost" for own in old)
            surely |= state == "lost" and "kept" in old
        return may, surely

    def is_fetchable(self, fact: Fact, context: Context) -> bool:
        """Whether the model has the fetch tool, and a stub gives the id of a turn that states the fact."""
        if not context.tool_tokens:
            return False
        stubs = ((self._dialogue.turns[p].id, context.excerpts[p]) for p in context.excerpts.keys() & fact.turns)
        return any(stub.stub and re.search(rf"\[[^]\n]* {re.escape(name)}(?!\w)", stub.text) for name, stub in stubs)

    def copies(self, context: Context) -> list[Fragment]:
        """The notes that hold the whole text of each turn that they name, and so can be judged as those turns."""
        return [
            note
            for note in context.notes
            if note.sources and all(self._text(note.text).quotes(self._turn(p)) for p in note.sources)
        ]

    def _state(self, fact: Fact, context: Context, answer: str | None) -> State:
        """Of a fact that no whole turn supports. Citing its turn earns a note nothing by itself."""
        shortened = list(self._shortened_support(fact, context))
        if fact.words and any(text.holds(fact) for text in [*shortened, *(self._text(n.text) for n in context.notes)]):
            return "kept"
        cited = [(self._text(note.text), p) for note in context.notes for p in note.sources if p in fact.turns]
        if any(note.quotes(self._turn(position)) for note, position in cited):
            return "kept"
        if fact.words:
            return "lost"
        of_the_turn = frozenset[str]().union(*(text.content_words for text in [*shortened, *dict(cited)]))
        unsourced = [self._text(note.text).content_words for note in context.notes if not note.sources]
        if wanted := subject_terms(answer or ""):
            if 2 * len(wanted & of_the_turn) >= len(wanted):
                return "kept"
            return "unjudged" if any(2 * len(wanted & words) >= len(wanted) for words in unsourced) else "lost"
        said = frozenset[str]().union(*(self._turn(position).content_words for position in fact.turns))
        return "unjudged" if any(said & words for words in (of_the_turn, *unsourced)) else "lost"

    def _turn(self, position: int) -> Text:
        turn = self._dialogue.turns[position]
        return self._text(turn.content if turn.tool_calls else turn.text)

    def _shortened_support(self, fact: Fact, context: Context) -> Iterable[Text]:
        for position in context.excerpts.keys() & fact.turns:
            fragment = context.excerpts[position]
            if (text := self._shortened.get((position, fragment))) is None:
                sent = fragment.in_place_of(self._dialogue.turns[position])
                text = self._shortened[position, fragment] = Text(plain_text(sent))
            yield text
