"""What stands in for capitals in a script that has none: words that few of a log's dialogues use."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from memtrial.strategies import Turn
from memtrial.strategies.text.words import HAN, MARKS, UNSPACED, UNSPACED_ALPHABETS, fold

_RARE_SHARE = 0.1
_FEWEST_PASSAGES = 5
_PASSAGE_TURNS = 30
"""A long dialogue counts as several, so that a log of one long chat has common words too."""
_LONGEST_RUN = 12
_HANGUL = re.compile(r"[\uac00-\ud7a3]")
_KOREAN_WORD = re.compile(rf"(?<!\w){_HANGUL.pattern}{{2}}")
_CHINESE_OR_JAPANESE = re.compile(rf"[{HAN}\u3005\u3041-\u30ff]")
"""Their names are found by a tagger or by their katakana, and rare words add mostly filler to those."""
_LETTER = r"[^\W\d_]"
_PIECE = re.compile(rf"(?={_LETTER})(?:[{UNSPACED}][{MARKS}]*|(?:(?![{UNSPACED}]){_LETTER}|[{MARKS}\u200c\u200d])+)")
"""A word with its vowel signs or, where spaces don't set words apart, one letter with its own."""
_SHORTEST_WORDS = ((_HANGUL, 2), (re.compile(f"[{UNSPACED_ALPHABETS}]"), 4))

Piece = re.Match[str]


def has_caseless_letter(text: str) -> bool:
    return not text.isascii() and "Lo" in map(unicodedata.category, _CHINESE_OR_JAPANESE.sub("", text))


def is_caseless(turns: Sequence[Turn]) -> bool:
    """Whether a third or more of the letters that the user wrote are of scripts without capitals."""
    text = "".join(turn.text for turn in turns if turn.role == "user")
    if text.isascii():
        return False
    kinds = Counter(map(unicodedata.category, _CHINESE_OR_JAPANESE.sub("", text)))
    return 2 * kinds["Lo"] > kinds["Ll"] + kinds["Lu"]


class RareWords:
    def __init__(self) -> None:
        self._passages: Counter[str] = Counter()
        """By script, or a log's lesser language would be rare throughout."""
        self._passages_with: Counter[str] = Counter()

    def count(self, turns: Sequence[Turn]) -> None:
        texts = [fold(turn.text) for turn in turns if turn.role in ("user", "assistant") and turn.text]
        for start in range(0, len(texts), _PASSAGE_TURNS):
            passage = "\n".join(texts[start : start + _PASSAGE_TURNS])
            words = {word for _, word in _words(_pieces(passage))}
            self._passages_with.update(words)
            self._passages.update(set(map(_script, words)))

    def repeated(self, folded_text: str, first_speaker: Callable[[str], str | None]) -> Iterator[str]:
        """The text's longest runs of rare words that were said before. `first_speaker` gives the role that did."""
        for run in self._runs(folded_text):
            start = 0
            while start < len(run):
                said, words, speaker = 0, "", None
                for piece in run[start : start + _LONGEST_RUN] if _can_start(run[start]) else ():
                    longer = folded_text[run[start].start() : piece.end()]
                    if not (role := first_speaker(longer)):
                        break
                    said, words, speaker = said + 1, longer, role
                # One word that the assistant brought up and says again is mostly its way of speaking.
                if said >= _shortest_word(run[start][0]) * (1 if speaker == "user" else 2):
                    yield words
                    start += said
                else:
                    start += 1

    def _runs(self, text: str) -> list[list[Piece]]:
        pieces = _pieces(text)
        common = {piece for parts, word in _words(pieces) if not self._is_rare(word) for piece in parts}
        runs: list[list[Piece]] = []
        for piece in pieces:
            if piece in common:
                continue
            if runs and text[runs[-1][-1].end() : piece.start()] in ("", " "):
                runs[-1].append(piece)
            else:
                runs.append([piece])
        return runs

    def _is_rare(self, word: str) -> bool:
        passages = self._passages[_script(word)]
        return passages >= _FEWEST_PASSAGES and self._passages_with[word] <= max(1, _RARE_SHARE * passages)


def _pieces(text: str) -> list[Piece]:
    return [piece for piece in _PIECE.finditer(text) if has_caseless_letter(piece[0][0])]


def _words(pieces: Sequence[Piece]) -> Iterator[tuple[Sequence[Piece], str]]:
    """Where spaces don't set words apart, every few letters in a row count as one."""
    for start, first in enumerate(pieces):
        parts = pieces[start : start + _shortest_word(first[0])]
        yield parts, first.string[first.start() : parts[-1].end()]


def _shortest_word(piece: str) -> int:
    return next((size for script, size in _SHORTEST_WORDS if script.match(piece)), 1)


def _can_start(piece: Piece) -> bool:
    """Korean attaches endings to a word but nothing before it, and its words of one syllable are mostly grammar."""
    return not _HANGUL.match(piece[0]) or bool(_KOREAN_WORD.match(piece.string, piece.start()))


def _script(word: str) -> str:
    return unicodedata.name(word[0], "").partition(" ")[0]
