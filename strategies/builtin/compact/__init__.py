"""`compact`. A change to an old message costs the cache from there on, so it is made seldom, and in one batch."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from itertools import takewhile
from typing import Annotated

from pydantic import Field

from memtrial.strategies import Query, Selection, Services, Strategy, Stub, Tuned, Turn, Whole
from memtrial.strategies.builtin.compact.cuts import Cuts
from memtrial.strategies.builtin.compact.economy import HOUR_WRITE, USUAL_MINUTES, USUAL_WRITE, CachePrices
from memtrial.strategies.builtin.compact.open_cuts import Cut, OpenCuts
from memtrial.strategies.builtin.compact.outcomes import has_failed
from memtrial.strategies.builtin.compact.shapes import files_of
from memtrial.strategies.builtin.compact.sizes import LEFT_OUT, Forms, Sizes, Step
from memtrial.strategies.engine.selection import Recent

_KEPT_OF_A_FULL_BUDGET = 0.7
_ROUNDING = 0.01
_LAST_TO_GO = 4
"""The newest steps and messages."""


class Compact(Strategy):
    """For agents under a prompt cache: shortens what is stale and can be had again, when that should save money."""

    def __init__(
        self,
        services: Services,
        read: Annotated[
            float, Field(ge=0, le=1, description="A cached token's price, of input's; 1 without a cache")
        ] = 0.1,
        write: Annotated[
            float | None, Field(ge=1, description="The price of writing one (1.25, or 2 for a cache of one hour)")
        ] = None,
        minutes: Annotated[
            float | None, Field(gt=0, le=1e6, description="How long the cache lasts (as the messages say, or 5)")
        ] = None,
        steps: Annotated[int, Tuned(1, 8), Field(ge=0, description="Calls for which a result stays whole")] = 3,
        files: Annotated[
            int, Tuned(10), Field(ge=0, description="Calls for which the parts in question of an unused file stay")
        ] = 30,
        working: Annotated[int, Field(ge=0, description="The most tokens of one file's parts in question")] = 8000,
        keep: Annotated[str, Field(description="Tools whose results stay whole, as `ask+notes`")] = "",
        fetch: Annotated[bool, Field(description="Offer the model a tool that fetches what a stub left out")] = False,
    ) -> None:
        self._services = services
        write = write or (HOUR_WRITE if (minutes or services.cache_minutes) == 60 else USUAL_WRITE)
        self._prices = CachePrices(read, write if read < 1 else 1)
        self._life = timedelta(minutes=minutes or services.cache_minutes or USUAL_MINUTES)
        self.offers_fetch = fetch
        working = min(working, (services.budget or 4 * working) // 4)
        self._sizes = Sizes()
        self._open = OpenCuts(self._sizes, self._prices)
        self._cuts = Cuts(services, steps, max(files, steps), working, keep.split("+"), fetch, self._open)
        self._turns: list[Whole] = []
        self._arriving: list[Turn] = []
        self._stubs: dict[str, Stub] = {}
        self._left_out: set[str] = set()
        self._calls = 0
        self._last_call: datetime | None = None
        self._planned: tuple[int, Sequence[Turn], Forms] = (0, (), {})

    def observe(self, turn: Turn) -> None:
        if turn.role != "tool":
            self._finish_step()
        self._turns.append(Whole(turn.id))
        self._arriving.append(turn)
        if len(self._arriving) > len(self._arriving[0].tool_calls):
            self._finish_step()

    def recall(self, query: Query) -> Iterator[Selection]:
        newest = [*query.newest[:1], *takewhile(lambda turn: turn.role == "tool", query.newest[1:])]
        stubs, left_out = self._stubs, self._left_out
        if changes := self._changes(newest or [Turn("", "user", query.text, time=query.time)]):
            stubs, left_out = dict(stubs), set(left_out)
            self._show(changes, stubs, left_out)
        recent = Recent(self._turns, 0, stubs)
        return (selection for selection in recent if selection.turn_id not in left_out) if left_out else recent

    def _finish_step(self) -> None:
        """A step was the end of a prompt before it is observed, so the rewrite for that call is made final here."""
        step, self._arriving = self._arriving, []
        if not step:
            return
        if step[-1].role in ("user", "tool"):
            if changes := self._changes(step):
                self._show(changes, self._stubs, self._left_out)
                self._sizes.change(changes)
                self._open.close(changes)
            self._calls, self._last_call = self._calls + 1, _time_of(step)
        start = len(self._sizes.each)
        self._sizes.extend(map(self._services.turn_tokens, step))
        if self._services.budget and not any(turn.rules.standing for turn in step):
            failed = any(map(has_failed, step[1:]))
            self._sizes.count(Step(range(start, start + len(step)), step[0].role, bool(step[0].tool_calls), failed))
        self._cuts.add(step, start, self._sizes.each, self._calls)

    def _show(self, changes: Forms, stubs: dict[str, Stub], left_out: set[str]) -> None:
        for position, form in changes.items():
            turn_id = self._turns[position].turn_id
            stubs.pop(turn_id, None)
            if form.stub:
                stubs[turn_id] = form.stub
            elif form == LEFT_OUT:
                left_out.add(turn_id)

    def _changes(self, newest: Sequence[Turn]) -> Forms:
        """For the call that this step ends. It changes nothing, so a restart comes to the same prompts."""
        if self._planned[:2] == (len(self._sizes.each), newest):
            return self._planned[2]
        changes: Forms = {}
        for cut in self._cuts_that_pay(newest):
            self._make(self._cuts.forms_of(cut, newest[0]), changes)
        changes |= {at: form for at, form in self._cuts.restored_by(newest).items() if self._sizes.each[at]}
        if budget := self._services.budget:
            self._fit(budget, newest[0], changes)
        self._planned = len(self._sizes.each), newest, changes
        return changes

    def _make(self, forms: Forms, changes: Forms) -> int:
        """Adds those that are no longer than what is there, and returns the tokens that they save."""
        saved = 0
        for position, form in forms.items():
            size = changes[position].tokens if position in changes else self._sizes.each[position]
            if (less := size - form.tokens) >= 0:
                changes[position], saved = form, saved + less
        return saved

    def _cuts_that_pay(self, newest: Sequence[Turn]) -> list[Cut]:
        """The further back a rewrite begins, the more it saves, and the more it must write again."""
        time, in_use, before = _time_of(newest), files_of(*newest[0].tool_calls), self._sizes.before
        cold = bool(time and self._last_call and time - self._last_call > self._life)
        due, best, best_gain, saved, estimate = list[Cut](), 0, 0.0, 0, Forms()
        for index in reversed(range(len(self._open.listed))):
            cut = self._open.listed[index]
            covered = before[-1] - before[cut.position]
            if not cold and self._prices.margin(saved, covered) + self._open.promise(index) < -_ROUNDING:
                break
            # A file that the newest call is about stays as it is.
            if cut.due <= self._calls and not (cut.due and cut.files & in_use):
                due.append(cut)
                saved += self._make(cut.forms, estimate)
                if (gain := self._prices.gain(saved, covered - saved, self._calls, cold=cold)) > best_gain:
                    best, best_gain = len(due), gain
        return due[:best]

    def _fit(self, budget: int, newest: Turn, changes: Forms) -> None:
        """A full budget forces a rewrite, and one that leaves room, so that the next calls can append again."""
        free = None if newest.role == "user" else self._sizes.asked
        if (total := self._sizes.total(changes, without=free)) <= budget:
            return
        room = budget * (1 - _KEPT_OF_A_FULL_BUDGET) if self._prices.caches else 0
        excess = total - budget + room
        for cut in sorted(self._open.listed, key=lambda cut: (cut.listing is None, cut.due)):
            if excess > 0:
                excess -= self._make(self._cuts.forms_of(cut, newest), changes)
        if excess <= 0:
            return

        def is_irreplaceable(step: Step) -> bool:
            return step.positions.start == self._cuts.plan or not self._cuts.irreplaceable.isdisjoint(step.positions)

        counted = [step for step in self._sizes.steps if step is not free]
        older = sorted(counted[:-_LAST_TO_GO], key=lambda step: (is_irreplaceable(step), not step.acts, step.failed))
        for step in [*older, *counted[-_LAST_TO_GO:]]:
            # What can't be had again, and the newest, go to meet the budget, but never to leave room.
            if excess > (room if is_irreplaceable(step) or step in counted[-_LAST_TO_GO:] else 0):
                excess -= self._make(dict.fromkeys(step.positions, LEFT_OUT), changes)


def _time_of(step: Sequence[Turn]) -> datetime | None:
    return step[-1].time or step[0].time
