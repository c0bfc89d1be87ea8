"""Progress bars, on standard error."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from time import monotonic

from rich.console import Console, RenderableType
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.text import Text


class _Bar(Progress):
    note = ""

    def get_renderables(self) -> Iterable[RenderableType]:
        yield from super().get_renderables()
        if self.note:
            yield Text(self.note)


class Bars:
    def __init__(self, shown: bool, *, ticking: bool = False) -> None:
        """`ticking` redraws from a thread, which would take the interpreter from a timed request."""
        self._shown = shown
        self._ticking = ticking
        self._bar: _Bar | None = None

    def say(self, text: str) -> None:
        """A line that stays."""
        if self._shown:
            print(text, file=sys.stderr, flush=True)

    def note(self, text: str) -> None:
        """The line under the running step's bar."""
        if self._bar:
            self._bar.note = text
            self._bar.refresh()

    @contextmanager
    def step(self, title: str, total: int | None = None) -> Iterator[Callable[..., None]]:
        """Yields the function that advances the bar: by one or, without a total, by a share of the whole."""
        columns = (TextColumn("{task.description:<20}"), BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
        bar = self._bar = _Bar(
            *columns,
            console=Console(stderr=True),
            auto_refresh=self._ticking,
            refresh_per_second=1,
            disable=not self._shown,
        )
        task, drawn = bar.add_task(title, total=total or 1), monotonic()

        def advance(amount: float = 1) -> None:
            nonlocal drawn
            bar.advance(task, amount)
            if monotonic() - drawn > 0.1:
                bar.refresh()
                drawn = monotonic()

        if not self._shown or total == 0:
            yield advance
            return
        with bar:
            yield advance
            bar.update(task, completed=total or 1)
