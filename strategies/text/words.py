"""Words for searching and matching. Scripts without spaces between words are split apart from the rest."""

import re
import threading
import unicodedata
from collections.abc import Iterable

import Stemmer

from memtrial.strategies.text.caching import remembered

HAN = r"\u3400-\u9fff\uf900-\ufaff"
KATAKANA = r"\u30a1-\u30fa\u30fc"
SYLLABIC = rf"{HAN}\u3005\u3041-\u3096{KATAKANA}\uac00-\ud7a3"
"""Chinese, Japanese and Korean. Korean has spaces, but its particles are attached to the word before them."""
UNSPACED_ALPHABETS = r"\u0e01-\u0e3a\u0e40-\u0e4e\u0e81-\u0ecf\u0f40-\u0fbc\u1000-\u103f\u1050-\u108f\u1780-\u17d3"
"""Thai, Lao, Tibetan, Burmese and Khmer."""
UNSPACED = SYLLABIC + UNSPACED_ALPHABETS
_LETTER = rf"[^\W_{UNSPACED}]"
_WORD = re.compile(rf"{_LETTER}{{2,}}|\d")
_UNSPACED = re.compile(f"[{UNSPACED}]")
_GRAM_SIZES = ((re.compile(f"[{SYLLABIC}]+"), 2), (re.compile(f"[{UNSPACED_ALPHABETS}]+"), 3))
_THOUSANDS = re.compile(r"(?<=\d)(?<!\d{4}),\d{3}(?!\d)")
_OTHER_DIGIT = re.compile(r"[^\D0-9]")
_STOP_WORDS = frozenset(
    re.findall(
        r"\w+",
        "an and are as at be but by for if in into is it no not of on or such that the their then there these they "
        "this to was will with",
    )
)
_stemmer = Stemmer.Stemmer("english")
_stemmer_lock = threading.Lock()


def _in_categories(codes: Iterable[int], *categories: str) -> str:
    return "".join(character for character in map(chr, codes) if unicodedata.category(character) in categories)


# The marks from U+2000 on are those of symbols and emoji, or belong to scripts that are out of use or rare.
MARKS = _in_categories(range(0x300, 0x2000), "Mn", "Mc")
"""Vowel signs and accents, which `\\w` leaves out although they are inside words."""
CAPITALS = _in_categories(range(0x2000), "Lu", "Lt")
CASED = CAPITALS + _in_categories(range(0x2000), "Ll")


_MARKED_WORD = re.compile(rf"{_LETTER}(?:{_LETTER}|[{MARKS}])+|\d")
_MARK = re.compile(f"[{MARKS}]")


def fold(text: str) -> str:
    """The text without differences of case, of character width, or of the script that digits are written in."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    return folded if folded.isascii() else _OTHER_DIGIT.sub(lambda digit: str(int(digit[0])), folded)


@remembered
def terms(text: str) -> tuple[str, ...]:
    """Search terms: stemmed words without stop words, and the character n-grams of scripts without spaces."""
    folded = fold(text)
    plain = folded.isascii()
    words = (_WORD if plain or not _MARK.search(folded) else _MARKED_WORD).findall(folded)
    with _stemmer_lock:
        found: list[str] = _stemmer.stemWords([word for word in words if word not in _STOP_WORDS])
    for pattern, size in () if plain else _GRAM_SIZES:
        for run in pattern.findall(folded):
            found += [run[index : index + size] for index in range(max(1, len(run) - size + 1))]
    return tuple(found)


def holds(folded_text: str, phrase: str) -> bool:
    """Whether the phrase stands on its own in the text: "2" is not in "2019", "4.2", "2,000" or "2:30"."""
    phrase = fold(phrase).strip()
    start = folded_text.find(phrase) if phrase else -1
    while start >= 0:
        end = start + len(phrase)
        before = folded_text[max(0, start - 2) : start][::-1]
        after = folded_text[end : end + 2]
        in_a_number = _THOUSANDS.match(folded_text, end) or (start and _THOUSANDS.match(folded_text, start - 1))
        if not (_continues(phrase[0], before) or _continues(phrase[-1], after) or _MARK.match(after) or in_a_number):
            return True
        start = folded_text.find(phrase, start + 1)
    return False


def _continues(edge: str, outward: str) -> bool:
    if _is_spaced_letter(edge) and _is_spaced_letter(outward[:1]):
        return True
    return edge.isdigit() and outward[:1] in (".", ":", "-", "/") and outward[1:].isdigit()


def _is_spaced_letter(character: str) -> bool:
    if character.isascii():
        return character.isalnum()
    return bool(character.isalnum() or _MARK.match(character)) and not _UNSPACED.match(character)
