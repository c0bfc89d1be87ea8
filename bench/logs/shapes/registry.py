"""The shapes of a message, in the order in which they are tried. A chat message is what remains."""

from typing import Protocol

from memtrial.logs.shapes import gemini, llamaindex, pydantic_ai, responses, typed_parts
from memtrial.logs.shapes.blocks import Raw


class Shape(Protocol):
    def recognises(self, raw: Raw) -> bool: ...

    def rewrite(self, raw: Raw) -> list[Raw]: ...


SHAPES: tuple[Shape, ...] = (responses, pydantic_ai, gemini, typed_parts, llamaindex)


def shape_of(raw: Raw) -> Shape | None:
    return next((shape for shape in SHAPES if shape.recognises(raw)), None)
