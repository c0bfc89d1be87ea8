"""Measure the speed table. It needs the real corpora and an otherwise idle machine."""

import argparse
import json
from pathlib import Path

from memtrial.output.markdown import grid
from memtrial.output.table import Table

HARNESS_ROUNDS = 3


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}" if value >= 1 else f"{value:#.2g}"


def verdict(row: dict) -> str:
    ratio, (low, high) = row["ratio"], row["interval"]
    if ratio < 1:
        return f"{number(1 / ratio)}× as fast ({number(1 / high)} to {number(1 / low)})"
    return f"{number(ratio)}× the time ({number(low)} to {number(high)})"


def tables(found: dict) -> str:
    sizes = found["histories"]
    by_strategy = zip(*(size["rows"] for size in sizes), strict=True)
    named = [
        (f"{row['what']}, {size['turns']:,} turns", row)
        for rows in by_strategy
        for size, row in zip(sizes, rows, strict=True)
    ]
    named += [(row["what"], row) for row in found["others"]]
    ratios = [
        [name, row["against"], number(row["ours_ms"]), number(row["theirs_ms"]), verdict(row)] for name, row in named
    ]
    growth = [
        [f"{size['turns']:,}", *map(number, size["observe"].values()), f"{size['exact_top_ten']:.1%}"] for size in sizes
    ]
    growth_columns = ["Turns", "window: observe, ms", "vector", "fusion", "vector's share of the exact top 10"]
    first = Table("", ["What", "Against", "Ours, ms", "Theirs, ms", "Ratio (95%)"], ratios, text_columns=(0, 1, 4))
    return f"{grid(first)}\n\n{grid(Table('', growth_columns, growth, text_columns=()))}"


def main() -> None:
    from against_peers import embedding_speeds, strategy_speeds
    from harness import harness_speeds

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, nargs="+", default=[1_000, 10_000, 100_000])
    parser.add_argument("--rounds", type=int, choices=range(2, 10), default=9)
    parser.add_argument("--harness", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--out", type=Path, default=Path("results/runs/speed.json"))
    options = parser.parse_args()
    found = {
        "schema": 1,
        "others": embedding_speeds(options.rounds) + (harness_speeds(HARNESS_ROUNDS) if options.harness else []),
        "histories": strategy_speeds(options.turns, options.rounds),
    }
    options.out.parent.mkdir(parents=True, exist_ok=True)
    options.out.write_text(json.dumps(found, indent=1) + "\n")
    print(tables(found))


if __name__ == "__main__":
    main()
