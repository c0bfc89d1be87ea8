"""The types that the providers' SDKs declare, read into one form that can make a value and check one.

Keys and types that begin with `MADE_UP` stand for those that no SDK has yet, and pass every check.
"""

from collections.abc import Iterable, Mapping
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Literal, NotRequired, Required, Union, get_args, get_origin

import botocore.session
from providers.generated import PIXEL, STREAM
from typing_extensions import get_type_hints, is_typeddict

MADE_UP = "x_"
PROSE = {
    *("text", "content", "output", "data", "stdout", "stderr", "code"),
    *("result", "thinking", "refusal", "input", "arguments", "context"),
}
_DEEPEST = 6


def prose(draw):
    start = int(draw.random() * (len(STREAM) - 90))
    words = STREAM[start : start + draw.choice([2, 5, 9, 30, 90])]
    return ". ".join(" ".join(words[n : n + 10]) for n in range(0, len(words), 10))


class Scalar:
    def __init__(self, kind):
        self.kind = kind

    def make(self, draw, key="", depth=0):
        if self.kind is str:
            if key.endswith("url"):
                return draw.choice([f"data:image/png;base64,{PIXEL}", f"https://example.com/{draw.getrandbits(40)}"])
            return prose(draw) if key in PROSE else f"k{draw.getrandbits(40)}"
        made = {bool: draw.random() < 0.5, int: 1, float: 0.5, bytes: b"\x89PNG", NoneType: None}
        return made[self.kind] if self.kind in made else {"query": prose(draw)}

    def takes(self, value):
        return isinstance(value, int | float if self.kind is float else self.kind)


class Constant:
    def __init__(self, values):
        self.values = values

    def make(self, draw, key="", depth=0):
        return draw.choice(self.values)

    def takes(self, value):
        return value in self.values


class ListOf:
    def __init__(self, item):
        self.item = item

    def make(self, draw, key="", depth=0):
        return [self.item.make(draw, key, depth + 1) for _ in range(draw.choice([1, 1, 2]) * (depth < _DEEPEST))]

    def takes(self, value):
        return isinstance(value, list) and all(is_made_up(item) or self.item.takes(item) for item in value)


class OneOf:
    def __init__(self, options):
        self.options = options

    def make(self, draw, key="", depth=0):
        return draw.choice(self.options).make(draw, key, depth)

    def takes(self, value):
        return any(option.takes(value) for option in self.options)


class Record:
    def __init__(self, fields, required):
        self.fields, self.required = fields, set(required)

    @property
    def kind(self):
        return self.fields["type"].make(_FIRST) if "type" in self.fields else None

    def make(self, draw, key="", depth=0, given=()):
        """With the fields that it must have, the `given` ones, and some of the others."""
        odds = 0.5 / (1 + depth)
        made = {
            name: shape.make(draw, name, depth + 1)
            for name, shape in self.fields.items()
            if name not in given and (name in self.required or draw.random() < odds)
        }
        made.update(given)
        return made

    def takes(self, value):
        return (
            isinstance(value, dict)
            and self.required <= value.keys()
            and all(k.startswith(MADE_UP) or (k in self.fields and self.fields[k].takes(v)) for k, v in value.items())
        )


class _First:
    @staticmethod
    def choice(options):
        return options[0]


_FIRST = _First()
_records = {}


def is_made_up(value):
    return isinstance(value, dict) and str(value.get("type") or next(iter(value), "")).startswith(MADE_UP)


def shape_of(hint):
    origin, inner = get_origin(hint), get_args(hint)
    if is_typeddict(hint):
        if hint not in _records:
            record = _records[hint] = Record({}, ())  # It may hold itself.
            for name, field in get_type_hints(hint, include_extras=True).items():
                record.fields[name] = shape_of(field)
                if get_origin(field) is Required:
                    record.required.add(name)
        return _records[hint]
    if origin in (Required, NotRequired, Annotated):
        return shape_of(inner[0])
    if origin is Literal:
        return Constant(inner)
    if origin in (Union, UnionType):
        # Anthropic's also take a reply's objects, and a path in place of base64.
        known = [one for one in inner if is_typeddict(one) or one in _SCALARS or _is_generic(one)]
        return OneOf([shape_of(one) for one in known])
    if origin is not None and issubclass(origin, Mapping):
        return Scalar(dict) if inner[1] is object else Constant([{}])
    if origin is not None and issubclass(origin, Iterable):
        return ListOf(shape_of(inner[0]))
    return Scalar(hint if hint in _SCALARS else object)


_SCALARS = (str, int, float, bool, object, NoneType)


def _is_generic(hint):
    origin = get_origin(hint)
    return origin is not None and getattr(origin, "__name__", "") not in ("IO", "PathLike")


def records_in(shape):
    """The records that a union, or a list of them, may hold."""
    if isinstance(shape, OneOf):
        return [record for option in shape.options for record in records_in(option)]
    return records_in(shape.item) if isinstance(shape, ListOf) else [shape] if isinstance(shape, Record) else []


@cache
def converse_model():
    return botocore.session.get_session().get_service_model("bedrock-runtime")


def converse_shape(shape):
    if shape.type_name == "list":
        return ListOf(converse_shape(shape.member))
    if shape.type_name != "structure":
        values = getattr(shape, "enum", None)
        return Constant(values) if values else Scalar(_CONVERSE_SCALARS[shape.type_name])
    if shape.is_document_type:
        return Scalar(object)
    fields = {name: converse_shape(member) for name, member in shape.members.items()}
    if shape.is_tagged_union:
        return OneOf([Record({name: field}, [name]) for name, field in fields.items()])
    return Record(fields, shape.required_members)


_CONVERSE_SCALARS = {"string": str, "blob": bytes, "boolean": bool, "integer": int}


def nodes(value):
    """Every dict in it."""
    waiting = [value]
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict):
            yield value
            waiting += reversed(value.values())
        elif isinstance(value, list):
            waiting += reversed(value)
