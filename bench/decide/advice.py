"""A choice in words: what to ship, what it costs and forgets, and how sure that is."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from memtrial.decide.shipping import FREE_CHAT, saves_clearly
from memtrial.replay.peers import OUTSIDE_PEERS, PEERS
from memtrial.schema.labels import Labels
from memtrial.schema.row import Row
from memtrial.schema.settings import ModelSpec
from memtrial.schema.summary import Summary, rows_by_name
from memtrial.schema.table import count, milliseconds, percent, signed
from memtrial.scoring.bill import REQUESTS
from memtrial.strategies.engine.registry import parse_spec
from memtrial.strategies.text.tokenizers import ESTIMATE

CANNOT_TELL = "memtrial can't tell what is safe to cut"
RECALL_CAVEAT = (
    "Recall is necessary, not sufficient: it can't see lost reasoning, or that the agent would have taken another path."
)
LIVE_STEPS = (
    "In published live runs, hiding old results changed an agent's steps by −11% to +15%, and doubled another's."
)


def break_even_sentence(share: float) -> str:
    return f"{percent(share)} more steps would undo the saving."


def lines_to_paste(best: Row, summary: Summary) -> list[str]:
    if best.peer:
        whose = (
            "another library's: docs/extend.md says how it was set up"
            if parse_spec(best.strategy)[0] in PEERS | OUTSIDE_PEERS
            else "your own middleware"
        )
        return [f"It is {whose}."]
    imports, made = construction(best, summary)
    if summary.corpus.actions_in_text:
        return [
            *imports,
            "",
            f"conversation = {made}",
            "to_send = conversation.prepare(messages)  # before each model call",
        ]
    return [
        *imports,
        "from langchain.agents import create_agent",
        "",
        f"memory = {made}",
        "agent = create_agent(model, tools, middleware=[memory], checkpointer=checkpointer)",
    ]


def construction(row: Row, summary: Summary) -> tuple[list[str], str]:
    """The imports, and the call that makes the row's memory with every setting that it was measured with."""
    models, corpus, price = summary.models, summary.corpus, summary.tariff.get("reader", {})
    imports, arguments = ["import memtrial"], [repr(row.strategy)]
    if row.budget:
        arguments.append(f"budget={row.budget}")
    if models["tokenizer"] != ESTIMATE:
        arguments.append(f"tokenizer={models['tokenizer']!r}")
    # Unless one is named, a run and a shipped memory both choose the embedder by the language.
    if row.embed_calls and summary.settings.get("embedder"):
        if (embedder := ModelSpec.parse(models["embedder"])).provider:
            imports.append("from langchain.embeddings import init_embeddings")
        arguments.append(
            f"embedder={_made('init_embeddings', embedder) if embedder.provider else repr(embedder.model)}"
        )
    if row.llm_calls and models.get("chat_model"):
        imports.append("from langchain.chat_models import init_chat_model")
        arguments.append(f"chat_model={_made('init_chat_model', ModelSpec.parse(models['chat_model']))}")
    if summary.settings.get("dates"):
        arguments.append("dates=True")
    if price.get("cache_rule") == "breakpoints" and price.get("cache_read") is not None:
        arguments.append('cache="1h"' if (price.get("cache_minutes") or 0) >= 60 else 'cache="5m"')
    if corpus.per == "turn" or (corpus.per == "call" and not corpus.actions_in_text):
        arguments.append(f'per="{corpus.per}"')
    if corpus.actions_in_text:
        # Such an agent runs a loop of its own, with no place for a middleware.
        return imports, f"memtrial.Conversation({', '.join(arguments)}, actions_in_text=True)"
    return imports, f"memtrial.MemoryMiddleware({', '.join(arguments)})"


def _made(function: str, model: ModelSpec) -> str:
    name = f"{model.provider or 'huggingface'}:{model.model}"
    return f"{function}({name!r}, base_url={model.base_url!r})" if model.base_url else f"{function}({name!r})"


@dataclass(frozen=True)
class Advice:
    row: Row | None
    """None if no winner can be named."""
    headline: str
    reason: str
    baseline: Row | None = None
    requests_per_month: int | None = None
    bill: str = ""
    prices: str = ""
    forgets: str = ""
    certainty: Sequence[str] = ()
    paste: Sequence[str] = ()
    lower_limit: str = ""
    """What a lower limit on recall would save, after a search."""

    @property
    def text(self) -> str:
        """Its only empty line before the lines to paste is the one that sets them off."""
        details = filter(None, [self.bill, self.prices, self.forgets, *self.certainty, self.lower_limit])
        lines = [f"{self.headline}. {self.reason}", *(f"  {detail}" for detail in details)]
        return "\n".join([*lines, "", *self.paste] if self.paste else lines)


