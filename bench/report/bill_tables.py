"""The bill of an agent's runs, beside what their log says was really billed."""

from collections.abc import Callable, Iterator
from functools import partial

from memtrial.schema.labels import Labels
from memtrial.schema.row import Row
from memtrial.schema.summary import Recorded, Summary
from memtrial.schema.table import Table, count, counted, dollars, percent, signed, span

RECORDED = "(recorded)"
SERVER_NOTE = "By server: the timed requests alone, with the server's own counts of cached tokens."


def has_server_bill(summary: Summary) -> bool:
    return summary.settings["mode"] == "conversational" and any(row.usd_by_server for row in summary.rows)


def has_several_prices(summary: Summary) -> bool:
    return any(price != summary.tariff["reader"] for price in summary.tariff.get("models", {}).values())


def prices_note(summary: Summary) -> str:
    if has_several_prices(summary):
        return f"Each call is at its own model's prices ({', '.join(summary.tariff['models'])})."
    dated = summary.tariff["reader"]["dated"]
    return f"At the prices of {summary.tariff['name']}" + (f", dated {dated}." if dated else ".")


_NO_FACTS = "No call has a fact that only memory holds, so what forgetting costs is unknown. No bill includes it."


def bill_tables(summary: Summary, *, brief: bool = False) -> list[Table]:
    """For an agent's runs, and for any log that records usage. `brief` is for 100 columns."""
    rows = [row for row in summary.rows if not row.error]
    recorded, label = summary.recorded, Labels(summary)
    if not rows or not (summary.corpus.is_agent_run or recorded):
        return []

    def cells(name: str, recall: str, bill: Row | Recorded, changes: Callable[[str], list[str]]) -> list[str]:
        tokens = bill.billed_tokens
        if isinstance(bill, Row) and tokens is None:
            tokens = bill.prompt_tokens
        return [
            *(name, recall, count(tokens), percent(bill.cached_share)),
            *(dollars(bill.usd_input_cached), *changes("usd_input_cached_change")),
            *(dollars(bill.usd_cached), *changes("usd_cached_change")),
            dollars(bill.usd_uncached),
        ]

    lines = [cells(label(row.name), percent(row.evidence_recall), row, partial(_change, summary, row)) for row in rows]
    columns = [
        *("Strategy", "Recall", "Billed\ntokens" if recorded and recorded.calls else "Input\ntokens", "Cached\nshare"),
        *("Input bill\nUS$", "Change", "95% interval"),
        *("Whole bill\nUS$", "Change", "95% interval"),
        "With no\ncache US$",
    ]
    if has_server_bill(summary):
        columns.append("By server\nUS$")
        for line, row in zip(lines, rows, strict=True):
            line.append(dollars(row.usd_by_server))
    if recorded and recorded.calls:
        line = cells(RECORDED, "", recorded, lambda _: ["", ""])
        lines.insert(0, line + [""] * (len(columns) - len(line)))
    requests = "model calls" if summary.corpus.per == "call" else "requests"
    title, notes = f"The bill for 1,000 {requests} on {summary.corpus.title}", list(_notes(summary))
    repairs = _repair_tables(summary, rows, f"{title}, after repairs", brief=brief)
    if brief:
        minor = ("Cached\nshare", columns.index("95% interval"), "With no\ncache US$")
        return [Table(title, columns, lines, [" ".join(notes)]).without(*minor), *repairs]
    return [Table(title, columns, lines, notes), *repairs]


def _change(summary: Summary, row: Row, figure: str) -> list[str]:
    if row.name == summary.bill_baseline:
        return ["", ""]
    return [signed(getattr(row, figure)), span(row.intervals.get(figure))]


def _repair_tables(summary: Summary, rows: list[Row], title: str, *, brief: bool) -> list[Table]:
    if not summary.corpus.is_agent_run or any(row.usd_repaired is None for row in rows):
        return []

    def cells(row: Row) -> list[str]:
        def against(*figures: str) -> list[str]:
            return [""] * len(figures) if row.name == summary.bill_baseline else list(figures)

        return [
            *(Labels(summary)(row.name), percent(row.evidence_recall), percent(row.repair_calls)),
            *(dollars(row.usd_input_repaired), *_change(summary, row, "usd_input_repaired_change")),
            *(dollars(row.usd_repaired), *_change(summary, row, "usd_repaired_change")),
            *against(percent(row.break_even_calls), count(row.dearer_transcripts), signed(row.worst_transcript_change)),
        ]

    columns = [
        *("Strategy", "Recall", "Repair\ncalls"),
        *("Input bill\nUS$", "Input\nchange", "95% interval"),
        *("Whole bill\nUS$", "Change", "95% interval"),
        *("Break-even", "Dearer", "Worst"),
    ]
    note = (
        "A model, not a measurement: a call that lacks a fact is charged one more, to look it up. Break-even: the "
        "share of further calls at which the saving is gone. Dearer: how many of "
        f"{counted(summary.corpus.independent_dialogues, 'transcript')} cost more. Worst: the worst one's change."
    )
    if not any(row.probes_with_facts for row in rows):
        return [
            Table(
                title,
                ["Strategy", "Repair calls"],
                [[Labels(summary)(row.name), "unknown"] for row in rows],
                [_NO_FACTS],
            )
        ]
    table = Table(title, columns, list(map(cells, rows)), [note])
    return [table.without("Input bill\nUS$", columns.index("95% interval")) if brief else table]


def _notes(summary: Summary) -> Iterator[str]:
    against = f" Changes are against {Labels(summary)(summary.bill_baseline)}." if summary.bill_baseline else ""
    recorded = summary.recorded
    caching = "estimated from successive prompts"
    is_anchored = summary.tariff.get("anchored")
    if is_anchored and recorded and recorded.cached_share is not None:
        caching = "as the record has it, plus what a row's changes add or take away"
    yield (
        f"{prices_note(summary)} The bills are with prompt caching, {caching}. "
        f"The whole bill adds the replies and the strategy's own model use.{against}"
    )
    if has_server_bill(summary):
        yield SERVER_NOTE
    if recorded is None:
        yield "The log has no usage for single calls, so what neither it nor the run holds is missing from the bill."
        return
    if recorded.calls:
        yield f"{RECORDED}: the log's own counts for {recorded.calls:,} calls, at these prices (see --price)."
    if recorded.counted_replies:
        yield f"{recorded.counted_replies:,} replies are counted here, as the log's output counts are plainly too low."
    if fit := recorded.fit:
        yield (
            f"The provider counts {fit.tokenizer_ratio:.2f} tokens for each of ours, and {count(fit.hidden_tokens)} "
            f"a call that the log doesn't show; that fit is off by {percent(fit.error_per_call)} on a single call."
        )
    if recorded.cache_model_error is not None:
        yield (
            "Without the record's hits and misses, the cache model puts the whole history's input bill at "
            f"{signed(recorded.cache_model_error)} from what was paid."
        )
    if recorded.trimmed_dialogues:
        consequence = "buffer is not what you pay today"
        if is_anchored and recorded.calls:
            consequence = "no row gets credit for cutting what was never sent"
        share = recorded.trimmed_share or 1
        # The hidden part can outweigh what was trimmed.
        evidence = f" (their recorded input is {percent(share)} of the logged history)" if share < 1 else ""
        yield (
            f"The agent already trimmed its history in {recorded.trimmed_dialogues:,} of "
            f"{counted(summary.corpus.dialogues, 'dialogue')}{evidence}, so {consequence}. "
            "If it trims nothing, name the model's tokenizer with --tokenizer."
        )
