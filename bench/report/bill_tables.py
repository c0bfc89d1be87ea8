"""The bill of an agent's runs, beside what their log says was really billed."""

from collections.abc import Callable, Iterator
from functools import partial

from memtrial.schema.summary import Fit, Recorded, Row, Summary, rows_by_name
from memtrial.schema.table import Table, count, dollars, percent, signed, span

RECORDED = "(recorded)"
RECALL_CAVEAT = (
    "Recall is necessary, not sufficient: it can't see lost reasoning, or that the agent would have taken another path."
)
SERVER_NOTE = "By server: the timed requests alone, with the server's own counts of cached tokens."


def has_server_bill(summary: Summary) -> bool:
    return summary.settings["mode"] == "conversational" and any(row.usd_by_server for row in summary.rows)


def prices_note(summary: Summary) -> str:
    dated = summary.tariff["reader"]["dated"]
    return f"At the prices of {summary.tariff['name']}" + (f", dated {dated}." if dated else ".")


def bill_tables(summary: Summary, *, brief: bool = False) -> list[Table]:
    """For an agent's runs, and for any log that records usage. `brief` is for 100 columns."""
    rows = [row for row in summary.rows if not row.error]
    recorded = summary.recorded
    if not rows or not (summary.corpus.is_agent_run or recorded):
        return []

    def change(row: Row, figure: str) -> list[str]:
        if row.name == summary.bill_baseline:
            return ["", ""]
        return [signed(getattr(row, figure)), span(row.intervals.get(figure))]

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

    lines = [cells(row.name, percent(row.evidence_recall), row, partial(change, row)) for row in rows]
    columns = [
        *("Strategy", "Recall", "Billed\ntokens" if recorded and recorded.fit else "Input\ntokens", "Cached\nshare"),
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
    if brief:
        minor = ("Cached\nshare", columns.index("95% interval"), "With no\ncache US$")
        return [Table(title, columns, lines, [" ".join(notes)]).without(*minor)]
    return [Table(title, columns, lines, notes)]


def _notes(summary: Summary) -> Iterator[str]:
    against = f" Changes are against {summary.bill_baseline}." if summary.bill_baseline else ""
    yield (
        f"{prices_note(summary)} The bills are with prompt caching, estimated from successive prompts. "
        f"The whole bill adds the replies and the strategy's own model use.{against}"
    )
    if has_server_bill(summary):
        yield SERVER_NOTE
    if summary.corpus.is_agent_run:
        yield RECALL_CAVEAT
    recorded = summary.recorded
    if recorded is None:
        yield "The log has no usage for single calls, so what it lacks, such as tool schemas, is missing from the bill."
        return
    if recorded.calls:
        by = f" of {', '.join(recorded.models)}" if recorded.models else ""
        yield f"{RECORDED}: the log's own counts for {recorded.calls:,} calls{by}, at these prices (see --price)."
    if fit := recorded.fit:
        yield (
            f"Fitted to {fit.calls:,} calls and applied to every row: the provider counts {fit.tokenizer_ratio:.2f} "
            f"tokens for each of ours, and {count(fit.hidden_tokens)} a call that the log doesn't show."
        )
        yield _nearness(summary, recorded, fit)
    if recorded.trimmed_dialogues:
        consequence = "They are left out of the fit." if recorded.fit else "Nothing is fitted to that."
        yield (
            f"The agent already trimmed its history in {recorded.trimmed_dialogues:,} of "
            f"{summary.corpus.dialogues:,} dialogues: their recorded input is {percent(recorded.trimmed_share)} of "
            f"the logged history, so buffer is not what you pay today. {consequence} "
            "If it trims nothing, name the model's tokenizer with --tokenizer."
        )


def _nearness(summary: Summary, recorded: Recorded, fit: Fit) -> str:
    per_call = f"a single call is off by {percent(fit.error_per_call)} on average"
    buffer = rows_by_name(summary).get("buffer")
    if not (buffer and buffer.billed_tokens and recorded.billed_tokens and buffer.probes == fit.calls):
        return f"On those calls the whole history comes to {signed(fit.error)} of the record, and {per_call}."
    text = (
        f"buffer's tokens are {signed(buffer.billed_tokens / recorded.billed_tokens - 1)} from the record; {per_call}."
    )
    if recorded.cached_share is not None:
        text += (
            f" Its cached share is {percent(buffer.cached_share)}, against {percent(recorded.cached_share)} recorded."
        )
    return text
