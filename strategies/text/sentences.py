"""Where a text may be cut. A missed cut costs a few tokens, and a wrong one changes what was said."""

import re
from collections.abc import Iterator

from sentencex import get_sentence_boundaries

from memtrial.strategies.text.nested_records import Span

_LANGUAGES = ("en", "de", "es", "fr", "pl", "ru")
"""A chat may be in any of these, so a sentence ends only where the rules of each agree."""
_LINE = re.compile(r"\S(?:[^\n]*\S)?")
_ORDINAL = re.compile(r"(?<![\w.,:/-])(?:\d{1,2}|Tues|Weds|Thurs?)\.\Z")
"""Parts of dates that those rules take for an end. Many languages write an ordinal as in "im 3. Stock"."""
_FENCE = re.compile(r"(?:^[ \t]*+|(?<=[:.*>-] ))(`{3,}+(?=[^`\n]*+$)|~{3,}+)(.*)", re.MULTILINE)


def sentences(text: str, start: int, end: int) -> Iterator[Span]:
    """Of `text[start:end]`, without the space around them. None runs over a line's end."""
    for line in _LINE.finditer(text, start, end):
        first = 0
        for last in sorted(_ends(line[0])):
            sentence = line[0][first:last]
            if last == len(line[0]) or not _ORDINAL.search(sentence[-7:]):
                yield line.start() + last - len(sentence.lstrip()), line.start() + last
                first = last


def code_blocks(text: str) -> Iterator[Span]:
    """Each with its fences. One that is never closed runs to the end."""
    opened = None
    for fence in _FENCE.finditer(text):
        if opened is None:
            opened = fence
        elif fence[1].startswith(opened[1]) and not fence[2].strip():
            yield opened.start(1), fence.end(1)
            opened = None
    if opened:
        yield opened.start(1), len(text.rstrip())


def _ends(line: str) -> set[int]:
    agreed = None
    for language in _LANGUAGES:
        found = get_sentence_boundaries(language, line)
        ends = {own["start_index"] + len(own["text"].rstrip()) for own in found if own["text"].strip()}
        agreed = ends if agreed is None else agreed & ends
        if len(agreed) <= 1:
            break
    return {*(agreed or ()), len(line)}
