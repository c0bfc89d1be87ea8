"""`memtrial store`."""

from contextlib import AbstractContextManager, closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

import memtrial

if TYPE_CHECKING:
    from memtrial.strategies.stores.store import Store

app = typer.Typer(help="Examine, clean and measure long-term stores.", no_args_is_help=True)

Shards = Annotated[list[str], Argument(metavar="URL...", help="The store, or its shards in order.")]
Name = Annotated[str, Option(help="The store's table, collection or key prefix.")]


def _opened(urls: list[str], name: str) -> tuple[str, AbstractContextManager["Store"]]:
    from memtrial.strategies.stores.connection import shown

    return ", ".join(map(shown, urls)), memtrial.open_store(urls, name=name, create=False)


@app.command()
def doctor(
    urls: Shards,
    set_aside: Annotated[bool, Option("--set-aside", help="Move damaged records out of the way.")] = False,
    name: Name = "memtrial",
) -> None:
    """Check the connection, latency, counts and checksums. Exit with 1 if a record is damaged."""
    from memtrial.report.render import print_tables
    from memtrial.report.stores import doctor_table

    place, opening = _opened(urls, name)
    with opening as store:
        health = store.health(set_aside=set_aside)
    print_tables([doctor_table(place, health, set_aside)])
    raise typer.Exit(bool(health.damaged))


@app.command()
def usage(
    urls: Shards,
    depth: Annotated[int, Option(min=1, help="How many labels of a namespace to group by.")] = 1,
    plot: Annotated[Path, Option(help="Where to write the plot.")] = Path("store-usage.svg"),
    name: Name = "memtrial",
) -> None:
    """Print and plot items and bytes by namespace."""
    from memtrial.replay.folder.ownership import set_aside
    from memtrial.report import stores as views
    from memtrial.report.render import print_tables

    place, opening = _opened(urls, name)
    with opening as store:
        rows = views.usage(store.health(), depth)
    print_tables([views.usage_table(place, rows)])
    if rows:
        set_aside(plot.parent, [plot])
        views.write_usage_plot(rows, plot)
        typer.echo(f"Wrote {plot}")


@app.command()
def cleanup(
    urls: Shards,
    idle_days: Annotated[float, Option(min=0, help="Delete what was not used for this long; inf for never.")] = 30,
    max_bytes: Annotated[int | None, Option(min=0, help="Then delete the idlest until this much is left.")] = None,
    judge: Annotated[str | None, Option(help="A model, as for --reader, that may call an item worthless.")] = None,
    namespace: Annotated[list[str] | None, Option(help="Only under this label; repeat it to go deeper.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only list what would go.")] = False,
    all_items: Annotated[bool, Option("--all-items", help="Apply the limits to the application's items too.")] = False,
    name: Name = "memtrial",
) -> None:
    """Delete expired items, and memories that are idle, surplus or worthless."""
    from tempfile import TemporaryDirectory

    from memtrial.replay.folder.database import REPLIES, Database
    from memtrial.replay.models.services import Models
    from memtrial.report.render import print_tables
    from memtrial.report.stores import cleanup_table
    from memtrial.schema.settings import Settings

    with (
        _opened(urls, name)[1] as store,
        TemporaryDirectory() as scratch,
        closing(Database(Path(scratch), REPLIES, writable=True)) as replies,
    ):
        chat = Models(Settings.checked({"reader": judge or "none"}), replies).chat()

        def ask(prompt: str) -> str:
            try:
                return chat.complete(prompt, 8).text if chat else ""
            except RuntimeError as error:
                raise memtrial.MemtrialError(f"the judge failed, so nothing was deleted: {error}") from None

        limits: dict[str, Any] = {"idle_days": idle_days, "max_bytes": max_bytes, "all_items": all_items}
        doomed = store.cleanup(tuple(namespace or ()), judge=ask if chat else None, dry_run=dry_run, **limits)
    print_tables([cleanup_table(doomed, dry_run)])


@app.command()
def bench(
    urls: Annotated[list[str], Argument(metavar="URL...", help="The stores to compare.")],
    memories: Annotated[int, Option(min=100, help="How far to grow each.")] = 100_000,
    out: Annotated[Path | None, Option(help="Also write the figures here, as JSON.")] = None,
) -> None:
    """Measure latency, each feature's effect and growth, in scratch tables."""
    from memtrial.replay.folder.files import SCHEMA, write_json
    from memtrial.replay.folder.ownership import json_with, refuse_foreign
    from memtrial.replay.folder.provenance import machine
    from memtrial.report.render import print_tables
    from memtrial.running.progress import Bars
    from memtrial.running.store_benchmark import measure, table

    refuse_foreign([out] if out else [], json_with("machine", "backends"))
    schemes, figures = [url.partition("://")[0] for url in urls], {}
    with Bars(True).step("Measuring", len(urls)) as advance:
        for number, (scheme, url) in enumerate(zip(schemes, urls, strict=True), 1):
            figures[scheme if schemes.count(scheme) == 1 else f"{scheme} {number}"] = measure(url, memories)
            advance()
    print_tables([table(figures)])
    if out:
        out.parent.mkdir(parents=True, exist_ok=True)
        write_json(out, {"schema": SCHEMA, "machine": machine(), "backends": figures})
