"""Records in JSON and in Python's literals, each with its place in the text. Nothing is evaluated."""

import json
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

Span = tuple[int, int]
MORE = "+{} more"
"""In place of the records that are left out. It is in most prompts that hold a result, so it is short."""
_DEEPEST = 100
_CLOSERS = {"[": "]", "{": "}", "(": ")"}
_VALUE = re.compile(
    r"""\s*+(?:
        (?P<string>[bu]?(?:"(?:[^"\\\n]++|\\.)*+"|'(?:[^'\\\n]++|\\.)*+'))
      | (?P<opener>[\[{]|(?:[A-Za-z_][\w.]*+)?\()
      | (?P<atom>[-+]?(?:\d++(?:\.\d*+)?(?:[eE][-+]?\d++)?|Infinity|inf)|[Tt]rue|[Ff]alse|NaN|nan|<[^<>\n]++>
          | datetime\.timezone\.utc)
      | (?P<nothing>null|None)
    )""",
    re.VERBOSE,
)
_KEYWORD = re.compile(r"\s*+([^\W\d]\w*+)=")
_MARK = re.compile(r"\s*+([,:\]})]?)")
_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|.)")
_SMALL_FIELD = 80  # characters, with its key
_SMALL_FIELDS = 12
"""A wrapper with more than these is data in its own right, and an excerpt may leave them out."""


@dataclass(frozen=True, slots=True)
class Piece:
    start: int
    end: int
    values: tuple[str, ...] | None = None
    """Set if it is a record."""
    always: bool = False
    """A wrapper's small field, which every excerpt keeps."""


@dataclass(frozen=True, slots=True)
class Listing:
    """The text before its first item and after its last, such as a header or a bracket, is always kept."""

    start: int
    end: int
    items: Sequence["Piece | Listing"]
    separator: str
    marker: str
    """An item that is valid in this form, with `MORE` in it."""

    def pieces(self) -> Iterator[Piece]:
        for item in self.items:
            if isinstance(item, Listing):
                yield from item.pieces()
            elif not item.always:
                yield item


def listing_of(text: str, start: int, records: Sequence[Piece], marker: str = MORE) -> Listing:
    """For records that take whole lines, and end the listing."""
    separator = text[records[0].end : records[1].start] if len(records) > 1 else "\n"
    return Listing(start, records[-1].end, records, separator, marker)


@dataclass(slots=True)
class Node:
    start: int
    """Of its key, if it has one."""
    end: int
    opener: str = ""
    """A bracket, with the name before it in `Hotel(name='Elm')`. Empty for a scalar."""
    children: tuple["Node", ...] = ()
    scalar: str = ""
    key: str | None = None

    @property
    def size(self) -> int:
        return self.end - self.start

    @property
    def has_fields(self) -> bool:
        return bool(self.children) and self.children[-1].key is not None

    @property
    def is_sequence(self) -> bool:
        return bool(self.children) and self.opener in _CLOSERS and not self.has_fields

    def values(self) -> Iterator[str]:
        waiting = [self]
        while waiting:
            node = waiting.pop()
            waiting += reversed(node.children)
            if node.scalar:
                yield node.scalar


class _Malformed(Exception):
    pass


def parse_literal(text: str, start: int, end: int) -> Node | None:
    """The bracketed value that begins at `start`. It may stop short of `end`."""
    try:
        node = _value(text, start, end, 0)
    except (_Malformed, RecursionError):
        return None
    return node if node.opener else None


def _value(text: str, position: int, end: int, depth: int) -> Node:
    match = _VALUE.match(text, position, end)
    if match is None or match.lastgroup is None or depth > _DEEPEST:
        raise _Malformed
    kind = match.lastgroup
    token, start, position = match[kind], match.start(kind), match.end()
    if kind == "string":
        return Node(start, position, scalar=_unquoted(token))
    if kind != "opener":
        return Node(start, position, scalar=token if kind == "atom" else "")
    closer, children = _CLOSERS[token[-1]], []
    mark, after = _mark(text, position, end)
    while mark != closer:
        children.append(_item(text, position, end, closer, depth + 1))
        mark, after = _mark(text, children[-1].end, end)
        if mark == ",":
            position = after
            mark, after = _mark(text, position, end)
        elif mark != closer:
            raise _Malformed
    return Node(start, after, token, tuple(children))


