"""Rewrite the docs' generated blocks from results/ and the code. With --check, fail if one is stale.

A block is `<!-- NAME ARGUMENTS -->`, its text, and `<!-- end -->`.
"""

import json
import re
import runpy
import sys
from dataclasses import replace
from pathlib import Path

import api_reference
import leaderboard_tables
import msgspec
from publish import AUDIT, CHATS, RUNS, TYPICAL_HISTORY

from memtrial.replay.folder.files import read_summary
from memtrial.replay.peers import OUTSIDE_PEERS, PEERS
from memtrial.report.audit_words import CAUSES, change_title
from memtrial.report.bill_tables import bill_tables
from memtrial.report.lengths import length_table
from memtrial.report.listings import tables_of
from memtrial.report.render import escape, grid, markdown
from memtrial.report.run_tables import before_after_tables
from memtrial.running import store_benchmark as benchmark
from memtrial.schema.agent_settings import advice
from memtrial.schema.audit import Change, Recommended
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


def before_after(name: str) -> str:
    tables = (markdown(replace(table, notes=()), "") for table in before_after_tables(measured(name)))
    return "\n\n".join([f"`memtrial {RUNS[name]}`", *tables])


def parameters(group: str = "") -> str:
    sections = []
    groups = {"": {name: name for name in sorted(registered())}, "peers": PEERS, "outside": OUTSIDE_PEERS}
    for table in tables_of(groups[group]):
        name, _, about = table.title.partition(": ")
        lines = [f"| `{row[0]}` | {escape(row[1])} | {row[2]} |" for row in table.rows]
        listed = "\n".join(["| Parameter | Default | Meaning |", "|---|---|---|", *lines]) if lines else ""
        sections.append(f"### {name}\n\n{about}\n\n{listed}".strip())
    return "\n\n".join(sections)


def gate_trials() -> str:
    keys = ("trial", "figure", "runs", "failed", "too noisy")
    cells = [[*(str(trial[key]) for key in keys), trial["change"]] for trial in summary("gate-trials")["trials"]]
    return grid(
        Table("", ["Trial", "Check", "Runs", "Failed", "Too noisy", "Median change"], cells, text_columns=(0, 1))
    )


def derived_facts() -> str:
    found = summary("derived-facts")
    recalls = found["evidence_recall"]
    sides = [
        [label, *(percent(pair[side]) for pair in recalls.values())] for side, label in enumerate(["True", "Derived"])
    ]
    return (
        f"Of {found['derived']:,} derived facts, {percent(found['precision'])} match a true one, and they find "
        f"{percent(found['recall'])} of the {found['true']:,} true ones. They rank the strategies by recall with a "
        f"Kendall's tau of {found['tau']:.2f}:\n\n{grid(Table('', ['Facts', *recalls], sides))}"
    )


def large_log() -> str:
    cells = [[count(value) for value in run.values()] for run in summary("large-log")["runs"]]
    return grid(Table("", ["Log, MB", "Probes", "Seconds", "Peak memory, MB"], cells, text_columns=()))


def large_transcripts() -> str:
    cells = [[count(value) for value in run.values()] for run in summary("large-transcripts")["runs"]]
    return grid(Table("", ["Transcripts, MB", "Calls", "Seconds", "Peak memory, MB"], cells, text_columns=()))


def large_request_log() -> str:
    columns = {"megabytes": "Log, MB", "dialogues": "Conversations", "seconds": "Seconds", "peak_mb": "Peak memory, MB"}
    cells = [[count(run[figure]) for figure in columns] for run in summary("large-request-log")["runs"]]
    return grid(Table("", list(columns.values()), cells, text_columns=()))


def warm_ttft() -> str:
    found = summary("warm-ttft")
    columns = ["Strategy", "Calls", "p50, ms", "p95, ms", "Mean, ms", "Cached share", "Rewrites", "Their p95, ms"]
    cells = [
        [spec, *((percent if figure == "cached share" else count)(value) for figure, value in row.items())]
        for spec, row in found["rows"].items()
    ]
    return f"`python scripts/warm_ttft.py --runs {found['runs']}`\n\n{grid(Table('', columns, cells))}"


def lengths() -> str:
    return markdown(length_table([measured(f"visits-{visits}") for visits in TYPICAL_HISTORY]), "")


