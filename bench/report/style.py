"""One look for every plot, and one colour and marker for each strategy."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import cycle
from typing import Any

import matplotlib as mpl
import seaborn as sns

from memtrial.schema import defaults
from memtrial.schema.manifest import Arm

_COLOURS = sns.color_palette("colorblind").as_hex()
_FIXED = {
    "buffer": ("#222222", "s"),
    "window": (_COLOURS[1], "o"),
    "decay": (_COLOURS[5], "v"),
    "summary": (_COLOURS[2], "D"),
    "metadata": (_COLOURS[4], "^"),
    "vector": (_COLOURS[9], "P"),
    "fusion": (_COLOURS[0], "o"),
    "compact": (_COLOURS[3], "X"),
    **{name: ("#949494", marker) for name, marker in zip(defaults.CONTROLS, "X<>*", strict=True)},
}


def strategy_looks(specs: Sequence[str]) -> dict[str, tuple[str, str]]:
    """A colour and a marker for each."""
    taken = {_FIXED[spec][0] for spec in specs if spec in _FIXED}
    free = [_COLOURS[index] for index in (3, 6, 0, 1, 2, 4, 9, 5, 8) if _COLOURS[index] not in taken]
    spare = zip(cycle(free), cycle("hpd8Hs^vo<>"), strict=False)
    return {spec: _FIXED.get(spec) or next(spare) for spec in dict.fromkeys(specs)}


@dataclass(frozen=True)
class Look:
    colours: dict[str, str]
    markers: dict[str, str]

    @classmethod
    def of(cls, arms: Sequence[Arm]) -> "Look":
        """Keyed by both SPEC and name: the budgets of one strategy share its look."""
        by_spec = strategy_looks([arm.spec for arm in arms])
        looks = by_spec | {arm.name: by_spec[arm.spec] for arm in arms}
        return cls({key: look[0] for key, look in looks.items()}, {key: look[1] for key, look in looks.items()})


@contextmanager
def plot_style() -> Iterator[None]:
    # Text stays text in the SVG, so the browser's fonts draw it, Chinese included; and `$` starts no formula.
    own = {"svg.fonttype": "none", "svg.hashsalt": "memtrial", "text.parse_math": False, "grid.color": "#e6e6e6"}
    own["pdf.fonttype"] = 42  # Publishers refuse the default, Type 3.
    style: Any = {**sns.axes_style("whitegrid"), **sns.plotting_context("notebook", font_scale=0.85), **own}
    with mpl.rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", message="Glyph .* missing")
        warnings.filterwarnings("ignore", category=mpl.MatplotlibDeprecationWarning)  # seaborn's, not ours
        yield
