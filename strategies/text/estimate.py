"""A count of tokens that needs no vocabulary. It is near o200k_base's for English and code, and errs high elsewhere.

The rates are o200k_base's on programs' translated messages, for about the costliest language of each script.
"""

import re

_LATIN = r"A-Za-z\u00c0-\u024f\u1e00-\u1eff"
_HAN = r"\u4e00-\u9fff"
_RATES = {
    r"\u00c0-\u00ff": 0.7,
    r"\u0100-\u024f\u1e00-\u1eff": 0.9,
    r"\u0401\u0410-\u044f\u0451": 0.43,  # The letters of Russian. Other Cyrillic ones follow.
    r"\u0400\u0402-\u040f\u0450\u0452-\u052f": 1.2,
    r"\u0386-\u03ce\u0531-\u0587\u10d0-\u10ff": 0.45,  # Greek, Armenian, Georgian
    r"\u05d0-\u05ea\u0621-\u064a\u06a9\u06af\u06cc": 0.48,  # Hebrew and Arabic, then their rarer signs
    r"\u0591-\u05c7\u064b-\u06a8\u06aa-\u06ae\u06b0-\u06cb\u06cd-\u06ff": 1.2,
    r"\u0900-\u09ff\u0a80-\u0aff\u0b80-\u0d7f\u0e00-\u0e7f": 0.5,  # Most scripts of India, and Thai
    r"\u0a00-\u0a7f\u0d80-\u0dff\u1000-\u104f\u1780-\u17ff": 0.7,  # Gurmukhi, Sinhala, Burmese, Khmer
    r"\u0b00-\u0b7f": 1.2,  # Odia
    r"\u0e80-\u0fff\u1200-\u137f": 2.2,  # Lao, Tibetan, Ethiopic
    rf"\u3040-\u30ff{_HAN}\uac00-\ud7af": 0.8,
    r"\u00a0-\u00bf\u2010-\u2027\u20ac\u2190-\u2193\u3000-\u3011\uff01-\uff1f": 1.0,  # Common marks
    r"\u2500-\u259f": 0.6,  # Lines of boxes
    r"\u2600-\u27bf\U0001f300-\U0001faff": 2.4,  # Emoji
}
"""Tokens for each character. Any other takes one for each of its bytes, which no tokenizer exceeds."""
_SCRIPTS = [(re.compile(f"[{characters}]+"), rate) for characters, rate in _RATES.items()]
_ASCII = re.compile(r"[\x00-\x7f]+")
_UNRATED = re.compile(f"[^\\x00-\\x7f{''.join(_RATES)}]+")
_UNRATED_WORD = re.compile(f" (?={_UNRATED.pattern})")
_OTHER_HAN = 1.0
"""More for a traditional or rare ideograph."""
_IDEOGRAPHS = re.compile(f"[{_HAN}]+")
_LIKELY_TOKEN = re.compile(
    r"""
      [ ._(\t-]?(?:[A-Z]?[a-z]{1,8}|[A-Z]{1,4})
    | [0-9]{1,3}
    | [ ]?(?:([-=_*#./~])\1{3,31}|[!-/:-@\[-`{-~]{1,3})\n*
    | [ \t\r\n]{1,40}(?!\S)
    | [\x00-\x1f!-\x7f]|[ ](?![^\x00-\x7f])
    """,
    re.VERBOSE,
)
_RUN = re.compile(r"[A-Za-z0-9+/]{20,}+")
_RANDOM_PIECE = 3
"""A run whose pieces are shorter than this on average is encoded data, and no name or path."""
_ENCODED_RATE = 0.68
_PHRASE = re.compile(rf"(?<![\w./])[{_LATIN}'’]++(?:[,.!?]? [{_LATIN}'’]++){{2,}}")
_ENGLISH = frozenset(
    re.findall(
        r"\w+",
        "the and of you your that this with what which how are have has from not would can it if please thanks yes",
    )
)
_ENGLISH_ENDINGS = ("ed", "ly", "'s", "n't", "'m", "'ll", "'re", "'ve")
_ENGLISH_SHARE = 0.08
"""Of an English text's words, at least so many are of those."""
_FOREIGN_RATE = 0.39
_PLAIN_WORD = re.compile(r"[A-Z]?[a-z]{1,8}|[A-Z]{1,4}")


def estimate(text: str) -> int:
    tokens = float(_LIKELY_TOKEN.subn("", text)[1])
    for run in _RUN.findall(text):
        if (pieces := _LIKELY_TOKEN.subn("", run)[1]) * _RANDOM_PIECE > len(run) and not run.islower():
            tokens += max(0, _ENCODED_RATE * len(run) - pieces)
    tokens += _more_if_not_english(" ".join(_PHRASE.findall(text)))
    if not text.isascii():
        rest = _ASCII.sub("", text)
        tokens += sum(rate * sum(map(len, script.findall(rest))) for script, rate in _SCRIPTS)
        if unrated := _UNRATED.findall(rest):
            tokens += len("".join(unrated).encode(errors="replace")) + len(_UNRATED_WORD.findall(text))
        ideographs = "".join(_IDEOGRAPHS.findall(rest))
        tokens += _OTHER_HAN * ideographs.encode("gb2312", errors="replace").count(b"?")
    return round(tokens)


def _more_if_not_english(prose: str) -> float:
    """An English word is mostly one token. In other languages a token has two or three letters."""
    spelt = [word.strip(",.!?") for word in prose.lower().split(" ")]
    english = sum(word in _ENGLISH or word.endswith(_ENGLISH_ENDINGS) for word in spelt)
    foreign = 1 - english / (_ENGLISH_SHARE * len(spelt))
    # One word that is repeated shows no language.
    if foreign <= 0 or 2 * spelt.count(spelt[len(spelt) // 2]) > len(spelt):
        return 0
    words = _PLAIN_WORD.findall(prose)
    return foreign * max(0, _FOREIGN_RATE * sum(map(len, words)) - len(words))
