"""Keys, tokens and passwords, masked in text that is made to be shared."""

import hashlib
import re
from collections.abc import Iterable, Iterator

from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class
from detect_secrets.plugins.base import RegexBasedDetector
from detect_secrets.plugins.keyword import DENYLIST

Span = tuple[int, int]

_MASK = "[masked"
_PIECE = 12
"""So many characters in a row of a known key give it away."""
_SHORTEST = 6
_UNGUESSABLE = 20
_ESCAPED_SPACE = re.compile(r"\\[nrt]")
_WORD = re.compile(rf"\S{{{_SHORTEST},}}")
_ORDINARY_WORD = re.compile(r"[A-Z]?[a-z_-]+|[A-Z_-]+")
_RANDOM = r"(?=[\w+/=-]{0,40}\d)(?=[\w+/=-]{0,40}[A-Z])(?=[\w+/=-]{0,40}[a-z])[\w+/=-]{20,}"
_UNREADABLE = r"(?=[\w+=-]{0,40}\d)(?=[\w+=-]{0,40}?[A-Za-z0-9]{12})[\w+/=-]{16,}"
_GIVEN = r"\\?[\"']? ?(?::|=>?) ?\\?[\"']?"
_NAMES = (*DENYLIST, "access_?token", "auth_?token", "refresh_?token", "session_?token")
# Looking at the first letter alone spares most of the comparisons.
_NAMED = rf"(?i:(?=[{''.join(name[0] for name in _NAMES)}])(?:{'|'.join(_NAMES)})(?:_?(?:access_?)?key)?)"
_QUOTED = r"(?<=[\"'])\w[^\n\"'\\]{5,200}(?=\\?[\"'])"
_BARE = r"(?=[^\s\"'\\]{0,40}\d)\w[\w+/!@#%^&*=-]{7,200}(?![^\s\"'\\,;])"
_ARGUMENT = r"\\?[\"']?((?![$<{-])[^\s\"'\\]{4,})"
_PREFIXES = (
    "sk[-_]|gh[pousr]_|github_pat_|xox[a-z]-|AIza|ya29|hf_|gsk_|xai-|pplx-|r8_|tvly-|lsv2_|npm_|whsec_|shpat_|dapi|dop_"
)
_UNUSED_DETECTORS = {
    *("IPPublicDetector", "PrivateKeyDetector"),  # They find an address, and a key's heading.
    "ArtifactoryDetector",  # It takes an order number such as AP123456789 for a key.
    # These are slow on long texts, and our patterns find the same.
    *("CloudantDetector", "IbmCloudIamDetector", "IbmCosHmacDetector", "SoftlayerDetector"),
    *("NpmDetector", "OpenAIDetector", "JwtTokenDetector"),
}
_WITH_SURROUNDINGS = ("AWSKeyDetector", "BasicAuthDetector")
"""Where one of their patterns has a group, that is the key."""
# The detectors want a whole key of a kind that they know. Logs also hold cut ones, newer kinds, and named values.
_OUR_PATTERNS = (
    rf"(?<![\w-])(?={_PREFIXES})({_RANDOM}|[\w-]{{0,16}}[0-9a-f]{{24}}[\w-]*)",
    r"(eyJ(?<![\w-]...)[\w=-]{8,}\.[\w=-]{8,}(?:\.[\w=-]+)?)",
    rf"(?:_KEY|TOKEN|SECRET|[?&](?:key|token|sig)|[Aa][Pp][Ii]-[Kk]ey|token){_GIVEN}({_UNREADABLE})",
    rf"{_NAMED}{_GIVEN}({_QUOTED}|{_BARE})",
    r"(?:PASSWORD|_PASS|_PWD)=([A-Za-z0-9][^\s\"'\\()\[\]]{3,})(?![^\s\"'\\])",
    rf"(?i:authorization){_GIVEN}(?i:bearer|basic|token) ([\w.~+/=-]{{8,}})",
    rf"Bearer ({_UNREADABLE})",
    r"://[^\s:/@\"']{0,64}:((?![$<{])[^\s/@\"']{1,128})@",
    r"curl [^\n]{0,200}?(?:-u|--user) [\"']?[^\s:]{1,64}:((?![$<{])[^\s\"'\\]+)",
    rf"(?:mysql|mariadb)[a-z-]* [^\n]{{0,200}}?(?<= )-p{_ARGUMENT}",
    rf"(?:sshpass|mongo[a-z]*|docker login|redis-cli) [^\n]{{0,200}}?(?<= )-(?:p(?! \d+ )|a) {_ARGUMENT}",
    rf"--(?:[a-z]+-){{0,3}}pass(?:word)?[ =]{_ARGUMENT}",
    rf"--(?:[a-z]+-){{0,3}}(?:key|token|secret)[ =]\\?[\"']?({_RANDOM})",
    r"PRIVATE KEY(?: BLOCK)?-----\s+((?:[A-Za-z0-9+/=]{16,}\s*)+)",
)


def _patterns() -> Iterator[tuple[re.Pattern[str], int]]:
    """Each with the group that is the key. Only the detectors' patterns are used, so nothing is verified online."""
    detectors: dict[str, type] = get_mapping_from_secret_type_to_class()
    for detector in detectors.values():
        if issubclass(detector, RegexBasedDetector) and detector.__name__ not in _UNUSED_DETECTORS:
            for pattern in detector().denylist:
                if pattern.groups and detector.__name__ in _WITH_SURROUNDINGS:
                    yield pattern, 1
                else:
                    # Some stop before the key's end.
                    yield re.compile(rf"{pattern.pattern}[A-Za-z0-9_-]*", pattern.flags), 0
    yield from ((re.compile(pattern, re.ASCII), 1) for pattern in _OUR_PATTERNS)


_PATTERNS = list(_patterns())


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
    spans = [match.span(group) for pattern, group in _PATTERNS for match in pattern.finditer(readable)]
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
