"""What forgetting costs: an agent that lacks a fact looks it up again. This is a model, not a measurement."""

from typing import NamedTuple

from memtrial.replay.models.prices import Tokens
from memtrial.scoring.cache_policy import Call
from memtrial.scoring.recall import Score
from memtrial.scoring.replayed import Replayed

REPAIR_REPLY = 150  # tokens


class Repair(NamedTuple):
    calls: int = 0
    dollars: float = 0.0
    """For the repair call, and for reading again what earlier ones brought back."""


class Repairs:
    """Follows one dialogue's calls."""

    def __init__(self, replayed: Replayed, ratio: float) -> None:
        self._replayed = replayed
        self._ratio = ratio
        self._restored: set[int] = set()
        """The turns that were looked up since the last rewrite."""

    def at(self, number: int, call: Call, score: Score, prompt: float, *, rewritten: bool) -> Repair:
        if rewritten:
            self._restored.clear()
        carried = self._restored_tokens()
        # `all_facts` is not a number where the call has no fact to score.
        may_lack = score.all_facts == 0 or self._replayed.cut_from_newest_step(number)
        lacking = self._replayed.lacking(number) if may_lack else []
        before = len(self._restored)
        for fact in sorted(lacking, key=lambda fact: max(fact.turns), reverse=True):
            if self._restored.isdisjoint(fact.turns):
                self._restored.add(max(fact.turns))
        if len(self._restored) == before:
            return Repair(0, call.price.charge(Tokens(read=carried), prompt)) if carried else Repair()
        written, hour = self._restored_tokens() - carried, call.hour_share
        # Both the repair call and the call itself read what was carried.
        tokens = Tokens(0, prompt + 2 * carried, written * (1 - hour), written * hour, REPAIR_REPLY)
        return Repair(1, call.price.charge(tokens, prompt))

    def _restored_tokens(self) -> float:
        return self._ratio * sum(map(self._replayed.sizes.turns.__getitem__, self._restored))
