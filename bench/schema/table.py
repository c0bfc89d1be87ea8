"""A table as plain text cells, and the spelling of figures. Each medium escapes the cells in its own way."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

ABSENT = "–"


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()
    text_columns: Sequence[int] = (0,)
    """Aligned left; the others hold figures."""

    def without(self, *columns: str | int) -> Self:
        """The table less these columns, given by name or position."""
        kept = [
            index
            for index, name in enumerate(self.columns)
            if {index, name, name.replace("\n", " ")}.isdisjoint(columns)
        ]
        return replace(
            self,
            columns=[self.columns[index] for index in kept],
            rows=[[row[index] for index in kept] for row in self.rows],
            text_columns=[kept.index(index) for index in self.text_columns if index in kept],
        )


def count(value: float | None) -> str:
    return ABSENT if value is None else f"{value:,.0f}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def dollars(value: float | None) -> str:
    return ABSENT if value is None else f"{value:,.3f}"


def percent(value: float | None) -> str:
    return ABSENT if value is None else f"{value:.1%}"


def milliseconds(value: float | None) -> str:
    return ABSENT if value is None else f"{value:,.{2 if value < 1 else 1 if value < 100 else 0}f}"


def signed(value: float | None, unit: str = "%", digits: int = 1) -> str:
    """A share's change, in per cent or points."""
    return ABSENT if value is None else f"{value * 100:+z,.{digits}f}{unit}".replace("-", "−")


def span(interval: Sequence[float] | None) -> str:
    return ABSENT if interval is None else f"{signed(interval[0], '')} to {signed(interval[1], '')}"
