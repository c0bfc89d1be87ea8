"""Rewrite the docs' generated blocks from results/ and the code. With --check, fail if one is stale.

A block is `<!-- NAME ARGUMENTS -->`, its text, and `<!-- end -->`.
"""

import json
import re
import sys
from dataclasses import replace
from pathlib import Path

import api_reference
import msgspec
from published import AUDIT, BOARDS, OTHER_CHATS, RUNS, TYPICAL_HISTORY

from memtrial.replay.folder.files import read_summary
from memtrial.report.audit_words import CAUSES, change_title
from memtrial.report.lengths import length_table
from memtrial.report.listings import tables_of
from memtrial.report.render import grid, markdown
from memtrial.report.run_tables import before_after_tables
from memtrial.schema.audit import Change, Recommended
from memtrial.schema.row import Row
from memtrial.schema.summary import Summary
from memtrial.schema.table import Table, count, percent, signed, span
from memtrial.strategies.engine.registry import registered

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"(<!-- (?!end)([a-z-]+) ?([^\n]*?) -->\n).*?(<!-- end -->)", re.DOTALL)


def summary(name: str) -> dict:
    return json.loads((ROOT / "results" / f"{name}.json").read_bytes())


def measured(name: str) -> Summary:
    return read_summary(ROOT / "results" / f"{name}.json")


def headline(name: str) -> str:
    return grid(before_after_tables(measured(name))[0])


def command(name: str) -> str:
    return f"`memtrial {RUNS[name].command}`"


def before_after(name: str, *shown: str) -> str:
    """`shown` are the first words of the lines to keep."""
    table = before_after_tables(measured(name))[0]
    rows = [row for row in table.rows if row[0].startswith(shown or tuple("TICES"))]
    return f"{command(name)}\n\n{grid(replace(table, rows=rows))}"


def parameters() -> str:
    lines = []
    for table in tables_of({name: name for name in sorted(registered())}):
        name = table.title.partition(": ")[0]
        lines += [f"- **{name}**"] * bool(table.rows)
        lines += [f"  - `{row[0]}{f'={row[1]}' * bool(row[1])}`: {row[2]}" for row in table.rows]
    return "\n".join(lines)


def gate_trials() -> str:
    keys = ("trial", "figure", "runs", "failed", "too noisy")
    cells = [[*(str(trial[key]) for key in keys), trial["change"]] for trial in summary("gate-trials")["trials"]]
    return grid(
        Table("", ["Trial", "Check", "Runs", "Failed", "Too noisy", "Median change"], cells, text_columns=(0, 1))
    )


def derived_facts() -> str:
    found = summary("derived-facts")
    return (
        f"Of {found['derived']:,} derived facts, {percent(found['precision'])} match a true one, and they find "
        f"{percent(found['recall'])} of the {found['true']:,} true ones. On 200 dialogues they rank "
        f"{len(found['evidence_recall'])} strategies by recall with a Kendall's tau of {found['tau']:.2f}."
    )


def lengths() -> str:
    return markdown(length_table([measured(f"visits-{visits}") for visits in TYPICAL_HISTORY]), "")


def stale(row: Row) -> str:
    return (
        f"{row.stale_prompts * row.probes_with_replaced:.0f}/{row.probes_with_replaced}"
        if row.probes_with_replaced
        else "–"
    )


def chats() -> str:
    cells = []
    for corpus in OTHER_CHATS:
        before, window, after = measured(corpus).rows
        sizes = count(before.memory_tokens), signed(after.memory_tokens / before.memory_tokens - 1)
        cells.append([corpus, *sizes, percent(after.all_facts), stale(after), percent(window.all_facts)])
    return grid(Table("", ["Corpus", "History", "fusion sends", "With all facts", "Stale", "window: with all"], cells))


def board_rows() -> dict[str, list[Row]]:
    """By strategy, its row on each corpus. A rival's settings may differ between them."""
    columns = zip(*(measured(f"board-{corpus}").rows for corpus in BOARDS), strict=True)
    rows = {
        "fusion, no keywords" if "keywords" in own[0].name else own[0].name.partition(":")[0]: own for own in columns
    }
    return dict(sorted(rows.items(), key=lambda entry: -sum(row.evidence_recall for row in entry[1])))


def leaderboard() -> str:
    cells = [[name, *(percent(row.evidence_recall) for row in rows)] for name, rows in board_rows().items()]
    return grid(Table("", ["Recall", *(f"{corpus} at {budget:,}" for corpus, budget in BOARDS.items())], cells))


def boards() -> str:
    parts = []
    for number, corpus in enumerate(BOARDS):
        rows, found = {name: own[number] for name, own in board_rows().items()}, measured(f"board-{corpus}").corpus
        cells = [
            [
                name,
                percent(row.evidence_recall),
                "–".join(f"{100 * end:.0f}" for end in row.intervals["evidence_recall"]),
                stale(row),
                f"{row.usd_cached:.2f}",
            ]
            for name, row in sorted(rows.items(), key=lambda entry: -entry[1].evidence_recall)
        ]
        table = grid(Table("", ["Strategy", "Recall", "Interval", "Stale", "Bill"], cells))
        parts.append(f"**{corpus}**, {found.probes:,} probes: {command(f'board-{corpus}')}\n\n{table}")
    return "\n\n".join(parts)


def bill(name: str) -> str:
    """Input bills, as the replies are the same in every row."""
    cells = [
        [
            row.name,
            signed(row.usd_input_repaired_change),
            span(row.intervals.get("usd_input_repaired_change")),
            *map(percent, (row.repair_calls, row.break_even_calls, row.evidence_recall)),
        ]
        for row in measured(name).rows[1:]
    ]
    table = grid(Table("", ["Strategy", "Input bill", "95% interval", "Repairs", "Break-even", "Recall"], cells))
    return f"{command(name).partition(' --strategy')[0]} --strategy buffer --strategy …`\n\n{table}"


