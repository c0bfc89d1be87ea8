"""The changes that a log leaves room for, each priced by replaying its calls, and the set to recommend."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from itertools import islice, pairwise
from statistics import median

from msgspec.structs import replace as with_fields

from memtrial.decide.audit import forgetting
from memtrial.decide.audit.causes import cached_by, opening_rate
from memtrial.decide.audit.forgetting import Cap, Compaction, Prompts
from memtrial.decide.audit.ledger import Ledger, Paid, Stretch
from memtrial.replay.models.prices import Tariff, Tokens
from memtrial.schema.agent_settings import Way, advice, stack_of, way_of
from memtrial.schema.audit import MOST_REPAIRS, WORTH_IT, Change, ChangeKind
from memtrial.schema.dialogue import Dialogue
from memtrial.schema.manifest import Arm
from memtrial.schema.masking import masked
from memtrial.scoring.cache_policy import HOUR, SHORT, CachePolicy, can_be_renewed, has_both_lives
from memtrial.scoring.repairs import Repairs
from memtrial.scoring.replayed import Replayed
from memtrial.strategies.text.tokenizers import TokenCounter

RENEWALS = 3
_OPENING_CUT = 1000  # tokens
_CONTEXTS = (50_000, 100_000, 150_000, 250_000, 500_000)
_CAPS = (2000, 5000)
_CAPPED_TOOLS = 3
_LEAST_EXCESS = 0.1
"""Of all the tokens that a cap could cut, the share that makes a tool worth a replay."""
_ARM = Arm("audit", "audit", None, {}, "", False, False)
_REPAIRED = "the agent looks up what it lacks with one more call."
_ALWAYS_HITS = "Each call reads the prompt before it, unless that has changed or expired. A real cache misses more."
_ASSUMPTIONS: dict[ChangeKind, str] = {
    "same_opening": "Those calls missed for no other reason, and what changes can move to the newest message.",
    "cache_on": _ALWAYS_HITS,
    "same_opening_cache_on": _ALWAYS_HITS,
    "cache_life": "A miss after a pause had no other cause, and a cache that expires loses the whole prompt.",
    "keep_warm": "A miss after a pause had no other cause, and every pause is renewed, even after the last call.",
    "smaller_opening": "The agent works as well without those tokens.",
    "compact_earlier": f"Its summary keeps the task but no name or line, and {_REPAIRED}",
    "cap_results": _REPAIRED.capitalize(),
    "compact": _REPAIRED.capitalize(),
}


@dataclass
class Proposal:
    """Changes that are made together, and what they come to over the transcripts so far."""

    minutes: int | None = None
    sub_agent_minutes: int | None = None
    renewals: int = 0
    opening_cut: int = 0
    compaction: Compaction | None = None
    cap: Cap | None = None
    compact: bool = False
    same_opening: bool = False
    cache: Tariff | None = None
    """The prices with the cache on, for a log that has it off."""
    _: KW_ONLY
    agent: str = ""
    """A setting reaches only this agent's transcripts. Empty for an application's own log."""
    main_only: bool = False
    """Whether `minutes` leaves sub-agents as they are."""

    def __post_init__(self) -> None:
        self.applies = False
        self._usd = self._own_usd = self._repairs_usd = self._recall = self._lost = 0.0
        self._calls = self._repairs = self._calls_with_facts = self._facts = 0

    @property
    def forgets(self) -> bool:
        return bool(self.compact or self.compaction or self.cap)

    def __or__(self, other: "Proposal") -> "Proposal":
        return replace(self, **{name: own for name in self.__match_args__ if (own := getattr(other, name))})

    def add(self, transcript: Sequence[Stretch], count_tokens: TokenCounter) -> None:
        dialogue = transcript[0].case.dialogue
        if self.agent and dialogue.agent != self.agent:
            return
        is_apart = self.main_only and not self.renewals and _is_sub_agent(dialogue)
        minutes = self.sub_agent_minutes if is_apart else self.minutes
        recorded = [paid for stretch in transcript for paid in stretch.paid]
        prompts = [self._prompts(stretch, count_tokens) for stretch in transcript]
        can_cache = (paid for paid in recorded if self.cache or paid.call.price.cache_read is not None)
        has_effect = bool(self.cache) or (self.same_opening and any(paid.changes_opening for paid in recorded))
        self.applies |= any(paid.changes_opening for paid in can_cache) if self.same_opening else bool(self.cache)
        if minutes and any(self._changes_life(paid, minutes) for paid in recorded):
            self.applies = has_effect = True
        policy = CachePolicy(minutes, self.renewals, self.same_opening, self.cache) if has_effect else CachePolicy()
        replayed = [
            paid
            for stretch, own in zip(transcript, prompts, strict=True)
            for paid in (stretch.replay(own and own.records, policy) if own or has_effect else stretch.paid)
        ]
        self._own_usd += _renewals_usd(replayed, self.renewals) if self.renewals else 0
        if self.opening_cut and recorded[0].prompt > self.opening_cut:
            self.applies = True
            self._usd -= sum(opening_rate(paid, self.opening_cut) for paid in replayed)
        self._calls += len(recorded)
        self._usd += sum(new.usd - old.usd for old, new in zip(recorded, replayed, strict=True) if new is not old)
        remaining = iter(replayed)
        for stretch, own in zip(transcript, prompts, strict=True):
            if self.forgets:
                self._judge(stretch, own, list(islice(remaining, len(stretch.paid))))

    def priced(self) -> Change:
        """It is named after one of its changes."""
        kind, name, value = self._setting()
        change = Change(
            name=name,
            kind=kind,
            usd=self._usd + self._own_usd + self._repairs_usd,
            value=value,
            tool=self.cap and masked(self.cap.tool),
            repair_calls=self._repairs / self._calls if self.forgets else None,
            repairs_usd=self._repairs_usd,
            own_usd=self._own_usd,
            assumption=_what_is_left(self.compaction) + _ASSUMPTIONS[kind],
            tools=self.cap.way.tools_title if self.cap else "",
            sub_agents=kind == "cache_life" and not self.minutes,
        )
        if not self._facts:
            return change
        return with_fields(change, recall=self._recall / self._calls_with_facts, lost_facts=self._lost / self._facts)

    def _setting(self) -> tuple[ChangeKind, str, int | None]:
        if self.compact:
            return "compact", "compact", None
        if self.compaction:
            return "compact_earlier", f"compact_at_{self.compaction.at}", self.compaction.at
        if self.cap:
            return "cap_results", f"cap_{masked(self.cap.tool)}_{self.cap.tokens}", self.cap.tokens
        if self.renewals:
            return "keep_warm", "keep_warm", self.renewals
        if minutes := self.minutes or self.sub_agent_minutes:
            name = "cache_1h" if minutes == HOUR else "cache_5m"
            return "cache_life", name if self.minutes else f"subagent_{name}", minutes
        if self.cache:
            kind: ChangeKind = "same_opening_cache_on" if self.same_opening else "cache_on"
            return kind, kind, None
        if self.same_opening:
            return "same_opening", "same_opening", None
        return "smaller_opening", "smaller_opening", self.opening_cut

    def _changes_life(self, paid: Paid, minutes: int) -> bool:
        price = paid.call.price
        if self.renewals:
            return bool(paid.time) and can_be_renewed(price)
        return bool(paid.time) and has_both_lives(price) and paid.call.hour_share != (minutes == HOUR)

    def _prompts(self, stretch: Stretch, count_tokens: TokenCounter) -> Prompts | None:
        if self.compact:
            return forgetting.with_compact(stretch, count_tokens, self.minutes and self.minutes * (1 + self.renewals))
        return forgetting.with_limits(stretch, self.compaction, self.cap) if self.forgets else None

    def _judge(self, stretch: Stretch, prompts: Prompts | None, replayed: list[Paid]) -> None:
        case, recalls = stretch.case, [1.0] * len(replayed)
        if prompts:
            self.applies = True
            self._own_usd += prompts.summaries_usd
            case, records = forgetting.as_judged(case, prompts.records)
            judged = Replayed(_ARM, case, stretch.calls.sizes, records)
            repairs = Repairs(judged, stretch.calls.ratio)
            for number, (paid, score) in enumerate(zip(replayed, judged.scores(), strict=True)):
                repair = repairs.at(number, paid.call, score, paid.prompt, rewritten=paid.rewritten)
                self._repairs += repair.calls
                self._repairs_usd += repair.dollars
                recalls[number] = score.evidence_recall
        for probe, recall in zip(case.dialogue.probes, recalls, strict=True):
            if (facts := len(case.labels[probe.id].facts)) and not math.isnan(recall):
                self._calls_with_facts += 1
                self._recall += recall
                self._facts += facts
                self._lost += facts * (1 - recall)


def single_changes(ledger: Ledger) -> Iterator[Proposal]:
    """For the agent, or else the SDK, that cost the most, each as its setting works there."""
    by_agent, by_model = defaultdict[str, float](float), defaultdict[str, float](float)
    left, excess = defaultdict[str, list[float]](list), defaultdict[str, Counter[str]](Counter)
    for transcript in ledger.transcripts():
        agent = transcript[0].case.dialogue.agent
        left[agent] += forgetting.left_by_compactions(transcript)
        for stretch in transcript:
            excess[agent].update(_excess(stretch))
            for paid in stretch.paid:
                by_agent[agent] += paid.usd
                by_model[paid.model] += paid.usd
    agents = sorted(filter(None, by_agent), key=lambda name: -by_agent[name])
    stack = stack_of(agents, max(by_model, key=by_model.__getitem__))
    agent = stack if stack in agents else ""
    main_only = way_of(stack, "cache_life").threads == "main"
    measured = round(median(left[agent])) if left[agent] else None
    proposals = [Proposal(minutes=minutes) for minutes in (HOUR, SHORT)]
    proposals += [Proposal(sub_agent_minutes=minutes) for minutes in (HOUR, SHORT) if main_only]
    if way_of(stack, "keep_warm").offered:
        proposals.append(Proposal(minutes=SHORT, renewals=RENEWALS))
    proposals += [Proposal(opening_cut=_OPENING_CUT), Proposal(compact=True), Proposal(same_opening=True)]
    if ledger.cached_tariff != ledger.tariff:
        proposals += [Proposal(cache=ledger.cached_tariff, same_opening=same) for same in (False, True)]
    for tokens in _CONTEXTS:
        if (way := way_of(stack, "compact_earlier", tokens)).leaves or measured:
            proposals.append(Proposal(compaction=Compaction(tokens, way, measured)))
    proposals += [Proposal(cap=cap) for cap in _caps(stack, +excess[agent])]
    return (replace(proposal, agent=agent, main_only=main_only) for proposal in proposals)


def _excess(stretch: Stretch) -> Counter[str]:
    """By tool: the tokens above the smallest cap, for each later turn that carried them."""
    dialogue, calls, excess = stretch.case.dialogue, stretch.calls, Counter[str]()
    for position, call in forgetting.results(dialogue):
        carried = len(dialogue.turns) - position
        excess[call.name] += carried * max(0, round(calls.ratio * calls.sizes.turns[position]) - min(_CAPS))
    return excess


def _caps(stack: str, excess: Counter[str]) -> Iterator[Cap]:
    """Tools that share a setting are capped together, in the name of the dearest."""
    leaders: dict[Way | str, str] = {}
    shared = Counter[str]()
    for tool, own in excess.most_common():
        if (way := way_of(stack, "cap_results", min(_CAPS), tool)).offered:
            shared[leaders.setdefault(way if way.tools else tool, tool)] += own
    for tool, own in shared.most_common(_CAPPED_TOOLS):
        if own >= _LEAST_EXCESS * excess.total():
            yield from (Cap(tool, tokens, way_of(stack, "cap_results", tokens, tool)) for tokens in _CAPS)


def _is_sub_agent(dialogue: Dialogue) -> bool:
    """Claude Code's are named SESSION.AGENT, and no other agent has a setting for them alone."""
    return "." in dialogue.transcript


