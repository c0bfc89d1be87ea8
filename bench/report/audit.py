"""The audit as one screen, as one self-contained HTML page, and in a notebook."""

from collections.abc import Iterator
from pathlib import Path
from textwrap import TextWrapper

from rich.text import Text

from memtrial.report.audit_plot import shapes
from memtrial.report.audit_tables import changes_table, detail_tables, moment
from memtrial.report.audit_words import CAUSES, Offer, Words
from memtrial.report.render import html, safe_text
from memtrial.schema.agent_settings import Advice, advice
from memtrial.schema.audit import Audit
from memtrial.schema.masking import masked
from memtrial.schema.table import counted

PAGE = "audit.html"
_TITLE = b"<title>memtrial: audit of "
_COLUMNS = 100


def screen(audit: Audit, report: Path | None = None) -> Text:
    lines = list(_lines(Words(audit)))
    if report:
        # Never wrapped, so that it can be copied.
        lines += [Text(), safe_text(f"Report: {report}")]
    return Text("\n").join(lines)


def _lines(words: Words) -> Iterator[Text]:
    yield from _wrapped(words.total, "bold")
    yield from _wrapped(words.split)
    for line in words.basis:
        yield from _wrapped(line, "dim")
    for line in words.left_out:
        yield from _wrapped(line, "yellow")
    if causes := words.causes:
        width = max(len("US$"), *(len(usd) for _, usd, _, _ in causes))
        yield from (Text(), Text(f"{'Where the input bill went':25} {'US$':>{width}}", "bold"))
        for name, usd, share, meaning in causes:
            yield Text.assemble(f"  {name:23} {usd:>{width}} {share:>6}  ", (meaning, "dim"))
    for sentence, _ in words.prompt_changes[:1]:
        yield from _wrapped(f"{sentence} The report shows where.", "yellow", "  ")
    for sentence in words.findings:
        yield from _wrapped(sentence, "yellow", "  ")
    if best := words.best:
        yield from (Text(), Text(f"What would lower it in {best[0].advice.where}", "bold"))
    for number, offer in enumerate(best, 1):
        yield from _wrapped(f"{offer.title}: {offer.effect}.", "bold", f"{number}. ")
        yield from _wrapped(offer.forgets, lead="   ")
        yield from _wrapped(offer.change.assumption, "dim", "   Assumes: ")
        yield from _wrapped(offer.advice.text, "cyan", "   How: ")
    yield Text()
    yield from _wrapped(words.recommendation, "bold")
    yield from _wrapped(words.out_of_reach, "dim")
    yield from _wrapped(words.live_steps, "dim")


def _wrapped(text: str, style: str = "", lead: str = "") -> list[Text]:
    wrapper = TextWrapper(_COLUMNS, lead, " " * min(len(lead), 5), break_on_hyphens=False)
    return [Text(line, style) for line in wrapper.wrap(safe_text(text).plain)]


def notebook_html(audit: Audit) -> str:
    return html("audit_summary.jinja", words=Words(audit))


def page(audit: Audit) -> str:
    words = Words(audit)
    return html(
        "audit.jinja",
        title=f"audit of {masked(audit.corpus)}",
        audit=audit,
        words=words,
        changes=changes_table(words),
        ways=list(_ways(words)),
        tables=detail_tables(words),
        causes=CAUSES,
        shapes=shapes,
        moment=moment,
        counted=counted,
    )


def _ways(words: Words) -> Iterator[tuple[Offer, list[Advice]]]:
    """Each change that saves, with how to make it in the agent or, for an application's log, also in LangChain."""
    for offer in words.offers:
        if offer.change.usd < 0:
            others = [] if words.audit.agents else [advice("langchain", offer.change)]
            yield offer, [offer.advice, *(way for way in others if way.possible and way != offer.advice)]


def is_page(path: Path) -> bool:
    with path.open("rb") as file:
        return _TITLE in file.read(1024)