def advise(
    summary: Summary, row: Row | None, reason: str, min_recall: float, requests_per_month: int | None = None
) -> Advice:
    baseline = baseline_of(summary)
    if row is None:
        headline = CANNOT_TELL if reason.startswith(FREE_CHAT) else "No winner can be named yet"
        return Advice(None, headline, reason, baseline, requests_per_month)
    unchanged = row.strategy == "buffer" and row.budget is None
    shipped = Labels(summary)(row.strategy) + (f" with a budget of {row.budget:,}" if row.budget else "")
    return Advice(
        row,
        "Change nothing: keep the whole history (buffer)" if unchanged else f"Ship {shipped}",
        reason,
        baseline,
        requests_per_month,
        bill=_bill(row, baseline, requests_per_month, Labels(summary)),
        prices=_prices(row, baseline, summary),
        forgets=_forgets(row) + _stale(row),
        certainty=list(_certainty(row, baseline, summary, min_recall)),
        paste=() if unchanged else lines_to_paste(row, summary),
    )


def baseline_of(summary: Summary) -> Row | None:
    row = rows_by_name(summary).get(summary.bill_baseline or "buffer")
    return None if row is None or row.error else row


def period(requests_per_month: int | None) -> str:
    return f"a month of {requests_per_month:,} requests" if requests_per_month else f"{REQUESTS:,} requests"


def period_dollars(per_thousand: float, requests_per_month: int | None) -> float:
    return per_thousand * (requests_per_month or REQUESTS) / REQUESTS


def _bill(row: Row, baseline: Row | None, requests_per_month: int | None, label: Labels) -> str:
    def dollars(per_thousand: float) -> str:
        amount = period_dollars(per_thousand, requests_per_month)
        return f"US${amount:,.{3 if amount < 1 else 2}f}"

    if row.bill is None:
        return ""
    start = f"The bill for {period(requests_per_month)}" + (", after repairs," if row.repair_calls else "")
    if baseline is None or baseline == row or not baseline.bill:
        return f"{start} is {dollars(row.bill)}."
    change = signed(row.bill / baseline.bill - 1)
    text = f"{start} goes from {dollars(baseline.bill)} ({label(baseline.name)}) to {dollars(row.bill)}: {change}."
    if 0 < row.bill < baseline.bill:
        return f"{text} {break_even_sentence(baseline.bill / row.bill - 1)} {LIVE_STEPS}"
    return text


def _prices(row: Row, baseline: Row | None, summary: Summary) -> str:
    name = summary.tariff.get("name")
    caching = "without" if summary.tariff.get("reader", {}).get("cache_read") is None else "with"
    prices = f"At the prices of {name}, replies included, {caching} prompt caching. " if name else ""
    ttft = f", and TTFT p95 is {milliseconds(row.ttft_p95_ms)} ms" if row.ttft_p95_ms else ""
    label, tokenizer = Labels(summary), summary.models.get("tokenizer")
    before = f" ({label(baseline.name)}: {count(baseline.total_tokens)})" if baseline and baseline != row else ""
    counting = "by an estimate" if tokenizer == ESTIMATE else f"counted with {tokenizer}"
    return f"{prices}A request takes {count(row.total_tokens)} tokens{before}, {counting}{ttft}."


def _forgets(row: Row) -> str:
    if row.evidence_recall is None:
        return ""
    if row.evidence_recall == 1:
        return "Recall is 100%: every fact that a request needed reached its prompt."
    text = f"Recall is {percent(row.evidence_recall)}"
    if row.repair_calls:
        return f"{text}, and {percent(row.repair_calls)} of the calls are charged a repair, to look a fact up."
    if row.all_facts is None:
        return f"{text}."
    return f"{text}: of the requests that need earlier facts, {percent(1 - row.all_facts)} lack at least one."


def _stale(row: Row) -> str:
    if not (stale := round((row.stale_prompts or 0) * row.probes_with_replaced)):
        return ""
    return f" Of the {row.probes_with_replaced:,} that need a changed value, {stale:,} got only the old one."


def _certainty(row: Row, baseline: Row | None, summary: Summary, min_recall: float) -> Iterator[str]:
    dialogues = summary.corpus.independent_dialogues
    yield f"Dialogues measured: {dialogues:,}. Requests that need facts: {row.probes_with_facts:,}."
    if baseline and baseline != row:
        if interval := row.bill_interval:
            doubt = "" if saves_clearly(row) else " That is no clear saving."
            yield f"The bill's change is between {signed(interval[0])} and {signed(interval[1])} (95% interval).{doubt}"
        else:
            yield "The bill's change has no interval in this run, so it may be chance."
    if row.strategy == "buffer":
        return
    if (interval := row.intervals.get("evidence_recall")) and interval[0] < interval[1]:
        low, high = interval
        doubt = f" It may be under the limit of {percent(min_recall)}: more dialogues would settle it."
        yield f"Recall is between {percent(low)} and {percent(high)} (95% interval).{doubt if low < min_recall else ''}"
    if summary.corpus.is_agent_run:
        yield RECALL_CAVEAT
