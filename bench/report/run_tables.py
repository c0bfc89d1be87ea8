"""The table of all strategies and the before/after table, from a summary."""

from collections.abc import Callable, Iterator
from functools import partial

from msgspec.structs import replace

from memtrial.decide.advice import RECALL_CAVEAT
from memtrial.decide.shipping import FREE_CHAT, label_command
from memtrial.report.bill_tables import bill_tables, has_several_prices
from memtrial.report.endpoint_tables import answer_tables, cost_tables, load_tables
from memtrial.report.kinds import kind_tables
from memtrial.schema import defaults
from memtrial.schema.labels import Labels
from memtrial.schema.records import MALFORMED
from memtrial.schema.row import METRICS, Row
from memtrial.schema.summary import Comparison, Summary, unsteady
from memtrial.schema.table import ABSENT, Table, count, counted, dollars, milliseconds, percent, signed, span
from memtrial.scoring.before_after import CLAIM_RECALL, OVERFLOWS, SHARES, comparisons_of
from memtrial.strategies.text.tokenizers import ESTIMATE


def _per_hundred(value: float | None) -> str:
    return count(None if value is None else value * 100)


_UNITS = {"call": "model calls", "turn": "user turns", "probe": "probes", None: "probes"}
LINES: dict[str, tuple[str, Callable[[float | None], str]]] = {
    "ttft_p50_ms": ("TTFT p50, ms", milliseconds),
    "irrelevant_ratio": ("Irrelevant context", percent),
    "evidence_precision": ("Evidence precision", percent),
    "total_tokens": ("Tokens per 100 requests", _per_hundred),
    "prompt_tokens": ("· reader input", _per_hundred),
    "llm_input_tokens": ("· own LLM input", _per_hundred),
    "llm_output_tokens": ("· own LLM output", _per_hundred),
    "embed_tokens": ("· embedding", _per_hundred),
    "usd_cached": ("{bill}, US$ per 1,000", dollars),
    "usd_repaired": ("· after repairs", dollars),
    "evidence_recall": ("Evidence recall", percent),
    "stale_prompts": ("Stale prompts", percent),
}


def run_tables(summary: Summary) -> list[Table]:
    """What a run prints, for 100 columns. The report has the other columns and the default controls.

    Money is printed for a run that names prices or an endpoint.
    The bill of an agent's runs is their headline, so it is always printed, and last.
    """
    settings, reader = summary.settings, summary.models["reader"]
    billed = settings["price"] or settings["mode"] != "cold" or (reader and reader["device"] == "endpoint")
    if set(defaults.CONTROLS) < {row.strategy for row in summary.rows}:
        summary = replace(summary, rows=[row for row in summary.rows if row.strategy not in defaults.CONTROLS])
    bill = bill_tables(summary, brief=True)
    money = cost_tables(summary) if billed and not bill else []
    return [
        _main_figures(summary),
        *money,
        *load_tables(summary),
        *answer_tables(summary),
        *(kind_tables([summary]) if _asks_questions(summary) else ()),
        *before_after_tables(summary),
        *bill,
    ]


def _asks_questions(summary: Summary) -> bool:
    """Whether its kinds of probe are a corpus's own, and worth a place on the first screen."""
    corpus = summary.corpus
    return not (corpus.synthetic or corpus.derived_facts) and len({row.kind for row in summary.kinds}) > 2


def _main_figures(summary: Summary) -> Table:
    table = strategies_table(summary)
    faults = {"Empty": "empty_contexts", "Invalid": "malformed_prompts", "Refused": "provider_rules"}
    unseen = [column for column, figure in faults.items() if not any(getattr(row, figure) for row in summary.rows)]
    minor = ["All\nfacts", "Memory\np50 ms"]
    if summary.corpus.is_agent_run:
        minor += ["Prompt\ntokens", "Evidence\nprecision"]
    elif "TTFT\np50 ms" in table.columns:
        minor.append("Prompt\ntokens")
    brief = table.without(*unseen, *minor)
    return Table(brief.title, brief.columns, brief.rows, [" ".join(_notes(summary)), *_warnings(summary)])


