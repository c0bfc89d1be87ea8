"""Measure the speed table. It needs the real corpora and an otherwise idle machine."""

import argparse
import json
from pathlib import Path

from memtrial.report.render import grid
from memtrial.schema.table import Table

HARNESS_ROUNDS = 2


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}" if value >= 1 else f"{value:#.2g}"


def spelt(ratio: float, *interval: float) -> str:
    values = [ratio, *interval] if ratio > 1 else [1 / ratio, *(1 / end for end in reversed(interval))]
    ends = f" ({' to '.join(map(number, values[1:]))})" if interval else ""
    return f"{number(values[0]) if interval else f'{values[0]:g}'}× {'the time' if ratio > 1 else 'as fast'}{ends}"


def ratio_cells(name: str, row: dict) -> list[str]:
    times = [number(row["ours_ms"]), number(row["theirs_ms"]), spelt(row["ratio"], *row["interval"])]
    verdict = "met" if row["ratio"] <= row["target"] else "missed"
    return [name, row["against"], *times, spelt(row["target"]), verdict]


def tables(found: dict) -> str:
    sizes = found["histories"]
    ratios = [
        ratio_cells(f"{row['what']}, {size['turns']:,} turns", row)
        for rows in zip(*(size["rows"] for size in sizes), strict=True)
        for size, row in zip(sizes, rows, strict=True)
    ]
    ratios += [ratio_cells(row["what"], row) for row in found["others"]]
    growth = [
        [f"{size['turns']:,}", *map(number, size["observe"].values()), f"{size['exact_top_ten']:.1%}"] for size in sizes
    ]
    commands = [
        [
            row["what"],
            number(row["seconds"]),
            f"{row['target']:g}",
            "met" if row["seconds"] <= row["target"] else "missed",
        ]
        for row in found["commands"]
    ]
    figures = [
        [row["what"], number(row["value"]), f"{row['target']:g}", "met" if row["value"] <= row["target"] else "missed"]
        for row in found.get("figures", ())
    ]
    shown = [
        Table(
            "",
            ["What", "Against", "Ours, ms", "Theirs, ms", "Ratio (95%)", "Target", "Verdict"],
            ratios,
            (),
            (0, 1, 4, 5, 6),
        ),
        Table(
            "",
            ["Turns", "observe, ms: window", "vector", "fusion", "vector's share of the exact top 10"],
            growth,
            (),
            (),
        ),
        Table("", ["Command", "Median, s", "Target", "Verdict"], commands, (), (0, 3)),
        Table("", ["In an agent", "Measured", "Target", "Verdict"], figures, (), (0, 3)),
    ]
    return "\n\n".join(grid(table) for table in shown if table.rows)


def main() -> None:
    from against_peers import embedding_speeds, strategy_speeds
    from hardship import hardship_figures
    from harness import harness_speeds
    from long_threads import long_thread_speeds
    from loops import long_dialogue_speeds, loop_speeds

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, nargs="+", default=[1_000, 10_000])
    parser.add_argument("--rounds", type=int, choices=range(2, 10), default=9)
    parser.add_argument("--harness", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--out", type=Path, default=Path("results/runs/speed.json"))
    parser.add_argument("--published", action="store_true", help="only ratios against a peer, and growth")
    options = parser.parse_args()
    harness = options.harness and not options.published
    ratios, commands = harness_speeds(HARNESS_ROUNDS) if harness else ([], [])
    thread_ratios, figures = long_thread_speeds(options.rounds, 5000 if options.harness else 500)
    ratios += [*thread_ratios, *long_dialogue_speeds(10_000 if options.harness else 400)]
    if not options.published:
        loop_ratios, loop_figures = loop_speeds(min(options.rounds, HARNESS_ROUNDS), corpora=harness)
        ratios, figures = ratios + loop_ratios, figures + loop_figures + hardship_figures(options.rounds)
    found = {
        "schema": 1,
        "others": embedding_speeds(options.rounds) + ratios,
        "commands": commands,
        "figures": figures,
        "histories": strategy_speeds(options.turns, options.rounds),
    }
    options.out.parent.mkdir(parents=True, exist_ok=True)
    options.out.write_text(json.dumps(found, indent=1) + "\n")
    print(tables(found))


if __name__ == "__main__":
    main()
