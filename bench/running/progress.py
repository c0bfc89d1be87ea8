"""Progress bars, on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn


class Bars:
    def __init__(self, shown: bool) -> None:
        self._shown = shown

    @contextmanager
    def step(self, title: str, total: int | None = None) -> Iterator[Callable[..., None]]:
        """Yields the function that advances the bar: by one or, without a total, by a share of the whole."""
        columns = (TextColumn("{task.description:<20}"), BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
        # No refresh thread: it would take the interpreter from a timed request.
        bar = Progress(*columns, console=Console(stderr=True), auto_refresh=False, disable=not self._shown)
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