def strategies_table(summary: Summary) -> Table:
    rows, corpus, label = summary.rows, summary.corpus, Labels(summary)
    has_topics = any(row.irrelevant_ratio is not None for row in rows)
    columns: dict[str, Callable[[Row], str]] = {
        "Strategy": lambda row: label(row.name),
        "Memory\ntokens": lambda row: "failed" if row.error else count(row.memory_tokens),
        "Prompt\ntokens": lambda row: count(row.prompt_tokens),
        "Embedding and\nLLM tokens": _own_tokens,
        "Recall": lambda row: _with_range(row, "evidence_recall"),
    }
    if replaced := max(row.probes_with_replaced for row in rows):
        columns[f"Stale\nof {replaced:,}"] = _stale
    if any(row.name_recall is not None for row in rows):
        columns["Identifiers\nrecalled"] = lambda row: percent(row.name_recall)
    if any(row.line_recall is not None for row in rows):
        columns["Exact lines\nrecalled"] = lambda row: percent(row.line_recall)
    if any(row.fetchable is not None for row in rows):
        columns["Fetchable"] = lambda row: percent(row.fetchable)
    columns |= {
        "All\nfacts": lambda row: percent(row.all_facts),
        "Irrelevant" if has_topics else "Evidence\nprecision": lambda row: (
            _with_range(row, "irrelevant_ratio") if has_topics else percent(row.evidence_precision)
        ),
        "Empty": lambda row: percent(row.empty_contexts),
        "Invalid": lambda row: percent(row.malformed_prompts),
        "Refused": lambda row: percent(row.provider_rules),
    }
    if any(row.budget_exceeded for row in rows):
        columns["Over\nbudget"] = lambda row: percent(row.budget_exceeded)
    columns |= {metric.heading: partial(_metric, name) for name, metric in METRICS.items() if metric.heading}
    if summary.models["reader"] and any(row.timed for row in rows):
        columns["TTFT\np50 ms"] = _ttft
        columns["TTFT\np95 ms"] = lambda row: milliseconds(row.ttft_p95_ms)
    if any(row.timed for row in rows):
        columns["Memory\np50 ms"] = lambda row: milliseconds(row.memory_p50_ms)
    with_facts = max(row.probes_with_facts for row in rows)
    unit = "transcript" if corpus.transcripts else "dialogue"
    counts = f"{counted(corpus.independent_dialogues, unit)}, {corpus.probes:,} {_UNITS[corpus.per]}"
    if not all(row.error for row in rows):
        counts += f", {with_facts:,} with facts"
    cells = [[cell(row) for cell in columns.values()] for row in rows]
    return Table(f"{summary.corpus.title}: {counts}", list(columns), cells, [*_notes(summary), *_warnings(summary)])


def _metric(name: str, row: Row) -> str:
    return METRICS[name].spell(getattr(row, name))


def _own_tokens(row: Row) -> str:
    if row.total_tokens is None or row.prompt_tokens is None:
        return ABSENT
    return count(row.total_tokens - row.prompt_tokens)


def _stale(row: Row) -> str:
    if row.stale_prompts is None:
        return ABSENT
    return f"{round(row.stale_prompts * row.probes_with_replaced):,}: {_with_range(row, 'stale_prompts')}"


def _ttft(row: Row) -> str:
    if row.overflows and row.ttft_p50_ms is None:
        return "overflow"
    return milliseconds(row.ttft_p50_ms) + ("*" if row.overflows or row.failed_requests else "")


def _with_range(row: Row, figure: str) -> str:
    worst, best = percent(getattr(row, figure)), percent(getattr(row, f"{figure}_best"))
    return worst if worst == best else f"{worst} ({best})"


