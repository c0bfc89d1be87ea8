from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Annotated, TypeVar

from pydantic import Field

from memtrial.strategies import Query, Selection, Services, Strategy, Stub, Tuned, Turn, Whole
from memtrial.strategies.builtin.compact.digest import digests, reticence
from memtrial.strategies.builtin.compact.economy import CachePrices
from memtrial.strategies.builtin.compact.steps import NameOdds, Part, Step
from memtrial.strategies.engine.history import stub_fragment
from memtrial.strategies.engine.selection import Recent

T = TypeVar("T")

_WHOLE_STEPS = 2
_LIKELY_SAVED = 0.9
_KEPT_OF_A_FULL_BUDGET = 0.7
_PLACEHOLDER_TOKENS = 16


@dataclass(frozen=True)
class _Layout:
    """How the history is sent. It changes only at a rewrite."""

    stubs: dict[str, Stub] = field(default_factory=dict)
    sizes: dict[str, int] = field(default_factory=dict)
    """Of the turns that are not whole. 0 for one that is left out."""
    digested: int = 0
    """The steps before this one have been rewritten."""
    weighed: int = 0
    found: int = 0
    """The tokens that a rewrite would save of the steps before `weighed`, which was too few to make it."""

    def tokens(self, step: Step) -> int:
        sizes = self.sizes
        total = sizes.get(step.head.turn.id, step.head.tokens)
        for part in step.results:
            total += sizes.get(part.turn.id, part.tokens)
        return total


def _mixed(old: dict[str, T], new: dict[str, T], changed: set[str]) -> dict[str, T]:
    return {key: old[key] for key in old if key not in changed} | {key: new[key] for key in new if key in changed}


