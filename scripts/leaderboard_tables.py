"""The leaderboard's block in docs/results.md, from results/leaderboard.json."""

from memtrial.report.render import grid
from memtrial.schema.table import Table, count, percent, signed, span

COLUMNS = ["Strategy", "Recall", "95% interval", "Lead over the next, points", "Memory tokens", "Cached bill, US$"]


def block(found: dict) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in found["versions"].items())
    setting = f"`python scripts/leaderboard.py`, with {versions}, at the prices of {found['price']}."
    return "\n\n".join([setting, *map(_board, found["boards"])])


def _board(board: dict) -> str:
    sample = f"{board['dialogues']:,} dialogues and {board['probes']:,} requests, at {board['budget']:,} tokens"
    table = grid(Table("", [*COLUMNS, "Ingestion tokens"], [_cells(row) for row in board["rows"]]))
    return f"**{board['corpus']}**: {sample}. `{board['command']}`\n\n{table}"


def _cells(row: dict) -> list[str]:
    lead = row["lead"]
    return [
        row["strategy"],
        percent(row["evidence_recall"]),
        " to ".join(map(percent, row["interval"])),
        f"{signed(lead['value'], '')} ({span(lead['interval'])})" if lead else "",
        count(row["memory_tokens"]),
        f"{row['usd_cached']:.2f}",
        count(row["observe_tokens"]),
    ]
