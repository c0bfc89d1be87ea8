"""The leaderboard's block in docs/results.md, from results/leaderboard.json."""

from memtrial.report.render import grid
from memtrial.schema.table import Table, count, percent

COLUMNS = [
    "Strategy",
    "Recall",
    "At best",
    "Memory tokens",
    "Cached bill, US$",
    "Ingestion tokens",
    "Ingestion, ms",
    "Call, ms",
]
OURS = ("fusion", "compact")
CONTESTED = (
    ("recall", "evidence_recall", max),
    ("cached bill", "usd_cached", min),
    ("ingestion tokens", "observe_tokens", min),
)
"""Times are left out: a few timed calls rank nothing."""


def block(found: dict) -> str:
    first = found["boards"][0]
    versions = ", ".join(f"{name} {version}" for name, version in found["versions"].items())
    setting = (
        f"`{found['command']}`, on {first['machine']['cores']} cores ({first['machine']['processor']}), with "
        f"{versions}. The embedder is {first['embedder']}, and the prices are {found['price']}'s."
    )
    return "\n\n".join([setting, *map(_board, found["boards"])])


def _board(board: dict) -> str:
    search = board["search"]
    sample = (
        f"A small seeded sample: {_dialogues(board['dialogues'])}, {board['probes']:,} probes and {board['timed']} "
        f"timed calls, at a budget of {board['budget']:,} tokens."
    )
    tried = ", ".join(f"`{spec}` {percent(recall)}" for spec, recall in search["recall"].items())
    return "\n\n".join(
        [
            f"### {board['corpus']}",
            sample,
            grid(Table("", COLUMNS, [_cells(row) for row in board["rows"]])),
            _losses(board["rows"]),
            f"Recall of the settings tried, on {_dialogues(search['dialogues'])} of `{search['corpus']}`: {tried}.",
            f"```sh\n{board['command']}\n```",
        ]
    )


def _dialogues(number: int) -> str:
    return "1 dialogue" if number == 1 else f"{number:,} dialogues"


def _cells(row: dict) -> list[str]:
    times = ["–" if row[name] is None else f"{row[name]:,.1f}" for name in ("observe_p50_ms", "memory_p50_ms")]
    return [
        row["strategy"],
        percent(row["evidence_recall"]),
        percent(row["evidence_recall_best"]),
        count(row["memory_tokens"]),
        f"{row['usd_cached']:.2f}",
        count(row["observe_tokens"]),
        *times,
    ]


def _losses(rows: list[dict]) -> str:
    """For each of ours, the rows that beat it. `buffer` has no budget, so it competes on the bill alone."""
    lines = ["Where we lose:", ""]
    for ours in (row for row in rows if row["strategy"] in OURS):
        losses = []
        for label, figure, best in CONTESTED:
            rivals = [row for row in rows if row["strategy"] not in OURS]
            if figure != "usd_cached":
                rivals = [row for row in rivals if row["strategy"] != "buffer"]
            ahead = [row for row in rivals if best(row[figure], ours[figure]) != ours[figure]]
            if ahead:
                names = ", ".join(f"`{row['strategy'].partition(':')[0]}`" for row in ahead)
                losses.append(f"on {label} to {names}")
        lines.append(f"- `{ours['strategy']}`: {'; '.join(losses) or 'on none of recall, bill and ingestion tokens'}.")
    return "\n".join(lines)
