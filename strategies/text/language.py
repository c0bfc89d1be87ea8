"""Whether people write in English, which decides the embedder. Code, data and addresses are in no language."""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any, Literal

from memtrial.strategies.messages.turn import Turn
from memtrial.strategies.text.caching import remembered
from memtrial.strategies.text.words import HAN, KATAKANA, MARKS, SYLLABIC

Language = Literal["en", "zh", "other"]

_SAMPLE_CHARACTERS = 500
_FOREIGN_SHARE = 1 / 3
_LONGER_THAN_A_GREETING = 40
"""In letters."""
_LETTERS_IN_A_SYLLABLE = 3
_FEWEST_WORDS = 3
_ENGLISH_WORDS_SHARE = 0.2
_ENGLISH_RULED_OUT = 0.01
_LANGUAGE_LIKELY = 0.4
_NOT_FOREIGN = ("en", "pcm", "zxx")
"""English, the Nigerian Pidgin that terse English is taken for, and no language."""

_NOT_PROSE = re.compile(
    r"(?s:```.*?(?:```|\Z))|`[^`\n]*`|(?s:\{.*(?:\}|\Z))|\[[\"'\d].*|^(?: {4}|\t).*|^.*(?:=|\w\(|\);).*"
    r"|(?<!\S)[!-~]*(?:[_@\\]|\w[./]\w|://)[!-~]*",
    re.MULTILINE,
)
_WORD = re.compile(rf"(?:[^\W\d_]|[{MARKS}])+")
_LATIN = re.compile(r"[A-Za-z\u00c0-\u024f\u1e00-\u1eff]+")
_SYLLABLE = re.compile(f"[{SYLLABIC}]")
_HAN = re.compile(f"[{HAN}]")
_KANA = re.compile(rf"[\u3041-\u3096{KATAKANA}]")
_OTHER_THAN_HAN = re.compile(rf"[^\W_{HAN}]{{2,}}|\d")
_ENGLISH_WORDS = frozenset(
    re.findall(
        r"\w+",
        "the and of to you your what which when where how that this there with from for it my can could would should "
        "have has are is be does not please thanks thank yes need about they she",
    )
)


def language_of(texts: Iterable[str]) -> Language:
    """Chinese if its characters are a fifth of all characters and other words; other if a third isn't English."""
    samples = [text[:_SAMPLE_CHARACTERS] for text in texts]
    joined = " ".join(samples)
    han = len(_HAN.findall(joined))
    if han and han * 4 > len(_OTHER_THAN_HAN.findall(joined)):
        return "other" if len(_KANA.findall(joined)) * 4 > han else "zh"
    counts = list(map(_letters, samples))
    foreign = sum(foreign for foreign, _ in counts)
    return "other" if foreign > _FOREIGN_SHARE * sum(letters for _, letters in counts) else "en"


class LanguageWatch:
    """Follows a growing dialogue. Once its user has left English it stays so, which makes one change at most."""

    def __init__(self) -> None:
        self._seen: list[Turn] = []
        self._foreign = self._letters = 0
        self._english = True

    def is_english(self, turns: Sequence[Turn], unchanged: int = 0) -> bool:
        """Depends on the turns alone. Those before `unchanged` are known to be as they were."""
        if turns[unchanged : len(self._seen)] != self._seen[unchanged:]:
            self._seen, self._foreign, self._letters, self._english = [], 0, 0, True
        for turn in turns[len(self._seen) :]:
            if self._english and turn.role == "user":
                foreign, letters = _letters(turn.text[:_SAMPLE_CHARACTERS])
                self._foreign += foreign
                self._letters += letters
                self._english = self._foreign < max(_LONGER_THAN_A_GREETING, _FOREIGN_SHARE * self._letters)
            self._seen.append(turn)
        return self._english


@remembered
def _letters(text: str) -> tuple[int, int]:
    """How many letters of the text's prose are not English, and how many it has."""
    prose = _NOT_PROSE.sub(" ", text)
    latin_words = _LATIN.findall(prose)
    latin = sum(map(len, latin_words))
    letters = sum(map(len, _WORD.findall(prose))) + len(_SYLLABLE.findall(prose)) * (_LETTERS_IN_A_SYLLABLE - 1)
    if latin * 2 > letters and _is_foreign(prose, latin_words):
        return letters, letters
    return letters - latin, letters


def _is_foreign(prose: str, words: list[str]) -> bool:
    # Names alone, such as "San Diego, Los Angeles", say nothing. Most English needs no model either.
    if sum(word.islower() for word in words) < _FEWEST_WORDS:
        return False
    if sum(word.lower() in _ENGLISH_WORDS for word in words) >= _ENGLISH_WORDS_SHARE * len(words):
        return False
    chances = dict(_identifier().rank(prose))
    not_foreign = sum(chances.get(language, 0) for language in _NOT_FOREIGN)
    return bool(not_foreign < _ENGLISH_RULED_OUT and max(chances.values()) > _LANGUAGE_LIKELY)


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
