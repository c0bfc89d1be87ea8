"""What the audit's screen and its page both say: the total, the causes and the changes."""

import re
from dataclasses import dataclass

from memtrial.decide.advice import LIVE_STEPS, break_even_sentence
from memtrial.schema.agent_settings import Advice, advice, stack_of
from memtrial.schema.audit import MOST_REPAIRS, WORTH_IT, Audit, Cause, Change, ChangeKind, Miss, Recommended
from memtrial.schema.table import ABSENT, counted, percent, signed

_BEST = 3
_LONG_PAUSE = 5  # minutes
_LOSS = re.compile(r"[\d,]+ (broken|unfinished|file that is no|[^(]*calls [^(]*left out|[^(]*not measured)")
"""A reader's note on what may be missing from the bill."""
_UNKNOWN_CACHE = re.compile(r"[\d,]+ calls' cache reads are unknown")
CAUSES: dict[Cause, tuple[str, str]] = {
    "history_read_again": ("History read again", "earlier messages, sent again with each call"),
    "opening_read_again": ("Opening read again", "system prompt, tools and first message, at each call"),
    "new_content": ("New content", "messages and tool results, sent for the first time"),
    "first_calls": ("First calls", "a transcript's start, and the call after a compaction"),
    "expired": ("Cache expired", "paid again, as a pause outlasted the cache"),
    "prefix_changed": ("Prefix changed or lost", "paid again: the prompt changed, or a cache was dropped"),
    "model_changed": ("Model changed", "paid again, as each model has its own cache"),
    "side_calls": ("Side calls and fees", "paid beside the dialogue: advisors, summaries, renewals, searches"),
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


def pause(minutes: float | None) -> str:
    if minutes is None:
        return ABSENT
    if minutes < 1:
        return f"{minutes * 60:.0f} s"
    return f"{minutes:.0f} min" if minutes < 120 else f"{minutes / 60:,.0f} h"


class Words:
    def __init__(self, audit: Audit) -> None:
        self.audit = audit
        self._digits = 2 if audit.input_usd >= 1 else 4 if audit.input_usd >= 0.01 else 6
        stack = stack_of(audit.agents, audit.by_model[0].name if audit.by_model else "")
        self.offers = [
            Offer(change, change_title(change), self._effect(change.usd), self._forgets(change), advice(stack, change))
            for change in audit.changes
        ]

    @property
    def reading_notes(self) -> list[str]:
        """Counts of what the reader repaired or left out. The other notes are on prices, and stand by the total."""
        return [note for note in self.audit.notes if note[:1].isdigit()]

    @property
    def left_out(self) -> list[str]:
        notes = sorted(filter(_LOSS.match, self.audit.notes), key=lambda note: "no chat log" in note)
        more = [f"The report lists {len(notes) - _BEST:,} more."] if len(notes) > _BEST else []
        return [*filter(_UNKNOWN_CACHE.match, self.audit.notes), *notes[:_BEST], *more]

    @property
    def findings(self) -> list[str]:
        """What lies behind the causes, beside a change of the prompt."""
        audit, found = self.audit, []
        unexplained = (miss for miss in audit.misses if miss.cause == "prefix_changed" and not miss.change)
        if paused := [miss for miss in unexplained if (miss.pause_minutes or 0) > _LONG_PAUSE]:
            found.append(
                f"{len(paused)} of the dearest misses (US${self.usd(sum(miss.usd for miss in paused))}) followed a "
                f"pause of {'up to ' * (len(paused) > 1)}{pause(max(miss.pause_minutes or 0 for miss in paused))}, and "
                "the log shows no change in the prompt. A provider may drop a cache sooner than its longest life."
            )
        usd = {change.kind: change.usd for change in audit.changes}
        if usd.get("same_opening_cache_on", 0) < 0 < usd.get("cache_on", 0):
            found.append(
                "The system prompt or the tools change between calls, as with a clock. That must stop first: "
                f"turning the cache on alone {self._effect(usd['cache_on'])}."
            )
        if tools := audit.unused_tools:
            names = ", ".join(tool.name for tool in tools[:_BEST]) + f" and {len(tools) - _BEST} more" * (
                len(tools) > _BEST
            )
            found.append(f"Declared and never called: {names} (US${self.usd(sum(tool.usd for tool in tools))}).")
        return found

    def usd(self, value: float, sign: str = "") -> str:
        return f"{value:{sign}z,.{self._digits}f}".replace("-", "−")

    def share(self, usd: float, *, as_change: bool = False) -> str:
        """Of the input bill."""
        return (signed if as_change else percent)(usd / self.audit.input_usd) if self.audit.input_usd else ABSENT

    def _effect(self, usd: float) -> str:
        return f"{'saves' if usd <= 0 else 'adds'} US${self.usd(abs(usd))} ({self.share(abs(usd))})"

    def break_even(self, change: Change | Recommended) -> float | None:
        """Only for a saving that removes history."""
        return None if change.repair_calls is None else self.audit.break_even_calls(change.usd)

    def _forgets(self, change: Change | Recommended) -> str:
        share = self.break_even(change)
        return _forgets(change) if share is None else f"{_forgets(change)} {break_even_sentence(share)}"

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
        if len(audit.agents) > 1 and self.offers:
            lines.append("Changes are priced for the agent that cost the most. Audit another's folder by itself.")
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
        by_kind: dict[tuple[ChangeKind, bool], Offer] = {}
        for offer in sorted(offers, key=lambda offer: offer.change.name not in self.audit.recommended.names):
            change = offer.change
            if round(change.usd, self._digits) < 0 and (change.repair_calls or 0) <= MOST_REPAIRS:
                by_kind.setdefault((change.kind, change.sub_agents), offer)
        return list(by_kind.values())

    @property
    def best(self) -> list[Offer]:
        most = max(_BEST, len(self.audit.recommended.names))
        chosen = self._worthwhile([offer for offer in self.offers if offer.advice.possible])[:most]
        return sorted(chosen, key=lambda offer: offer.change.usd)

    @property
    def live_steps(self) -> str:
        """What to compare a break-even with, if one is shown."""
        return LIVE_STEPS if any(self.break_even(offer.change) for offer in self.best) else ""

    @property
    def out_of_reach(self) -> str:
        closed = [offer for offer in self._worthwhile(self.offers) if not offer.advice.possible]
        listed = "; ".join(map(self._in_short, closed))
        return f"Would also save, but with no known setting in {closed[0].advice.where}: {listed}." if closed else ""

    def _in_short(self, offer: Offer) -> str:
        share = self.break_even(offer.change)
        undone = f", undone by {percent(share)} more steps" if share else ""
        return f"{_lowered(offer.title)} ({self.share(-offer.change.usd)}{undone})"

    @property
    def recommendation(self) -> str:
        chosen = self.audit.recommended
        if not chosen.names:
            return self._why_none()
        titles = [_lowered(offer.title) for offer in self.offers if offer.change.name in chosen.names]
        # A change that is listed above has said what it forgets.
        is_said = any(
            offer.change.name in chosen.names and offer.forgets == self._forgets(chosen) for offer in self.best
        )
        subject = "Together, that" if len(titles) > 1 else "That"
        text = f"Recommended: {'; '.join(titles)}. {subject} {self._effect(chosen.usd)}."
        return text if is_said else f"{text} {self._forgets(chosen)}"

    def _why_none(self) -> str:
        least = WORTH_IT * self.audit.input_usd
        saving = [offer.change for offer in self.offers if offer.advice.possible and -offer.change.usd > least]
        if not (reasons := dict.fromkeys(map(_objection, saving))):
            return f"No setting is worth changing: none saves over {WORTH_IT:.0%} of the input bill."
        return f"No setting is recommended. {' '.join(reasons)}"


def _objection(change: Change) -> str:
    if change.kind == "smaller_opening":
        return "A shorter opening saves, but only you can tell what it can spare."
    if change.recall is None:
        return "Shortening the history saves, but no call here has a fact to show what that forgets."
    return f"What saves by forgetting needs a look-up in over {MOST_REPAIRS:.0%} of the calls."


def _lowered(text: str) -> str:
    return text[0].lower() + text[1:]


def change_title(change: Change) -> str:
    value, whose = change.value or 0, "sub-agents'" if change.sub_agents else "the"
    return {
        "same_opening": "Keep the opening the same",
        "cache_on": "Turn the prompt cache on",
        "same_opening_cache_on": "Keep the opening the same, then turn the prompt cache on",
        "cache_life": f"Keep {whose} cache for {'an hour' if value == 60 else counted(value, 'minute')}",
        "keep_warm": f"Renew the cache up to {counted(value, 'time')} in a pause",
        "smaller_opening": f"Cut the opening, for each {value:,} tokens",
        "compact_earlier": f"Compact at {value:,} tokens",
        "cap_results": f"Cap {change.tools or change.tool}'s results at {value:,} tokens",
        "compact": "Use memtrial's compact strategy",
    }[change.kind]


def _forgets(change: Change | Recommended) -> str:
    recall, repair_calls = change.recall, change.repair_calls
    if repair_calls is None:
        return "It forgets no history."
    if recall is None:
        return "What it forgets can't be measured: no call here used an earlier fact."
    return f"It keeps {percent(recall)} of the facts used later, and {percent(repair_calls)} of calls need a look-up."