def chats() -> str:
    cells = []
    for name, corpus in {"visits-1": "sgd", "support": "support", **CHATS, "tau2": "tau2"}.items():
        found = {row.name: row for row in measured(name).rows}
        before, after = found["buffer"], found["fusion"]
        stale = f"{(after.stale_prompts or 0) * after.probes_with_replaced:.0f} of {after.probes_with_replaced}"
        recall = map(percent, (after.evidence_recall, after.all_facts))
        sizes = count(before.memory_tokens), signed(after.memory_tokens / before.memory_tokens - 1)
        cells.append(
            [
                f"`{corpus}`",
                *sizes,
                *recall,
                stale if after.probes_with_replaced else "–",
                percent(found["window"].evidence_recall),
            ]
        )
    columns = ["Corpus", "History", "fusion: sent", "Recall", "All facts", "Stale", "window: recall"]
    return grid(Table("", columns, cells))


def with_command(make):
    def block(name: str) -> str:
        return "\n\n".join([f"`memtrial {RUNS[name]}`", *(markdown(table, "") for table in make(measured(name)))])

    return block


def clock() -> str:
    found = summary("clock")
    lines = [["Median TTFT against a mock with a known delay, ms", found["mock_ms"], found["mock_delay_ms"]]]
    lines += [
        [
            f"Cold median TTFT against guidellm's, at {found['prompt_tokens']} prompt tokens, ms",
            found["ours_ms"],
            found["guidellm_ms"],
        ]
    ]
    cells = [[label, f"{ours:,.1f}", f"{theirs:,.1f}", signed(ours / theirs - 1)] for label, ours, theirs in lines]
    rounds = found["ratio_by_round"]
    spread = f"{signed(min(rounds) - 1)} to {signed(max(rounds) - 1)}"
    table = grid(Table("", ["Check", "Ours", "Theirs", "Difference"], cells))
    return f"{table}\n\nIn {len(rounds)} alternating rounds, the difference from guidellm ran from {spread}."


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
    cells = [
        [label, count(own["calls"]), signed(own["anchored"]), signed(own["alone"])]
        for label, own in summary("cache-model")["logs"].items()
    ]
    return grid(Table("", ["Log", "Calls", "With the record", "By the cache model alone"], cells))


def audit() -> str:
    found = summary("audit")
    bill, chosen = found["input_usd"], msgspec.convert(found["recommended"], Recommended)
    causes = [[CAUSES[cause][0], f"{usd:.2f}", percent(usd / bill)] for cause, usd in found["causes"].items()]

    def figures(change: Change | Recommended) -> list[str]:
        return [signed(change.usd / bill), percent(change.recall), percent(change.repair_calls)]

    changes = [
        [
            change_title(change) + " ★" * (change.name in chosen.names),
            *figures(change),
            "yes" if advice(found["agents"][0], change).possible else "no",
        ]
        for change in msgspec.convert(found["changes"], list[Change])
    ]
    columns = ["Change", "Input bill", "Recall", "Calls with a repair", "Claude Code can do it"]
    return "\n\n".join(
        [
            f"`memtrial {AUDIT}`: {found['calls']:,} calls.",
            grid(Table("", ["Cause", "US$", "Share"], [*causes, ["The input bill", f"{bill:.2f}", ""]])),
            grid(Table("", columns, [*changes, ["★ The recommended set", *figures(chosen), "yes"]])),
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


def lru_cache() -> str:
    cells = [
        [
            f"{run['repeat_rate']:.0%}",
            *(f"{run[figure]:,}" for figure in ("probes", "repeats", "hits", "hits_after_a_write")),
            *(f"{run[side] / run['probes']:.2f}" for side in ("off_cpu_ms", "on_cpu_ms")),
            signed(run["on_cpu_ms"] / run["off_cpu_ms"] - 1),
        ]
        for run in summary("lru-cache")["runs"]
    ]
    columns = ["Repeat rate", "Probes", "Repeats", "Hits", "Hits after a write", "No cache, ms", "Cache, ms", "Change"]
    return f"`python scripts/lru_cache.py`\n\n{grid(Table('', columns, cells))}"


BLOCKS = {
    "api": api_reference.reference,
    "audit": audit,
    "cache-model": cache_model,
    "agent-headline": agent_headline,
    "provider-trials": provider_trials,
    "score-check": score_check,
    "lengths": lengths,
    "chats": chats,
    "speed": lambda: runpy.run_path(str(ROOT / "benchmarks/speed.py"))["tables"](summary("speed")),
    "stores": lambda: grid(benchmark.table(summary("stores")["backends"])),
    "clock": clock,
    "bill": with_command(bill_tables),
    "leaderboard": lambda: leaderboard_tables.block(summary("leaderboard")),
    "derived-facts": derived_facts,
    "large-log": large_log,
    "large-transcripts": large_transcripts,
    "large-request-log": large_request_log,
    "lru-cache": lru_cache,
    "warm-ttft": warm_ttft,
    "gate-trials": gate_trials,
    "headline": headline,
    "before-after": before_after,
    "parameters": parameters,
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
