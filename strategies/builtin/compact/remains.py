"""What remains of a turn when it is shortened."""

import re
from collections import Counter
from collections.abc import Callable, Container, Sequence

from memtrial.strategies.text.entities import names
from memtrial.strategies.text.pieces import pieces

_DURATION = re.compile(r"[\d.]+m?s")
_DEFINED = re.compile(r"\b(?:def|class|function|func|fn|struct|interface|type|const) (?:\([^()\n]{1,60}\) )?(\w+)")
_WORD = re.compile(r"[\w@/.-]*\w")
_IDENTIFIER = re.compile(r"\b(?=\w*(?:_|[a-z][A-Z]))[^\W\d]\w{3,}")
_OPENING, _CLOSING = 80, 100
"""Characters of an agent's prose."""
_BLOCK_LINES = 10
_FROM_THE_BLOCK_BEFORE = 0.3
"""A function goes on below its name."""
_LEAST_INTEREST = 0.3
"""That of a word in question which three blocks hold."""


def conclusion(prose: str) -> list[str]:
    """An agent opens with what it made of the last result, and closes with what it will do."""
    sentences = [piece for piece in pieces(prose) if not piece.startswith(("```", "~~~"))]
    opening = _within(sentences, _OPENING)
    return [*opening, *reversed(_within(sentences[len(opening) :][::-1], _CLOSING))]


def index_of(text: str, sent: Container[str], most: int) -> tuple[str, ...]:
    """Of the names that nothing else sends, in the text's order: what it defines, and then what it uses most."""
    new = [name for name in names(text) if name not in sent and not _DURATION.fullmatch(name)]
    if len(new) <= most:
        return tuple(new)
    defined, counts = set(_DEFINED.findall(text)), Counter(_WORD.findall(text))
    chosen = set(sorted(new, key=lambda name: (name not in defined, -counts[name], len(name)))[:most])
    return tuple(name for name in new if name in chosen)


def identifiers(text: str) -> set[str]:
    return set(_IDENTIFIER.findall(text))


def in_question(listing: str, interest: Callable[[str], float], characters: float) -> list[str]:
    """The blocks that hold what the user or the agent has spoken of. The rarer a word, the more it tells."""
    lines = listing.split("\n")
    blocks = ["\n".join(lines[at : at + _BLOCK_LINES]).strip("\n") for at in range(0, len(lines), _BLOCK_LINES)]
    words = [sorted(identifiers(block)) for block in blocks]
    spread = Counter(word for own in words for word in own)
    own = [sum(interest(word) / spread[word] for word in held) for held in words]
    scores = [score + _FROM_THE_BLOCK_BEFORE * before for score, before in zip(own, [0.0, *own], strict=False)]
    kept = []
    for number in sorted(range(len(blocks)), key=lambda number: -scores[number]):
        if scores[number] >= _LEAST_INTEREST and len(blocks[number]) <= characters:
            kept.append(number)
            characters -= len(blocks[number])
    return [blocks[number] for number in sorted(kept)]


def _within(sentences: Sequence[str], characters: int) -> list[str]:
    kept = [sentence[: 2 * characters] for sentence in sentences[:1]]
    for sentence in sentences[1:]:
        if sum(map(len, kept)) + len(sentence) > characters:
            break
        kept.append(sentence)
    return kept
