"""The cuts that are not made yet. Where rewrites don't pay they pile up, so no call looks at them all."""

from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from operator import attrgetter

from memtrial.strategies import Turn
from memtrial.strategies.builtin.compact.economy import CachePrices
from memtrial.strategies.builtin.compact.sizes import Forms, Sizes

_REPEATED = 0.85
"""What has this share of its lines in something later is superseded."""
_POSITION = attrgetter("position")


@dataclass(eq=False)
class Cut:
    position: int
    forms: Forms
    due: float
    """The number of the call from which it may be made."""
    files: frozenset[str] = frozenset()
    """Those that a listing shows."""
    lines: frozenset[str] = frozenset()
    """It is due at once when something later repeats these."""
    target: tuple[str, ...] = ()
    """For a step that is left out once a later call replaces it."""
    listing: Turn | None = None
    """For a cut down to the passages in question. These are chosen when it is made, so its form is an estimate."""


class OpenCuts:
    def __init__(self, sizes: Sizes, prices: CachePrices) -> None:
        self.listed: list[Cut] = []
        """Oldest first. A step that waits to be replaced is not among them."""
        self._sizes = sizes
        self._prices = prices
        self._promises: list[float] = []
        self._unchecked = 0
        """Those listed before this index had something to give at the last rewrite."""
        self._by_key: dict[Hashable, set[Cut]] = {}
        """Those whose due call may still change, by a file, or by a target and a line."""
        self._keys: dict[Cut, list[Hashable]] = {}

    def add(self, cut: Cut) -> None:
        if not cut.target:
            self._insert(bisect_right(self.listed, cut.position, key=_POSITION), cut)
        # What repeats nearly all of its lines has one of any few of them. The rarest bring the fewest false finds.
        lines = sorted(((cut.target, line) for line in cut.lines), key=lambda key: len(self._by_key.get(key, ())))
        self._keys[cut] = [*cut.files, *lines[: int((1 - _REPEATED) * len(lines)) + 2]]
        for key in self._keys[cut]:
            self._by_key.setdefault(key, set()).add(cut)

    def replace(self, cut: Cut) -> None:
        """It takes the place of any at its position."""
        first, last = (find(self.listed, cut.position, key=_POSITION) for find in (bisect_left, bisect_right))
        for old in self.listed[first:last]:
            self._unindex(old)
        del self.listed[first:last]
        self.add(cut)

    def about(self, keys: Iterable[Hashable]) -> set[Cut]:
        """Of those that are not superseded, the ones with any of these files, or of these targets and lines."""
        return set[Cut]().union(*filter(None, map(self._by_key.get, keys)))

    def supersede(self, lines: frozenset[str], target: tuple[str, ...] = ()) -> None:
        for cut in self.about((target, line) for line in lines):
            if len(cut.lines & lines) >= _REPEATED * len(cut.lines):
                cut.due = 0
                self._unindex(cut)
                if cut.target and self._has_more_to_give(cut):
                    self._insert(bisect_left(self.listed, cut.position, key=_POSITION), cut)

    def close(self, made: Forms) -> None:
        """Forget those that have nothing left to give, now that these forms are sent."""
        # A step's cut stands at its call, one before its result.
        first = min(self._unchecked, bisect_left(self.listed, min(made) - 1, key=_POSITION))
        looked_at = self.listed[first:]
        del self.listed[first:], self._promises[first:]
        for cut in looked_at:
            if not (cut.listing and cut.position in made) and self._has_more_to_give(cut):
                self.listed.append(cut)
            else:
                self._unindex(cut)
        self._unchecked = len(self.listed)

    def promise(self, index: int) -> float:
        """The most that this cut and older ones, due or not, can add to the `margin` of a rewrite that begins at it."""
        each, before = self._sizes.each, self._sizes.before
        for number in range(len(self._promises), index + 1):
            cut, older, made = self.listed[number], 0.0, Forms()
            if number:
                previous = self.listed[number - 1]
                between = before[cut.position] - before[previous.position]
                older = max(0.0, self._promises[-1] + self._prices.margin(0, between))
                made = previous.forms if previous.position == cut.position else made
            sizes = {at: min(each[at], made[at].tokens) if at in made else each[at] for at in cut.forms}
            saved = sum(max(0, sizes[at] - form.tokens) for at, form in cut.forms.items())
            self._promises.append(older + self._prices.margin(saved, 0))
        return self._promises[index]

    def _insert(self, index: int, cut: Cut) -> None:
        self.listed.insert(index, cut)
        self._unchecked = min(self._unchecked, index)
        del self._promises[index:]

    def _has_more_to_give(self, cut: Cut) -> bool:
        return any(self._sizes.each[at] > form.tokens for at, form in cut.forms.items())

    def _unindex(self, cut: Cut) -> None:
        for key in self._keys.pop(cut, ()):
            self._by_key[key].remove(cut)
            if not self._by_key[key]:
                del self._by_key[key]
