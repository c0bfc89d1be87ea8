"""What a strategy returns. Packing renders the text, so a selection cannot misreport its source."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from memtrial.strategies.errors import SelectionError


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
class Stub:
    """A turn's place, held by a line that says what it was and how large. Its calls stay whole."""

    turn_id: str
    names: tuple[str, ...] | None = None
    """Words of the turn for the line to mention. By default, its first identifiers and paths."""
    passages: tuple[str, ...] = ()
    """Stretches of its text to keep word for word."""
    fetchable: bool = False
    """Whether the line gives the turn's id, by which the model can ask for its text."""


@dataclass(frozen=True, slots=True)
class Note:
    """Generated text, such as a model's summary."""

    text: str
    sources: Sequence[str] = ()
    """The ids of the turns that it came from. Naming a turn earns only the optimistic end of recall."""

    def __post_init__(self) -> None:
        if not isinstance(self.text, str):
            raise SelectionError(f"a note's text must be a string, not a {type(self.text).__name__}")
        object.__setattr__(self, "sources", (self.sources,) if isinstance(self.sources, str) else tuple(self.sources))


Selection = Whole | Excerpt | Stub | Note
"""One thing that `recall` offers for the prompt."""


class Recent(Iterator[Whole | Stub]):
    """`turns[start:]`, newest first. Packing takes an unbroken end of the history at once, not turn by turn."""

    def __init__(self, turns: Sequence[Whole], start: int = 0, stubs: Mapping[str, Stub] | None = None) -> None:
        self.stubs = stubs or {}
        """By turn id: those that stand in place of their turns."""
        self._turns = turns
        self._start = start
        self._end = len(turns)

    def __next__(self) -> Whole | Stub:
        if self._end <= self._start:
            raise StopIteration
        self._end -= 1
        whole = self._turns[self._end]
        return self.stubs.get(whole.turn_id, whole)

    def __len__(self) -> int:
        return max(0, self._end - self._start)

    @property
    def oldest(self) -> Whole:
        return self._turns[self._start]
