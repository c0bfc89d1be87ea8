"""What a report opens with: the decision, examples of what it forgets, and where the money goes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from memtrial.analysis.advice import Advice, period, period_dollars
from memtrial.analysis.explain import Explanation, clipped
from memtrial.analysis.money_parts import TOOL_RESULTS
from memtrial.output.markdown import escape, markdown
from memtrial.schema.masking import masked
from memtrial.schema.table import Table, percent

_EXAMPLES = 3
_TOOLS_NAMED = 10

Parts = Mapping[str, Mapping[str, float]]


@dataclass(frozen=True)
class Example:
    fact: str
    quote: str
    where: str


@dataclass(frozen=True)
class Opening:
    advice: Advice
    examples: Sequence[Example]
    money: Table | None

    def markdown(self) -> Iterator[str]:
        advice = self.advice
        yield f"## {escape(advice.headline)}"
        yield from map(escape, advice.reason.splitlines())
        if advice.bill:
            yield f"**{escape(advice.bill)}** {escape(advice.prices)}"
        if advice.forgets:
            yield from ("### What it forgets", escape(advice.forgets))
        for example in self.examples:
            yield f"- **{escape(example.fact)}** {escape(example.where)}\n\n  > Stated as: {escape(example.quote)}"
        if advice.certainty:
            yield from ("### How sure this is", escape(" ".join(advice.certainty)))
        if advice.paste:
            yield from ("### The lines to paste", "\n".join(["```python", *map(masked, advice.paste), "```"]))
        if self.money:
            yield markdown(self.money, "##")


def opening(advice: Advice, misses: Sequence[Explanation], parts: Parts) -> Opening:
    own = [miss for miss in misses if advice.row and miss.strategy == advice.row.name and miss.lost]
    return Opening(advice, [_example(miss) for miss in own[:_EXAMPLES]], _money(parts, advice.requests_per_month))


def _example(miss: Explanation) -> Example:
    fact = miss.lost[0]
    needed = clipped(fact.words) or f"The answer to: {clipped(miss.question)}"
    return Example(needed, fact.quote, f"Stated in {fact.turn}, needed at {miss.probe}, and {fact.fate}.")


def _money(parts: Parts, requests_per_month: int | None) -> Table | None:
    totals = {name: sum(own.values()) for name, own in parts.items()}
    if not all(totals.values()):
        return None
    sizes: dict[str, float] = {}
    for own in parts.values():
        for part, dollars in own.items():
            sizes[part] = max(sizes.get(part, 0), dollars)
    # Subtraction leaves crumbs where a part is nothing.
    ordered = sorted((part for part in sizes if sizes[part] > 1e-9), key=lambda part: -sizes[part])
    minor = [part for part in ordered if part.startswith(TOOL_RESULTS)][_TOOLS_NAMED:]
    groups = [(part, [part]) for part in ordered if part not in minor]
    if minor:
        groups.append((f"{TOOL_RESULTS}other tools", minor))
    digits = 3 if period_dollars(max(totals.values()), requests_per_month) < 10 else 2

    def cells(members: Sequence[str]) -> Iterator[str]:
        for name, own in parts.items():
            dollars = sum(own.get(part, 0) for part in members)
            yield f"{period_dollars(dollars, requests_per_month):z,.{digits}f}"
            yield percent(max(0, dollars) / totals[name])

    return Table(
        "Where the money goes",
        ["Paid for", *(column for name in parts for column in (f"{name}\nUS$", "Share"))],
        [[label, *cells(members)] for label, members in [*groups, ("Total", ordered)]],
        [f"For {period(requests_per_month)}. A message is paid for at each request that sends it, less when cached."],
    )
