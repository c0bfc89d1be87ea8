"""Finding the records that a text lists: nested ones, lines of fields, and tables."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import product

from memtrial.strategies.text.nested_records import (
    MORE,
    Listing,
    Piece,
    Span,
    is_data,
    listing_of,
    literal_lines,
    literal_listing,
    parse_literal,
)

_LETTER = r"""[^\s:：=,，;；|(){}\[\]<>"'`*#!?。]"""
_WORD = rf"(?![\d.-]){_LETTER}{{1,40}}+"
_KEY = rf"{_WORD}(?: {_LETTER}{{1,40}}+){{0,3}}+(?: \([^()\n]{{1,12}}\))?"
_NUMBER = r"(?:\d{1,6}[.)]|\[\d{1,6}\]|#\d{1,6})"
_BULLET = re.compile(rf"(?:[-*•]|{_NUMBER})[ \t]++")
_FIELD = re.compile(rf"(?:\*\*)?({_KEY})(?:\*\*)? ?(?::(?:\*\*)?(?:\s++|$)|：)(.*)")
_RULE = re.compile(r"[-=*_─]{3,}+|--?")
_HEADING = re.compile(rf"[-=#* ]*+(?:{_WORD} )?#?\[?\d{{1,6}}(?: of \d++|/\d++)?[\].):：]?[-=* ]*+")
_TITLE = re.compile(rf"(?:{_NUMBER}|#{{2,6}}) ++(.+)")
_INLINE_KEY = re.compile(rf"(?:^|[,;|\t] ?|[，；])({_KEY})(?:=|: |：)|(?<= )({_WORD})=")
_LOG_KEYS = frozenset({"TRACE", "DEBUG", "INFO", "WARN", "WARNING", "ERROR", "FATAL", "CRITICAL", "lvl", "msg"})
_BAR = re.compile(r"(?<!\\)\|")
_ALIGNMENT = re.compile(r":?-++:?")
_COLUMN_NAME = re.compile(r"""(?![\d\s#/*-])[^=:;{}\[\]<>"!?，。！？()]{1,40}+(?:\([^()]{1,12}\))?(?<!\.)|#""")
_LOG_LEVEL = re.compile(r"\b(?:TRACE|DEBUG|INFO|WARN|WARNING|ERROR|FATAL|CRITICAL)\b")
_WORDS_IN_A_NAME = 4
_PROSE_LINES = 2
"""On each side of a listing that has no fence."""
_TRIMS = sorted(product(range(_PROSE_LINES + 1), repeat=2), key=sum)
_LINE = re.compile(r"\S(?:[^\n]*\S)?")
_OPENING = re.compile(r"(?:[^\[{\n]{1,200}?[:：.] *)?(?=[\[{])")


@dataclass
class _Record:
    start: int
    end: int
    keys: list[str] = field(default_factory=list)
    values: list[str] = field(default_factory=list)


def field_blocks(text: str, lines: Sequence[Span]) -> Listing | None:
    """Blocks that are set apart by blank lines, rules, bullets or numbers."""
    records: list[_Record] = []
    ruled, margin = True, _indent(text, lines[0][0])
    for start, end in lines:
        line = text[start:end]
        if _RULE.fullmatch(line):
            ruled = True
            continue
        bullet = _BULLET.match(line)
        named = _FIELD.fullmatch(line, bullet.end() if bullet else 0)
        indented = _indent(text, start) > margin
        heading = None if indented else _HEADING.fullmatch(line)
        title = None if indented or heading else _TITLE.fullmatch(line)
        if ruled:
            begins = True
        elif not records[-1].keys:
            begins = False
        else:
            after_blank = text.count("\n", records[-1].end, start) > 1
            repeats = bool(bullet and named and named[1] == records[-1].keys[0] and not indented)
            begins = after_blank or repeats or bool(heading or title)
        if begins:
            records.append(_Record(start, end))
        record, ruled = records[-1], False
        record.end = end
        if heading:
            continue
        if named:
            record.keys.append(named[1])
            record.values.append(named[2])
        elif title:
            record.values.append(title[1])
        elif indented and record.keys:
            record.values.append(line)
        else:
            return None
    return _listing(text, records)


def field_lines(text: str, lines: Sequence[Span]) -> Listing | None:
    """Lines such as `name=Elm, price=90`."""
    records = []
    for start, end in lines:
        bullet = _BULLET.match(text, start, end)
        line = text[bullet.end() if bullet else start : end]
        keys = list(_INLINE_KEY.finditer(line))
        if len(keys) < 2 or keys[0].start() or line.endswith(","):
            return None
        ends = [*(key.start() for key in keys[1:]), len(line)]
        values = [line[key.end() : stop].strip() for key, stop in zip(keys, ends, strict=True)]
        records.append(_Record(start, end, [key[1] or key[2] for key in keys], values))
    return _listing(text, records)


def _indent(text: str, start: int) -> int:
    return start - text.rfind("\n", 0, start) - 1


def _listing(text: str, records: Sequence[_Record]) -> Listing | None:
    """Records are alike: each has several values, and shares half of its keys, or of theirs, with those before."""
    if len(records) < 2:
        return None
    known = set(records[0].keys)
    for record in records:
        keys = set(record.keys)
        alike = keys and 2 * len(keys & known) >= min(len(keys), len(known))
        # A block that opens with a bare `class Hotel:` is source code.
        if not alike or len(record.values) < 2 or (not record.values[0] and " " in record.keys[0]):
            return None
        known |= keys
    if not known.isdisjoint(_LOG_KEYS):
        return None
    pieces = [Piece(record.start, record.end, tuple(filter(None, record.values))) for record in records]
    return listing_of(text, records[0].start, pieces)


def markdown_tables(text: str, lines: Sequence[Span]) -> Iterator[Listing]:
    """The row of dashes leaves no doubt, so these are found among any amount of prose."""
    index = 0
    while index + 2 < len(lines):
        header, index = lines[index], index + 1
        if not _continues(text, header, lines[index]):
            continue
        dashes = _cells(text, lines[index])
        if not all(map(_ALIGNMENT.fullmatch, dashes)) or len(dashes) != len(_cells(text, header)):
            continue
        rows, index = [], index + 1
        while index < len(lines) and _continues(text, lines[index - 1], lines[index]):
            rows.append(Piece(*lines[index], tuple(filter(None, _cells(text, lines[index])))))
            index += 1
        if rows:
            yield listing_of(text, header[0], rows, f"| {MORE} |")


def _continues(text: str, above: Span, line: Span) -> bool:
    return text.find("|", *line) >= 0 and text.count("\n", above[1], line[0]) == 1


def _cells(text: str, line: Span) -> list[str]:
    row = text[line[0] : line[1]].removeprefix("|").removesuffix("|")
    return [cell.strip().replace("\\|", "|") for cell in _BAR.split(row)]


def delimited_table(text: str, lines: Sequence[Span]) -> Listing | None:
    header = text[lines[0][0] : lines[0][1]]
    delimiter = max("\t,;|", key=header.count)
    if delimiter not in header or _LOG_LEVEL.search(header):
        return None
    if delimiter == "\t":
        lines = [_with_empty_cells(text, line) for line in lines]
    reader = csv.reader((text[start:end] + "\n" for start, end in lines), delimiter=delimiter, strict=True)
    rows = []
    try:
        names = next(reader)
        if not _is_header(names):
            return None
        first = reader.line_num
        for cells in reader:
            if len(cells) != len(names):
                return None
            rows.append(Piece(lines[first][0], lines[reader.line_num - 1][1], tuple(filter(None, cells))))
            first = reader.line_num
    except csv.Error:
        return None
    # Statements such as `import os,sys` all begin with the same word, where a header differs from its rows.
    keyword, space, _ = names[0].partition(" ")
    if len(rows) < 2 or (space and all(text.startswith(keyword + space, row.start) for row in rows)):
        return None
    return listing_of(text, lines[0][0], rows, MORE + delimiter * (len(names) - 1))


def _with_empty_cells(text: str, line: Span) -> Span:
    start, end = line
    while start and text[start - 1] == "\t":
        start -= 1
    while text[end : end + 1] == "\t":
        end += 1
    return start, end


def _is_header(names: Sequence[str]) -> bool:
    """Prose and code put a space after a comma, which no name begins with. An index column may have no name."""
    named = names if names[0] else names[1:]
    return len(set(named)) == len(named) > 1 and all(
        _COLUMN_NAME.fullmatch(name) and len(name.split()) <= _WORDS_IN_A_NAME for name in named
    )


def find_listings(text: str) -> list[Listing]:
    """In order, and never overlapping. Takes time in proportion to the text."""
    lines = [match.span() for match in _LINE.finditer(text)]
    if not lines:
        return []
    if whole := _literal(text, lines):
        return [whole]
    fences = [index for index, (start, _) in enumerate(lines) if text.startswith("```", start)]
    if len(fences) < 2:
        return list(markdown_tables(text, lines)) or _between_prose(text, lines)
    found, outside = list[Listing](), 0
    for opening, closing in zip(fences[::2], fences[1::2], strict=False):
        found += markdown_tables(text, lines[outside:opening])
        if listing := _fenced(text, lines[opening + 1 : closing]):
            found.append(replace(listing, start=lines[opening][0], end=lines[closing][1]))
        outside = closing + 1
    return [*found, *markdown_tables(text, lines[outside:])]


def _fenced(text: str, lines: Sequence[Span]) -> Listing | None:
    if not lines:
        return None
    table = next(markdown_tables(text, lines), None)
    if table and (table.start, table.end) == (lines[0][0], lines[-1][1]):
        return table
    return _literal(text, lines) or _by_lines(text, lines)


def _literal(text: str, lines: Sequence[Span]) -> Listing | None:
    node = parse_literal(text, lines[0][0], lines[-1][1])
    if node is None or node.end != lines[-1][1]:
        return None
    if node.opener in ("[", "{") and not node.children:
        return Listing(node.start, node.end, (), "", "")
    return literal_listing(text, node) if is_data(node) else None


def _by_lines(text: str, lines: Sequence[Span]) -> Listing | None:
    if len(lines) < 2:
        return None
    forms = (literal_lines, field_blocks, field_lines, delimited_table)
    return next((listing for form in forms if (listing := form(text, lines))), None)


def _between_prose(text: str, lines: Sequence[Span]) -> list[Listing]:
    for before, after in _TRIMS:
        if listing := _by_lines(text, lines[before : max(0, len(lines) - after)]):
            return [listing]
    for start, end in lines[: _PROSE_LINES + 1]:
        opening = _OPENING.match(text, start, end)
        node = parse_literal(text, opening.end(), len(text)) if opening else None
        # A citation such as [1] holds no structure, and a literal that code goes on to use doesn't end its line.
        if node and (node.has_fields or any(child.children for child in node.children)):
            rest_of_line, _, rest = text[node.end :].partition("\n")
            if rest_of_line.strip() in ("", ".") and len(_LINE.findall(rest)) <= _PROSE_LINES:
                return [literal_listing(text, node)]
    return []
