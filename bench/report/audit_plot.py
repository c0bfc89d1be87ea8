"""The shapes of one transcript's plot. A folder may hold thousands, too many to draw with matplotlib."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from markupsafe import Markup

from memtrial.schema.audit import MissCause, Transcript

_WIDTH, _HEIGHT = 800, 90
"""Of each of the two panels, as in audit.jinja."""
_MOST_BARS = 400


@dataclass(frozen=True)
class Panel:
    top: float
    outline: Markup
    """An SVG path, with y upwards from 0. It holds only numbers, so it needs no masking."""


@dataclass(frozen=True)
class Shapes:
    context: Panel
    cost: Panel
    misses: list[tuple[int, int, int, MissCause]]
    """Each one's index, x, y and cause."""
    compactions: list[int]


def shapes(transcript: Transcript) -> Shapes:
    step, cost = _WIDTH / len(transcript.usd), _panel(transcript.usd)
    misses = [
        (index, round((index + 0.5) * step), _y(transcript.usd[index], cost.top), cause)
        for index, cause in transcript.misses.items()
    ]
    return Shapes(_panel(transcript.context_tokens), cost, misses, [round(at * step) for at in transcript.compactions])


def _panel(values: Sequence[float]) -> Panel:
    """Where calls outnumber the bars, each bar shows its highest, so that no spike is lost."""
    size, top = math.ceil(len(values) / _MOST_BARS), max(values)
    bars = "".join(
        f"V{_y(max(values[at : at + size]), top)}H{round(min(at + size, len(values)) * _WIDTH / len(values))}"
        for at in range(0, len(values), size)
    )
    return Panel(top, Markup(f"M0 0{bars}V0Z"))


def _y(value: float, top: float) -> int:
    return -max(1, round(value / top * _HEIGHT)) if value > 0 else 0
