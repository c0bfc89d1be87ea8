"""What the audit's screen and its page both say: the total, the causes and the changes."""

from dataclasses import dataclass

from memtrial.schema.agent_settings import Advice, advice, stack_of
from memtrial.schema.audit import MOST_REPAIRS, Audit, Cause, Change, ChangeKind, Miss, Recommended
from memtrial.schema.table import ABSENT, percent, signed

_BEST = 3
CAUSES: dict[Cause, tuple[str, str]] = {
    "history_read_again": ("History read again", "earlier messages, sent again with each call"),
    "opening_read_again": ("Opening read again", "system prompt, tools and first message, at each call"),
    "new_content": ("New content", "messages and tool results, sent for the first time"),
    "first_calls": ("First calls", "a transcript's start, and the call after a compaction"),
    "expired": ("Cache expired", "paid again, as a pause outlasted the cache"),
    "prefix_changed": ("Prefix changed", "paid again, as the prompt changed or the cache missed"),
    "model_changed": ("Model changed", "paid again, as each model has its own cache"),
}

_PLACES = {
    "tools": "The tools changed",
    "tool_order": "The tools came in another order",
    "system": "The system prompt changed",
    "message": "An earlier message changed",
}


@dataclass(frozen=True)
class Offer:
    change: Change
    title: str
    effect: str
    forgets: str
    advice: Advice


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


class Words:
    def __init__(self, audit: Audit) -> None:
        self.audit = audit
        self._digits = 2 if audit.input_usd >= 1 else 4 if audit.input_usd >= 0.01 else 6
        stack = stack_of(audit.agents, audit.by_model[0].name if audit.by_model else "")
        self.offers = [
            Offer(change, change_title(change), self._effect(change.usd), _forgets(change), advice(stack, change))
            for change in audit.changes
        ]

    @property
    def reading_notes(self) -> list[str]:
        """Counts of what the reader repaired or left out. The other notes are on prices, and stand by the total."""
        return [note for note in self.audit.notes if note[:1].isdigit()]

    def usd(self, value: float, sign: str = "") -> str:
        return f"{value:{sign}z,.{self._digits}f}".replace("-", "−")

    def share(self, usd: float, *, as_change: bool = False) -> str:
        """Of the input bill."""
        return (signed if as_change else percent)(usd / self.audit.input_usd) if self.audit.input_usd else ABSENT

    def _effect(self, usd: float) -> str:
        return f"{'saves' if usd <= 0 else 'adds'} US${self.usd(abs(usd))} ({self.share(abs(usd))})"

    @property
    def total(self) -> str:
        audit = self.audit
        return (
            f"{'Modelled bill: ' * audit.modelled}US${self.usd(audit.input_usd + audit.output_usd)} "
            f"for {counted(audit.calls, 'call')} in {counted(len(audit.transcripts), 'transcript')}"
        )

    @property
    def split(self) -> str:
        audit = self.audit
        cached = percent(audit.cached_tokens / audit.input_tokens if audit.input_tokens else 0)
        return (
            f"Input US${self.usd(audit.input_usd)}, replies US${self.usd(audit.output_usd)}. "
            f"{cached} of the {audit.input_tokens:,} input tokens came from the cache."
        )

    @property
    def basis(self) -> list[str]:
        audit = self.audit
        lines = ["These are list prices. On a subscription, they are what the calls would cost through the API."]
        if audit.modelled:
            lines.append("The log doesn't record what was cached, so the cache is modelled. A real one misses more.")
        elif audit.modelled_calls:
            lines.append(f"The bill is modelled for {counted(audit.modelled_calls, 'call')} with no record of caching.")
        return [*lines, *(note for note in audit.notes if note not in self.reading_notes)]

    @property
    def causes(self) -> list[tuple[str, str, str, str]]:
        return [
            (CAUSES[cause][0], self.usd(usd), self.share(usd), CAUSES[cause][1])
            for cause, usd in self.audit.causes.items()
            if self.usd(usd) != self.usd(0)
        ]

    @property
    def prompt_changes(self) -> list[tuple[str, Miss]]:
        """A sentence and an example for each place, the dearest first, as one clock causes many misses."""
        by_place: dict[str, list[Miss]] = {}
        for miss in self.audit.misses:
            if miss.change and miss.cause == "prefix_changed":
                by_place.setdefault(_PLACES[miss.change.place], []).append(miss)
        usd = {place: sum(miss.usd for miss in own) for place, own in by_place.items()}
        return [
            (f"{place} at {len(own)} of the dearest misses, which cost US${self.usd(usd[place])}.", own[0])
            for place, own in sorted(by_place.items(), key=lambda item: -usd[item[0]])
        ]

    def _worthwhile(self, offers: list[Offer]) -> list[Offer]:
        """One of each kind, the recommended ones first, and none that forgets too much."""
        by_kind: dict[ChangeKind, Offer] = {}
        for offer in sorted(offers, key=lambda offer: offer.change.name not in self.audit.recommended.names):
            change = offer.change
            if round(change.usd, self._digits) < 0 and (change.repair_calls or 0) <= MOST_REPAIRS:
                by_kind.setdefault(change.kind, offer)
        return list(by_kind.values())

    @property
    def best(self) -> list[Offer]:
        chosen = self._worthwhile([offer for offer in self.offers if offer.advice.possible])[:_BEST]
        return sorted(chosen, key=lambda offer: offer.change.usd)

    @property
    def out_of_reach(self) -> str:
        closed = [offer for offer in self._worthwhile(self.offers) if not offer.advice.possible]
        listed = "; ".join(f"{_lowered(offer.title)} ({self.share(-offer.change.usd)})" for offer in closed)
        return f"Would also save, but with no known setting in {closed[0].advice.where}: {listed}." if closed else ""

    @property
    def recommendation(self) -> str:
        chosen = self.audit.recommended
        if not chosen.names:
            return "No setting is worth changing: each saves too little, or forgets too much."
        titles = [_lowered(offer.title) for offer in self.offers if offer.change.name in chosen.names]
        forgets = _forgets(chosen)
        subject = "Together, that" if len(titles) > 1 else "That"
        return f"Recommended: {'; '.join(titles)}. {subject} {self._effect(chosen.usd)}. {forgets}"


def _lowered(text: str) -> str:
    return text[0].lower() + text[1:]


def change_title(change: Change) -> str:
    value = change.value or 0
    return {
        "cache_life": f"Keep the cache for {'an hour' if value == 60 else counted(value, 'minute')}",
        "keep_warm": f"Renew the cache up to {counted(value, 'time')} in a pause",
        "smaller_opening": f"Cut the opening, for each {value:,} tokens",
        "compact_earlier": f"Compact at {value:,} tokens",
        "cap_results": f"Cap {change.tool}'s results at {value:,} tokens",
        "compact": "Use memtrial's compact strategy",
    }[change.kind]


def _forgets(change: Change | Recommended) -> str:
    recall, repair_calls = change.recall, change.repair_calls
    if repair_calls is None:
        return "It forgets no history."
    if recall is None:
        return "What it forgets can't be measured: no call here used an earlier fact."
    return f"It keeps {percent(recall)} of the facts used later, and {percent(repair_calls)} of calls need a look-up."
