"""Identifiers, paths, numbers, dates and names, found by their shape alone."""

import re

from memtrial.strategies.text.caching import remembered
from memtrial.strategies.text.words import CAPITALS, CASED, HAN, KATAKANA, MARKS, fold

_WORD = re.compile(r"[A-Za-z0-9_@/][A-Za-z0-9_@/.-]{3,198}[A-Za-z0-9_]")
_TELLING = re.compile(r"[_./@0-9]|[a-z][A-Z]")
_LETTER = re.compile(r"[A-Za-z]")
_ASCII_NAME = re.compile(r"(?<![A-Za-z0-9_'’-])[A-Z][A-Za-z]++(?![0-9_]|-\d)(?: [A-Z][A-Za-z]++(?![0-9_]|-\d))*+")
_CAPITALISED = rf"[{CAPITALS}][{CASED}{MARKS}]++(?![\d_]|-\d)"
_NAME = re.compile(rf"(?<![{CASED}\d_-])(?<![{CAPITALS}]['’]){_CAPITALISED}(?: {_CAPITALISED})*+")
_KATAKANA_WORD = re.compile(f"[{KATAKANA}]{{3,}}")
_SENTENCE_START = re.compile(r"(?:\A|[.!?\n…])[\s*]*\Z")
_ANY_SENTENCE_START = re.compile(r"(?:\A|[.!?\n…¿¡։])[\s*]*\Z")
_HAS_HAN = re.compile(f"[{HAN}]")
_OTHER_SCRIPT = re.compile(rf"[^\W\x00-\x7f{HAN}]")
_PROPER_NOUN_TAGS = frozenset({"nr", "nrt", "nrfg", "ns", "nt", "nz"})


def names(text: str) -> list[str]:
    """Each once, in order. A name has five characters or more, and one of `_./@`, a digit or an inner capital."""
    return [word for word in dict.fromkeys(_WORD.findall(text)) if _TELLING.search(word) and _LETTER.search(word)]


def _code_pattern(character: str) -> re.Pattern[str]:
    return re.compile(rf"(?<!{character}){character}++(?:(?:[-_.:/@+]|(?<=\d),(?=\d{{3}}(?!\d))){character}++)*+")


_ASCII_CODE = _code_pattern("[A-Za-z0-9]")
_CODE = _code_pattern(rf"[{CASED}\d]")


@remembered
def entities(text: str) -> frozenset[str]:
    """The text's entities, folded. Japanese writes foreign names in katakana, which stands in for capitals."""
    if text.isascii() or not _OTHER_SCRIPT.search(text):
        return _found(text, _ASCII_CODE, _ASCII_NAME, _SENTENCE_START)
    return _found(text, _CODE, _NAME, _ANY_SENTENCE_START).union(map(fold, _KATAKANA_WORD.findall(text)))


def _found(text: str, codes: re.Pattern[str], names: re.Pattern[str], start: re.Pattern[str]) -> frozenset[str]:
    found = {code for code in codes.findall(text) if "@" in code or any(map(str.isdigit, code))}
    for match in names.finditer(text):
        name = match.group()
        # A sentence's first word has a capital whatever it is.
        if start.search(text[max(0, match.start() - 6) : match.start()]):
            name = name.partition(" ")[2]
        found.add(name)
    if _HAS_HAN.search(text):
        import rjieba

        found.update(word for word, tag in rjieba.tag(text) if tag in _PROPER_NOUN_TAGS and len(word) > 1)
    return frozenset(map(fold, found - {""}))
