"""The records of a JSON or JSONL file with their line numbers, read in bounded memory, and their fields."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from typing import Any, TextIO

import ijson
import msgspec

from memtrial.logs.limits import RECORD_CHARACTERS, TOO_DEEP, TOO_LONG, BadRecord, BrokenFile, Unfinished, check_nesting
from memtrial.strategies.messages.message import valid_text

Record = dict[str, Any]
Located = tuple[str, object]
"""A place in a file, and the record there or the `BadRecord` that stands for it."""

_CHUNK = 1 << 20
_STEPS = {"start_map": 1, "start_array": 1, "end_map": -1, "end_array": -1}
_STRING = r'"(?:[^"\\]++|\\.)*+"'
_UP_TO_A_COMMA = re.compile(rf'(?:(?:[^",]++|{_STRING})*+,)*+')
_DIGITS_AS_ZEROS = bytes.maketrans(b"123456789", b"000000000")
_DOUBTFUL = (b"NaN", b"Infinity", b"0" * 19, b"\\ud", b"\\uD")
_TOKEN = re.compile(rf"{_STRING}|NaN|-?Infinity|(?<![\w.+-])(-?\d{{19,}})(?![\w.])")
_LINES_TO_LOOK_AT = 20


def json_records(file: TextIO) -> Iterator[Located]:
    head = file.read(8 * _CHUNK)
    # ijson refuses an empty file, which merely has no record.
    by_line = _is_jsonl(head) or (len(head) < _CHUNK and not head.strip("\ufeff \t\r\n"))
    file.seek(0)
    return _lines(file) if by_line else _document(file)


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
        elif text := line.strip("\ufeff \t\r\n"):
            record = parse(text)
            if isinstance(record, BadRecord) and not _run_together(text):
                yield f"line {number}", _broken(text, record, is_open=not line.endswith("\n"))
                continue
            # Bytes that aren't text, in a whole record, mean another encoding. This raises UnicodeError for them.
            text.encode()
            for one in _run_together(text) if isinstance(record, BadRecord) else [record]:
                yield f"line {number}", one


def _broken(line: str, error: BadRecord, *, is_open: bool) -> BadRecord:
    readable = line.encode(errors="ignore").decode()
    with suppress(ijson.JSONError):
        if is_open:
            # A parser that isn't closed takes the beginning of any valid value.
            parser = ijson.basic_parse_coro(ijson.sendable_list())
            parser.send(_strict(readable))
            with suppress(ijson.JSONError):
                parser.close()
            return Unfinished(str(error))
    return error if readable == line else BadRecord(f"{error}; it is cut inside a character, or needs --encoding")


def _run_together(line: str) -> list[object]:
    """The objects of a line on which one writer's record follows another's. None, unless all are whole."""
    records, decoder = [], json.JSONDecoder()
    with suppress(ValueError, RecursionError):
        while line.startswith("{"):
            record, end = decoder.raw_decode(line)
            records.append(record)
            line = line[end:].lstrip()
    return [] if line else records


def _document(file: TextIO) -> Iterator[Located]:
    """Each element of a top-level array is a record; so is any other top-level value."""
    builder, depth, in_array, start, offset = ijson.ObjectBuilder(), 0, False, 0, 0
    for line, read, events in _events(file):
        for event, value in events:
            if not depth:
                if event == "end_array" or (event == "start_array" and not in_array):
                    in_array = not in_array
                    continue
                builder, start, offset = ijson.ObjectBuilder(), line, read
            builder.event(event, value)
            depth += _STEPS.get(event, 0)
            if not depth:
                yield f"line {start}", builder.value
        if depth and read - offset > RECORD_CHARACTERS:
            raise BrokenFile(f"line {start}: {TOO_LONG}")


def _events(file: TextIO) -> Iterator[tuple[int, int, list[tuple[str, Any]]]]:
    """The parser gets a line at a time, or less, so that each event has its line and the characters read so far."""
    events = ijson.sendable_list()
    parser = ijson.basic_parse_coro(events, multiple_values=True, use_float=True)
    line, read, held, ended = 0, 0, "", True
    try:
        while more := file.readline(max(_CHUNK, len(held))):
            line, read, text, ended = line + ended, read + len(more), held + more, more.endswith("\n")
            end = len(text) if ended else _UP_TO_A_COMMA.match(text).end()  # type: ignore[union-attr]
            if len(held := text[end:]) > RECORD_CHARACTERS:
                raise BrokenFile(f"line {line}: {TOO_LONG}")
            parser.send(_strict(text[:end]))
            yield line, read, events
            events.clear()
        parser.send(_strict(held))
        parser.close()
    except ijson.JSONError as error:
        cause = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else str(error)
        raise BrokenFile(f"line {line}: not valid JSON: {cause.splitlines()[0].rstrip('.')}") from None
    yield line, read, events


def _strict(text: str) -> bytes:
    """Python writes NaN, half of an emoji and integers of any size, which ijson refuses or garbles."""
    data = text.lstrip("\ufeff").encode()
    if any(map(data.translate(_DIGITS_AS_ZEROS).__contains__, _DOUBTFUL)):
        data = _TOKEN.sub(_strict_token, data.decode()).encode()
    # An empty piece would tell the parser that the file has ended.
    return data or b" "


def _strict_token(match: re.Match[str]) -> str:
    token = match[0]
    if match[1]:
        return token if len(token) <= 20 and abs(int(token)) < 2**63 else f'"{token}"'
    if not token.startswith('"'):
        return "null"
    return json.dumps(valid_text(text)) if "\\ud" in token.lower() and isinstance(text := parse(token), str) else token


def decoded(value: Any) -> Any:
    """The object or list that a string holds as JSON, even twice over. Anything else stays as it is."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "[", '"'):
        inner = parse(value)
        if isinstance(inner, str):
            return decoded(inner)
        if isinstance(inner, dict | list):
            check_nesting(inner)
            return inner
    return value


def fields_of(value: object) -> Record:
    inner = decoded(value)
    return inner if isinstance(inner, dict) else {}


def first(fields: Record, *keys: str) -> Any:
    for key in keys:
        if key in fields and fields[key] not in (None, "", [], {}):
            return fields[key]
    return None
