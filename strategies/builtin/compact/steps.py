"""A call with its results, taken apart once into what may be kept of it."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from memtrial.strategies.messages.arguments import plain_text, strings
from memtrial.strategies.messages.turn import Turn
from memtrial.strategies.text.entities import names
from memtrial.strategies.text.pieces import pieces

_LINE_NUMBER = re.compile(r"\A\s*\d+\s?[:\t|→│-]")
_IDENTIFIER = re.compile(r"[^\W\d]\w{3,}")
_ERROR = re.compile(
    r"^(?:E {2,})?[\w.]*(?:Error|Exception)\b(?::|$).*|^\W*(?:error|fatal|panic|FAIL(?:ED|URE)?)\b[:\[ \"].*"
    r"|^.{0,200}: (?:error\b|No such file|command not found|Permission denied).*",
    re.MULTILINE | re.IGNORECASE,
)
_WORD_PART = re.compile(r"[A-Z]?[a-z]{3,}")
_TOKEN = re.compile(r"[\w@/.-]*\w")
_DEFINED = re.compile(r"\b(?:def|class|function|func|fn|struct|interface|type) (\w+)")
_BLOCK_LINES = 12
_LONG_LINE = 400
# Log-odds, from scripts/fit_compact.py.
WEIGHTS = {
    "always": -1.85, "spoken": 1.29, "shown": -0.46, "repeated": 0.4, "among": -0.22, "asked": 0.38, "said": -0.47,
    "defined": 0.03, "in an error": -0.78, "path": -0.17, "dotted": 0.47, "digits": -0.71, "length": -0.6,
}  # fmt: skip
_NAMES_WEIGHED = 400
_LEAST_CHANCE = 0.01
_DIGIT = re.compile(r"\d")


def line_key(line: str) -> str:
    """What a line says, wherever it stands: a file reader numbers it, and an edit doesn't."""
    return _LINE_NUMBER.sub("", line).strip()


def word_parts(text: str) -> set[str]:
    return set(map(str.lower, _WORD_PART.findall(text)))


@dataclass(frozen=True)
class Block:
    """A few neighbouring lines of a result, or one of its records."""

    text: str
    lines: frozenset[str]
    words: frozenset[str]
    structured: float
    """The share of its lines that are indented or numbered, as those of a file are."""


@dataclass
class Part:
    """One turn."""

    turn: Turn
    tokens: int

    @cached_property
    def text(self) -> str:
        return plain_text(self.turn)

    @cached_property
    def names(self) -> list[str]:
        return names(self.text)

    @cached_property
    def words(self) -> frozenset[str]:
        return frozenset(_IDENTIFIER.findall(self.text))

    @cached_property
    def word_parts(self) -> set[str]:
        return word_parts(self.text)

    @cached_property
    def word_counts(self) -> Counter[str]:
        return Counter(_TOKEN.findall(self.text))

    @cached_property
    def defined(self) -> frozenset[str]:
        return frozenset(_DEFINED.findall(self.text))

    @cached_property
    def lines(self) -> frozenset[str]:
        return frozenset(map(line_key, self.text.split("\n")))

    @cached_property
    def arguments(self) -> list[str]:
        return [text for call in self.turn.tool_calls for text in strings(call.arguments)]

    @cached_property
    def subjects(self) -> frozenset[str]:
        """The names in the first line of each argument: the file or the record that a call is about."""
        return frozenset(name for text in self.arguments for name in names(text.partition("\n")[0][:_LONG_LINE]))

    @cached_property
    def errors(self) -> list[str]:
        return list(dict.fromkeys(line[:_LONG_LINE].rstrip() for line in _ERROR.findall(self.turn.text)))

    @cached_property
    def blocks(self) -> list[Block]:
        lines = self.turn.text.split("\n")
        if len(lines) == 1:
            return [_block([piece], 1) for piece in pieces(self.turn.text) if len(piece) <= 5 * _LONG_LINE]
        runs = (lines[start : start + _BLOCK_LINES] for start in range(0, len(lines), _BLOCK_LINES))
        return [_block(run, sum(line[:1].isspace() or line[:1].isdigit() for line in run) / len(run)) for run in runs]


def _block(lines: list[str], structured: float) -> Block:
    text = "\n".join(lines).strip("\n")
    return Block(text, frozenset(map(line_key, lines)) - {""}, frozenset(_IDENTIFIER.findall(text)), structured)


@dataclass
class Step:
    """A call with its results, or any other turn alone."""

    head: Part
    results: list[Part] = field(default_factory=list)

    @property
    def parts(self) -> list[Part]:
        return [self.head, *self.results]

    @property
    def acts(self) -> bool:
        return bool(self.head.turn.tool_calls)


class NameOdds:
    """Each step's names are weighed once, by the run up to that step."""

    def __init__(self) -> None:
        self._asked: set[str] = set()
        self._said: set[str] = set()
        self._spoken: Counter[str] = Counter()
        self._shown: Counter[str] = Counter()
        self._ranked: dict[str, list[str]] = {}
        self._weighed = 0

    def add(self, step: Step) -> None:
        if step.acts:
            self._said |= step.head.word_parts
            self._spoken.update(step.head.names)
            self._shown.update(name for result in step.results for name in result.names)
        elif step.head.turn.role == "user":
            self._asked |= step.head.word_parts

    def weigh(self, steps: Sequence[Step]) -> None:
        for step in steps[self._weighed :]:
            self.add(step)
            self._weighed += 1
            for part in step.parts if step.acts else ():
                chances = {name: self._chance(name, part) for name in part.names[:_NAMES_WEIGHED]}
                likely = (name for name, chance in chances.items() if chance >= _LEAST_CHANCE)
                self._ranked[part.turn.id] = sorted(likely, key=chances.__getitem__, reverse=True)

    def likeliest(self, part: Part) -> list[str]:
        return self._ranked.get(part.turn.id, [])

    def signs(self, name: str, part: Part) -> dict[str, float]:
        words = word_parts(name)
        return {
            "always": 1,
            "spoken": math.log1p(self._spoken[name]),
            "shown": math.log1p(self._shown[name]),
            "repeated": math.log1p(part.word_counts[name]),
            "among": math.log(len(part.names)),
            "asked": len(words & self._asked) / (len(words) or 1),
            "said": len(words & self._said) / (len(words) or 1),
            "defined": name in part.defined,
            "in an error": any(name in line for line in part.errors),
            "path": "/" in name,
            "dotted": "." in name,
            "digits": bool(_DIGIT.search(name)),
            "length": math.log(len(name)),
        }

    def _chance(self, name: str, part: Part) -> float:
        return 1 / (1 + math.exp(-sum(WEIGHTS[sign] * value for sign, value in self.signs(name, part).items())))