class Compact(Strategy):
    """For agents under a prompt cache: only appends, and shortens old steps in one batch when that pays."""

    def __init__(
        self,
        services: Services,
        read: Annotated[
            float, Field(ge=0, le=1, description="A cached token's price, of input's; 1 without a cache")
        ] = 0.1,
        write: Annotated[
            float, Field(ge=1, description="The price of a token written to the cache, of input's")
        ] = 1.25,
        minutes: Annotated[float, Field(gt=0, le=1e6, description="How long an unused cache lasts")] = 5,
        steps: Annotated[
            int | None,
            Tuned(2, 4),
            Field(
                ge=0, description="Steps that a rewrite leaves whole beside the newest (2; 0 if the agent thinks aloud)"
            ),
        ] = None,
        working: Annotated[
            int, Tuned(8000), Field(ge=0, description="The most tokens of old results to keep word for word")
        ] = 3000,
        fetch: Annotated[bool, Field(description="Offer the model a tool that fetches what a stub left out")] = False,
    ) -> None:
        self._services = services
        self._prices = CachePrices(read, write if read < 1 else 1)
        self._life = timedelta(minutes=minutes)
        self._chosen_steps = steps
        self._working = working
        self.offers_fetch = fetch
        self._turns: list[Whole] = []
        self._steps: list[Step] = []
        self._acting: list[int] = []
        self._unanswered: Step | None = None
        self._last_call: datetime | None = None
        self._odds = NameOdds()
        self._layout = _Layout()
        self._planned: tuple[tuple[int, int, bool, bool], _Layout] | None = None

    def observe(self, turn: Turn) -> None:
        """A turn was the end of a prompt before it is observed, so the rewrite for that call is made final here."""
        part, waiting = Part(turn, self._services.turn_tokens(turn)), self._unanswered
        self._turns.append(Whole(turn.id))
        self._unanswered = Step(part) if turn.tool_calls else None
        if waiting and turn.role == "tool":
            self._called(turn.time or waiting.head.turn.time, in_loop=True)
            self._acting.append(len(self._steps))
            self._steps.append(waiting)
        if turn.role == "tool" and self._steps and self._steps[-1].acts:
            self._steps[-1].results.append(part)
        elif not turn.tool_calls:
            if turn.role == "user":
                self._called(turn.time, in_loop=False)
            self._steps.append(Step(part))

    def recall(self, query: Query) -> Iterator[Selection]:
        layout = self._layout_at(query.time, in_loop=bool(query.step))
        recent = Recent(self._turns, 0, layout.stubs)
        if all(layout.sizes.values()):
            return recent
        return (selection for selection in recent if layout.sizes.get(selection.turn_id) != 0)

    def _called(self, time: datetime | None, *, in_loop: bool) -> None:
        self._layout = self._layout_at(time, in_loop=in_loop)
        self._last_call = time

    def _layout_at(self, time: datetime | None, *, in_loop: bool) -> _Layout:
        cold = bool(time and self._last_call and time - self._last_call > self._life)
        key = len(self._steps), sum(len(step.results) for step in self._steps[-1:]), cold, in_loop
        if self._planned is None or self._planned[0] != key:
            self._planned = key, self._within_budget(self._rewritten_if_it_pays(cold=cold), in_loop=in_loop)
        return self._planned[1]

    @property
    def _whole_steps(self) -> int:
        if self._chosen_steps is not None:
            return self._chosen_steps
        return _WHOLE_STEPS if reticence(self._steps) else 0

    def _first_whole(self, whole_steps: int) -> int:
        if not whole_steps:
            return len(self._steps)
        return self._acting[-whole_steps] if len(self._acting) >= whole_steps else 0

    def _rewritten_if_it_pays(self, *, cold: bool) -> _Layout:
        layout, old, calls = self._layout, self._first_whole(self._whole_steps), len(self._acting)
        due = [number for number in range(layout.digested, old) if self._steps[number].acts]
        if not any(layout.tokens(self._steps[number]) for number in due):
            return layout
        # Digesting is the slow part, so it waits until an estimate says that it may pay.
        saved = layout.found + _LIKELY_SAVED * sum(layout.tokens(self._steps[n]) for n in due if n >= layout.weighed)
        if not self._prices.is_due(saved, sum(map(layout.tokens, self._steps[due[0] :])) - saved, calls, cold=cold):
            return layout
        ideal = self._digested(layout, old, self._working)
        rewrites, before, after = [], 0, 0
        for number in reversed(range(len(self._steps))):
            before, after = before + layout.tokens(self._steps[number]), after + ideal.tokens(self._steps[number])
            if number <= due[0] and self._prices.is_due(before - after, after, calls, cold=cold):
                rewrites.append((self._prices.gain(before - after, after, calls, cold=cold), number))
        if not rewrites:
            found = sum(layout.tokens(self._steps[number]) - ideal.tokens(self._steps[number]) for number in due)
            return replace(layout, weighed=old, found=found)
        changed = {part.turn.id for step in self._steps[max(rewrites)[1] :] for part in step.parts}
        return _Layout(_mixed(layout.stubs, ideal.stubs, changed), _mixed(layout.sizes, ideal.sizes, changed), old)

    def _digested(self, layout: _Layout, old: int, working: int) -> _Layout:
        stubs, sizes = dict(layout.stubs), dict(layout.sizes)
        wanted = digests(self._steps, old, self._odds, working, fetchable=self.offers_fetch)
        for part in (part for step in self._steps[:old] for part in step.parts):
            stub = wanted.get(part.turn.id)
            if stub is None or sizes.get(stub.turn_id) == 0 or stub == stubs.get(stub.turn_id):
                continue
            if fragment := stub_fragment(part.turn, part.tokens, stub, self._services.count_tokens):
                stubs[stub.turn_id], sizes[stub.turn_id] = stub, fragment.tokens
            else:
                stubs.pop(stub.turn_id, None)
                sizes.pop(stub.turn_id, None)
        return _Layout(stubs, sizes, max(old, layout.digested))

    def _within_budget(self, layout: _Layout, *, in_loop: bool) -> _Layout:
        """A full budget forces a rewrite, and one that leaves room, so that the next calls can append again."""
        if (budget := self._services.budget) is None:
            return layout
        asked = next((step for step in reversed(self._steps) if step.head.turn.role == "user"), None)
        counted = [step for step in self._steps if not (in_loop and step is asked)]

        def total(of: _Layout) -> int:
            sizes = list(map(of.tokens, counted))
            gaps = sum(not size and bool(after) for size, after in zip(sizes, [*sizes[1:], 1], strict=False))
            return sum(sizes) + _PLACEHOLDER_TOKENS * gaps

        if total(layout) <= budget:
            return layout
        room = budget * _KEPT_OF_A_FULL_BUDGET if self._prices.caches else budget
        levels = [(self._whole_steps, min(self._working, budget // 4)), (0, budget // 2), (0, budget // 4), (0, 0)]
        for whole_steps, working in levels:
            shorter = self._digested(layout, self._first_whole(whole_steps), working)
            if total(shorter) <= room:
                return shorter
        return self._without_the_oldest(shorter, counted, total(shorter) - room)

    def _without_the_oldest(self, layout: _Layout, counted: list[Step], excess: float) -> _Layout:
        """Old steps go first, then old messages. The last few of either kind go last."""
        sizes, recent = dict(layout.sizes), max(0, len(counted) - 4)
        for step in [*sorted(counted[:recent], key=lambda step: not step.acts), *counted[recent:]]:
            if excess <= -_PLACEHOLDER_TOKENS:
                break
            excess -= layout.tokens(step)
            sizes.update((part.turn.id, 0) for part in step.parts)
        return replace(layout, sizes=sizes)
