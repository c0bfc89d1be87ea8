"""The tables of the audit's page. One with nothing to show is left out."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime

from memtrial.decide.advice import LIVE_STEPS
from memtrial.report.audit_words import CAUSES, Words, pause
from memtrial.schema.audit import MOST_REPAIRS, Part, ReadAgain
from memtrial.schema.table import ABSENT, Table, count, percent

_ROWS = 10
_MESSAGES = {
    "(user)": "The user's messages",
    "(assistant)": "The model's replies",
    "(tool calls)": "The model's tool calls",
    "(system)": "System messages",
}


def moment(time: datetime | None) -> str:
    return ABSENT if time is None else f"{time.astimezone(UTC) if time.tzinfo else time:%Y-%m-%d %H:%M}"


def changes_table(words: Words) -> Table:
    rows = [
        [
            offer.title + " ★" * (offer.change.name in words.audit.recommended.names),
            words.usd(offer.change.usd, "+"),
            words.share(offer.change.usd, as_change=True),
            percent(offer.change.recall),
            "unknown"
            if offer.change.recall is None and offer.change.repair_calls is not None
            else percent(offer.change.repair_calls),
            percent(words.break_even(offer.change)),
            words.usd(extra) if (extra := offer.change.repairs_usd + offer.change.own_usd) else ABSENT,
            "yes" if offer.advice.possible else "no",
        ]
        for offer in words.offers
    ]
    notes = [
        "Each is priced alone, by replaying the log's calls. Savings overlap, so don't add them. ★ is recommended.",
        "A fact is a name, value or line from earlier that a call went on to use. Recall is the mean share of a call's "
        "facts that its prompt still holds. "
        "A replay can't see lost reasoning, or that the agent would have taken another path.",
        "A call that lacks a fact is charged a repair: one more call to look it up. The change in the bill includes "
        "the extra calls: repairs, summaries and renewals. A change is recommended only if at most "
        f"{MOST_REPAIRS:.0%} of the calls need a repair.",
        f"Break-even: how many more steps would undo a saving that removes history. {LIVE_STEPS}",
    ]
    columns = ["Change", "Bill,\nUS$", "Of the\ninput bill", "Recall", "Calls with\na repair"]
    return Table("Every change", [*columns, "Break-\neven", "Extra calls,\nUS$", "You can\nset it"], rows, notes)


def detail_tables(words: Words) -> list[tuple[Table, Table]]:
    """Each table's first rows, and those that are folded away."""
    return [
        (replace(table, rows=table.rows[:_ROWS]), replace(table, rows=table.rows[_ROWS:], notes=()))
        for table in _details(words)
        if table.rows
    ]


def _details(words: Words) -> Iterator[Table]:
    audit = words.audit
    yield _misses(words)
    columns = ["Messages", "Tokens", "US$", "Of the\ninput bill"]
    yield Table(
        "History read again, by tool",
        ["Tool, or kind of message", *columns],
        [[_MESSAGES.get(item.name, item.name), *_read_again(words, item)] for item in audit.read_again_by_tool],
        ["A message's tokens are counted once, and charged for every later call that carried it."],
    )
    yield Table(
        "History read again, by file or command",
        ["File or command", "Tool", *columns],
        [[item.name, item.tool, *_read_again(words, item)] for item in audit.read_again_by_target],
        text_columns=(0, 1),
    )
    yield Table(
        "Tools that were declared and never called",
        ["Tool", "Tokens", "Calls that\ndeclared it", "US$"],
        [[tool.name, count(tool.tokens), count(tool.calls), words.usd(tool.usd)] for tool in audit.unused_tools],
    )
    for name, parts in (("Model", audit.by_model), ("Project", audit.by_project), ("Day, UTC", audit.by_day[::-1])):
        rows = [_part(words, part) for part in parts] if any(part.name for part in parts) else []
        title = f"By {name.partition(',')[0].lower()}"
        yield Table(title, [name, "Calls", "Input,\nUS$", "Replies,\nUS$", "Of the\ninput bill"], rows)


def _read_again(words: Words, item: ReadAgain) -> list[str]:
    return [count(item.messages), count(item.tokens), words.usd(item.usd), words.share(item.usd)]


def _part(words: Words, part: Part) -> list[str]:
    money = [words.usd(part.input_usd), words.usd(part.output_usd), words.share(part.input_usd)]
    money = money if part.input_usd or part.output_usd else ["no price", "", ""]
    return [part.name or "Not logged", count(part.calls), *money]


def _misses(words: Words) -> Table:
    audit = words.audit
    rows = [
        [
            miss.transcript,
            count(miss.call),
            moment(miss.time),
            pause(miss.pause_minutes),
            CAUSES[miss.cause][0],
            count(miss.lost_tokens),
            words.usd(miss.usd),
        ]
        for miss in audit.misses
    ]
    note = "A miss pays again for tokens that the call before had cached. US$ is what that cost above reading them."
    if audit.miss_count > len(rows):
        note += f" The log has {audit.miss_count:,} misses."
    columns = ["Transcript", "Call", "Time, UTC", "Pause", "Cause", "Tokens\npaid again", "US$"]
    return Table("The dearest cache misses", columns, rows, [note], text_columns=(0, 4))
