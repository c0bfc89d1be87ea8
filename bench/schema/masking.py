"""Keys, tokens and passwords, masked in text that is made to be shared."""

import hashlib
import re
import sys
from collections.abc import Iterable, Iterator

import redact_secret

Span = tuple[int, int]

_MASK = "[masked"
_PIECE = 12
"""So many characters in a row of a known key give it away."""
_SHORTEST = 6
_UNGUESSABLE = 20
_NO_LIMITS = redact_secret.WholeInputLimits(max_input_bytes=sys.maxsize, max_findings=sys.maxsize)
_ESCAPED_SPACE = re.compile(r"\\[nrt]")
_WORD = re.compile(rf"\S{{{_SHORTEST},}}")
_ORDINARY_WORD = re.compile(r"[A-Z]?[a-z_-]+|[A-Z_-]+")
_RANDOM = r"(?=[\w+/=-]{0,40}\d)(?=[\w+/=-]{0,40}[A-Z])(?=[\w+/=-]{0,40}[a-z])[\w+/=-]{20,}"
_UNREADABLE = r"(?=[\w+=-]{0,40}\d)(?=[\w+=-]{0,40}?[A-Za-z0-9]{12})[\w+/=-]{16,}"
# The detector wants a whole key of a kind that it knows. Logs also hold cut ones, and kinds that are newer than it.
_ALSO = [
    re.compile(pattern, re.ASCII)
    for pattern in (
        rf"(?<![\w-])(?=sk-|gh[pousr]_|github_pat_|xox[a-z]-|AIza)({_RANDOM})",
        rf"(?:_KEY|TOKEN|SECRET|[?&](?:key|token|sig))\\?[\"']? ?[=:] ?\\?[\"']?({_UNREADABLE})",
        r"(?:PASSWORD|_PASS|_PWD)=([A-Za-z0-9][^\s\"'\\()\[\]]{3,})(?![^\s\"'\\])",
        rf"--(?:[a-z]+-){{0,3}}(?:key|token|secret|password)[ =]\\?[\"']?({_RANDOM})",
        r"PRIVATE KEY(?: BLOCK)?-----\s+((?:[A-Za-z0-9+/=]{16,}\s*)+)",
    )
]


def masked(text: str) -> str:
    """The text with a mask in the place of each key. Mask before clipping: half a key can't be recognised."""
    return _covered(text, _keys(text))


class Masker:
    """Also masks the keys of `sources` where they stand alone, cut or in another case, as in a fact's words."""

    def __init__(self, sources: Iterable[str]) -> None:
        keys = {text[start:end] for text in sources for start, end in _keys(text)}
        # A password such as "postgres" is masked where it is given, not wherever the word occurs.
        words = {word.lower() for key in keys for word in _WORD.findall(key) if not _ORDINARY_WORD.fullmatch(word)}
        self._pieces = {word[at : at + _PIECE] for word in words for at in range(max(1, len(word) - _PIECE + 1))}
        self._sizes = {len(piece) for piece in self._pieces}

    def __call__(self, text: str) -> str:
        return _covered(text, [*_keys(text), *self._known(text)])

    def _known(self, text: str) -> Iterator[Span]:
        for size in self._sizes:
            for word in _WORD.finditer(text):
                for at in range(word.start(), word.end() - size + 1):
                    if text[at : at + size].lower() in self._pieces:
                        yield at, at + size


def _keys(text: str) -> list[Span]:
    # Both changes keep every position. In JSON, a key may follow the "n" of an escaped line break.
    readable = _ESCAPED_SPACE.sub(" \n", text.encode(errors="replace").decode())
    spans = [(found.start, found.end) for found in redact_secret.scan(readable, limits=_NO_LIMITS)]
    spans += [match.span(1) for pattern in _ALSO for match in pattern.finditer(readable)]
    return [(start, end) for start, end in spans if _MASK not in text[start:end]]


def _covered(text: str, spans: Iterable[Span]) -> str:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            start, before = merged.pop()
            end = max(end, before)
        merged.append((start, end))
    parts, done = [], 0
    for start, end in merged:
        parts += [text[done:start], _mask(text[start:end])]
        done = end
    return "".join([*parts, text[done:]])


def _mask(key: str) -> str:
    """A digest keeps two ids apart, but would confirm a guess at a short password."""
    digest = hashlib.sha256(key.encode(errors="replace")).hexdigest()[:6]
    return f"{_MASK}-{digest}]" if len(key) >= _UNGUESSABLE else f"{_MASK}]"