def _what_is_left(compaction: Compaction | None) -> str:
    if compaction is None:
        return ""
    if compaction.measured:
        return f"A compaction leaves {compaction.measured:,} tokens, the median of those in this log. "
    way = compaction.way
    beside = " beside the messages that it keeps" * bool(way.recent_tokens or way.recent_share or way.user_tokens)
    return f"A compaction leaves {way.leaves:,} tokens{beside}. "


def worth_making(proposals: Sequence[Proposal], input_usd: float, stack: str) -> list[Proposal]:
    """The best that go together and can be made in that agent or SDK. `proposals` has the greatest saving first."""
    chosen: list[Proposal] = []
    repairs = 0.0
    for proposal in proposals:
        change = proposal.priced()
        can_be_made = change.kind != "smaller_opening" and advice(stack, change).possible
        is_safe = repairs + (change.repair_calls or 0) <= MOST_REPAIRS and not (
            proposal.forgets and change.recall is None
        )
        if (
            can_be_made
            and is_safe
            and change.usd < -WORTH_IT * input_usd
            and not any(_clash(proposal, c) for c in chosen)
        ):
            chosen.append(proposal)
            repairs += change.repair_calls or 0
    return chosen


def _clash(one: Proposal, other: Proposal) -> bool:
    both_shorten = one.forgets and other.forgets and (one.compact or other.compact)
    return both_shorten or any(getattr(one, name) and getattr(other, name) for name in one.__match_args__)


def _renewals_usd(transcript: Sequence[Paid], most: int) -> float:
    """Nobody knows that a pause is the end, so the last call is renewed too."""
    pauses = [*(paid.minutes_since(before) or 0 for before, paid in pairwise(transcript)), math.inf]
    return sum(
        sum(pause > SHORT * n for n in range(1, most + 1)) * paid.charge(Tokens(read=cached_by(paid), output=1))
        for paid, pause in zip(transcript, pauses, strict=True)
        if pause > SHORT and paid.time and can_be_renewed(paid.call.price) and cached_by(paid)
    )
