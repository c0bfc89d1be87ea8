"""What a strategy returns. Packing renders the text, so a selection cannot misreport its source."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Whole:
    """A whole turn."""

    turn_id: str


@dataclass(frozen=True, slots=True)
class Excerpt:
    """Some of `pieces(turn.text)`: whole sentences, lines or JSON records."""

    turn_id: str
    parts: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Note:
    """Generated text, such as a model's summary."""

    text: str


Selection = Whole | Excerpt | Note
