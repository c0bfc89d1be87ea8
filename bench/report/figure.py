"""A finished plot: in a page, in a notebook or in a file."""

import io
import warnings
from dataclasses import dataclass
from pathlib import Path

from matplotlib.figure import Figure

from memtrial.report.style import plot_style
from memtrial.strategies.errors import MemtrialError

_UNDATED: dict[str, dict[str, None]] = {
    "pdf": {"CreationDate": None},
    "png": {},
    "svg": {"Date": None, "Creator": None, "Format": None, "Type": None},
}


def as_svg(figure: Figure) -> str:
    text = io.StringIO()
    with plot_style():
        figure.savefig(text, format="svg", metadata=_UNDATED["svg"])
    return text.getvalue()[text.getvalue().index("<svg") :]


@dataclass(frozen=True, repr=False)
class Plot:
    """One of the report's plots. It shows itself in a notebook."""

    heading: str
    caption: str
    figure: Figure
    """The matplotlib figure. What you change in it is shown and saved."""

    @property
    def svg(self) -> str:
        """The plot as an `<svg>` element, whose text is drawn by the viewer's fonts."""
        return as_svg(self.figure)

    def save(self, path: str | Path, *, dpi: int = 300) -> Path:
        """Write a PDF, PNG or SVG file, by the path's ending, and return the path."""
        path = Path(path)
        if (kind := path.suffix[1:].lower()) not in _UNDATED:
            raise MemtrialError(f"cannot tell the format of {path}: end it with .pdf, .png or .svg")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with plot_style():
                if kind != "svg":
                    # Here matplotlib draws the text, so a letter that its font lacks is lost.
                    warnings.filterwarnings("default", message="Glyph .* missing")
                self.figure.savefig(path, format=kind, dpi=dpi, metadata=_UNDATED[kind])
        except OSError as error:
            raise MemtrialError(f"cannot write {path}: {error.strerror}") from None
        return path

    def _repr_svg_(self) -> str:
        return self.svg