def _item(text: str, position: int, end: int, closer: str, depth: int) -> Node:
    if closer == ")" and (keyword := _KEYWORD.match(text, position, end)):
        node = _value(text, keyword.end(), end, depth)
        node.start, node.key = keyword.start(1), keyword[1]
        return node
    first = _value(text, position, end, depth)
    if closer == "}":
        mark, after = _mark(text, first.end, end)
        if mark == ":":
            node = _value(text, after, end, depth)
            node.start, node.key = first.start, first.scalar
            return node
    return first


def _mark(text: str, position: int, end: int) -> tuple[str, int]:
    match = _MARK.match(text, position, end)
    return (match[1], match.end()) if match else ("", position)


def _unquoted(token: str) -> str:
    token = token.lstrip("bu")
    if "\\" not in token:
        return token[1:-1]
    try:
        return str(json.loads(token))
    except ValueError:
        return _ESCAPE.sub(_unescaped, token[1:-1])


def _unescaped(match: re.Match[str]) -> str:
    code = match[1]
    if len(code) > 1:
        return chr(min(int(code[1:], 16), sys.maxunicode))
    return {"n": "\n", "r": "\r", "t": "\t"}.get(code, code)


def literal_listing(text: str, root: Node) -> Listing:
    """Its records or, if they are the lesser part of an object, that object's fields."""
    if root.is_sequence or _is_keyed_by_id(root):
        return _records(text, root)
    for holds_records in (_holds_structures, _is_long_sequence):
        if wrapper := _wrapper(text, root, holds_records):
            listed = sum(piece.end - piece.start for piece in wrapper.pieces() if piece.values is not None)
            if listed * 2 >= root.size or _is_mere_wrapper(wrapper):
                return wrapper
    return _container(text, root, [Piece(field.start, field.end) for field in root.children])


def literal_lines(text: str, lines: Sequence[Span]) -> Listing | None:
    """JSON Lines, or a repr on each line."""
    records = []
    for start, end in lines:
        node = parse_literal(text, start, end)
        if node is None or node.end != end or not is_data(node):
            return None
        records.append(Piece(start, end, tuple(node.values())))
    return listing_of(text, lines[0][0], records, f'"{MORE}"')


def is_data(node: Node) -> bool:
    """`Hotel(name='Elm')` is a repr, where `book(name='Elm')` is source code."""
    return bool(node.children) and (len(node.opener) == 1 or (node.opener[0].isupper() and node.has_fields))


def _is_mere_wrapper(wrapper: Listing) -> bool:
    """It holds several records, and beside them only small fields."""
    pieces = list(wrapper.pieces())
    return len(pieces) > 1 and all(piece.values is not None for piece in pieces)


def _is_keyed_by_id(node: Node) -> bool:
    if len(node.children) < 2 or node.opener != "{" or not all(child.has_fields for child in node.children):
        return False
    first = {field.key for field in node.children[0].children}
    return all(
        2 * sum(field.key in first for field in child.children) >= max(len(first), len(child.children))
        for child in node.children
    )


def _holds_structures(node: Node) -> bool:
    return _is_keyed_by_id(node) or (node.is_sequence and any(child.children for child in node.children))


def _is_long_sequence(node: Node) -> bool:
    return node.is_sequence and node.size > _SMALL_FIELD


def _wrapper(text: str, node: Node, holds_records: Callable[[Node], bool]) -> Listing | None:
    """None if there are no records anywhere below."""
    if holds_records(node):
        # A list of one, such as a page or a batch, may be one more wrapper.
        only = _wrapper(text, node.children[0], holds_records) if len(node.children) == 1 else None
        return _container(text, node, [only]) if only and _is_mere_wrapper(only) else _records(text, node)
    if not node.has_fields:
        return None
    inner = [_wrapper(text, field, holds_records) for field in node.children]
    if not any(inner):
        return None
    few = sum(field.size <= _SMALL_FIELD for field in node.children) <= _SMALL_FIELDS
    items = [
        listing or Piece(field.start, field.end, always=few and field.size <= _SMALL_FIELD)
        for field, listing in zip(node.children, inner, strict=True)
    ]
    return _container(text, node, items)


def _records(text: str, node: Node) -> Listing:
    records = []
    for child in node.children:
        own_id = [child.key] if child.key else []
        records.append(Piece(child.start, child.end, (*own_id, *child.values())))
    return _container(text, node, records)


def _container(text: str, node: Node, items: Sequence[Piece | Listing]) -> Listing:
    separator = text[items[0].end : items[1].start] if len(items) > 1 else ", "
    marker = f'"{MORE}"'
    if node.has_fields:
        marker = f'"…": {marker}' if node.opener == "{" else f"_={marker}"
    return Listing(node.start, node.end, items, separator, marker)