def _notes(summary: Summary) -> Iterator[str]:
    rows, models, settings = summary.rows, summary.models, summary.settings
    budgets = [f"{budget:,}" for budget in settings["budgets"] if budget]
    yield f"Corpus: {summary.corpus.credit}." + "".join(
        f" {number:,} {what}." for what, number in summary.corpus.notes.items()
    )
    unit = "estimated tokens" if models["tokenizer"] == ESTIMATE else f"tokens of {models['tokenizer']}"
    yield (
        f"Means per request, in {unit}. "
        + (f"Budget: {', '.join(budgets)} memory tokens, buffer aside." if budgets else "The run sets no budget.")
    )
    yield from _unit_notes(summary)
    yield from _label_notes(summary)
    if any(row.probes_with_replaced for row in rows):
        yield "Stale: prompts that hold an old value and lack the one that replaced it."
    if any(row.fetchable is not None for row in rows):
        yield "Fetchable: facts that only a call of the fetch tool would bring back. No such call is in the bill."
    if any(row.provider_rules for row in rows):
        yield "Refused: prompts that some provider would refuse, though it would take the whole history."
    if any(
        getattr(row, figure) != getattr(row, f"{figure}_best")
        for row in rows
        for figure in ("evidence_recall", "stale_prompts", "irrelevant_ratio")
    ):
        yield "In brackets: the figure if all text that the labels can't judge turned out well."
    if (reader := models["reader"]) and any(row.timed for row in rows):
        timed = f"{max(row.timed for row in rows)} sampled probes{_timed_at(summary)}"
        yield f"TTFT: {reader['model']} ({reader['device']}), {settings['mode']}, on {timed}."


def _timed_at(summary: Summary) -> str:
    tokens = summary.settings.get("timed_at")
    return f", with histories of about {tokens:,} tokens" if tokens else ""


def _warnings(summary: Summary) -> Iterator[str]:
    corpus = summary.corpus
    if corpus.misses_most_calls:
        remedy = " Use --per call." if corpus.per == "turn" else ""
        yield (
            f"Warning: {corpus.loop_calls:,} of the {corpus.calls:,} model calls are made inside tool loops, "
            f"and this run does not measure them.{remedy}"
        )
    if corpus.is_unlabelled_chat:
        yield f"Warning: {FREE_CHAT} {label_command()}"
    priced = summary.tariff.get("models", {})
    # A price with no model's beside it is one that the user named.
    logged = summary.recorded.models if summary.recorded and (priced or not summary.settings["price"]) else []
    if unpriced := [model for model in logged if model not in priced]:
        yield f"No price is known for {', '.join(unpriced)}: add it with --prices."
    for model, kin in summary.tariff.get("stand_ins", {}).items():
        yield f"No price is known for {model}, so that of {kin} is used."
    if unsteady(summary):
        yield f"The machine was busy, so TTFT is unsure: one prompt's varied {summary.reference_spread:.1f}-fold."
    label = Labels(summary)
    for row in summary.rows:
        name = label(row.name)
        if row.overflows:
            capped = summary.capped_buffer if row.name == "buffer" else None
            yield (
                f"* {name} overflows the reader's window on {row.overflows} of {row.timed} timed probes"
                + (f"; {capped} is timed beside it." if capped else ".")
            )
        if row.failed_requests:
            yield f"* {name}: {row.failed_requests} timed requests failed ({row.first_error})."
        if row.retried_requests:
            yield f"{name}: {row.retried_requests} retried requests are left out of its timings."
        if (visible := row.first_visible_p50_ms) and visible != row.ttft_p50_ms:
            yield f"{name}: after reasoning, the first visible token came at {milliseconds(visible)} ms (p50)."
        shares = {fault.replace("_", " "): getattr(row, fault) for fault in MALFORMED}
        if causes := [f"{fault} {percent(share)}" for fault, share in shares.items() if share]:
            yield f"Invalid prompts of {name}: {', '.join(causes)}."
        if row.llm_failures:
            yield f"{name}: {row.llm_failures * row.probes:,.0f} of its own model calls failed."


def _unit_notes(summary: Summary) -> Iterator[str]:
    corpus = summary.corpus
    if corpus.is_agent_run:
        yield "A request is a model call. The task and the newest step are always sent, outside the budget."
        if corpus.actions_in_text:
            yield "The agent acts in text: its commands and their outputs are read as tool calls and results."


