"""The recent turns as passages that can be sent apart, each with the values that it states."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby, islice
from typing import Literal
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from memtrial.strategies.builtin.fusion.topics import Exchange
from memtrial.strategies.engine.services import MESSAGE_OVERHEAD, Services
from memtrial.strategies.messages.turn import Turn
from memtrial.strategies.text.caching import remembered
from memtrial.strategies.text.cues import asks, subject_terms
from memtrial.strategies.text.entities import entities
from memtrial.strategies.text.pieces import pieces, record_values
from memtrial.strategies.text.words import fold, terms

Kind = Literal["message", "user", "assistant", "call", "result", "record"]
KINDS: tuple[Kind, ...] = ("message", "user", "assistant", "call", "result", "record")
SHAPES = ("word", "name", "digit", "number", "identifier")
_KEY = re.compile(r"""["'][^"'\n]{1,40}["']\s*:""")
_CODE = re.compile(r"[a-z0-9]++(?:[-_.:/@+][a-z0-9]++)*+")
_DIGIT = re.compile(r"\d")
_IDENTIFIER = re.compile(r"(?=.*[a-z]).{5,}|\d{4,}")
PLACEHOLDER_TOKENS = 7
_STUB_TOKENS = 12
_MOST_PIECES = 200
_TURNS_IN_VIEW = 160
_CHARACTERS_IN_VIEW = 100_000


@remembered
def values(text: str) -> dict[int, int]:
    """The text's words and codes, each as a number that is the same in every process, with its place in SHAPES."""
    text = _KEY.sub(" ", text)
    codes = {code for code in _CODE.findall(fold(text)) if "@" in code or _DIGIT.search(code)}
    prose = _CODE.sub(lambda code: " " if code[0] in codes else code[0], fold(text)) if codes else text
    named = {term for entity in entities(text) for term in terms(entity)}
    shapes = {term: int(term in named) for term in subject_terms(prose)}
    shapes |= {code: 2 if len(code) == 1 else 4 if _IDENTIFIER.fullmatch(code) else 3 for code in codes}
    return {crc32(value.encode(errors="replace")): shape for value, shape in shapes.items()}


@dataclass(slots=True)
class Passage:
    """A sentence, a call, a record, or what a message or a result costs besides those."""

    kind: Kind
    turn: Turn
    text: str | None
    """The piece of the turn. None if it is not one."""
    tokens: int
    parent: int
    """The place in its unit of the passage that it can't be sent without, or -1."""
    values: dict[int, int]


@dataclass(slots=True)
class Unit:
    """One message, or one step: a call with its results."""

    turns: Sequence[Turn]
    passages: list[Passage]
    table: NDArray[np.float64] = field(init=False)
    """For each passage: its kind, tokens, parent, whether it asks, and the logarithm of its number of values."""
    mentions: NDArray[np.int64] = field(init=False)
    """For each value of each passage: the passage, the value and its shape."""
    records: list[tuple[str, dict[str, int]]] = field(init=False)
    """Each result that lists records, with the passage of each."""
    mentioned: dict[tuple[str, str], tuple[str, ...]] = field(default_factory=dict)
    """By a result and a later message: the records that it speaks of."""

    def __post_init__(self) -> None:
        self.table = np.array(
            [
                (KINDS.index(p.kind), p.tokens, p.parent, bool(p.text and asks(p.text)), math.log1p(len(p.values)))
                for p in self.passages
            ]
        )
        found = [(row, *value) for row, passage in enumerate(self.passages) for value in passage.values.items()]
        self.mentions = np.array(found, np.int64).reshape(-1, 3)
        listed: dict[str, tuple[str, dict[str, int]]] = {}
        for row, passage in enumerate(self.passages):
            if passage.kind == "record" and passage.text:
                listed.setdefault(passage.turn.id, (passage.turn.text, {}))[1][passage.text] = row
        self.records = list(listed.values())


class Ledger:
    """It reads a turn only when a call has it in view, so a long thread is rebuilt quickly."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._known: dict[tuple[str, ...], Unit] = {}

    def units(self, exchanges: Sequence[Exchange]) -> list[tuple[int, Unit]]:
        """The newest ones, oldest first, each with the number of its exchange."""
        found, known, turns, characters = list[tuple[int, Unit]](), {}, _TURNS_IN_VIEW, _CHARACTERS_IN_VIEW
        for number in reversed(range(len(exchanges))):
            if turns <= 0 or characters <= 0:
                break
            for own in reversed(_grouped(exchanges[number].turns[-_TURNS_IN_VIEW:])):
                if turns <= 0 or characters <= 0:
                    break
                key = tuple(turn.id for turn in own)
                known[key] = unit = self._known.get(key) or self._read(own)
                found.append((number, unit))
                turns, characters = turns - len(own), characters - sum(len(turn.text) for turn in own)
        self._known = known
        return found[::-1]

    def _read(self, turns: Sequence[Turn]) -> Unit:
        return Unit(turns, _step(turns, self._services) if turns[0].tool_calls else _message(turns[0], self._services))


def _grouped(turns: Iterable[Turn]) -> list[list[Turn]]:
    units: list[list[Turn]] = []
    for are_results, run in groupby(turns, key=lambda turn: turn.role == "tool"):
        if not are_results:
            units += [[turn] for turn in run]
        elif units and units[-1][0].tool_calls:
            units[-1] += run
    return units


def _message(turn: Turn, services: Services) -> list[Passage]:
    kind: Kind = "user" if turn.role == "user" else "assistant"
    frame = Passage("message", turn, None, MESSAGE_OVERHEAD + PLACEHOLDER_TOKENS, -1, {})
    return [frame] + [
        Passage(kind, turn, text, times * services.count_tokens(text), 0, values(text))
        for text, times in islice(Counter(pieces(turn.text)).items(), _MOST_PIECES)
    ]


def _step(turns: Sequence[Turn], services: Services) -> list[Passage]:
    call, *results = turns
    stubs = [min(services.turn_tokens(result), _STUB_TOKENS) for result in results]
    given = values(" ".join([call.text, *(made.arguments for made in call.tool_calls)]))
    passages = [Passage("call", call, None, services.turn_tokens(call) + sum(stubs) + PLACEHOLDER_TOKENS, -1, given)]
    for result, stub in zip(results, stubs, strict=True):
        listed = record_values(result.text)
        if len(listed) < 2:
            tokens = services.turn_tokens(result) - stub
            passages.append(Passage("result", result, None, tokens, 0, _beyond(values(result.text), given)))
            continue
        rest = " ".join(piece for piece in pieces(result.text) if piece not in listed)
        around, frame = _beyond(values(rest), given), len(passages)
        passages.append(Passage("result", result, None, services.count_tokens(rest), 0, around))
        for record in list(listed)[:_MOST_PIECES]:
            own = _beyond(values(" , ".join(listed[record])), given | around)
            passages.append(Passage("record", result, record, services.count_tokens(record), frame, own))
    return passages


def _beyond(found: dict[int, int], known: dict[int, int]) -> dict[int, int]:
    return {value: shape for value, shape in found.items() if value not in known}
