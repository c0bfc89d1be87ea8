"""The tables of money, load and answers, from a summary."""

from memtrial.report.bill_tables import SERVER_NOTE, has_server_bill, prices_note
from memtrial.schema.labels import Labels
from memtrial.schema.row import Row
from memtrial.schema.summary import ActionRow, Summary
from memtrial.schema.table import ABSENT, Table, count, dollars, milliseconds, percent


def cost_tables(summary: Summary) -> list[Table]:
    rows = [row for row in summary.rows if not row.error]
    by_server, label = has_server_bill(summary), Labels(summary)
    baseline = summary.comparisons[0].before if summary.comparisons else None

    def cells(row: Row, way: str) -> list[str]:
        rank = 1 + sum(getattr(other, f"usd_{way}") < getattr(row, f"usd_{way}") for other in rows)
        start = getattr(row, f"pays_from_turns_{way}")
        pays = ABSENT if baseline in (None, row.name) else "never" if start is None else f"{start:,} turns"
        return [dollars(getattr(row, f"usd_{way}")), str(rank), pays]

    lines = [
        [
            label(row.name),
            percent(row.evidence_recall),
            *cells(row, "uncached"),
            *cells(row, "cached"),
            percent(row.cached_share),
        ]
        for row in rows
    ]
    columns = [
        "Strategy",
        "Recall",
        "No cache\nUS$",
        "Rank",
        "Cheaper once\nhistory has",
        "Cached\nUS$",
        "Rank",
        "Cheaper once\nhistory has",
    ]
    columns.append("Cached\nshare")
    note = (
        f"{prices_note(summary)} Cached figures are an estimate, from successive prompts under that provider's rules."
    )
    if baseline:
        note += f" Each is compared with {label(baseline)}."
    if by_server:
        note += f" {SERVER_NOTE}"
        columns.append("By server\nUS$")
        for line, row in zip(lines, rows, strict=True):
            line.append(dollars(row.usd_by_server))
    return [Table(f"Money per 1,000 requests on {summary.corpus.title}", columns, lines, [note])] if rows else []


def load_tables(summary: Summary) -> list[Table]:
    label = Labels(summary)
    columns = [
        "Strategy",
        "At once",
        "Requests",
        "Failed",
        "Retried",
        "TTFT\np50 ms",
        "TTFT\np95 ms",
        "Requests\na second",
    ]
    lines = [
        [
            label(row.name),
            *(count(getattr(row, key)) for key in ("concurrency", "requests", "failed", "retried")),
            *(milliseconds(getattr(row, key)) for key in ("ttft_p50_ms", "ttft_p95_ms")),
            f"{row.requests_per_second:.2f}",
            *(count(getattr(row, key)) for key in ("input_tokens_per_second", "output_tokens_per_second")),
        ]
        for row in summary.load
    ]
    title = f"Under load on {summary.corpus.title}, {summary.settings['mode']}"
    return [Table(title, [*columns, "Input\ntokens/s", "Output\ntokens/s"], lines)] if lines else []


def answer_tables(summary: Summary) -> list[Table]:
    if not (answers := summary.answers):
        return []
    if answers.actions:
        return [_actions_table(summary, answers.actions)]
    judge, label = summary.settings["judge"], Labels(summary)
    columns = [
        "Strategy",
        "Questions",
        "Failed",
        "Evidence\nrecall",
        "F1",
        "95% interval",
        "Exact\nmatch",
        "Abstained\nwrongly",
    ]
    columns += ["Unanswerable", "Abstained\nrightly"]
    lines = [
        [
            *(label(row.name), count(row.answered), count(row.failed), percent(row.evidence_recall), percent(row.f1)),
            *(" to ".join(map(percent, row.f1_interval or ())) or ABSENT, percent(row.exact_match)),
            *(percent(row.abstained_wrongly), count(row.unanswerable), percent(row.abstained_rightly)),
        ]
        for row in answers.rows
    ]
    notes = ["Evidence recall is what reached these prompts; the other figures are what the model made of it."]
    if any(row.failed for row in answers.rows):
        notes.append("Failed counts errors, and replies that only reasoned: a larger --answer-tokens mends those.")
    if judge and any(row.judged < row.answered for row in answers.rows):
        notes.append("Answers on which the judge gave no clear verdict are left out of its figure.")
    if judge:
        columns += ["Judged", "Correct, model-labelled"]
        for line, row in zip(lines, answers.rows, strict=True):
            line += [count(row.judged), percent(row.judged_correct)]
        rate, trials = percent(answers.judge_false_accepts), answers.judge_trials
        notes.append(f"The judge, {judge}, has a false-accept rate of {rate} on {trials} known-wrong answers.")
    return [Table(f"Answers of {summary.models['reader']['model']} on {summary.corpus.title}", columns, lines, notes)]


def _actions_table(summary: Summary, rows: list[ActionRow]) -> Table:
    label = Labels(summary)
    columns = ["Strategy", "Calls", "Left out", "Acted", "Same\ntool", "With whole\nhistory"]
    columns += ["Same tool and\narguments", "With whole\nhistory", "Difference\n95% interval"]
    lines = [
        [
            *(label(row.name), count(row.calls), count(row.left_out), percent(row.acted)),
            *map(percent, (row.same_tool, row.whole_same_tool, row.same_action, row.whole_same_action)),
            " to ".join(map(percent, row.action_gap_interval or ())) or ABSENT,
        ]
        for row in rows
    ]
    notes = [
        "Matches are with the recorded action, on the calls where the reader completed both the row's prompt and the "
        "whole history; the others are left out. For a command in text, the tool is its first program."
    ]
    if not any(row.whole_same_action for row in rows):
        notes.append("The reader repeats no action even with the whole history, so these figures can't rank the rows.")
    title = f"Next actions of {summary.models['reader']['model']} on {summary.corpus.title}"
    return Table(title, columns, lines, notes)
