"""A store's health, usage and clean-up, as tables and a plot."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from memtrial.schema.table import Table, count, milliseconds
from memtrial.strategies.errors import MemtrialError
from memtrial.strategies.stores.upkeep import Doomed, Health

_LISTED = 20
Usage = list[tuple[str, int, int]]


def doctor_table(place: str, health: Health, moved: bool) -> Table:
    rows = [
        ["Connection", "ok"],
        ["Median read, ms", milliseconds(health.read_ms)],
        ["Items", count(health.items.total())],
        ["Namespaces", count(len(health.items))],
        ["Bytes", count(health.bytes.total())],
        ["Expired, not yet cleaned up", count(health.expired)],
        ["Damaged", count(len(health.damaged))],
        ["Set aside", count(health.set_aside)],
    ]
    notes = [f"Damaged: {row_id}" for row_id in health.damaged[:_LISTED]]
    if health.damaged and not moved:
        notes.append("Nothing was changed. --set-aside moves damaged records out of the way, and deletes none.")
    return Table(place, ["Check", "Result"], rows, notes)


def usage(health: Health, depth: int) -> Usage:
    """Names with their items and bytes: the largest, and then all others as one."""
    items, sizes = Counter[tuple[str, ...]](), Counter[tuple[str, ...]]()
    for namespace, size in health.bytes.items():
        items[namespace[:depth]] += health.items[namespace]
        sizes[namespace[:depth]] += size
    rows = [(" / ".join(name), items[name], size) for name, size in sizes.most_common()]
    if len(rest := rows[_LISTED:]) > 1:
        rows[_LISTED:] = [(f"({len(rest):,} others)", sum(row[1] for row in rest), sum(row[2] for row in rest))]
    return rows


def usage_table(place: str, rows: Usage) -> Table:
    cells = [[name, count(items), count(size)] for name, items, size in rows]
    return Table(place, ["Namespace", "Items", "Bytes"], cells, [] if rows else ["The store is empty."])


def write_usage_plot(rows: Usage, path: Path) -> None:
    import seaborn as sns
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter, MaxNLocator

    from memtrial.report.figure import as_svg
    from memtrial.report.style import plot_style

    if path.suffix.lower() != ".svg":
        raise MemtrialError("--plot writes SVG: give a name that ends in .svg")
    with plot_style():
        figure = Figure(figsize=(9, 1.2 + 0.28 * len(rows)), layout="constrained")
        by_items, by_bytes = figure.subplots(1, 2, sharey=True)
        for axes, column, label in ((by_items, 1, "Items"), (by_bytes, 2, "Size, with earlier versions")):
            values, colour = [row[column] for row in rows], sns.color_palette("colorblind")[0]
            sns.barplot(x=values, y=list(range(len(rows))), orient="y", color=colour, ax=axes)
            axes.set(xlabel=label)
            axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        by_bytes.xaxis.set_major_formatter(EngFormatter("B"))
        names = [" ".join("".join(c if c.isprintable() else " " for c in row[0]).split()) for row in rows]
        by_items.set_yticks(range(len(rows)), [name if len(name) <= 40 else f"{name[:39]}…" for name in names])
        figure.suptitle("Usage by namespace")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(as_svg(figure), encoding="utf-8")


def cleanup_table(doomed: Sequence[Doomed], dry_run: bool) -> Table:
    rows = [[" / ".join(entry.namespace), entry.key, entry.reason, count(entry.bytes)] for entry in doomed]
    title = f"{'Would delete' if dry_run else 'Deleted'}: {len(doomed):,} ({sum(e.bytes for e in doomed):,} bytes)"
    return Table(title, ["Namespace", "Key", "Reason", "Bytes"], rows, text_columns=(0, 1, 2))
