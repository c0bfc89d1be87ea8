"""An audit from start to end, and the part of it with which `tune` opens."""

import operator
import pickle
from collections.abc import Iterator, Sequence
from functools import reduce
from tempfile import TemporaryFile

from memtrial.corpora.probes import with_labels
from memtrial.decide.audit.changes import Proposal, single_changes, worth_making
from memtrial.decide.audit.ledger import Ledger, Stretch
from memtrial.decide.audit.spending import Spending
from memtrial.replay.models.prices import PriceTable, is_local
from memtrial.running.progress import Bars
from memtrial.schema.agent_settings import stack_of
from memtrial.schema.audit import MOST_REPAIRS, Audit, Recommended
from memtrial.schema.masking import masked
from memtrial.schema.settings import Settings
from memtrial.strategies.errors import MemtrialError
from memtrial.strategies.messages.message import valid_text
from memtrial.strategies.text.tokenizers import ESTIMATE

_SMALL_HISTORY = 0.5
"""A share of the input bill."""
_NEWER_PRICES = "Upgrade genai-prices, or add it with --prices."


def audit_of(settings: Settings, *, progress: bool = False, quote: bool = False) -> Audit:
    bars = Bars(progress)
    with TemporaryFile() as spool, TemporaryFile() as labelled:
        with bars.step("Reading the log") as advance:
            ledger = Ledger(settings.model_copy(update={"per": "call", "derive_facts": True}), spool, advance)
        if not ledger.calls:
            raise MemtrialError(f"{settings.corpus} has no reply, so no model call to audit")
        spending, proposals = Spending(ledger, quote=quote), list(single_changes(ledger))
        with bars.step("Pricing the changes", ledger.calls) as advance:
            for stretches in ledger.transcripts():
                transcript = [stretch._replace(case=with_labels(stretch.case)) for stretch in stretches]
                pickle.dump(transcript, labelled)
                spending.add(transcript)
                advance(_replay(transcript, proposals, ledger))
        proposals = sorted(
            (proposal for proposal in proposals if proposal.applies), key=lambda proposal: proposal.priced().usd
        )
        agents, causes = spending.agents(), spending.causes()
        input_usd, stack = sum(causes.values()), stack_of(agents, spending.parts("model")[0].name)
        chosen = worth_making(proposals, input_usd, stack)
        together = reduce(operator.or_, chosen) if len(chosen) > 1 else None
        if together:
            labelled.seek(0)
            with bars.step("Pricing the best set", ledger.calls) as advance:
                for _ in spending.transcripts:
                    advance(_replay(pickle.load(labelled), [together], ledger))
    return Audit(
        corpus=masked(valid_text(ledger.corpus.name)),
        agents=agents,
        calls=ledger.calls,
        modelled_calls=spending.counts["modelled"],
        modelled=spending.counts["modelled"] == ledger.calls,
        input_tokens=spending.counts["input"],
        cached_tokens=spending.counts["cached"],
        input_usd=input_usd,
        output_usd=sum(own.output_usd for own in spending.transcripts),
        causes=causes,
        by_model=spending.parts("model"),
        by_day=spending.parts("day"),
        by_project=spending.parts("project"),
        transcripts=sorted(spending.transcripts, key=lambda own: -own.input_usd - own.output_usd),
        read_again_by_tool=spending.read_again(by_target=False),
        read_again_by_target=spending.read_again(by_target=True),
        misses=spending.misses(),
        miss_count=spending.counts["misses"],
        unused_tools=spending.unused_tools(),
        changes=[proposal.priced() for proposal in proposals],
        recommended=_recommended(chosen, together),
        notes=[masked(valid_text(note)) for note in _notes(ledger, spending, settings)],
    )


def causes_in_words(settings: Settings) -> str:
    """Empty for a corpus whose probes are not model calls."""
    with TemporaryFile() as spool:
        ledger = Ledger(settings.model_copy(update={"tokenizer": ESTIMATE}), spool)
        spending = Spending(ledger)
        for transcript in ledger.transcripts():
            spending.add(transcript)
    causes = spending.causes()
    if not (total := sum(causes.values())):
        return ""
    kind = "modelled" if spending.counts["modelled"] == ledger.calls else "recorded"
    shares = (f"{cause.replace('_', ' ')} {usd / total:.0%}" for cause, usd in causes.items() if usd / total >= 0.005)
    text = f"The {kind} input bill is US${total:,.{2 if total >= 1 else 4}f}: {', '.join(shares)}."
    if causes["history_read_again"] < _SMALL_HISTORY * total:
        text += (
            "\nThe history, which is what a strategy shortens, is the smaller part of it. "
            "`memtrial audit` prices what would change the rest."
        )
    return text


def _replay(transcript: Sequence[Stretch], proposals: Sequence[Proposal], ledger: Ledger) -> int:
    """Returns how many calls it has."""
    for proposal in proposals:
        proposal.add(transcript, ledger.count_tokens)
    return sum(len(stretch.paid) for stretch in transcript)


def _recommended(chosen: list[Proposal], together: Proposal | None) -> Recommended:
    """The best change by itself, if the set saves no more or needs too many repairs."""
    if not chosen:
        return Recommended([], 0.0)
    best, names = chosen[0].priced(), [proposal.priced().name for proposal in chosen]
    if together and (joint := together.priced()).usd < best.usd and (joint.repair_calls or 0) <= MOST_REPAIRS:
        return Recommended(names, joint.usd, joint.recall, joint.repair_calls)
    return Recommended(names[:1], best.usd, best.recall, best.repair_calls)


def _notes(ledger: Ledger, spending: Spending, settings: Settings) -> Iterator[str]:
    tariff = ledger.tariff
    if settings.price:
        yield f"Every call is priced as {tariff.name}."
    elif not ledger.models:
        yield f"The log names no model, so it is priced as {tariff.name}. --price names another."
    for model, kin in tariff.stand_ins.items():
        yield f"No price is known for {model}, so that of {kin}, the nearest of its family, is used. {_NEWER_PRICES}"
    for model in sorted(ledger.unpriced):
        tokens = f"{spending.input_tokens[model]:,} input tokens"
        if is_local(model):
            yield f"The model {model} runs locally, so its {tokens} cost nothing. --price prices them as another's."
        else:
            yield f"No price is known for {model}, so its {tokens} and its replies are not in the bill. {_NEWER_PRICES}"
    for gap, calls in sorted(spending.gaps.items()):
        yield f"For {calls:,} of the calls, {gap}."
    if extras := sorted((pair for pair in spending.extras.items() if pair[1]), key=lambda pair: -pair[1]):
        amounts = ", ".join(f"{purpose} US${usd:,.{2 if usd >= 0.1 else 4}f}" for purpose, usd in extras)
        yield f"The bill includes side calls and fees: {amounts}."
    listed = PriceTable(settings.model_copy(update={"price": tariff.name})).tariff().reader
    if tariff.reader.cache_read is None and listed.cache_read is not None and any(spending.causes().values()):
        rate = f"{listed.cache_read / listed.input:.0%}"
        yield f"No call used the prompt cache. With it, a token that is read again costs {rate} of what it does now."
    for what, count in sorted((+ledger.corpus.notes).items()):
        yield f"{count:,} {what}."
