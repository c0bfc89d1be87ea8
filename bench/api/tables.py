"""A table of a run, as Python hands it out."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from memtrial.report.bill_tables import bill_tables
from memtrial.report.endpoint_tables import answer_tables, cost_tables, load_tables
from memtrial.report.kinds import kind_tables
from memtrial.report.latex import latex
from memtrial.report.render import html, markdown
from memtrial.report.run_tables import before_after_tables, strategies_table
from memtrial.schema import table as plain
from memtrial.schema.summary import Summary
from memtrial.strategies.errors import MemtrialError

_TABLES: dict[str, Callable[[Summary], list[plain.Table]]] = {
    "strategies": lambda summary: [strategies_table(summary)],
    "bill": lambda summary: bill_tables(summary) or cost_tables(summary),
    "repairs": lambda summary: bill_tables(summary)[1:],
    "before_after": before_after_tables,
    "load": load_tables,
    "answers": answer_tables,
    "kinds": lambda summary: kind_tables([summary]),
}


@dataclass(frozen=True, repr=False)
class Table(plain.Table):
    """One of the report's tables, with every cell as text. It shows itself in a notebook."""

    def only(self, *columns: str) -> "Table":
        """The first column and these, by the names in the header, for a table that is too wide for a paper.

        A name that several columns have, such as "Change", means those of the figures that you chose.
        """
        names = [" ".join(name.split()) for name in self.columns]
        if unknown := [name for name in columns if name not in names]:
            raise MemtrialError(f"the table has no column {unknown[0]!r}: choose from {', '.join(names[1:])}")
        headers, kept = list(self.columns), {0}
        for name in columns:
            same = [index for index, own in enumerate(names) if own == name]
            figures = {index: _figure_before(names, index) for index in same} if len(same) > 1 else {}
            of_chosen = [index for index, figure in figures.items() if figure in columns]
            kept.update(of_chosen or same)
            if not of_chosen:
                for index, figure in figures.items():
                    headers[index] = f"{figure}:\n{name}"
        return replace(self, columns=headers).without(*set(range(len(names))) - kept)

    def to_latex(self, *, notes: bool = True, caption: str | None = None, label: str | None = None) -> str:
        """A `table` environment for the booktabs package, with every cell escaped, and the notes under it.

        `caption` is plain text that replaces the title. `label` is the key to refer to it by, such as `tab:bill`.
        The notes leave out advice on command-line options, and `notes=False` leaves them all out.
        """
        title = self.title if caption is None else caption
        return latex(replace(self, title=title, notes=self.notes if notes else ()), label)

    def __repr__(self) -> str:
        return markdown(self, "")

    def _repr_html_(self) -> str:
        return html("tables.jinja", tables=[self])


def _figure_before(names: list[str], index: int) -> str:
    """The figure that a change or an interval is of."""
    figures = (name for name in reversed(names[:index]) if not name.lower().endswith(("change", "interval")))
    return next(figures, "")


def table_of(summary: Summary, name: str) -> Table:
    if name not in _TABLES:
        raise MemtrialError(f"no table {name!r}: choose from {', '.join(_TABLES)}")
    if not (found := _TABLES[name](summary)):
        raise MemtrialError(f"this run did not measure what the table {name!r} shows")
    return Table(**vars(found[0]))