def speed() -> str:
    def spelt(ratio: float) -> str:
        return f"{ratio:,.0f}" if ratio >= 100 else f"{ratio:.2g}" if ratio < 10 else f"{ratio:.0f}"

    found = summary("speed")
    rows = [
        row | {"what": f"{row['what']}, {size['turns']:,} turns"} for size in found["histories"] for row in size["rows"]
    ]
    cells = [
        [row["what"], row["against"], spelt(row["ratio"]), "–".join(map(spelt, row["interval"]))]
        for row in [*rows, *found["others"]]
    ]
    return grid(Table("", ["What", "Against", "Ratio of times", "95% interval"], cells, text_columns=(0, 1)))


def agent_headline() -> str:
    rows = {row.name: row for row in measured("entire").rows}
    before, after = rows["buffer"], rows["compact"]
    lines = [
        [label, f"{before[name]:.2f}", f"{after[name]:.2f}", signed(after[change]), span(after.intervals[change])]
        for label, name in (
            ("Input bill for 1,000 calls, US$", "usd_input_cached"),
            ("· after repairs", "usd_input_repaired"),
            ("Whole bill after repairs, with replies", "usd_repaired"),
        )
        for change in [f"{name}_change"]
    ]
    shares = {"Calls with a repair": "repair_calls", "Recall": "evidence_recall", "· of lines": "line_recall"}
    lines += [[label, percent(before[name]), percent(after[name]), "", ""] for label, name in shares.items()]
    return grid(Table("", ["", "Whole history", "compact", "Change", "95% interval"], lines))


def cache_model() -> str:
    errors = (f"{signed(measured(name).recorded.cache_model_error)} on `{name}`" for name in ("entire", "swe"))
    return f"It is off by {' and by '.join(errors)}."


def audit() -> str:
    found = summary("audit")
    bill, chosen = found["input_usd"], msgspec.convert(found["recommended"], Recommended)
    causes = [[CAUSES[cause][0], percent(usd / bill)] for cause, usd in found["causes"].items() if usd]

    def figures(change: Change | Recommended) -> list[str]:
        saved = -change.usd
        break_even = (
            saved / (bill + found["output_usd"] - saved) if saved > 0 and change.repair_calls is not None else None
        )
        return [signed(change.usd / bill), percent(change.repair_calls), percent(break_even)]

    changes = [
        [change_title(change) + " ★" * (change.name in chosen.names), *figures(change)]
        for change in msgspec.convert(found["changes"], list[Change])
    ]
    columns = ["Change", "Input bill", "Repairs", "Break-even"]
    return "\n\n".join(
        [
            f"`memtrial {AUDIT}`: {found['calls']:,} calls, with sub-agents', and an input bill of US\\${bill:.2f}.",
            grid(Table("", ["Cause", "Share"], causes)),
            grid(Table("", columns, [*changes, ["★ The recommended set", *figures(chosen)]])),
        ]
    )


def provider_trials() -> str:
    found = summary("provider-trials")
    return (
        f"`scripts/provider_trials.py` checked the prompts of {found['histories']:,} generated histories. "
        f"{found['declared histories']:,} were made of every item and block type that the `openai`, `anthropic` and "
        "`botocore` packages declare, or of Gemini's parts, and were checked against those types and the "
        "[providers' rules](ship.md#providers-rules). "
        f"{found['converted histories']:,} went through LangChain's converters and mistral-common's validator. "
        f"{found['refused']:,} broke a rule and {found['over budget']:,} were over budget. No live provider was called."
    )


def ccusage() -> str:
    found = summary("ccusage")
    logs = found["input_tokens"]
    equal = sum(log["memtrial"] == log["ccusage"] for log in logs)
    agents = len({log["agent"] for log in logs})
    return f"With ccusage {found['ccusage']}, they are equal on {equal} of {len(logs)} logs, of {agents} agents."


def score_check() -> str:
    found = summary("score-check")
    return (
        f"- The model judged {found['judged']} prompts from four strategies as answerable, lacking or misleading. "
        f"The score agreed on {found['agreed']}.\n"
        f"- Given the prompt of `--label-facts` for {found['calls']} calls, it found {found['corpus_matched']} of the "
        f"corpus's {found['corpus_facts']} facts, by their turns, and {found['model_facts'] - found['model_matched']} "
        f"more. On {found['prompts']} prompts, its labels showed {found['found']} of the {found['losses']} losses, "
        f"with {found['false_alarms']} false alarms. The same kind of model wrote the corpus, which flatters both."
    )


BLOCKS = {
    "api": api_reference.reference,
    "parameters": parameters,
    "headline": headline,
    "before-after": before_after,
    "lengths": lengths,
    "chats": chats,
    "leaderboard": leaderboard,
    "boards": boards,
    "agent-headline": agent_headline,
    "bill": bill,
    "audit": audit,
    "speed": speed,
    "provider-trials": provider_trials,
    "score-check": score_check,
    "derived-facts": derived_facts,
    "cache-model": cache_model,
    "ccusage": ccusage,
    "gate-trials": gate_trials,
}


def main() -> None:
    stale = []
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]:
        text = page.read_text(encoding="utf-8")
        fresh = BLOCK.sub(lambda block: f"{block[1]}{BLOCKS[block[2]](*block[3].split())}\n{block[4]}", text)
        if fresh != text and "--check" in sys.argv:
            stale.append(page.name)
        elif fresh != text:
            page.write_text(fresh, encoding="utf-8")
    if stale:
        sys.exit(f"stale generated text in {', '.join(stale)}: run make docs")


if __name__ == "__main__":
    main()
