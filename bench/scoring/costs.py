"""What each request costs, with and without prompt caching."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from memtrial.replay.models.prices import Tariff, Tokens
from memtrial.scoring.cache_policy import CachePolicy
from memtrial.scoring.calls import Calls
from memtrial.scoring.recall import Score
from memtrial.scoring.repairs import Repair, Repairs
from memtrial.scoring.replayed import Replayed


class Cost(NamedTuple):
    history_turns: int
    prompt_tokens: float
    shared_prefix: float
    """With the request before, in our tokens, whatever a provider's rules make of it."""
    billed_tokens: float
    cached_tokens: float
    """Of the billed ones."""
    thinking_tokens: float
    input_uncached: float
    input_cached: float
    apart_from_prompt: float
    """Dollars for the reply and the strategy's own model use."""
    repair: Repair

    @property
    def repair_calls(self) -> int:
        return self.repair.calls

    @property
    def input_repaired(self) -> float:
        return self.input_cached + self.repair.dollars

    @property
    def repaired(self) -> float:
        return self.cached + self.repair.dollars

    @property
    def uncached(self) -> float:
        return self.input_uncached + self.apart_from_prompt

    @property
    def cached(self) -> float:
        return self.input_cached + self.apart_from_prompt


def costs(replayed: Replayed, scores: Sequence[Score], tariff: Tariff, calls: Calls) -> Iterator[Cost]:
    records, repairs = replayed.records, Repairs(replayed, calls.ratio)
    policy = CachePolicy(records[0].cache_minutes if records else None)
    each = calls.under(policy).price(records, replayed.arm.budget)
    for number, (priced, score) in enumerate(zip(each, scores, strict=True)):
        call, tokens, prompt, shared, thinking_tokens, rewritten = priced
        price = call.price.at(prompt)
        own_chat = tariff.chat.dollars(score.llm_input_tokens, score.llm_output_tokens)
        own_embedding = tariff.embedder.dollars(score.embed_tokens)
        yield Cost(
            history_turns=call.probe.at,
            prompt_tokens=score.prompt_tokens,
            shared_prefix=shared,
            billed_tokens=tokens.input,
            cached_tokens=0 if price.cache_read is None else tokens.read,
            thinking_tokens=thinking_tokens,
            input_uncached=price.charge(Tokens(tokens.input), prompt),
            input_cached=price.charge(tokens, prompt),
            apart_from_prompt=price.charge(Tokens(output=call.output), prompt) + own_chat + own_embedding,
            repair=repairs.at(number, call, score, prompt, rewritten=rewritten) if replayed.case.per_call else Repair(),
        )
