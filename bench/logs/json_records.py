"""The records of a JSON or JSONL file with their line numbers, read in bounded memory."""

import json
import re
from collections.abc import Iterator
from itertools import count
from typing import TextIO

import msgspec

from memtrial.logs.limits import RECORD_CHARACTERS, TOO_DEEP, TOO_LONG, BadRecord

Located = tuple[str, object]
"""A place in a file, and the record there or the `BadRecord` that stands for it."""

_CHUNK = 1 << 20
_BLANK = re.compile(r"[\s\ufeff]*")
_LINES_TO_LOOK_AT = 20


def json_records(file: TextIO) -> Iterator[Located]:
    by_line = _is_jsonl(file.read(8 * _CHUNK))
    file.seek(0)
    return _lines(file) if by_line else _Document(file).records()


def _is_jsonl(head: str) -> bool:
    lines = [line for line in head.lstrip("\ufeff").split("\n", 200) if line.strip()][:_LINES_TO_LOOK_AT]
    if len(lines) < 2:
        return False
    if not isinstance(parse(lines[0]), BadRecord):
        return True
    # The first line may be the broken one. A document, unlike JSONL, opens a bracket or a list there.
    first = lines[0].strip()
    opens = first.endswith(("[", "{")) or (first.startswith("[") and first.endswith(","))
    return not opens and any(line[0] in "[{" and not isinstance(parse(line), BadRecord) for line in lines[1:])


def parse(text: str) -> object:
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, ValueError, RecursionError):
        return _parse_leniently(text)


def _parse_leniently(text: str) -> object:
    """Slower, but it takes NaN and half of an emoji, and names an error's column."""
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        return BadRecord(f"not valid JSON: {error.msg.removesuffix(' at')} at column {error.colno}")
    except RecursionError:
        return BadRecord(TOO_DEEP)
    except ValueError as error:
        return BadRecord(f"not valid JSON: {error}")


def _lines(file: TextIO) -> Iterator[Located]:
    for number in count(1):
        if not (line := file.readline(RECORD_CHARACTERS + 1)):
            return
        if len(line) > RECORD_CHARACTERS:
            yield f"line {number}", BadRecord(TOO_LONG)
            while line and not line.endswith("\n"):
                line = file.readline(_CHUNK)
        elif line := line.strip("\ufeff \t\r\n"):
            yield f"line {number}", parse(line)


class BrokenFile(Exception):
    """The rest of the file can't be found, so there is no skipping past it."""


class _Document:
    """Each element of a top-level array is a record; so is any other top-level value."""

    def __init__(self, file: TextIO) -> None:
        self._file = file
        self._text = ""
        self._at = 0
        self._line = 1

    def records(self) -> Iterator[Located]:
        while mark := self._peek():
            if mark != "[":
                yield self._value()
                continue
            self._move(self._at + 1)
            while self._peek() != "]":
                yield self._value()
                if self._peek() == ",":
                    self._move(self._at + 1)
                elif self._peek() != "]":
                    raise BrokenFile(f"line {self._line}: not valid JSON: expected ',' or ']'")
            self._move(self._at + 1)

    def _peek(self) -> str:
        while True:
            blank = _BLANK.match(self._text, self._at)
            self._move(blank.end() if blank else self._at)
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def _value(self) -> Located:
        place = f"line {self._line}"
        while True:
            try:
                value, end = json.JSONDecoder().raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                # Only an error at the buffer's end, or in an open string, can be cured by reading on.
                cut_short = error.pos > len(self._text) - 16 or error.msg.startswith("Unterminated")
                if cut_short and len(self._text) - self._at > RECORD_CHARACTERS:
                    raise BrokenFile(f"{place}: {TOO_LONG}") from None
                if not cut_short or not self._read_more():
                    self._move(error.pos)
                    raise BrokenFile(f"line {self._line}: not valid JSON: {error.msg.removesuffix(' at')}") from None
            except (RecursionError, ValueError) as error:
                raise BrokenFile(f"{place}: {TOO_DEEP if isinstance(error, RecursionError) else error}") from None
            else:
                self._move(end)
                return place, value

    def _move(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to

    def _read_more(self) -> bool:
        held = len(self._text) - self._at
        if more := self._file.read(max(_CHUNK, min(held, RECORD_CHARACTERS + 1 - held))):
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)
