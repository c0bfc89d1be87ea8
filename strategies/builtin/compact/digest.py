"""What remains of old steps: conclusions, standing errors, and names and lines that nothing later holds."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from memtrial.strategies.builtin.compact.steps import Block, NameOdds, Part, Step, line_key
from memtrial.strategies.engine.selection import Stub
from memtrial.strategies.engine.stubs import SHORT_TEXT
from memtrial.strategies.text.caching import remembered
from memtrial.strategies.text.entities import names
from memtrial.strategies.text.pieces import pieces

_OPENING_CHARACTERS = 80
_CLOSING_CHARACTERS = 100
_SHORT_RESULT_TOKENS = 30
_MOST_NAMES = 30
_ERRORS = 2
_CHARACTERS_A_TOKEN = 3.5
_HALF_LIFE = 8
"""Steps after which a passage that was read is half as likely to be needed."""
_STEPS_RECALLED = 6 * _HALF_LIFE
_SUBJECT_AGAIN = 3.0
_TALKATIVE = 0.2
"""An agent's own prose, as a share of the results that it has read."""
_QUOTING_STEPS = 3
_LEAST_WORTH = 0.03


@remembered
def _held_by(passage: str) -> tuple[frozenset[str], frozenset[str]]:
    return frozenset(map(line_key, passage.split("\n"))), frozenset(names(passage))


@dataclass
class _Later:
    """All that is sent after the step at hand."""

    lines: set[str] = field(default_factory=set)
    names: set[str] = field(default_factory=set)
    calls: set[tuple[str, str]] = field(default_factory=set)

    def add(self, part: Part) -> None:
        self.lines |= part.lines
        self.names.update(part.names)

    def add_passages(self, passages: Iterable[str]) -> None:
        for lines, named in map(_held_by, passages):
            self.lines |= lines
            self.names |= named


def digests(
    steps: Sequence[Step], old: int, odds: NameOdds, working_tokens: int, *, fetchable: bool
) -> dict[str, Stub]:
    """By turn id, the stubs for the tool traffic among the first `old` steps."""
    later, stubs = _Later(), {}
    for step in steps[old:]:
        later.calls.update(_calls(step))
    for part in (part for n, step in enumerate(steps) if n >= old or not step.acts for part in step.parts):
        later.add(part)
    working = _working_set(steps, old, set(later.lines), working_tokens * reticence(steps))
    odds.weigh(steps[:old])
    for age, step in enumerate(step for step in reversed(steps[:old]) if step.acts):
        repeated = later.calls.issuperset(_calls(step))
        later.calls.update(_calls(step))
        passages = [*_conclusion(step.head.turn.text)]
        if age < _QUOTING_STEPS:
            passages += _last_quotation(step.head.turn.text, later)
        prose = step.head.turn.text
        later.add_passages([*step.head.arguments, *(passages if len(prose) > SHORT_TEXT else [prose])])
        named = _unheld(step.head, later, odds)
        stubs[step.head.turn.id] = Stub(step.head.turn.id, named, tuple(passages), fetchable)
        for result in step.results:
            if result.tokens <= _SHORT_RESULT_TOKENS:
                later.add(result)
                continue
            passages = [] if repeated else [*working.get(result.turn.id, ()), *result.errors[-_ERRORS:]]
            later.add_passages(passages)
            named = _unheld(result, later, odds)
            stubs[result.turn.id] = Stub(result.turn.id, named, tuple(passages), fetchable)
    return stubs


def reticence(steps: Sequence[Step]) -> float:
    """From 0 to 1. An agent that thinks aloud has noted what it needs of a result; a silent one has only the result."""
    said = sum(len(step.head.turn.text) for step in steps if step.acts)
    read = sum(len(result.turn.text) for step in steps for result in step.results)
    return max(0, 1 - said / (_TALKATIVE * read + 1))


def _calls(step: Step) -> list[tuple[str, str]]:
    return [(call.name, call.arguments) for call in step.head.turn.tool_calls]


@remembered
def _conclusion(prose: str) -> list[str]:
    """An agent opens with what it made of the last result, and closes with what it will do."""
    if len(prose) <= SHORT_TEXT:
        return []
    sentences = [piece for outside_code in prose.split("```")[::2] for piece in pieces(outside_code)]
    opening = _within(sentences, _OPENING_CHARACTERS)
    return [*opening, *reversed(_within(sentences[len(opening) :][::-1], _CLOSING_CHARACTERS))]


def _last_quotation(prose: str, later: _Later) -> list[str]:
    """The code that the agent last looked at or proposed."""
    quoted = prose.split("```")[1:-1:2][-1:]
    return [
        f"```{code}```"
        for code in quoted
        if len(code) <= 4 * SHORT_TEXT and not later.lines.issuperset(map(line_key, code.split("\n")[1:]))
    ]


def _within(sentences: Sequence[str], characters: int) -> list[str]:
    kept = [sentence[: 2 * characters] for sentence in sentences[:1]]
    for sentence in sentences[1:]:
        if sum(map(len, kept)) + len(sentence) > characters:
            break
        kept.append(sentence)
    return kept


def _unheld(part: Part, later: _Later, odds: NameOdds) -> tuple[str, ...]:
    kept = set([name for name in odds.likeliest(part) if name not in later.names][:_MOST_NAMES])
    later.names |= kept
    return tuple(filter(kept.__contains__, part.names))


def _working_set(steps: Sequence[Step], old: int, held: set[str], tokens: float) -> dict[str, list[str]]:
    """The passages of old results that the agent is likeliest to edit or quote, so far as there is room."""
    if not tokens:
        return {}
    old, steps = old - max(0, len(steps) - _STEPS_RECALLED), steps[-_STEPS_RECALLED:]
    spread = Counter(word for step in steps for result in step.results for word in result.words)
    said = {word for step in steps if not step.acts for word in step.head.words}
    subjects, scored = set[str](), list[tuple[float, str, int, Block]]()
    for age, step in enumerate(reversed(steps)):
        weight = 0.5 ** (age / _HALF_LIFE) * (_SUBJECT_AGAIN if step.head.subjects & subjects else 1)
        for result in step.results if len(steps) - age <= old else ():
            for number, block in enumerate(result.blocks):
                # A later read of the same thing supersedes this one.
                if new := len(block.lines - held) / (len(block.lines) or 1):
                    interest = sum(1 / spread[word] for word in sorted(block.words & said))
                    worth = weight * new * (0.1 + block.structured) * math.log(1.5 + interest)
                    scored.append((worth, result.turn.id, number, block))
                held |= block.lines
        said |= step.head.words
        subjects |= step.head.subjects
    room, chosen = tokens * _CHARACTERS_A_TOKEN, []
    for worth, turn_id, number, block in sorted(scored, key=lambda entry: -entry[0]):
        if worth >= _LEAST_WORTH and len(block.text) <= room:
            room -= len(block.text)
            chosen.append((turn_id, number, block.text))
    return {turn_id: [text for *_, text in run] for turn_id, run in groupby(sorted(chosen), key=lambda entry: entry[0])}