def _label_notes(summary: Summary) -> Iterator[str]:
    has_code = any(row.name_recall is not None or row.line_recall is not None for row in summary.rows)
    if summary.corpus.tuning:
        which = "This corpus" if summary.corpus.tuning == "all" else "Part of this corpus"
        yield f"{which} is also tuning data: the built-in strategies were fitted on it, so it flatters them."
    if summary.corpus.derived_facts:
        kinds = "names, lines and values" if has_code else "values"
        yield f"Facts are derived from the log: {kinds} that the assistant went on to use and only earlier turns held."
    if summary.corpus.model_labelled_facts:
        yield "The chats are model-written. " * summary.corpus.model_written + "Facts are model-labelled."
    if summary.corpus.is_agent_run or has_code:
        yield RECALL_CAVEAT
    if summary.corpus.model_labelled_topics:
        yield "Topics, and so the irrelevant ratio, are model-labelled."
    if all(row.irrelevant_ratio is None for row in summary.rows) and any(r.memory_tokens for r in summary.rows):
        yield (
            "The irrelevant ratio is not available without topics, so the report has evidence precision. "
            "Name a column or tag with --topic, or have a model label them with --label-topics."
        )


def before_after_tables(summary: Summary) -> list[Table]:
    return [_before_after(summary, comparison) for comparison in comparisons_of(summary)]


def _before_after(summary: Summary, comparison: Comparison) -> Table:
    rows = []
    for line in comparison.lines:
        label, spell = LINES[line.figure]
        change = signed(line.change, " pt" if line.figure in SHARES else "%")
        claim = "" if line.claim is None else signed(line.claim, digits=0)
        figures = [spell(line.before), spell(line.after), change, span(line.interval)]
        rows.append([label.format(bill=bill_name(summary)), *figures, claim, line.verdict or ""])
    paired = comparison.lines[0].probes
    columns, notes = ["", "Before", "After", "Change", "95% interval"], []
    if not summary.corpus.is_users_own and any(line.claim for line in comparison.lines):
        columns += ["Claim", "Verdict"]
        rule = "It is reproduced when the whole interval reaches it."
        if any(line.figure == "evidence_recall" and (line.after or 0) < CLAIM_RECALL for line in comparison.lines):
            rule = f"No line counts as reproduced, as recall does not reach {CLAIM_RECALL:.0%}."
        notes.append(f"Claim: what write-ups report for layered memory. {rule}")
    else:
        if comparison.lines[0].verdict == OVERFLOWS:
            notes.append(f"TTFT is not compared, as a prompt {OVERFLOWS}.")
        rows = [row[: len(columns)] for row in rows if row[1:3] != [ABSENT, ABSENT]]
    if with_facts := max(row.probes_with_facts for row in summary.rows):
        notes.append(f"Recall rests on {with_facts:,} of the {summary.corpus.probes:,} {_UNITS[summary.corpus.per]}.")
    if paired:
        notes.append(f"TTFT is compared on the {paired} probes that both completed{_timed_at(summary)}.")
    if summary.corpus.model_labelled_topics:
        notes.append("Topics are model-labelled.")
    pair = " → ".join(map(Labels(summary), (comparison.before, comparison.after)))
    title = f"Before and after on {summary.corpus.title}: {pair}"
    if any(line.figure == "usd_cached" for line in comparison.lines):
        title += ", at the log's prices" if has_several_prices(summary) else f", priced as {summary.tariff.get('name')}"
    paragraphs = _bill_warning(summary, comparison) + ([" ".join(notes)] if notes else [])
    return Table(title, columns, rows, paragraphs, text_columns=(0, 6))


def bill_name(summary: Summary) -> str:
    return "Uncached bill" if summary.settings.get("no_cache") else "Cached bill"


def _bill_warning(summary: Summary, comparison: Comparison) -> list[str]:
    """Fewer tokens read as a saving unless something says otherwise. Decisions go by the bill after repairs."""
    lines = {line.figure: line for line in comparison.lines}
    if (bill := lines.get("usd_repaired", lines.get("usd_cached"))) is None:
        return []
    name = bill_name(summary).lower() + (" after repairs" if bill.figure == "usd_repaired" else "")
    though = ", though tokens fall" if (lines["total_tokens"].change or 0) < 0 else ""
    if bill.verdict == "no clear change":
        return [f"The {name} shows no clear saving{though}."] if though else []
    if round(bill.change or 0, 3) > 0:
        return [f"No money is saved: the {name} goes UP by {percent(bill.change)}{though}."]
    return []
